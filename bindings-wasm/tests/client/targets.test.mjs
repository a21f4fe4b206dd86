// Failover, hedging and stated limits, beyond what the scenario vectors hold.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { Breaker, Hedger, Pacer, PolicyError, reportOf, retry, Targets, toResponse } from "ritenta";
import { withVirtualClock } from "ritenta/testing";
import { counted, errorWith, never, recordingLogger, rejection } from "../operations.mjs";

const HOUR = 3_600_000;
const countOf = (asked, name) => asked.filter((each) => each === name).length;

/** Notes each attempt's target, and throws what `errorFor` gives for it. */
const serving = (asked, errorFor) => async (attempt) => {
  asked.push(attempt.target.name);
  const error = errorFor(attempt.target.name, attempt);
  if (error) throw error;
  return attempt.target.name;
};

test("a spent quota costs one request of 200 calls, and the target is used again after its reset", () =>
  withVirtualClock(async (clock) => {
    const [asked, targets] = [[], new Targets(["flash", "lite"])];
    const work = serving(asked, (name) => name === "flash" && clock.now() < HOUR && new Error("spent"));
    const options = { targets, on: () => ({ kind: "quota", retryAfter: HOUR }) };
    for (let call = 0; call < 200; call++) await retry(work, options);
    assert.deepEqual([countOf(asked, "flash"), clock.waits, targets.benched], [1, [], { flash: HOUR }]);
    clock.advance(HOUR);
    assert.equal(await retry(work, options), "flash");
  }));

test("a target that is down for a minute loses no call, gets few requests, and has its traffic back", () =>
  withVirtualClock(async (clock) => {
    const [asked, targets] = [[], new Targets(["flash", "lite"])];
    const work = serving(asked, (name) => name === "flash" && clock.now() < 60_000 && errorWith({ status: 500 }));
    for (; clock.now() < 60_000; clock.advance(50)) await retry(work, { targets });
    assert.ok(countOf(asked, "flash") <= 15);
    clock.advance(15_000);
    assert.equal(await retry(work, { targets }), "flash");
  }));

test("a fault of the target moves on, and a fault of the request does not", async () => {
  for (const [status, expected] of [
    [401, ["a", "b"]],
    [404, ["a", "b"]],
    [400, ["a"]],
  ]) {
    const asked = [];
    const work = serving(asked, (name) => name === "a" && errorWith({ status }));
    await retry(work, { targets: new Targets(["a", "b"]), fallback() {} });
    assert.deepEqual(asked, expected);
  }
});

test("a call that took its key stays on the target that may have carried it out", async () => {
  const asked = [];
  const work = serving(asked, (_, { attempt, idempotencyKey }) => attempt < 3 && new Error(idempotencyKey));
  await retry(work, { targets: new Targets(["a", "b"]), initialDelay: 0 });
  assert.deepEqual(asked, ["a", "a", "a"]);
});

test("a call whose turn would come late goes to the next target, and an open breaker benches its own", async () => {
  const [pacer, breaker] = [new Pacer({ limits: { requests: "1/h" } }), new Breaker({ threshold: 1 })];
  const [asked, targets] = [[], new Targets([{ name: "a", pacer }, { name: "b", breaker }, "c"])];
  const work = serving(asked, (name) => name === "b" && new Error("down"));
  for (let call = 0; call < 3; call++) await retry(work, { targets });
  assert.deepEqual(asked, ["a", "b", "c", "c"]);
});

test("logs, reports and inspection name a target and show none of its other fields", async () => {
  const [logger, targets] = [recordingLogger(), new Targets([{ name: "gpt", key: "hunter2" }])];
  const work = ({ target }) => Promise.reject(new Error(`${target.key.length}`));
  const error = await rejection(retry(work, { targets, logger, initialDelay: 0, maxAttempts: 2 }));
  assert.deepEqual([reportOf(error).target, logger.records[0].fields.target], ["gpt", "gpt"]);
  assert.doesNotMatch(inspect([logger.records, reportOf(error), targets], { depth: 9 }), /hunter2/);
});

