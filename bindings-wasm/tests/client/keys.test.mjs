// Copies for each key, priorities, waits that can be seen, and snapshots, in one process.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { Breaker, Budget, createFetch, Pacer, PolicyError, reportOf, retry, Targets } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import { alwaysFailing, errorWith, recordingLogger, rejection } from "../operations.mjs";

const served = () => "served";
const refused = () => alwaysFailing(errorWith({ code: "ECONNREFUSED", syscall: "connect" }));
const usedOf = async (pacer) => (await pacer.snapshot()).limits[0].used;

test("each key has its own state, which outlasts any number of idle keys and shows in no log", async () => {
  const [clock, logger, pacer] = [new VirtualClock(), recordingLogger(), new Pacer({ limits: { requests: "1/h" } })];
  const call = (own) => retry(served, { pacer: own, clock, logger, deadline: "1m", fallback: (_, { limit }) => limit });
  const held = pacer.of("held");
  assert.deepEqual([await call(pacer.of("sk-secret")), await call(pacer)], ["served", "served"]);
  for (let key = 0; key < 1000; key++) await usedOf(pacer.of(`${key}`));
  assert.deepEqual([await call(pacer.of("sk-secret")), await call(held)], ["requests", "served"]);
  assert.equal(await usedOf(pacer.of("held")), 1);
  assert.ok(logger.records.length > 0);
  assert.doesNotMatch(inspect([logger.records, pacer, pacer.of("sk-secret")], { depth: 9 }), /sk-secret/);
});

test("a snapshot shows what a reset clears, for that key alone", async () => {
  const [changes, clock] = [[], new VirtualClock()];
  const breaker = new Breaker({ onChange: (state, _, key) => changes.push(`${key} ${state}`) });
  const originals = { breaker, budget: new Budget(), targets: new Targets(["only"]) };
  const of = (key) => Object.fromEntries(Object.entries(originals).map(([name, object]) => [name, object.of(key)]));
  async function seen(objects) {
    const [{ state }, { tokens }, { benched }] = await Promise.all(Object.values(objects).map((it) => it.snapshot()));
    return [state, tokens, Object.keys(benched)];
  }
  await rejection(retry(refused(), { ...of("a"), clock }));
  assert.deepEqual(await seen(of("a")), ["open", 6, ["only"]]);
  for (const objects of [originals, of("b")]) assert.deepEqual(await seen(objects), ["closed", 10, []]);
  for (const object of Object.values(of("a"))) await object.reset();
  assert.deepEqual(
    [await seen(of("a")), changes],
    [
      ["closed", 10, []],
      ["a open", "a closed"],
    ],
  );
});

test("a call of higher priority takes the next turn before 10,000 others, and is told once of its wait", async () => {
  const [clock, pacer, leave] = [new VirtualClock(), new Pacer({ limits: { requests: "1/m" } }), new AbortController()];
  const [order, waits, logger] = [[], [], recordingLogger()];
  const crowd = Array.from({ length: 10_001 }, (_, n) =>
    retry(() => order.push(n), { pacer, clock, signal: leave.signal }),
  );
  const ended = Promise.allSettled(crowd);
  await clock.sleep(15_000);
  assert.equal(pacer.waiting, 10_000);
  await retry(() => order.push("chat"), { pacer, clock, logger, priority: 1, onWait: (event) => waits.push(event) });
  leave.abort();
  await ended;
  assert.deepEqual(
    [order, waits.map(({ waitSource, limit }) => [waitSource, limit])],
    [[0, "chat"], [["pacer", "requests"]]],
  );
  assert.ok(waits[0].wait >= 45_000 && waits[0].wait < 50_000, `${waits[0].wait}`);
  assert.match(logger.records[0].line, /^ritenta event=wait .*wait_ms=4\d{4} wait_source=pacer limit="requests"/);
});

test("a fetch chooses its objects and its priority from each request", async () => {
  const [clock, sent, breaker] = [new VirtualClock(), [], new Breaker({ threshold: 2 })];
  const [pacer, budget, hostOf] = [
    new Pacer({ limits: { requests: "1/s" } }),
    new Budget(),
    ({ url }) => new URL(url).host,
  ];
  const send = createFetch({
    clock,
    fetch: async (url) => sent.push(url) && new Response("", { status: url.includes("down") ? 503 : 200 }),
    breaker: (request) => breaker.of(hostOf(request)),
    budget: (request) => budget.of(hostOf(request)),
    pacer: (request) => (hostOf(request) === "up.test" ? pacer : undefined),
    priority: ({ headers }) => Number(headers.get("x-priority")),
  });
  assert.equal(reportOf(await send("http://down.test/")).reason, "breaker");
  assert.deepEqual([budget.of("down.test").tokens, budget.of("up.test").tokens], [9, 10]);
  await Promise.all([0, 1, 2].map((n) => send(`http://up.test/${n}`, { headers: { "x-priority": n } })));
  assert.deepEqual(sent.slice(2), ["http://up.test/0", "http://up.test/2", "http://up.test/1"]);
  await assert.rejects(createFetch({ fetch: assert.fail, pacer: () => breaker })("http://up.test/"), PolicyError);
});
