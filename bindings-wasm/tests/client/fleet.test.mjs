// Fleets on a real Redis. Objects that are made twice, with a fleet each, stand for two processes.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis as Upstash } from "@upstash/redis";
import { Cluster, Redis } from "ioredis";
import { createClient, createCluster } from "redis";
import { Breaker, Budget, createFetch, Pacer, Policy, PolicyError, retry, Targets } from "ritenta";
import { redisFleet } from "ritenta/redis";
import { alwaysFailing, counted, errorWith, eventually, gate, recordingLogger, rejection } from "../operations.mjs";
import { startFaults, startProgram, startService } from "../services.mjs";

const [server, cluster, faults] = await Promise.all([
  startService("redis"),
  startService("redis", "cluster"),
  startFaults(),
]);
const upstash = await startService("upstash", server.url);
const ignore = () => {};
const connect = (url) => new Redis(url, { retryStrategy: () => 20 }).on("error", ignore);

const CLIENTS = {
  ioredis: connect(server.url),
  "ioredis on a cluster": new Cluster([cluster.url]),
  "node-redis": await createClient({ url: server.url }).connect(),
  "node-redis on a cluster": await createCluster({ rootNodes: [{ url: cluster.url }] }).connect(),
  "@upstash/redis": new Upstash({ url: upstash.url, token: "none", enableTelemetry: false }),
};
after(async () => {
  for (const client of Object.values(CLIENTS)) await (client.destroy ?? client.disconnect)?.call(client);
  await Promise.all([server, cluster, faults, upstash].map(({ stop }) => stop()));
});

/** A busy machine must not pass for a lost Redis. */
const PATIENT = { timeout: "20s" };
const newName = () => `${crypto.randomUUID()} "); redis.call("flushall") --{`;
const pairOf = (client, name = newName()) => [0, 1].map(() => redisFleet(client, name, PATIENT));
const served = () => "served";
const call = (work, options) => retry(work, { initialDelay: 0, fallback: (_, { reason }) => reason, ...options });

for (const [name, client] of Object.entries(CLIENTS)) {
  describe(name, () => {
    test("two processes share one limit of requests and tokens", async () => {
      const pacers = pairOf(client).map((fleet) => new Pacer({ limits: { requests: "3/h", tokens: "100/h" }, fleet }));
      const outcomes = [];
      for (const [turn, tokens] of [60, 60, 30, 5, 1].entries()) {
        outcomes.push(await call(served, { pacer: pacers[turn % 2], cost: { tokens }, deadline: "1m" }));
      }
      assert.deepEqual(outcomes, ["served", "deadline", "served", "served", "deadline"]);
    });

    test("one process's outage opens the breaker of another, and they spend one budget", async () => {
      const breakers = pairOf(client).map((fleet) => new Breaker({ threshold: 2, fleet }));
      assert.equal(await call(alwaysFailing(), { breaker: breakers[0] }), "breaker");
      assert.deepEqual([await call(served, { breaker: breakers[1] }), breakers[1].state], ["breaker", "open"]);
      const work = alwaysFailing();
      for (const fleet of pairOf(client)) await call(work, { budget: new Budget({ reserve: 2, refill: "1d", fleet }) });
      assert.equal(work.calls, 4);
    });

    test("a quota that one process finds spent benches the target for all", async () => {
      const asked = [];
      const work = ({ target }) => asked.push(target.name) && target.name === "a" && Promise.reject(new Error("spent"));
      const on = () => ({ kind: "quota", retryAfter: "1h" });
      for (const fleet of pairOf(client)) await call(work, { on, targets: new Targets(["a", "b"], { fleet }) });
      assert.deepEqual(asked, ["a", "b", "b"]);
    });

    test("the script is sent again when Redis has lost it", async () => {
      const [logger, breaker] = [recordingLogger(), new Breaker({ fleet: pairOf(client)[0] })];
      await call(served, { breaker, logger });
      await CLIENTS.ioredis.script("FLUSH");
      await Promise.all(CLIENTS["ioredis on a cluster"].nodes().map((node) => node.script("FLUSH")));
      await call(() => "served", { breaker, logger });
      assert.deepEqual(logger.records, []);
    });
  });
}

