import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { inspect } from "node:util";
import {
  Breaker,
  Budget,
  classifyCode,
  classifyReply,
  createFetch,
  Pacer,
  Policy,
  PolicyError,
  reportOf,
  retry,
} from "ritenta";
import { VirtualClock, withVirtualClock } from "ritenta/testing";
import { alwaysFailing, failing, rejection } from "../operations.mjs";

test("a bad maxAttempts is refused by name, before any call", async () => {
  for (const maxAttempts of [0, -1, 1.5, Number.NaN, true, Number.POSITIVE_INFINITY, 3n, "3x", () => 3, [3], {}]) {
    const operation = failing();
    const error = await rejection(retry(operation, { maxAttempts }));
    assert.ok(error instanceof PolicyError);
    assert.deepEqual([error.option, operation.calls], ["maxAttempts", 0]);
    assert.throws(() => createFetch({ maxAttempts }), { name: "PolicyError", option: "maxAttempts" });
  }
  assert.throws(() => new Policy({ maxAttempts: Number.NaN }), /got NaN/);
});

test("an unknown option gets the nearest name", async () => {
  const messageFor = async (options) => (await rejection(retry(failing(), options))).message;
  assert.match(await messageFor({ retries: 3 }), /use maxAttempts/);
  assert.match(await messageFor({ onRetyr() {} }), /nearest is onRetry/);
  assert.match(await messageFor({ max_attempts: undefined }), /nearest is maxAttempts/);
  assert.match(await messageFor({ classes: { slow: { maxAtempts: 2 } } }), /classes\.slow\.maxAtempts/);
  assert.throws(() => new Policy().start({ sede: 1 }), { option: "sede" });
});

test("each of the binding's own options is checked before any call", async () => {
  const bad = {
    policy: [{}, new Budget()],
    on: [true, TypeError, Error],
    until: [1],
    fallback: ["none"],
    signal: [new AbortController(), "now"],
    idempotent: ["yes"],
    idempotencyKey: [7, "", "new\nline", "x".repeat(256)],
    onRetry: [{}],
    logger: [console.log],
    name: [7],
    clock: [Date],
    seed: [-1, 0.5, 2 ** 53, 2n ** 64n, "7"],
    budget: [new Pacer(), 10],
    nested: [true],
  };
  for (const [name, values] of Object.entries(bad)) {
    for (const value of values) await assert.rejects(retry(assert.fail, { [name]: value }), { option: name });
  }
  await assert.rejects(retry(Promise.resolve()), /needs a function/);
  await assert.rejects(retry(assert.fail, 3), /must be an object/);
  await assert.rejects(retry(assert.fail, new Policy()), /as in \{ policy \}/);
  assert.throws(() => Policy.covering("1m", new Policy()), /not the options/);
  assert.throws(() => createFetch({ idempotencyKey: "for-every-request" }), { option: "idempotencyKey" });
});

test("cyclic and enormous options are refused", async () => {
  const classes = {};
  classes.self = { classes };
  await assert.rejects(retry(assert.fail, { classes }), PolicyError);
  await assert.rejects(retry(assert.fail, { delays: new Array(1e9) }), PolicyError);
  assert.equal(await retry(failing(), { maxAttempts: 2 }), "ok");
});

test("bad settings of a shared object, a reply or a code are refused by name", () => {
  assert.throws(() => new Budget({ ratio: 10 }), { option: "ratio" });
  assert.throws(() => new Breaker({ threshold: 0 }), { option: "threshold" });
  assert.throws(() => new Breaker({ onChange: 1 }), { option: "onChange" });
  assert.throws(() => new Pacer({ maxIntervall: 5 }), /nearest is maxInterval/);
  assert.throws(() => classifyReply({ status: 65_536 + 503 }), { option: "status" });
  assert.throws(() => classifyCode("oracle", 60), /one of system, curl/);
});

test("an option that is undefined takes its default", async () => {
  const operation = alwaysFailing();
  await rejection(retry(operation, { maxAttempts: undefined, on: undefined, policy: undefined, initialDelay: 0 }));
  assert.equal(operation.calls, 5);
});

test("inline options are read afresh on every call", async () => {
  const options = { delays: [1, 2], classes: { unknown: { maxAttempts: 3 } } };
  const waits = async () => {
    const clock = new VirtualClock();
    await rejection(retry(alwaysFailing(), { ...options, clock }));
    return clock.waits;
  };
  assert.deepEqual(await waits(), [1, 2]);
  options.delays[1] = 7;
  assert.deepEqual(await waits(), [1, 7]);
  options.classes.unknown.maxAttempts = 2;
  assert.deepEqual(await waits(), [1]);
});

test("runs under thousands of different policies at once each keep their own", async () => {
  const run = async (_, index) => {
    const clock = new VirtualClock();
    await rejection(retry(alwaysFailing(), { delays: [index, index + 0.5], clock }));
    assert.deepEqual(clock.waits, [index, index + 0.5]);
  };
  await Promise.all(Array.from({ length: 2000 }, run));
});

