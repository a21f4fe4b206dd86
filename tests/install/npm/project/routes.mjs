// A chat route and a payment route, as a serverless host runs them. The test's bundler fills in SERVICES.
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { Redis } from "@upstash/redis/cloudflare";
import { streamText } from "ai";
import pg from "pg";
import { Pacer, toResponse } from "ritenta";
import { retryModel } from "ritenta/ai-sdk";
import { claimOf, idempotent, postgresStore } from "ritenta/idempotency";
import { redisFleet } from "ritenta/redis";

const { upstash, provider, postgres, name } = SERVICES;
const redis = new Redis({ url: upstash, token: "token", enableTelemetry: false });
const fleetOf = (purpose) => redisFleet(redis, `${name} ${purpose}`, { timeout: "5s" });
const users = new Pacer({ limits: { requests: "3/d" }, fleet: fleetOf("users") });
const pacers = { local: new Pacer({ concurrency: 2 }), fleet: new Pacer({ concurrency: 2, fleet: fleetOf("model") }) };
const google = createGoogleGenerativeAI({ apiKey: "key", baseURL: provider });

async function chat(request, query) {
  try {
    await users.of(query.get("user")).take();
  } catch (error) {
    return toResponse(error);
  }
  const model = retryModel(google("flash"), {
    pacer: pacers[query.get("pacer")],
    attemptTimeout: "2s",
    deadline: "20s",
  });
  return streamText({ model, prompt: "Hi", abortSignal: request.signal, onError() {} }).toTextStreamResponse();
}

async function charge(request) {
  const charged = await fetch(`${provider}/charges/${claimOf(request).requestKey}`, { method: "POST" });
  return new Response(await charged.text());
}

export async function handle(request) {
  const { pathname, searchParams } = new URL(request.url);
  if (pathname === "/chat") return chat(request, searchParams);
  if (pathname === "/state") return Response.json(await pacers[searchParams.get("pacer")].snapshot());
  // A Worker's connection belongs to one request.
  const pool = new pg.Pool({ connectionString: postgres, idleTimeoutMillis: 100 });
  return idempotent(charge, { store: postgresStore(pool), scope: () => name })(request);
}

export default { fetch: handle };
