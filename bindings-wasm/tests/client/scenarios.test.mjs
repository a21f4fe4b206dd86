// Runs tests/vectors/scenarios.json through `retry`. The timers are mocked, since an attempt's timeout uses them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Breaker, Budget, Hedger, Pacer, Policy, reportOf, retry, Targets } from "ritenta";
import { never } from "../operations.mjs";
import { inVirtualTime } from "../virtual-time.mjs";

const SCENARIOS = JSON.parse(readFileSync(new URL("../../../tests/vectors/scenarios.json", import.meta.url), "utf8"));
const SHARED = { budget: Budget, breaker: Breaker, pacer: Pacer, hedger: Hedger, targets: Targets };

async function playCall(call, shared, { hookMs }, clock) {
  const seen = { startsMs: [], targets: [], events: [] };
  const hear = (event, { attempt, wait, waitSource }) =>
    seen.events.push({ event, attempt, ...(event === "retry" && { waitMs: Math.round(wait), waitSource }) });
  const work = async ({ target, settle }) => {
    const script = call.attempts[seen.startsMs.length] ?? call.attempts.at(-1);
    seen.startsMs.push(Math.round(clock.now()));
    seen.targets.push(target?.name);
    if (script.outcome === "hang") await never();
    if (script.takesMs) await clock.sleep(script.takesMs);
    if (script.settle) settle(script.settle);
    if (script.outcome.kind) throw Object.assign(new Error("scripted"), { scripted: script.outcome });
    return script.outcome;
  };

  const caller = new AbortController();
  if (call.cancelAtMs !== undefined) setTimeout(() => caller.abort(), call.cancelAtMs - clock.now());
  try {
    await retry(work, {
      ...shared,
      clock,
      cost: call.cost,
      signal: caller.signal,
      on: ({ scripted }) => ({ kind: scripted.kind, retryAfter: scripted.retryAfterMs }),
      until: (result) => result === "success",
      onRetry: (event) => hear("retry", event) && hookMs && clock.sleep(hookMs),
      onGiveUp: (event) => hear("give-up", event),
      onSuccess: (event) => hear("success", event),
    });
    seen.ending = "succeeded";
  } catch (error) {
    const { reason, kind = null, attempts, retryAfter } = reportOf(error);
    seen.ending = reason === "cancelled" ? "cancelled" : "stopped";
    seen.report = { reason, kind, attempts, retryAfterMs: retryAfter === undefined ? null : Math.round(retryAfter) };
  }
  return { ...seen, endMs: Math.round(clock.now()) };
}

for (const scenario of SCENARIOS) {
  test(scenario.name, async (t) => {
    const shared = { policy: new Policy(scenario.policy), idempotent: scenario.idempotent };
    for (const [name, Type] of Object.entries(SHARED)) shared[name] = scenario[name] && new Type(scenario[name]);
    const results = await inVirtualTime(t, async (clock) => {
      const plays = [];
      for (const call of scenario.calls) {
        if (!scenario.needs?.includes("overlap")) await plays.at(-1);
        if (call.atMs > clock.now()) await clock.sleep(call.atMs - clock.now());
        plays.push(playCall(call, shared, scenario, clock));
      }
      return Promise.all(plays);
    });
    for (const [index, { expect }] of scenario.calls.entries()) {
      // An attempt is not shown its timeout here. The times of the attempts that hang show it.
      const { timeoutsMs: _, ...expected } = expect;
      const seen = Object.fromEntries(Object.keys(expected).map((field) => [field, results[index][field]]));
      assert.deepEqual(seen, expected, `call ${index}`);
    }
  });
}
