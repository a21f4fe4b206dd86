import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { reportOf, retry } from "ritenta";
import { alwaysFailing, counted, errorWith, failing, never, rejection } from "../operations.mjs";

const timers = () => process.getActiveResourcesInfo().filter((resource) => resource === "Timeout").length;

const MOMENTS = {
  "before the run": (abort) => abort() ?? { calls: 0 },
  "in an attempt that ignores its signal": (abort) => ({ action: () => abort() ?? never() }),
  "in an attempt that then fails": (abort) => ({ action: () => abort() ?? Promise.reject(new Error("down")) }),
  "in a hook": (abort) => ({ onRetry: abort }),
  "in a hook that never returns": (abort) => ({ onRetry: () => setImmediate(abort) && never() }),
  "in a predicate that never returns": (abort) => ({ on: () => setImmediate(abort) && never() }),
  "in a long wait": (abort) => ({ onRetry: () => void setImmediate(abort) }),
};

for (const [moment, arrange] of Object.entries(MOMENTS)) {
  test(`an abort ${moment} rejects with the signal's reason, and no further call is made`, async () => {
    const [controller, reason, before] = [new AbortController(), new Error("enough"), timers()];
    const { calls = 1, action, ...hooks } = arrange(() => controller.abort(reason));
    const operation = action ? counted(action) : alwaysFailing();
    const options = {
      delays: ["1h"],
      attemptTimeout: "1h",
      signal: controller.signal,
      fallback: assert.fail,
      ...hooks,
    };
    assert.equal(await rejection(retry(operation, options)), reason);
    assert.deepEqual(
      [operation.calls, reportOf(reason).reason, reportOf(reason).attempts],
      [calls, "cancelled", calls],
    );
    assert.equal(timers(), before);
  });
}

test("an abort while the attempt succeeds keeps the result", async () => {
  const controller = new AbortController();
  const operation = async () => {
    controller.abort();
    return await failing()();
  };
  assert.equal(await retry(operation, { signal: controller.signal, onSuccess: async () => {} }), "ok");
});

test("the attempt's signal follows the caller's", async () => {
  for (const attemptTimeout of [undefined, "1h"]) {
    const controller = new AbortController();
    const signal = await retry((attempt) => attempt.signal, { signal: controller.signal, attemptTimeout });
    controller.abort("enough");
    assert.equal(signal.reason, "enough");
  }
});

test("1,000 runs on one signal share a listener, and leave no listener or timer", async () => {
  const [{ signal }, before] = [new AbortController(), timers()];
  const options = { signal, initialDelay: 5, attemptTimeout: "1h" };
  const runs = Array.from({ length: 1000 }, () => retry(failing(new Error("down")), options));
  assert.equal(getEventListeners(signal, "abort").length, 1);
  await Promise.all(runs);
  assert.deepEqual([getEventListeners(signal, "abort").length, timers()], [0, before]);
});

test("an abort from a signal that the run was not given is cancellation too, unless `on` asks for a retry", async () => {
  const aborted = () => sleep(1000, undefined, { signal: AbortSignal.abort() });
  const error = await rejection(retry(aborted, { fallback: assert.fail }));
  assert.deepEqual([reportOf(error).reason, reportOf(error).attempts], ["cancelled", 1]);
  assert.equal(reportOf(await rejection(retry(aborted, { initialDelay: 0, on: () => true }))).attempts, 5);
  const timedOut = () => sleep(60_000, undefined, { signal: AbortSignal.timeout(1) });
  assert.equal(reportOf(await rejection(retry(timedOut, { initialDelay: 0 }))).attempts, 5);
});

test("the control flow of Next.js is rethrown after one call, past `on` and `fallback`", async () => {
  for (const digest of ["NEXT_REDIRECT;replace;/login;307;", "NEXT_HTTP_ERROR_FALLBACK;404", "DYNAMIC_SERVER_USAGE"]) {
    const error = errorWith({ digest });
    const operation = alwaysFailing(error);
    assert.equal(await rejection(retry(operation, { on: assert.fail, fallback: assert.fail })), error);
    assert.equal(operation.calls, 1);
  }
});

test("an attempt's signal aborts when the run moves on from it, and that of the one that succeeds does not", async () => {
  const [signals, duringHook] = [[], []];
  const work = ({ attempt, signal }) => {
    signals.push(signal);
    if (attempt < 3) throw new Error("blip");
  };
  await retry(work, { initialDelay: 0, onRetry: () => duringHook.push(signals.at(-1).aborted) });
  assert.deepEqual(
    [signals.map(({ aborted }) => aborted), duringHook],
    [
      [true, true, false],
      [true, true],
    ],
  );
});
