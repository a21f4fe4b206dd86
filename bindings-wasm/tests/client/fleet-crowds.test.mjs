import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Cluster, Redis } from "ioredis";
import { createClient } from "redis";
import { Pacer, toResponse } from "ritenta";
import { redisFleet } from "ritenta/redis";
import { startService } from "../services.mjs";

const redis = await startService("redis");
after(redis.stop);

const daily = (client, name, most) => new Pacer({ limits: { requests: `${most}/d` }, fleet: redisFleet(client, name) });
const statusOf = (taking) =>
  taking.then(
    () => 200,
    (error) => toResponse(error).status,
  );
const count = (statuses, wanted) => statuses.filter((status) => status === wanted).length;

function connect(t, client = new Redis(redis.url)) {
  client.on("error", () => {});
  t.after(() => client.disconnect());
  return client;
}

for (const [name, open] of [
  ["ioredis", (t) => connect(t)],
  ["node-redis", (t) => connect(t, createClient({ url: redis.url })).connect()],
]) {
  test(`of 10,000 takes at once over 2,500 keys, no key passes its limit and almost all reach it, with ${name}`, async (t) => {
    const instances = [daily(await open(t), name, 2), daily(await open(t), name, 2)];
    const ofKey = (key) => Promise.all([0, 1, 0, 1].map((index) => statusOf(instances[index].of(`${key}`).take())));
    const keys = await Promise.all(Array.from({ length: 2500 }, (_, key) => ofKey(key)));
    assert.ok(keys.every((statuses) => count(statuses, 200) <= 2 && count(statuses, 200) + count(statuses, 429) === 4));
    // If starting them all blocks the event loop for a second, the first grants come too late to be used.
    assert.ok(keys.filter((statuses) => count(statuses, 200) === 2).length >= 2450);
  });
}

test("takes at once wait to ask, and only those past the limit are refused", async (t) => {
  const all = daily(connect(t), "all", 300);
  const statuses = await Promise.all(Array.from({ length: 400 }, () => statusOf(all.take())));
  assert.deepEqual([count(statuses, 200), count(statuses, 429)], [300, 100]);
});

test("a new instance refuses a spent limit after one round trip, with the time to come back", async (t) => {
  await daily(connect(t), "spent", 1).take();
  const client = connect(t);
  const trips = [t.mock.method(client, "eval"), t.mock.method(client, "evalsha")];
  const refusal = await daily(client, "spent", 1).take().catch(toResponse);
  assert.deepEqual([refusal.status, trips[0].mock.callCount() + trips[1].mock.callCount()], [429, 1]);
  assert.ok(Math.abs(refusal.headers.get("retry-after") - 86_400) < 30);
});

test("while one shard is away, its new keys keep to their shares and the other shards stay exact", async (t) => {
  const cluster = await startService("redis", "cluster");
  t.after(cluster.stop);
  t.mock.method(console, "warn", () => {});
  const clients = Array.from({ length: 4 }, () => connect(t, new Cluster([cluster.url])));
  const instances = clients.map((client) => daily(client, "users", 12));
  for (const [index, users] of instances.entries()) await users.of(`first ${index}`).take();
  await sleep(1000);
  await cluster.tell("freeze");

  const passed = [];
  for (let key = 0; key < 12; key++) {
    const statuses = [];
    // The first instance alone would get the whole limit from a shard that answers.
    for (const users of instances)
      for (let call = 0; call < 13; call++) statuses.push(await statusOf(users.of(`${key}`).take()));
    passed.push(`${count(statuses.slice(0, 13), 200)} of ${count(statuses, 200)}`);
  }
  await cluster.tell("thaw");
  assert.deepEqual(new Set(passed), new Set(["12 of 12", "3 of 12"]));
  assert.ok(count(passed, "12 of 12") >= 5, `${passed}`);
});
