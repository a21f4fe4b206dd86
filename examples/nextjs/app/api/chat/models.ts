// The models, in order of preference, and the limit of each. With REDIS_URL, all instances of the app share them.
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { Redis } from "ioredis";
import { Pacer, Targets } from "ritenta";
import type { ModelTarget } from "ritenta/ai-sdk";
import { type Fleet, redisFleet } from "ritenta/redis";

/** Put in the limits that your project has. */
const LIMITS = { "gemini-flash-latest": "10/m", "gemini-flash-lite-latest": "15/m" };

const { GEMINI_API_KEY, GEMINI_BASE_URL, REDIS_URL } = process.env;
const google = createGoogleGenerativeAI({
  apiKey: GEMINI_API_KEY,
  baseURL: GEMINI_BASE_URL ? `${GEMINI_BASE_URL}/v1beta` : undefined,
});

type Models = Targets<ModelTarget<ReturnType<typeof google>>>;

function makeModels(): Models {
  // Ritenta logs it once when Redis is lost, so the client need not log each of its own attempts to connect.
  const redis = REDIS_URL ? new Redis(REDIS_URL, { lazyConnect: true }).on("error", () => {}) : undefined;
  const fleetOf = (name: string): Fleet | undefined => redis && redisFleet(redis, name);
  const entries = Object.entries(LIMITS).map(([name, requests]) => ({
    name,
    model: google(name),
    pacer: new Pacer({ limits: { requests }, fleet: fleetOf(name) }),
  }));
  return new Targets(entries, { fleet: fleetOf("gemini") });
}

// Next.js may load this module more than once in a process, and each copy would have limits of its own.
const shared = globalThis as { chatModels?: Models };
shared.chatModels ??= makeModels();
export const models: Models = shared.chatModels;
