// Holds the recipes to what their text says. xtask passes the `ts` blocks of the docs in as [page, code] pairs.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { Queue } from "bullmq";
import { reportOf } from "ritenta";
import { withVirtualClock } from "ritenta/testing";
import { WebSocket } from "undici";
import { WebSocketServer } from "ws";
import { errorWith, rejection } from "../operations.mjs";
import { listen, startFaults, startService } from "../services.mjs";
import { writeModules } from "./typescript.mjs";

const blockWith = (text) => JSON.parse(process.env.RITENTA_BLOCKS).find(([, code]) => code.includes(text))[1];
/** The queue's waits are real, so its recipe gets short ones. */
const queueWith = (delays) => blockWith("bullmq").replace(/delays: \[.*?\]/, `delays: ${JSON.stringify(delays)}`);

const [batch, reconnect, tanstack, released, deployed] = writeModules(
  "recipes",
  [...["function draw", "new WebSocket", "@tanstack"].map(blockWith), queueWith([50]), queueWith([60, 60])],
  "declare const REDIS_URL: string, rows: number[], upload: (row: number) => Promise<number>;",
);

const faults = await startFaults();
after(faults.stop);

test("the batch loses no row to an outage, and its bar ends full", async (t) => {
  const bar = t.mock.method(process.stderr, "write", () => true);
  const rows = Array.from({ length: 200 }, (_, row) => row);
  const { results } = await withVirtualClock((clock) => {
    const upload = async (row) => (clock.now() < 3000 ? Promise.reject(errorWith({ code: "ECONNREFUSED" })) : row);
    Object.assign(globalThis, { rows, upload });
    return import(batch);
  });
  assert.deepEqual(
    results.map(({ value }) => value),
    rows,
  );
  assert.match(bar.mock.calls.at(-1).arguments[0], /#{30} 200\/200/);
});

test("the reconnect loop outlasts any number of sessions, and not ten quick failures or a close that is final", async (t) => {
  globalThis.WebSocket ??= WebSocket;
  const [recipe, server] = [await import(reconnect), createServer()];
  const [sockets, address] = [new WebSocketServer({ server }), `ws://127.0.0.1:${await listen(t, server)}`];
  /** Each session sends one message, lasts for `length`, and closes with the next code. The last code repeats. */
  const follow = (length, codes) =>
    withVirtualClock(async (clock) => {
      let messages = 0;
      sockets.removeAllListeners("connection").on("connection", (socket) => {
        clock.advance(length);
        socket.send("news", () => socket.close(codes[messages] ?? codes.at(-1)));
      });
      const ending = await recipe.listen(address, () => messages++).catch((event) => reportOf(event).reason);
      return [messages, ending];
    });
  assert.deepEqual(await follow(61_000, [...Array(15).fill(1012), 1000]), [16, undefined]);
  assert.deepEqual(await follow(0, [1012]), [10, "attempts"]);
  assert.deepEqual(await follow(0, [1008]), [1, "permanent"]);
});

test("BullMQ retries through the queue with one key, even after a deploy, and fails a job that cannot succeed", async (t) => {
  const redis = await startService("redis");
  globalThis.REDIS_URL = redis.url;
  const queue = new Queue("webhooks", { connection: { url: redis.url } });
  const workers = [(await import(released)).worker];
  t.after(() => Promise.all([queue, ...workers].map((each) => each.close())).then(redis.stop));

  // The first policy allows two attempts, so only the second can make the third.
  const script = await faults.replies({ status: 502 }, { status: 429 }, {}, { status: 404 });
  const add = () => queue.add("paid", { address: script.url, event: { paid: true } });
  await Promise.all([once(workers[0], "active").then(() => workers[0].close()), add()]);
  workers.push((await import(deployed)).worker);
  await once(workers[1], "completed");
  const keys = (await script.requests()).map(({ headers }) => headers["idempotency-key"]);
  assert.deepEqual([keys.length, new Set(keys).size], [3, 1]);

  const [[, error]] = await Promise.all([once(workers[1], "failed"), add()]);
  assert.deepEqual([error.message, (await script.requests()).length], ["permanent", 4]);
});

test("TanStack Query waits as the server asks, sends a 404 once, and ends a query that is cancelled", async (t) => {
  const { client, jobQuery } = await import(tanstack);
  t.after(() => client.clear());
  const limited = await faults.replies({ status: 429, headers: { "retry-after": "7" } }, { json: { state: "done" } });
  await withVirtualClock(async (clock) => {
    assert.deepEqual(await client.fetchQuery(jobQuery(limited.url)), { state: "done" });
    assert.ok(clock.waits[0] >= 7000);
  });

  const missing = await faults.replies({ status: 404 });
  assert.equal(reportOf(await rejection(client.fetchQuery(jobQuery(missing.url)))).reason, "permanent");
  assert.equal((await missing.requests()).length, 1);

  const silent = createServer(() => client.cancelQueries());
  const query = rejection(client.fetchQuery(jobQuery(`http://127.0.0.1:${await listen(t, silent)}`)));
  const [, response] = await once(silent, "request");
  await Promise.all([once(response, "close"), query]);
});
