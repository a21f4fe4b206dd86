// Copies for each key, priorities and snapshots across a fleet. Each fleet of one name stands for a process.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Redis } from "ioredis";
import { Breaker, Pacer, retry } from "ritenta";
import { redisFleet } from "ritenta/redis";
import { alwaysFailing, eventually, gate, rejection } from "../operations.mjs";
import { startService } from "../services.mjs";

const server = await startService("redis");
const redis = new Redis(server.url);
after(async () => {
  redis.disconnect();
  await server.stop();
});

const pairOf = (name, make) => [0, 1].map(() => make(redisFleet(redis, name, { timeout: "20s" })));

test("two processes share each key's state, and Redis sees only a digest of the key", async (t) => {
  const [monitor, commands] = [await redis.monitor(), []];
  t.after(() => monitor.disconnect());
  monitor.on("monitor", (_, words) => commands.push(words.join(" ")));
  const [first, second] = pairOf("keys", (fleet) => new Pacer({ limits: { requests: "1/h" }, fleet }));
  const call = (pacer) => retry(() => "served", { pacer, deadline: "1m", fallback: (_, { limit }) => limit });
  const outcomes = [
    await call(first.of("sk-secret")),
    await call(second.of("sk-secret")),
    await call(second.of("other")),
  ];
  assert.deepEqual(outcomes, ["served", "requests", "served"]);
  await redis.echo("the end");
  await eventually(() => commands.includes("echo the end"));
  assert.ok(commands.some((command) => command.includes("keys")));
  assert.doesNotMatch(commands.join(), /sk-secret/);
});

test("a new process's snapshot shows the fleet's open breaker, and its reset closes it for all", async () => {
  const [first, second] = pairOf("snapshots", (fleet) => new Breaker({ threshold: 1, cooldown: "1h", fleet }));
  await rejection(retry(alwaysFailing(), { breaker: first }));
  const { state, fleet } = await second.snapshot();
  assert.deepEqual([state, fleet], ["open", "connected"]);
  await second.reset();
  assert.deepEqual([(await first.snapshot()).state, await retry(() => 1, { breaker: first })], ["closed", 1]);
});

test("a call of higher priority takes the next free place before 10,000 calls of another process", async () => {
  const [busy, other] = pairOf("priority", (fleet) => new Pacer({ concurrency: 1, fleet }));
  const [holder, holding, waiting, leave, order] = [gate(), gate(), gate(), new AbortController(), []];
  const first = retry(() => Promise.all([holding.open(), holder.opened]), { pacer: busy });
  await holding.opened;
  const crowd = Array.from({ length: 10_000 }, () =>
    retry(() => order.push("batch"), { pacer: busy, signal: leave.signal }),
  );
  const ended = Promise.allSettled(crowd);
  await eventually(() => busy.waiting >= 9990);
  const chat = retry(() => order.push("chat") && leave.abort(), { pacer: other, priority: 1, onWait: waiting.open });
  await waiting.opened;
  holder.open();
  await Promise.all([first, chat, ended]);
  assert.equal(order.indexOf("chat"), 0);
});