test("with every target spent, a route answers 429 with the soonest reset", () =>
  withVirtualClock(async () => {
    const work = ({ target }) => Promise.reject(errorWith({ resets: target.name === "a" ? HOUR : 2 * HOUR }));
    const on = ({ resets }) => ({ kind: "quota", retryAfter: resets });
    const options = { targets: new Targets(["a", "b"]), on };
    for (let call = 0; call < 2; call++) {
      const { status, headers } = toResponse(await rejection(retry(work, options)));
      assert.deepEqual([status, headers.get("retry-after")], [429, "3600"]);
    }
  }));

test("hedging cuts the slow tail for few more requests, and adds as few when every reply is slow", () =>
  withVirtualClock(async (clock) => {
    const hedger = new Hedger();
    const run = async (takes) => {
      const [work, times] = [counted(({ signal }) => clock.sleep(takes(work.calls), signal)), []];
      for (let call = 0; call < 2000; call++) {
        const start = clock.now();
        await retry(work, { hedger });
        times.push(clock.now() - start);
      }
      return { requests: work.calls, p99: times.sort((a, b) => a - b)[1980] };
    };
    const tail = await run((request) => (request % 50 === 0 ? 1000 : 18 + (request % 5)));
    assert.ok(tail.p99 < 200 && tail.requests <= 2100, JSON.stringify(tail));
    const slow = await run(() => 5000);
    assert.ok(slow.requests <= 2100, JSON.stringify(slow));
  }));

test("the loser of a hedge is aborted and gives back its place, and its late error is not left unhandled", async () => {
  const [pacer, signals] = [new Pacer({ concurrency: 2 }), []];
  const work = ({ attempt, signal }) => {
    signals.push(signal);
    return (
      attempt === 2 || new Promise((_, reject) => signal.addEventListener("abort", () => reject(new Error("late"))))
    );
  };
  await retry(work, { pacer, hedger: new Hedger({ after: 1 }) });
  assert.deepEqual([signals[0].aborted, signals[1].aborted], [true, false]);
  const holders = counted(never);
  for (let call = 0; call < 2; call++) retry(holders, { pacer });
  assert.equal(holders.calls, 2);
});

test("when 999 of 1,000 waiters cancel, the last goes at the next turn", () =>
  withVirtualClock(async (clock) => {
    const [pacer, caller] = [new Pacer({ limits: { requests: "1/s" } }), new AbortController()];
    await retry(Boolean, { pacer });
    const leaving = Array.from({ length: 999 }, () => retry(Boolean, { pacer, signal: caller.signal }).catch(() => {}));
    const last = retry(() => clock.now(), { pacer });
    caller.abort();
    await Promise.all(leaving);
    assert.ok((await last) < 3000);
  }));

test("what makes no sense is refused when it is given", async () => {
  for (const [make, message] of [
    [() => new Targets([]), /1 to 32/],
    [() => new Targets(["a", { name: "a" }]), /twice/],
    [() => new Targets([{ model: "a" }]), /name/],
    [() => new Hedger({ after: "p100" }), /after/],
    [() => new Hedger({ ratio: 2 }), /ratio/],
    [() => new Pacer({ limits: { requests: "15" } }), /15\/m/],
    [() => new Pacer({ limits: { requests: "0/m" } }), /from 1/],
    [() => new Pacer({ concurrency: 0 }), /concurrency/],
  ]) {
    assert.throws(make, (error) => error instanceof PolicyError && message.test(error.message), `${make}`);
  }
  await assert.rejects(retry(Boolean, { cost: { tokens: -1 } }), PolicyError);
  const pacer = new Pacer({ limits: { tokens: "100/m" } });
  assert.equal(reportOf(await rejection(retry(Boolean, { pacer, cost: { tokens: 101 } }))).reason, "permanent");
});

test("a backup that cannot serve a request is left out, and its error gives way to the first target's", async () => {
  for (const backupsError of [errorWith({ status: 400 }), errorWith({ status: 404 }), new TypeError("no video")]) {
    function call(...errors) {
      const work = ({ target }) => {
        if (target.name === "backup") throw backupsError;
        if (errors.length > 0) throw errors.pop();
        return "answer";
      };
      return retry(work, { initialDelay: 0, targets: new Targets(["first", "backup"]) });
    }
    assert.equal(await call(errorWith({ status: 503 })), "answer");
    const error = await rejection(call(errorWith({ status: 413 })));
    const { target, reason, attempts, failures } = reportOf(error);
    assert.deepEqual([error.status, target, reason, attempts, failures.length], [413, "first", "permanent", 2, 2]);
  }
});