test("a settled cost frees the rest for another process", async () => {
  const pacers = pairOf(CLIENTS.ioredis).map((fleet) => new Pacer({ limits: { tokens: "100/h" }, fleet }));
  const options = { cost: { tokens: 90 }, deadline: "1m" };
  await call(({ settle }) => settle({ tokens: 10 }), { ...options, pacer: pacers[0] });
  assert.equal(await call(served, { ...options, pacer: pacers[1] }), "served");
});

test("a server's wait, and the limit that a reply reports, hold another process back", async () => {
  const spent = { "x-ratelimit-limit-requests": "5", "x-ratelimit-remaining-requests": "0" };
  for (const reply of [
    { status: 429, headers: { "retry-after": "50" } },
    { headers: { ...spent, "x-ratelimit-reset-requests": "10m" } },
  ]) {
    const script = await faults.replies(reply);
    const [one, other] = pairOf(CLIENTS.ioredis).map((fleet) =>
      createFetch({ pacer: new Pacer({ fleet }), deadline: "30s" }),
    );
    await one(script.url);
    assert.deepEqual([(await rejection(other(script.url))).reason, (await script.requests()).length], ["deadline", 1]);
  }
});

test("a batch of 500 under a limit is served, and leaves no waiter behind", async () => {
  const [fleet] = pairOf(CLIENTS.ioredis);
  const pacer = new Pacer({ limits: { requests: "200/100ms" }, fleet });
  const outcomes = await Promise.all(Array.from({ length: 500 }, () => call(served, { pacer })));
  assert.deepEqual([new Set(outcomes), pacer.waiting], [new Set(["served"]), 0]);
});

test("below its limit, a call asks once before its attempt", async () => {
  const [fleet] = pairOf(CLIENTS.ioredis);
  const run = counted(fleet.run);
  const shared = { ...fleet, run };
  const options = { pacer: new Pacer({ limits: { requests: "999/m" }, fleet: shared }) };
  Object.assign(options, { breaker: new Breaker({ fleet: shared }), budget: new Budget({ fleet: shared }) });
  for (let turn = 0; turn < 50; turn++) {
    const before = run.calls;
    assert.equal(await call(() => run.calls - before, options), 1);
  }
});

test("an inner call asks the fleet as one that began with its outer call", async () => {
  const [fleet] = pairOf(CLIENTS.ioredis);
  const waits = [];
  const run = (...question) => {
    waits.push(...question.flatMap((part) => /"waited":(\d+)/.exec(part)?.[1] ?? []).map(Number));
    return fleet.run(...question);
  };
  const pacer = new Pacer({ concurrency: 1, fleet: { ...fleet, run } });
  assert.equal(await call(() => sleep(60).then(() => call(served, { pacer })), { pacer }), "served");
  assert.ok(waits.at(-1) >= 50_000, `${waits} µs`);
});

test("nothing is written to a client of ioredis that has been told to quit", async (t) => {
  const client = connect(server.url);
  const [fleet] = pairOf(client);
  await client.ping();
  await call(served, { pacer: new Pacer({ fleet }) });
  const [write, quitting] = [t.mock.method(client, "evalsha"), client.quit()];
  await assert.rejects(fleet.run("key", "{}"), /told to close/);
  assert.deepEqual([await quitting, write.mock.callCount()], ["OK", 0]);
});

test("waiters that cancel give their turns back", async () => {
  const [caller, [fleet]] = [new AbortController(), pairOf(CLIENTS.ioredis)];
  const run = counted(fleet.run);
  const pacer = new Pacer({ limits: { requests: "1/m" }, fleet: { ...fleet, run } });
  await call(served, { pacer });
  const waiters = Array.from({ length: 100 }, () => call(served, { pacer, signal: caller.signal }));
  await CLIENTS.ioredis.ping();
  await new Promise(setImmediate);
  caller.abort();
  await Promise.allSettled(waiters);
  const { retryAfter } = await call(served, { pacer, deadline: "1s", fallback: (_, report) => report });
  assert.ok(retryAfter <= 61_000, `the next turn is in ${retryAfter} ms`);
});

