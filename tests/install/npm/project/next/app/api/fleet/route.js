import { Redis } from "@upstash/redis";
import { Pacer, retry } from "ritenta";
import { redisFleet } from "ritenta/redis";

export const runtime = "edge";

// Each request makes its own pacer, as a new instance would, so only the fleet can refuse one.
export async function GET(request) {
  const { url, name } = Object.fromEntries(new URL(request.url).searchParams);
  const fleet = redisFleet(new Redis({ url, token: "none", enableTelemetry: false }), name, { timeout: "20s" });
  const pacer = new Pacer({ limits: { requests: "1/h" }, fleet });
  return new Response(await retry(() => "served", { pacer, deadline: "1m", fallback: (_, { reason }) => reason }));
}
