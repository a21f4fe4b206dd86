import assert from "node:assert/strict";
import { test } from "node:test";
import { classifyError, RetryError, reportOf, retry, transient } from "ritenta";
import { VirtualClock, withVirtualClock } from "ritenta/testing";
import { alwaysFailing, counted, errorWith, failing, never, rejection } from "../operations.mjs";

const quick = { initialDelay: 0 };

test("four attempts make four calls, three sleeps and three retry events, and rethrow the last error itself", async () => {
  const errors = [1, 2, 3, 4].map((number) => new Error(`${number}`));
  const [operation, clock, events] = [failing(...errors), new VirtualClock(), []];
  const options = { maxAttempts: 4, initialDelay: "1s", jitter: "none", clock, onRetry: (event) => events.push(event) };
  assert.equal(await rejection(retry(operation, options)), errors[3]);
  assert.deepEqual([operation.calls, clock.waits, events.length], [4, [1000, 2000, 4000], 3]);
  assert.deepEqual(reportOf(errors[3]), {
    reason: "attempts",
    kind: "unknown",
    attempts: 4,
    elapsed: 7000,
    retryAfter: undefined,
    mayHaveTakenEffect: true,
  });
});

test("a function that throws or returns without a promise is retried too", async () => {
  const flaky = ({ attempt }) => {
    if (attempt < 3) throw new Error("not yet");
    return attempt;
  };
  assert.equal(await retry(flaky, quick), 3);
});

test("classes give 5, 3 and 1 calls, and then the fallback", async () => {
  const options = {
    ...quick,
    classes: { transient: { maxAttempts: 5 }, deadlock: { maxAttempts: 3 } },
    on: ({ what }) => what !== "business" && { class: what },
    fallback: (error, report) => [error.what, report.attempts, report.reason],
  };
  const results = ["transient", "deadlock", "business"].map((what) =>
    retry(alwaysFailing(errorWith({ what })), options),
  );
  assert.deepEqual(await Promise.all(results), [
    ["transient", 5, "attempts"],
    ["deadlock", 3, "attempts"],
    ["business", 1, "permanent"],
  ]);
});

test("no wait starts that would end past the deadline", async () => {
  for (const [deadline, took] of [
    ["2s", 5000],
    ["15s", 13_000],
  ]) {
    const clock = new VirtualClock();
    const slow = counted(() => {
      clock.advance(took);
      throw new Error("slow");
    });
    const { reason, elapsed } = reportOf(await rejection(retry(slow, { deadline, delays: ["5s"], clock })));
    assert.deepEqual([slow.calls, clock.waits, reason, elapsed], [1, [], "deadline", took]);
  }
});

test("a sleep that overruns the deadline is followed by no attempt", async () => {
  let time = 0;
  const clock = {
    now: () => time,
    async sleep() {
      time = 9000;
    },
  };
  const operation = alwaysFailing();
  assert.equal(reportOf(await rejection(retry(operation, { deadline: "5s", clock }))).reason, "deadline");
  assert.equal(operation.calls, 1);
});

test("a jump of the wall clock changes nothing", async (t) => {
  const wallClock = Date.now();
  const jumping = counted(() => {
    t.mock.method(Date, "now", () => wallClock + 3.6e6 * jumping.calls);
    throw new Error("down");
  });
  assert.equal(reportOf(await rejection(retry(jumping, { ...quick, deadline: "10m" }))).attempts, 5);
});

test("a wait above 2^31 ms is waited in full, under fake timers", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const [operation, day] = [failing(new Error("down")), 86_400_000];
  const result = retry(operation, { delays: ["30d"] });
  for (const step of [2 ** 31 - 1, 30 * day - 2 ** 31, 1]) {
    await new Promise(setImmediate);
    assert.equal(operation.calls, 1);
    t.mock.timers.tick(step);
  }
  assert.equal(await result, "ok");
});

