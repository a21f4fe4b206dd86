import { notFound, redirect } from "next/navigation";
import { retry } from "ritenta";

export default async function Page({ searchParams }) {
  const { how } = await searchParams;
  const unwind = ({ attempt }) => (attempt > 1 ? "retried" : how === "redirect" ? redirect("/memo") : notFound());
  return retry(unwind, { initialDelay: 0, fallback: () => "swallowed" });
}
