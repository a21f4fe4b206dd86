// One request cannot condemn a service, and a target that cannot serve it does not end the chain.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Breaker, reportOf, retry, Targets } from "ritenta";
import { withVirtualClock } from "ritenta/testing";
import { errorWith, rejection } from "../operations.mjs";

const reply = (status, error) => () => Promise.reject(errorWith({ status, error }));
const MODERATED = reply(403, { code: 403, message: "No.", metadata: { reasons: ["violence"], flagged_input: "a" } });
const FILTERED = reply(400, { code: "content_filter", message: "Filtered." });
const TOO_LONG = reply(400, { code: "context_length_exceeded", message: "Too long." });
const inVirtualTime = (name, check) => test(name, () => withVirtualClock(check));

/** Gives the targets that were asked, as one word, and the call's result or error. */
async function through(targets, work, options) {
  let asked = "";
  const noted = (attempt) => {
    asked += attempt.target.name;
    return work(attempt);
  };
  const outcome = await retry(noted, { targets, ...options }).catch((error) => error);
  return { asked, outcome };
}

for (const [name, work] of Object.entries({
  "always gets a 500": reply(500),
  "is filtered": FILTERED,
  "gives invalid JSON": async () => JSON.parse("{"),
})) {
  inVirtualTime(`a prompt that ${name} opens no breaker, and three of them bench no target`, async () => {
    const [breaker, targets] = [new Breaker(), new Targets(["a", "b", "c"])];
    assert.equal(reportOf(await rejection(retry(work, { breaker, on: () => true }))).attempts, 5);
    assert.equal(breaker.state, "closed");
    for (let call = 0; call < 3; call++) await through(targets, work, { on: () => true, maxAttempts: 9 });
    assert.deepEqual(targets.benched, {});
  });
}

inVirtualTime("100 moderated, filtered or overlong prompts leave the first target in use", async (clock) => {
  for (const work of [MODERATED, FILTERED, TOO_LONG]) {
    const [targets, breaker] = [new Targets(["a", "b"]), new Breaker()];
    for (let call = 0; call < 100; call++)
      assert.equal((await through(targets, work, { breaker })).asked, work === TOO_LONG ? "ab" : "a");
    assert.deepEqual(await through(targets, () => "ok", { breaker }), { asked: "a", outcome: "ok" });
  }
  assert.deepEqual(clock.waits, []);
});

inVirtualTime("a prompt that is too long, Groq's 413 and a 402 move on, and do not come back", async () => {
  const groq = reply(413, { type: "tokens", code: "rate_limit_exceeded", message: "Request too large" });
  for (const refuse of [TOO_LONG, groq, reply(402)]) {
    const work = ({ target, attempt }) => (target.name === "a" ? refuse() : attempt < 4 ? reply(500)() : "ok");
    assert.deepEqual(await through(new Targets(["a", "b"]), work), { asked: "abbb", outcome: "ok" });
  }
});

inVirtualTime("a filter's refusal moves on if the caller says so", async () => {
  const work = ({ target }) => (target.name === "a" ? FILTERED() : "ok");
  const called = await through(new Targets(["a", "b"]), work, { on: () => ({ failover: true }) });
  assert.deepEqual(called, { asked: "ab", outcome: "ok" });
});

inVirtualTime("until polls one target, or moves on with the result that it turned down", async () => {
  const work = ({ target, lastResult = "" }) => lastResult + target.name;
  const targets = new Targets(["a", "b", "c"]);
  assert.equal((await through(targets, work, { until: (text) => text.length === 3 })).outcome, "aaa");
  const until = (text) => text.length === 3 || { failover: true };
  assert.equal((await through(targets, work, { until })).outcome, "abc");
  const { asked, outcome } = await through(targets, work, { until: () => ({ failover: true }) });
  assert.deepEqual([asked, outcome.result, targets.benched], ["abc", "abc", {}]);
});

inVirtualTime("an attempt is given the error of the one before", async () => {
  const work = ({ lastError }) => lastError?.message ?? Promise.reject(new Error("a brace is missing"));
  assert.equal(await retry(work), "a brace is missing");
});

inVirtualTime("a revoked key or a 404 on every target fails each call at once", async (clock) => {
  for (const status of [401, 404]) {
    const targets = new Targets(["a", "b"]);
    const { failures } = reportOf((await through(targets, reply(status))).outcome);
    assert.deepEqual(
      failures.map((each) => `${each.target} ${each.status}`),
      [`a ${status}`, `b ${status}`],
    );
    for (let call = 0; call < 20; call++)
      assert.equal(reportOf((await through(targets, reply(status))).outcome).reason, "permanent");
  }
  assert.deepEqual(clock.waits, []);
});

inVirtualTime("a real outage opens the breaker in five calls, or at five refused connections", async () => {
  for (const [work, calls] of [
    [reply(500), 5],
    [() => Promise.reject(errorWith({ code: "ECONNREFUSED" })), 1],
  ]) {
    const breaker = new Breaker();
    for (let call = 0; call < calls; call++) await rejection(retry(work, { breaker }));
    assert.equal(breaker.state, "open");
  }
});