test("a call that is cancelled while Redis answers gives back the place that the answer brings", async () => {
  const [caller, answered, [fleet, other]] = [new AbortController(), gate(), pairOf(CLIENTS.ioredis)];
  const run = (...question) => fleet.run(...question).finally(() => setImmediate(answered.open));
  const first = call(served, { pacer: new Pacer({ concurrency: 1, fleet: { ...fleet, run } }), signal: caller.signal });
  caller.abort();
  await Promise.all([rejection(first), answered.opened]);
  assert.equal(await call(served, { pacer: new Pacer({ concurrency: 1, fleet: other }), deadline: "20s" }), "served");
});

test("a worker that is killed loses its place when its lease ends", async () => {
  const name = newName();
  const code = `
    import { Redis } from "ioredis";
    import { Pacer, retry } from "ritenta";
    import { redisFleet } from "ritenta/redis";
    const fleet = redisFleet(new Redis(process.argv[1]), process.argv[2], { timeout: "20s" });
    const die = () => (console.log("holding"), process.kill(process.pid, "SIGKILL"));
    await retry(die, { pacer: new Pacer({ concurrency: 1, fleet }) });`;
  await startProgram("--input-type=module", ["--eval", code, server.url, name], { cwd: import.meta.dirname }).exited;
  const pacer = new Pacer({ concurrency: 1, fleet: pairOf(CLIENTS.ioredis, name)[0] });
  assert.deepEqual([(await pacer.snapshot()).inFlight, await call(served, { pacer, deadline: "30s" })], [1, "served"]);
});

for (const [fault, cure] of [
  ["freeze", "thaw"],
  ["stop", "start"],
]) {
  test(`after a ${fault} of Redis calls go on, the log says so once, and the fleet agrees again`, async (t) => {
    const own = await startService("redis");
    const [client, logger, name] = [connect(own.url), recordingLogger(), newName()];
    t.after(() => own.stop(client.disconnect()));
    const options = { logger, breaker: new Breaker({ threshold: 1, fleet: redisFleet(client, name) }) };
    const changes = () => logger.records.map(({ fields }) => fields.event).filter((event) => /fleet/.test(event));
    await own.tell(fault);
    const outcomes = await Promise.all(Array.from({ length: 200 }, () => call(served, options)));
    assert.deepEqual([new Set(outcomes), changes()], [new Set(["served"]), ["fleet-lost"]]);

    await own.tell(cure);
    const breaker = new Breaker({ threshold: 1, cooldown: "1h", fleet: redisFleet(client, name, PATIENT) });
    await call(() => Promise.reject(errorWith({ status: 500 })), { breaker });
    await eventually(async () => (await call(served, options)) === "breaker");
    assert.equal(changes()[1], "fleet-rejoined");
  });
}

test("an event loop that was blocked is not taken for a silent Redis", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const [logger, answer, [fleet]] = [recordingLogger(), gate(), pairOf(CLIENTS.ioredis)];
  const run = (...question) => answer.opened.then(() => fleet.run(...question));
  const calling = call(() => "served", { logger, breaker: new Breaker({ fleet: { ...fleet, run } }) });
  t.mock.timers.setTime(3_600_000);
  t.mock.timers.tick(1);
  answer.open();
  assert.deepEqual([await calling, logger.records], ["served", []]);
});

