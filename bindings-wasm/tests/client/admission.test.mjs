// Admission beside the driver's other work: nested runs, slow hooks, hedges, and callers that leave.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Breaker, createFetch, Hedger, Pacer, Policy, PolicyError, reportOf, retry, Targets } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import { alwaysFailing, counted, errorWith, eventually, failing, gate, never, rejection } from "../operations.mjs";

const URL = "http://service.test/";
const reasonOf = (work, options) => retry(work, { fallback: (_, { reason }) => reason, ...options });
const usedOf = async (pacer) => (await pacer.snapshot()).limits.map(({ used }) => used);

test("a fetch inside a run shares its place at their pacer, and the request is charged once", async () => {
  const pacer = new Pacer({ concurrency: 1, limits: { requests: "100/h" } });
  const send = createFetch({ pacer, fetch: async () => Response.json("ok") });
  const read = async () => (await send(URL)).json();
  assert.deepEqual(await Promise.all([1, 2, 3].map(() => retry(read, { pacer }))), ["ok", "ok", "ok"]);
  assert.deepEqual(await usedOf(pacer), [3]);
  await retry(async () => [await read(), await read()], { pacer });
  assert.deepEqual([await usedOf(pacer), (await pacer.snapshot()).inFlight], [[5], 0]);
});

for (const [concurrency, outers] of [
  [1, 1],
  [3, 1],
  [2, 5],
]) {
  test(`runs side by side inside ${outers} attempts use all of ${concurrency} places, and no more`, async () => {
    const pacer = new Pacer({ concurrency });
    let [flying, most] = [0, 0];
    const work = async ({ attempt }) => {
      most = Math.max(most, ++flying);
      await sleep(2);
      flying--;
      if (attempt === 1) throw new Error("blip");
    };
    const inner = () => retry(work, { pacer, initialDelay: 1 });
    const outer = () => retry(() => Promise.all(Array.from({ length: 8 }, inner)), { pacer, maxAttempts: 1 });
    await Promise.all(Array.from({ length: outers }, outer));
    assert.deepEqual([most, (await pacer.snapshot()).inFlight], [concurrency, 0]);
  });
}

test("an inner run passes the outer place on when it backs off, falls back, is cancelled or is refused", async () => {
  const pacer = new Pacer({ concurrency: 1, limits: { tokens: "100/s" } });
  const options = { pacer, cost: { tokens: 1 } };
  let isDone = false;
  const inside = () =>
    Promise.all([
      retry(() => isDone, { ...options, until: Boolean, initialDelay: 1, maxAttempts: 9 }),
      rejection(retry(() => sleep(50), { ...options, signal: AbortSignal.timeout(5) })).then(({ name }) => name),
      rejection(retry(Boolean, { ...options, cost: { tokens: 101 } })).then(({ name }) => name),
      retry(alwaysFailing(), { ...options, maxAttempts: 1, fallback: () => retry(() => (isDone = true), options) }),
    ]);
  assert.deepEqual(await retry(inside, options), [true, "TimeoutError", "RetryError", true]);
});

test("the outer place is passed on when the run that has it and the next in line are cancelled together", async () => {
  for (const order of [(both) => both, (both) => both.reverse()]) {
    const [pacer, leaving] = [new Pacer({ concurrency: 1 }), [new AbortController(), new AbortController()]];
    const inside = () => {
      for (const { signal } of leaving) rejection(retry(() => never(), { pacer, signal }));
      setImmediate(() => order(leaving).map((each) => each.abort()));
      return retry(() => "ok", { pacer, deadline: "5s", maxAttempts: 1 });
    };
    assert.equal(await retry(inside, { pacer, maxAttempts: 1 }), "ok");
  }
});

test("a run inside a breaker's probe is part of that probe", async () => {
  const options = { breaker: new Breaker({ threshold: 1 }), clock: new VirtualClock() };
  await reasonOf(alwaysFailing(), options);
  options.clock.advance(30_000);
  assert.deepEqual([await retry(() => retry(failing(), options), options), options.breaker.state], ["ok", "closed"]);
});

test("a cost that leaves out a limit is refused before any attempt", async () => {
  for (const [limits, cost, named] of [
    [{ rpm: "2/m" }, undefined, /rpm/],
    [{ tokens: "9/m" }, undefined, /tokens/],
    [{ tokens: "9/m" }, { token: 1 }, /tokens/],
  ]) {
    const work = failing();
    const error = await rejection(retry(work, { pacer: new Pacer({ limits }), cost }));
    assert.deepEqual([error instanceof PolicyError, work.calls], [true, 0]);
    assert.match(error.message, named);
  }
});

test("a slow onRetry is awaited on the way to another target, and nothing starts after the deadline", async () => {
  const [clock, work] = [new VirtualClock(), alwaysFailing()];
  const onRetry = async () => clock.advance(await sleep(1, 2000));
  const options = { clock, onRetry, deadline: "1s", targets: new Targets(["a", "b"]) };
  assert.deepEqual([await reasonOf(work, options), work.calls], ["deadline", 1]);
});

test("the pacer hears the wait of an only target", async () => {
  const [pacer, clock] = [new Pacer(), new VirtualClock()];
  const work = alwaysFailing(errorWith({ status: 429, headers: { "retry-after": "40" } }));
  await reasonOf(work, { pacer, clock, maxAttempts: 1, targets: new Targets(["a"]) });
  assert.equal(pacer.retryAfter, 40_000);
});

test("when one of a hedged pair fails for good, there is no third attempt", async () => {
  const second = gate();
  const work = counted(async ({ attempt }) => {
    if (attempt === 2) {
      second.open();
      throw errorWith({ status: 400 });
    }
    await second.opened.then(() => sleep(1));
    throw errorWith({ status: 500 });
  });
  const options = { hedger: new Hedger({ after: 1, ratio: 1 }), idempotent: true, initialDelay: 0 };
  assert.deepEqual([await reasonOf(work, options), work.calls], ["permanent", 2]);
});

test("two functions behind one helper keep their retries apart", async () => {
  const helper = (work) => retry(() => work(), { initialDelay: 0 });
  const flaky = counted(() => (flaky.calls % 2 ? Promise.reject(new Error("blip")) : "ok"));
  const down = alwaysFailing();
  await rejection(retry(async () => [await helper(flaky), await helper(down)], { initialDelay: 0 }));
  assert.deepEqual([flaky.calls, down.calls], [10, 9]);
});

test("what a pacer noted on a virtual clock does not hold up a later test", async () => {
  const pacer = new Pacer({ limits: { requests: "1/d" } });
  const clock = new VirtualClock();
  for (const _ of [1, 2, 3]) await retry(failing(), { pacer, clock });
  assert.equal(await reasonOf(failing(), { pacer, deadline: "1m" }), "ok");
});

test("a run that is dropped gives its place back", async () => {
  setFlagsFromString("--expose-gc");
  const pacer = new Pacer({ concurrency: 1 });
  assert.equal(new Policy().start({ pacer }).next().action, "attempt");
  await eventually(async () => {
    runInNewContext("gc")();
    return (await pacer.snapshot()).inFlight === 0;
  });
  assert.equal(await retry(failing(), { pacer }), "ok");
});

test("a report names the limit that refused the call", async () => {
  const options = { pacer: new Pacer({ limits: { tokens: "10/h" } }), cost: { tokens: 8 }, deadline: "1m" };
  await retry(failing(), options);
  const { reason, limit } = reportOf(await rejection(retry(failing(), options)));
  assert.deepEqual([reason, limit], ["deadline", "tokens"]);
});
