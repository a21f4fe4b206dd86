// The models, in order of preference, and the limit of each. With REDIS_URL, all instances of the app share them.
import { Redis } from "ioredis";
import { Pacer, Targets } from "ritenta";
import { type Fleet, redisFleet } from "ritenta/redis";

const { REDIS_URL } = process.env;
// Ritenta logs it once when Redis is lost, so the client need not log each of its own attempts to connect.
const redis = REDIS_URL ? new Redis(REDIS_URL, { lazyConnect: true }).on("error", () => {}) : undefined;
const fleetOf = (name: string): Fleet | undefined => redis && redisFleet(redis, name);

/** Put in the limits that your project has. */
const LIMITS = { "gemini-flash-latest": "10/m", "gemini-flash-lite-latest": "15/m" };

export const models = new Targets(
  Object.entries(LIMITS).map(([name, requests]) => ({
    name,
    pacer: new Pacer({ limits: { requests }, fleet: fleetOf(name) }),
  })),
  { fleet: fleetOf("gemini") },
);
