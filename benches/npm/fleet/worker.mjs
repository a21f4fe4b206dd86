// One Node process of a fleet. It reads its job, says that it is ready, starts on a line of input, and prints its tally.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import Bottleneck from "bottleneck";
import { Redis } from "ioredis";
import { RateLimiterQueue, RateLimiterRedis } from "rate-limiter-flexible";
import { Breaker, Budget, createFetch, Pacer } from "ritenta";
import { redisFleet } from "ritenta/redis";
import { inParallel } from "../../../bindings-wasm/tests/services.mjs";

const job = JSON.parse(process.argv[2]);
const client = new Redis(job.redis, { retryStrategy: () => 100 }).on("error", () => {});
const silent = { info() {}, warn() {}, error() {} };

function ritenta() {
  const fleet = redisFleet(client, job.name);
  const shared = {
    pacer: job.pacer && new Pacer({ ...job.pacer, fleet }),
    budget: job.budget && new Budget({ fleet }),
    breaker: job.breaker && new Breaker({ cooldown: job.breaker.cooldown, fleet }),
  };
  const cost = ({ url }) => ({ tokens: Number(url.split("tokens=")[1]) });
  return createFetch({
    ...shared,
    maxAttempts: job.attempts,
    attemptTimeout: "2s",
    cost: job.pacer?.limits && cost,
    logger: silent,
  });
}

/** A peer only says when to go, so a 429 is retried by hand, after the server's wait. */
const behind = (takeTurn) =>
  async function send(url) {
    await takeTurn(Number(url.split("tokens=")[1]));
    const response = await fetch(url);
    if (response.status !== 429) return response;
    await Promise.all([response.text(), sleep(response.headers.get("retry-after") * 1000)]);
    return send(url);
  };

const CLIENTS = {
  Ritenta: ritenta,
  Bottleneck() {
    const connection = new Bottleneck.IORedisConnection({ client, Redis });
    const [requests, tokens] = Object.entries(job.limits).map(
      ([name, most]) =>
        new Bottleneck({
          id: job.name + name,
          connection,
          reservoir: most,
          reservoirRefreshAmount: most,
          reservoirRefreshInterval: job.span,
          heartbeatInterval: 250,
        }),
    );
    return behind((weight) => tokens.schedule({ weight }, () => requests.schedule(async () => {})));
  },
  "rate-limiter-flexible"() {
    const [requests, tokens] = Object.entries(job.limits).map(
      ([name, points]) =>
        new RateLimiterQueue(
          new RateLimiterRedis({ storeClient: client, keyPrefix: job.name + name, points, duration: job.span / 1000 }),
        ),
    );
    return behind((cost) => tokens.removeTokens(cost).then(() => requests.removeTokens(1)));
  },
};

const kept = CLIENTS[job.client]();
await client.ping();
// A process's first request loads and compiles its HTTP client, which takes long when twelve share two cores.
await (await fetch(`${job.url}/warm`)).text();
console.log("ready");
await once(process.stdin, "data");
const tally = { lost: 0, longest: 0 };
await inParallel(job.costs.length, job.workers, async (index) => {
  // With `gap`, each call stands for a new instance, which has only Redis to remember with.
  const send = job.gap ? await sleep(job.gap).then(ritenta) : kept;
  const start = performance.now();
  const response = await send(`${job.url}/?tokens=${job.costs[index]}`).catch(() => undefined);
  await response?.text();
  tally.lost += response?.ok ? 0 : 1;
  tally.longest = Math.max(tally.longest, performance.now() - start);
});
console.log(JSON.stringify(tally));
process.exit();
