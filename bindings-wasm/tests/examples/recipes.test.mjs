// Holds the recipes to what their text says. xtask passes the `ts` blocks of the docs in as [page, code] pairs.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { Queue } from "bullmq";
import { reportOf, retry } from "ritenta";
import { withVirtualClock } from "ritenta/testing";
import { WebSocket } from "undici";
import { WebSocketServer } from "ws";
import { alwaysFailing, errorWith, eventually, rejection } from "../operations.mjs";
import { inParallel, listen, startFaults, startService } from "../services.mjs";
import { writeModules } from "./typescript.mjs";

const blockWith = (text) => JSON.parse(process.env.RITENTA_BLOCKS).find(([, code]) => code.includes(text))[1];
/** The queue's waits are real, so its recipe gets short ones. */
const queueWith = (delays) => blockWith("bullmq").replace(/delays: \[.*?\]/, `delays: ${JSON.stringify(delays)}`);

const [users, webhooks, health, reconnect, tanstack, released, deployed] = writeModules(
  "recipes",
  [
    ...["allUsers", "hosts.of", "degraded", "new WebSocket", "@tanstack"].map(blockWith),
    queueWith([50]),
    queueWith([60, 60]),
  ],
  "declare const REDIS_URL: string, url: string, apiKey: string, userOf: (request: Request) => string;",
);

const faults = await startFaults();
after(faults.stop);

test("a user gets 20 questions a day, and one that the limit for all refuses costs the user nothing", async (t) => {
  const service = await startService("redis");
  Object.assign(globalThis, { REDIS_URL: service.url, apiKey: "key", userOf: ({ headers }) => headers.get("user") });
  const answer = { candidates: [{ content: { parts: [{ text: "Hi" }] }, finishReason: "STOP" }] };
  const headers = { "content-type": "text/event-stream" };
  t.mock.method(globalThis, "fetch", async () => new Response(`data: ${JSON.stringify(answer)}\n\n`, { headers }));
  const { POST, redis } = await import(users);
  t.after(() => {
    redis.disconnect();
    return service.stop();
  });
  /** Gives the hours until the user may come back, if there is no answer. */
  const ask = async (user) => {
    const response = await POST(new Request("http://app.test/", { method: "POST", headers: { user }, body: "Hi" }));
    return (await response.text()).includes("Hi") ? "answered" : Math.round(response.headers.get("retry-after") / 3600);
  };
  const askAll = (count, userAt) => inParallel(count, 4, (index) => ask(userAt(index)));

  assert.deepEqual([...new Set(await askAll(20, () => "ann")), await ask("ann")], ["answered", 24]);
  assert.deepEqual(new Set(await askAll(580, String)), new Set(["answered"]));
  assert.deepEqual(new Set(await askAll(25, () => "bo")), new Set([0]));
});

test("a host that is down gets no more webhooks for a while, and the others get theirs", async (t) => {
  const [down, { deliver }] = [await faults.replies({ status: 503 }), await import(webhooks)];
  const port = await listen(
    t,
    createServer((_, response) => response.end()),
  );
  await withVirtualClock(async () => {
    await deliver(down.url, { id: "1" });
    const { reason, attempts, retryAfter } = await deliver(down.url, { id: "2" });
    assert.deepEqual([reason, attempts, retryAfter, (await down.requests()).length], ["breaker", 0, 60_000, 5]);
    assert.equal(await deliver(`http://127.0.0.1:${port}`, { id: "3" }), undefined);
  });
});

test("the health route of a new instance shows the fleet's open breaker", async (t) => {
  const redis = await startService("redis");
  globalThis.REDIS_URL = redis.url;
  const [old, started] = [await import(health), await import(`${health}?started`)];
  t.after(async () => {
    for (const instance of [old, started]) instance.redis.disconnect();
    await redis.stop();
  });
  assert.equal((await (await old.GET()).json()).status, "ok");
  await rejection(retry(alwaysFailing(errorWith({ status: 503 })), { breaker: old.breaker, initialDelay: 0 }));
  await eventually(async () => (await (await started.GET()).json()).status === "degraded");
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

  const throttled = await faults.replies({ status: 429, headers: { "retry-after": "3600" } });
  const { id } = await queue.add("paid", { address: throttled.url, event: {} });
  await eventually(async () => ["delayed", "failed"].includes(await queue.getJobState(id)));
  assert.equal(await queue.getJobState(id), "delayed");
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
