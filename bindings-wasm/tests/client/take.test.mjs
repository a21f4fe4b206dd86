import assert from "node:assert/strict";
import { test } from "node:test";
import { Breaker, createFetch, Pacer, PolicyError, reportOf, retry, Targets, toResponse } from "ritenta";
import { withVirtualClock } from "ritenta/testing";

const refusalOf = (taking) => taking.then(() => assert.fail("it got a turn"), toResponse);
const used = async (pacer) => (await pacer.snapshot()).limits.map((limit) => limit.used);

test("a user over the limit gets 429 at once, and is let through at the time that it names", () =>
  withVirtualClock(async (clock) => {
    const users = new Pacer({ limits: { requests: "2/d" } });
    await users.of("ann").take();
    await users.of("ann").take();
    const refusal = await refusalOf(users.of("ann").take());
    assert.deepEqual([refusal.status, refusal.headers.get("retry-after"), clock.now()], [429, "86401", 0]);
    await users.of("bob").take();
    await clock.sleep(86_401_000);
    await users.of("ann").take();
  }));

test("it waits for a turn that comes within maxWait, and not at all for a later one", () =>
  withVirtualClock(async (clock) => {
    const pacer = new Pacer({ limits: { requests: "1/10s" } });
    await pacer.take();
    await assert.rejects(pacer.take({ maxWait: "5s" }), (error) => reportOf(error).retryAfter === 11_000);
    assert.equal(clock.now(), 0);
    await pacer.take({ maxWait: "12s" });
    assert.equal(clock.now(), 11_000);
  }));

test("a turn is settled or given back long after it was taken, and holds no place", async () => {
  const pacer = new Pacer({ limits: { requests: "5/m", tokens: "1000/m" } });
  const turn = await pacer.take({ cost: { tokens: 900 } });
  await retry(() => {}, { pacer: new Pacer() });
  assert.deepEqual([await used(pacer), (await pacer.snapshot()).inFlight], [[1, 900], 0]);
  turn.settle({ tokens: 100 });
  assert.deepEqual(await used(pacer), [1, 100]);
  turn.settle({ requests: 0, tokens: 0 });
  assert.deepEqual(await used(pacer), [0, 0]);
});

test("a take does not pass a larger call that waits, and says when that will have gone", async () => {
  const [pacer, leaving] = [new Pacer({ limits: { tokens: "1000/m" } }), new AbortController()];
  await pacer.take({ cost: { tokens: 600 } });
  const large = pacer.take({ cost: { tokens: 600 }, maxWait: "2m", signal: leaving.signal });
  const refusal = await refusalOf(pacer.take({ cost: { tokens: 1 } }));
  assert.deepEqual([refusal.status, refusal.headers.get("retry-after")], [429, "61"]);
  leaving.abort();
  await assert.rejects(large, { name: "AbortError" });
  await pacer.take({ cost: { tokens: 1 } });
});

test("a take inside a call is no effect of that call", async () => {
  const work = async () => {
    await new Pacer().take();
    throw Object.assign(new Error("refused"), { code: "ECONNREFUSED" });
  };
  const error = await retry(work, { idempotent: false, maxAttempts: 2, initialDelay: 0 }).catch((thrown) => thrown);
  assert.deepEqual([reportOf(error).attempts, reportOf(error).mayHaveTakenEffect], [2, false]);
});

test("what would be ignored is refused, with the fix", async () => {
  const [pacer, breaker] = [new Pacer(), new Breaker()];
  const targets = new Targets(["plain", { name: "own", pacer: new Pacer(), breaker: new Breaker() }]);
  const namesTake = (error) => error instanceof PolicyError && /take/.test(error.message);
  for (const options of [{ pacer, targets }, { breaker, targets }, { pacer: [pacer, new Pacer()] }]) {
    await assert.rejects(retry(assert.fail, options), namesTake);
  }
  assert.throws(() => createFetch({ pacer: [pacer] }), namesTake);
  await assert.rejects(new Pacer({ concurrency: 2 }).take(), { option: "concurrency" });
  await assert.rejects(new Pacer({ limits: { tokens: "9/m" } }).take(), { option: "cost" });
  await assert.rejects(pacer.take({ deadline: "1s" }), /the options here are cost, maxWait, signal/);
});