test("10,000 attempts with no wait keep the stack flat and let timers run", async () => {
  let callsWhenTimerRan;
  const operation = alwaysFailing();
  const result = rejection(retry(operation, { ...quick, maxAttempts: 10_000 }));
  setTimeout(() => {
    callsWhenTimerRan = operation.calls;
  });
  assert.equal(reportOf(await result).attempts, 10_000);
  assert.ok(callsWhenTimerRan < 10_000);
});

test("a server's wait on the error is obeyed, whatever `on` says; zero is ordinary backoff and 400 digits stop", async () => {
  const outcome = async (asked, on) => {
    const [clock, error] = [new VirtualClock(), errorWith({ status: 429, headers: { "retry-after": asked } })];
    await rejection(retry(alwaysFailing(error), { delays: ["1s"], clock, on }));
    return [reportOf(error).reason, ...clock.waits];
  };
  for (const on of [undefined, () => true, transient]) {
    const [, wait] = await outcome("20", on);
    assert.ok(wait >= 20_000 && wait <= 22_000);
  }
  assert.deepEqual(await outcome("0"), ["attempts", 1000]);
  assert.deepEqual(await outcome("9".repeat(400)), ["retry-after"]);
});

test("a frozen error, a string, undefined and a revoked proxy are retried and rethrown as they were", async () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const cyclic = new Error("cyclic");
  cyclic.cause = cyclic;
  for (const thrown of [Object.freeze(new Error("cold")), "text", undefined, null, cyclic, proxy]) {
    const operation = counted(() => Promise.reject(thrown));
    const [caught] = await retry(operation, { ...quick, onRetry() {} }).catch((error) => [error]);
    assert.ok(caught === thrown && operation.calls === 5);
  }
});

test("without `on`, bugs and futile errors get one call; an explicit `on` decides", async () => {
  const calls = async (error, on) => reportOf(await rejection(retry(alwaysFailing(error), { ...quick, on }))).attempts;
  for (const error of [new TypeError("x is not a function"), new ReferenceError("y"), errorWith({ status: 404 })]) {
    assert.deepEqual([await calls(error), await calls(error, () => true)], [1, 5]);
  }
  assert.equal(await calls(await rejection(new Response("<html>").json())), 5);
  assert.equal(await calls(new Error("who knows"), transient), 1);
  assert.equal(await calls(errorWith({ code: "ECONNRESET" }), transient), 5);
  assert.equal(await calls(errorWith({ code: "ECONNRESET" }), () => undefined), 1);
});

test("an operation that is not idempotent is retried only when it had no effect", async () => {
  const error = await rejection(
    retry(failing(errorWith({ status: 429 }), errorWith({ status: 503 })), { ...quick, idempotent: false }),
  );
  assert.deepEqual([reportOf(error).reason, reportOf(error).attempts], ["unsafe", 2]);
});

test("async predicates are awaited, and one that throws ends the run with its error", async () => {
  const operation = alwaysFailing();
  await rejection(retry(operation, { ...quick, on: async () => operation.calls < 2 }));
  assert.equal(operation.calls, 2);
  const bug = new Error("in the predicate");
  const broken = () => Promise.reject(bug);
  assert.equal(await rejection(retry(alwaysFailing(), { on: broken, fallback: assert.fail })), bug);
  assert.equal(await rejection(retry(failing(), { until: broken })), bug);
});

test("`until` retries until a result passes, and otherwise gives a RetryError", async () => {
  const count = ({ attempt }) => attempt;
  assert.equal(await retry(count, { ...quick, idempotent: false, until: async (number) => number === 3 }), 3);
  const error = await rejection(retry(count, { ...quick, until: () => false }));
  assert.ok(error instanceof RetryError);
  assert.deepEqual([error.reason, error.result, reportOf(error).attempts], ["attempts", 5, 5]);
});

test("each attempt has a fresh signal, and times out even if it ignores it", async () => {
  const signals = [];
  const slowTwice = ({ attempt, signal }) => signals.push(signal) && (attempt < 3 ? never() : "ok");
  assert.equal(await retry(slowTwice, { ...quick, attemptTimeout: 10, on: () => false }), "ok");
  assert.deepEqual(
    signals.map((signal) => signal.reason?.name),
    ["TimeoutError", "TimeoutError", undefined],
  );
  const error = await rejection(retry(never, { deadline: 20 }));
  assert.deepEqual([error.name, reportOf(error).reason], ["TimeoutError", "deadline"]);
});

