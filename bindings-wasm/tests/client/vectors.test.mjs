import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { classifyCode, classifyError, classifyReply, Policy, PolicyError, retry } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import { alwaysFailing, errorWith, rejection } from "../operations.mjs";

const read = (path) => readFileSync(new URL(`../../../tests/${path}`, import.meta.url), "utf8");
const vectors = (name) => JSON.parse(read(`vectors/${name}.json`));
const policyOf = (vector) => Policy.fromJSON(JSON.stringify(vector.policy));

const TIMES = ["timeout", "delay", "retryAfter", "minWait", "maxWait", "maxElapsed"];
const millis = (micros) => (micros == null ? undefined : micros / 1000);
const inMillis = (fields) =>
  Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [key, TIMES.includes(key) ? millis(value) : (value ?? undefined)]),
  );

for (const vector of vectors("schedules")) {
  test(`schedule: ${vector.name}`, async () => {
    const [policy, seed, waits] = [policyOf(vector), BigInt(vector.seed), vector.waits.map(millis)];
    assert.deepEqual(policy.schedule({ seed }), waits);
    assert.deepEqual(Policy.fromJSON(JSON.stringify(policy)).schedule({ seed }), waits);
    const clock = new VirtualClock();
    await rejection(retry(alwaysFailing(errorWith({ code: "ECONNREFUSED" })), { policy, seed, clock }));
    assert.deepEqual(clock.waits, waits);
  });
}

for (const vector of vectors("runs")) {
  test(`run: ${vector.name}`, () => {
    const run = policyOf(vector).start({ seed: BigInt(vector.seed), idempotent: vector.idempotent });
    for (const { now, record, next } of vector.steps) {
      if (record) run.record(typeof record === "string" ? record : inMillis(record), millis(now));
      if (!next) continue;
      const step = run.next(millis(now));
      assert.deepEqual(step, { ...("source" in step && { source: step.source }), ...inMillis(next) });
    }
  });
}

for (const vector of vectors("bounds")) {
  test(`bounds: ${vector.name}`, () => assert.deepEqual(policyOf(vector).bounds(), inMillis(vector.bounds)));
}

for (const { name, text, mentions } of vectors("bad-policies")) {
  test(`bad policy: ${name}`, () => {
    const namesTheCause = (error) =>
      error instanceof PolicyError && mentions.every((piece) => error.message.includes(piece));
    assert.throws(() => Policy.fromJSON(text), namesTheCause);
  });
}

for (const { name, status, headers, body, kind, retryAfterMs, failover } of vectors("replies")) {
  test(`reply: ${name}`, () => {
    const expected =
      kind === null ? undefined : { kind, retryAfter: retryAfterMs ?? undefined, ...(failover && { failover }) };
    assert.deepEqual(classifyReply({ status, headers, body }), expected);
    assert.deepEqual(classifyReply({ status, headers: new Headers(headers), body: Buffer.from(body ?? "") }), expected);
    assert.deepEqual(classifyError(errorWith({ response: { status, headers, data: body } })), expected);
  });
}

test("every code has its kind", () => {
  for (const { domain, code, kind } of vectors("codes"))
    assert.equal(classifyCode(domain, code), kind ?? undefined, code);
});

test("the policy and the saved run of version 1 still open", (t) => {
  const saved = read("fixtures/run-v1.json");
  t.mock.method(Date, "now", () => JSON.parse(saved).savedAt / 1000);
  const run = Policy.fromJSON(read("fixtures/policy-v1.json")).resume(saved, { now: 0 });
  assert.equal(run.idempotencyKey, "order-1");
  assert.deepEqual(run.next(0), { action: "wait", delay: 48.58, source: "backoff" });
  assert.deepEqual(run.next(48.58), { action: "attempt", number: 3, timeout: 30_000 });
});