test("waits at the cap stay under it and still spread", () => {
  for (const jitter of ["full", "equal", "decorrelated", "+30%", "-25%", "±500ms"]) {
    const policy = new Policy({ maxAttempts: "unlimited", initialDelay: "1s", maxDelay: "8s", jitter });
    const waits = policy.schedule({ seed: 1, limit: 10_000 });
    assert.ok(Math.max(...waits) <= 8000);
    assert.ok(waits.filter((wait) => wait === 8000).length < 100, jitter);
  }
  assert.ok(new Set(new Policy({ backoff: "constant", initialDelay: 3 }).schedule({ seed: 1 })).size > 1);
});

test("a long schedule needs a limit, and ends in the capped wait", () => {
  const policy = new Policy({ maxAttempts: 4e9, jitter: "none" });
  assert.throws(() => policy.schedule(), { option: "limit" });
  assert.throws(() => policy.schedule({ limit: -1 }), { option: "limit" });
  assert.equal(policy.schedule({ limit: 1025 }).at(-1), 60_000);
});

test("a covering policy outlasts the outage under any jitter", () => {
  const policy = Policy.covering("150s", { maxAttempts: 3 });
  assert.equal(policy.bounds().attempts, 3);
  assert.ok(policy.bounds().minWait >= 150_000 && policy.bounds().minWait < 151_000);
  assert.throws(() => Policy.covering("soon"), { option: "outage" });
});

test("a run refuses calls out of order and outcomes that it does not know", () => {
  const run = new Policy().start();
  assert.throws(() => run.record("success"), /no attempt is under way/);
  run.next();
  assert.throws(() => run.record({ kind: "flaky" }), /refused, throttled/);
  assert.throws(() => run.record({ kind: "refused", retryAfter: -1 }), { option: "retryAfter" });
  assert.throws(() => run.record("failure"), { option: "outcome" });
  assert.throws(() => run.next(Number.NaN), { option: "now" });
  assert.deepEqual(run.record({ kind: "throttled", retryAfter: "1h" }), {
    action: "stop",
    reason: "retry-after",
    retryAfter: 3.6e6,
  });
});

test("a saved run goes on with the same waits and key, and the time away counts", (t) => {
  let wallClock = 1e12;
  t.mock.method(Date, "now", () => wallClock);
  const policy = new Policy({ initialDelay: "1m", jitter: "decorrelated" });
  const waits = policy.schedule({ seed: 2n ** 64n - 1n });
  const run = policy.start({ seed: 2n ** 64n - 1n });
  run.next(0);
  run.record({ kind: "refused" }, 0);
  const saved = run.save();

  wallClock += 10_000;
  const resumed = policy.resume(saved, { now: 5 });
  assert.equal(resumed.idempotencyKey, run.idempotencyKey);
  assert.equal(Math.round(resumed.next(5).delay), Math.round(waits[0] - 10_000));
  assert.equal(resumed.next(1e6).number, 2);
  assert.equal(resumed.record({ kind: "refused" }, 1e6).delay, waits[1]);

  assert.throws(() => new Policy().resume(saved), /different policy/);
  assert.throws(() => policy.resume(saved.replace('"attempts":1', '"attempts":0')), /damaged/);
  assert.throws(() => policy.resume(saved.replace('"version":1', '"version":2')), /newer/);
  assert.throws(() => policy.resume(saved.padEnd(5000)), /limit/);
  assert.throws(() => policy.resume(JSON.parse(saved)), /JSON text/);
});

test("objects print as their public state", () => {
  assert.equal(
    inspect([new Policy({ deadline: 5000 }), new Budget()]),
    '[ Policy {"deadline":"5s"}, Budget {"tokens":10} ]',
  );
});

test("the ESM and CommonJS copies accept each other's objects, reports and errors", async () => {
  const other = createRequire(import.meta.url)("ritenta");
  assert.notEqual(other.retry, retry);
  const [policy, budget] = [new other.Policy({ delays: [0] }), new other.Budget()];
  const error = await rejection(retry(alwaysFailing(), { policy, budget }));
  assert.deepEqual([other.reportOf(error), budget.tokens], [{ ...reportOf(error), attempts: 2 }, 9]);
  assert.throws(() => new other.Policy({ maxAttempts: 0 }), PolicyError);
});

test("a saved run follows the virtual clock", async () => {
  const policy = new Policy({ delays: ["1h"] });
  await withVirtualClock((clock) => {
    const run = policy.start();
    run.next();
    run.record({ kind: "refused" });
    const saved = run.save();
    assert.equal(policy.resume(saved).next().action, "wait");
    clock.advance(3_600_000);
    assert.equal(policy.resume(saved).next().action, "attempt");
  });
});