test("a run has one key, which no other run has even with the same seed", async () => {
  const keysOf = async (options) => {
    const keys = [];
    await retry(({ idempotencyKey }) => keys.push(idempotencyKey), {
      ...quick,
      seed: 1,
      ...options,
      until: (n) => n === 3,
    });
    return [...new Set(keys)];
  };
  const [first, second] = [await keysOf(), await keysOf()];
  assert.match(first.join(), /^[0-9a-f-]{36}$/);
  assert.notDeepEqual(first, second);
  assert.deepEqual(await keysOf({ idempotencyKey: "order-1" }), ["order-1"]);
  const seen = new Set();
  await rejection(retry(({ idempotencyKey }) => seen.add(idempotencyKey) && Promise.reject("down"), quick));
  assert.equal(seen.size, 1);
});

test("a run keeps its key when the options object is reused for another", async () => {
  const options = { ...quick, idempotencyKey: "first" };
  const result = retry(
    ({ attempt, idempotencyKey }) => (attempt < 2 ? Promise.reject("down") : idempotencyKey),
    options,
  );
  options.idempotencyKey = "second";
  assert.equal(await result, "first");
});

test("concurrent tests each have their own virtual clock, and an hour takes no time", async () => {
  const waitsOf = (delays) =>
    withVirtualClock(async (clock) => {
      await rejection(retry(alwaysFailing(), { delays }));
      return [clock.waits, clock.now()];
    });
  assert.deepEqual(await Promise.all([waitsOf(["20m", "40m"]), waitsOf([5])]), [
    [[1.2e6, 2.4e6], 3.6e6],
    [[5], 5],
  ]);
  const start = performance.now();
  await retry(failing(new Error("down")), { delays: [30] });
  assert.ok(performance.now() - start >= 28, "the real clock is back");
});

test("runs on one virtual clock wake in order of time", () =>
  withVirtualClock(async (clock) => {
    const woken = [];
    const run = (delay) => retry(failing(new Error("down")), { delays: [delay] }).then(() => woken.push(clock.now()));
    await Promise.all([3000, 1000, 2000].map(run));
    assert.deepEqual(woken, [1000, 2000, 3000]);
  }));

test("the last error's stack names the caller", async () => {
  const failingAsync = async () => {
    await null;
    throw new Error("down");
  };
  for (const options of [{}, { attemptTimeout: "1m" }, { signal: new AbortController().signal }]) {
    const caller = async () => await retry(failingAsync, { initialDelay: 1, maxAttempts: 3, ...options });
    assert.match((await rejection(caller())).stack, /at async caller/, Object.keys(options).join());
  }
});

test("when the deadline cuts an attempt, the error before it is the cause", async () => {
  const [first, clock] = [new Error("down"), new VirtualClock()];
  const work = ({ attempt }) => (attempt === 1 ? Promise.reject(first) : never());
  const error = await rejection(retry(work, { delays: [990], deadline: "1s", clock }));
  assert.deepEqual([error.name, error.cause], ["TimeoutError", first]);
});

test("an error's own retryAfter is obeyed", () =>
  withVirtualClock(async (clock) => {
    await retry(failing(errorWith({ retryAfter: 7000 })), { jitter: "none" });
    assert.ok(clock.now() >= 7000);
  }));

test("an error is judged whatever text and numbers it holds", async () => {
  const fields = { code: "ECONNREFUSED", errno: Number.MAX_VALUE, headers: { "x-note": "\udc00" } };
  const broken = Object.assign(new Error("half a pair: \ud83d, and the text \\ud83d"), fields);
  assert.equal(classifyError(broken).kind, "refused");
  const forever = Object.assign(new Error("later"), { retryAfter: Infinity });
  assert.equal(reportOf(await rejection(retry(() => Promise.reject(forever)))).reason, "retry-after");
});