test("damaged state is left alone, and the objects go on with their own", async (t) => {
  const [name, logger] = [newName(), recordingLogger()];
  await CLIENTS.ioredis.set(`ritenta:fleet:${name}`, "damaged");
  const client = connect(server.url);
  t.after(() => client.disconnect());
  const pacer = new Pacer({ limits: { requests: "1/h" }, fleet: pairOf(client, name)[0] });
  const options = { pacer, logger, deadline: "1m" };
  assert.deepEqual([await call(served, options), await call(served, options)], ["served", "deadline"]);
  assert.equal(await CLIENTS.ioredis.get(`ritenta:fleet:${name}`), "damaged");
  assert.equal(logger.records[0].fields.cause, "unreadable");
});

test("misuse is refused with its cause", () => {
  const client = CLIENTS.ioredis;
  assert.throws(() => redisFleet(server.url, "a"), /client must be/);
  assert.throws(() => redisFleet(client, ""), /name must/);
  assert.throws(() => redisFleet(client, "a", { timout: 1 }), /timout is not an option/);
  assert.throws(() => new Pacer({ fleet: client }), /must come from redisFleet/);
  assert.throws(() => new Pacer({ fleet: redisFleet(client, "a", { timeout: 0 }) }), /timeout/);
  assert.throws(() => new Policy().start({ budget: new Budget({ fleet: redisFleet(client, "a") }) }), PolicyError);
});

test("a wrong password is logged once for the client, with its cause", async (t) => {
  const own = await startService("redis");
  const [admin, logger] = [connect(own.url), recordingLogger()];
  await admin.config("SET", "requirepass", "right");
  const client = new Redis(own.url, { enableReadyCheck: false }).on("error", ignore);
  t.after(() => own.stop(admin.disconnect(), client.disconnect()));
  for (const name of "abc") await call(served, { logger, breaker: new Breaker({ fleet: pairOf(client, name)[0] }) });
  assert.deepEqual(
    logger.records.map(({ fields }) => [fields.event, fields.cause]),
    [["fleet-lost", "NOAUTH"]],
  );
});

for (const seed of [1, 2, 3]) {
  test(`amid cancellations and lost, late or repeated messages, no place is shared or leaks (seed ${seed})`, async (t) => {
    let state = seed;
    const random = (end) => {
      state = (state * 48_271) % 0x7fff_ffff;
      return state % end;
    };
    const [name, seen] = [newName(), { flying: 0, most: 0, served: 0 }];
    const pacers = [0, 1, 2].map(() => {
      const client = connect(server.url);
      t.after(() => client.disconnect());
      const [fleet] = pairOf(client, name);
      // Only news is lost here. A lost question means that Redis is away, and then each process keeps to a share.
      const run = async (key, message) => {
        const fate = random(10);
        if (fate === 0 && !message.includes('"admit"')) throw new Error("lost");
        if (fate === 1) await sleep(random(40));
        if (fate === 2) void sleep(random(40)).then(() => fleet.run(key, message).catch(ignore));
        return fleet.run(key, message);
      };
      return new Pacer({ concurrency: 3, fleet: { ...fleet, run } });
    });
    const work = async ({ signal }) => {
      seen.most = Math.max(seen.most, ++seen.flying);
      let share = 1;
      const done = () => {
        seen.flying -= share;
        share = 0;
      };
      signal.addEventListener("abort", done);
      await sleep(random(20)).then(done);
      if (random(5) === 0) throw new Error("blip");
    };
    const stays = Array.from({ length: 90 }, async () => {
      await sleep(random(300));
      const signal = random(2) ? AbortSignal.timeout(random(100)) : undefined;
      const outcome = retry(work, { pacer: pacers[random(3)], signal, initialDelay: 0, maxAttempts: 20 });
      await (signal ? outcome.catch(ignore) : outcome.then(() => seen.served++));
      return signal === undefined;
    });
    assert.equal((await Promise.all(stays)).filter(Boolean).length, seen.served);
    assert.ok(seen.most <= 3, `${seen.most} were in flight`);
    await eventually(async () => (await pacers[0].snapshot()).inFlight === 0);
    assert.deepEqual(
      pacers.map(({ waiting }) => waiting),
      [0, 0, 0],
    );
  });
}
