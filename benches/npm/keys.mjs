// The memory of a pacer's copies, and how many calls a call of higher priority lets go before it.
import { Redis } from "ioredis";
import { Pacer, retry } from "ritenta";
import { redisFleet } from "ritenta/redis";
import { startService } from "../../bindings-wasm/tests/services.mjs";
import { inProcess, printTable } from "./measure.mjs";

const sizes = inProcess(`
  import { setTimeout as sleep } from "node:timers/promises";
  import { Pacer, retry } from "ritenta";
  import { VirtualClock } from "ritenta/testing";
  const used = () => (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().external);
  const [clock, pacer] = [new VirtualClock(), new Pacer({ limits: { requests: "60/m" } })];
  for (let call = 0; call < 50; call++) await retry(() => {}, { pacer: pacer.of("warm"), clock });
  const before = used();
  for (let key = 0; key < 100_000; key++) await retry(() => {}, { pacer: pacer.of("customer-" + key), clock });
  const inUse = used();
  clock.advance(3_600_000);
  await sleep(5000);
  console.log(JSON.stringify([inUse, used()].map((bytes) => Math.round((bytes - before) / 100_000))));
  pacer.of("warm");`);
printTable("100,000 keys of a pacer with one limit", ["Bytes a key in use", "Bytes a key once idle"], [sizes]);

/** The calls that start between the arrival of the urgent call and its own start. Each holds the one place for 20 ms. */
async function overtaken(busy, other) {
  const leave = new AbortController();
  let started = 0;
  const work = () => new Promise((resolve) => setTimeout(resolve, 20, started++));
  const crowd = Array.from({ length: 10_100 }, () => retry(work, { pacer: busy, signal: leave.signal }));
  const ended = Promise.allSettled(crowd);
  while (started < 10) await new Promise((resolve) => setTimeout(resolve, 7));
  const [before, waiting] = [started, busy.waiting];
  const after = await retry(() => started, { pacer: other, priority: 1 });
  leave.abort();
  await ended;
  return [waiting.toLocaleString("en"), after - before];
}

const server = await startService("redis");
const redis = new Redis(server.url);
const [alone, ...pair] = [undefined, redisFleet(redis, "bench"), redisFleet(redis, "bench")].map(
  (fleet) => new Pacer({ concurrency: 1, fleet }),
);
printTable(
  "A call of higher priority",
  ["Behind the calls of", "Waiting", "Calls that started before it"],
  [
    ["its own process", ...(await overtaken(alone, alone))],
    ["another member of its fleet", ...(await overtaken(...pair))],
  ],
);
await Promise.all(pair.map((pacer) => pacer.snapshot()));
await redis.quit();
await server.stop();
