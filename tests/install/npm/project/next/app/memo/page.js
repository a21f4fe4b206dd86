import { createFetch } from "ritenta";

// In a server component, Next.js answers a repeated fetch from memory, even if it failed.
export default async function Page({ searchParams }) {
  const { control, byUrl, byRequest } = await searchParams;
  const send = createFetch({ initialDelay: 1 });
  await fetch(control);
  const responses = [await fetch(control), await send(byUrl), await send(new Request(byRequest))];
  return <output>{responses.map(({ status }) => status).join(" ")}</output>;
}
