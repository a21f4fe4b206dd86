// What a report says may have happened, and how errors and log lines name the cause.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText } from "ai";
import OpenAI from "openai";
import { createFetch, Pacer, Policy, RetryError, reportOf, retry, Targets, toResponse } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import { alwaysFailing, errorWith, never, recordingLogger, rejection } from "../operations.mjs";
import { startFaults } from "../services.mjs";

const faults = await startFaults();
after(faults.stop);

const post = { method: "POST", body: "amount=5" };
const LOST = { fault: "reset" };
const problem = (status, code, headers) => ({ status, headers, body: JSON.stringify({ code }) });
const replayed = (status) => ({ status, headers: { "idempotent-replayed": "true" } });
const later = { "retry-after": "0" };

for (const [name, replies, kind, mayHaveTakenEffect] of [
  ["only refusals", [{ status: 429 }, { status: 503, headers: later }], "refused", false],
  ["a declined request", [{ status: 400 }], "permanent", false],
  ["a store that is away", [problem(503, "idempotency_store_unavailable", later)], "refused", false],
  ["a lost reply and then refusals", [LOST, { status: 503, headers: later }], "unknown", true],
  ["a lost reply and then a rejected key", [LOST, { status: 401 }], "unknown", true],
  ["a key in use", [problem(409, "idempotency_key_in_use", later)], "unknown", true],
  ["an unknown outcome", [problem(410, "idempotency_outcome_unknown")], "unknown", true],
  ["a result that was not stored", [problem(410, "idempotency_result_not_stored")], "unknown", true],
  ["a lost reply and a replayed decline", [LOST, replayed(402)], "permanent", false],
  ["a replayed 500", [replayed(500)], "unknown", true],
]) {
  test(`after ${name}, a keyed POST ${mayHaveTakenEffect ? "may have taken" : "took no"} effect`, async () => {
    const { url } = await faults.replies(...replies);
    const report = reportOf(await createFetch({ idempotencyKey: true, initialDelay: 0 })(url, post));
    assert.deepEqual([report.kind, report.mayHaveTakenEffect], [kind, mayHaveTakenEffect]);
  });
}

test("declining to retry an error does not prove that nothing happened, and stating its kind does", async () => {
  const effectOf = async (error, on) =>
    reportOf(await rejection(retry(alwaysFailing(error), { idempotent: false, on }))).mayHaveTakenEffect;
  assert.equal(await effectOf(errorWith({ code: "ECONNRESET" }), () => false), true);
  assert.equal(await effectOf(new TypeError("a typo after the charge"), undefined), true);
  assert.equal(await effectOf(new Error("out of stock"), () => ({ kind: "permanent" })), false);
});

test("a cancelled attempt and a turned-down result may have taken effect", async () => {
  const cancelled = await rejection(retry(never, { idempotencyKey: "k", signal: AbortSignal.timeout(1) }));
  const polled = await rejection(retry(() => 1, { until: () => false, maxAttempts: 1 }));
  assert.deepEqual([reportOf(cancelled).kind, reportOf(cancelled).mayHaveTakenEffect], ["unknown", true]);
  assert.equal(reportOf(polled).mayHaveTakenEffect, true);
});

test("a saved run keeps its doubt through a later refusal", () => {
  const policy = new Policy({ initialDelay: 0 });
  const run = policy.start();
  for (const kind of ["unknown", "refused"]) run.next() && run.record({ kind });
  assert.equal(policy.resume(run.save()).report().mayHaveTakenEffect, true);
});

test("the code tells a rejected key from a long prompt, and is never a message", async () => {
  const google = (details) => ({ error: { code: 400, message: "Some words.", status: "INVALID_ARGUMENT", details } });
  for (const [status, body, code] of [
    [400, google([{ reason: "API_KEY_INVALID" }]), "API_KEY_INVALID"],
    [400, google(), "INVALID_ARGUMENT"],
    [401, { error: { type: "invalid_request_error", code: "invalid_api_key" } }, "invalid_api_key"],
    [404, { type: "error", error: { type: "not_found_error" } }, "not_found_error"],
    [400, { error: { code: "the key sk-123 is wrong" } }, undefined],
  ]) {
    const [logger, { url }] = [recordingLogger(), await faults.replies({ status, body: JSON.stringify(body) })];
    assert.equal(reportOf(await createFetch({ logger })(url)).code, code);
    assert.equal(logger.records[0].fields.code, code);
  }
  assert.equal(reportOf(await rejection(createFetch({ maxAttempts: 1 })(faults.dead))).code, "ECONNREFUSED");
});

test("a spent day differs from a spent minute, and neither is blamed on the upstream", async () => {
  for (const [requests, span, words] of [
    [["1/m", "9/d"], 60_000, /limit "requests" for 1m has no turn .* try again in 1m1s/],
    [["9/m", "1/d"], 86_400_000, /limit "requests" for 1d has no turn/],
  ]) {
    const logger = recordingLogger();
    const options = { pacer: new Pacer({ limits: { requests } }), deadline: "1s", logger, clock: new VirtualClock() };
    await retry(() => 1, options);
    const error = await rejection(retry(() => 1, options));
    assert.deepEqual([reportOf(error).span, logger.records[0].fields.span_ms], [span, span]);
    assert.match(error.message, words);
    assert.deepEqual(await toResponse(error).json(), {
      status: 429,
      title: "This server's own limit has been reached.",
    });
  }
});

test("a cost that a limit can never allow is a 413, so that the client does not come back with it", async () => {
  const options = { pacer: new Pacer({ limits: { tokens: "100/m" } }), cost: { tokens: 101 } };
  assert.equal(toResponse(await rejection(retry(() => 1, options))).status, 413);
});

test("a bug of the route's own is a 500", async () => {
  assert.equal(toResponse(await rejection(retry(() => undefined.field))).status, 500);
  assert.equal(toResponse(new Error("before any call")).status, 500);
});

test("a call that finds every quota spent says so, with the failures that showed it", async () => {
  const spent = errorWith({ status: 429, error: { code: "insufficient_quota" } });
  const options = { targets: new Targets(["a", "b"]) };
  await rejection(retry(alwaysFailing(spent), options));
  const error = await rejection(retry(alwaysFailing(spent), options));
  assert.match(error.message, /made no attempt .* a quota is spent/);
  const { code, failures } = reportOf(error);
  assert.deepEqual(
    [code, failures.map(({ target, status }) => `${target} ${status}`)],
    ["insufficient_quota", ["a 429", "b 429"]],
  );
});

test("a stop that a key of one's own would have prevented says so, and carries the last failure", async () => {
  const { url } = await faults.replies({}, LOST);
  const send = createFetch({ idempotencyKey: true, maxAttempts: 1 });
  const error = await rejection(retry(() => send(url, post).then(() => send(url, post))));
  assert.deepEqual([error instanceof RetryError, error.cause.name], [true, "TypeError"]);
  assert.match(error.message, /key of your own/);
});

const SDKS = {
  "OpenAI's SDK": (fetch, baseURL) => new OpenAI({ apiKey: "k", baseURL, fetch }).post("/charge", { body: {} }),
  "the AI SDK": (fetch, baseURL) =>
    generateText({ model: createOpenAI({ apiKey: "k", baseURL, fetch }).chat("m"), prompt: "Hi" }),
};
for (const [name, call] of Object.entries(SDKS)) {
  test(`${name} does not try again what must not be repeated`, async () => {
    const cases = [{ idempotent: false }, { idempotencyKey: true, maxAttempts: 1 }].flatMap((options) =>
      [LOST, { status: 500 }].map(async (reply) => {
        const script = await faults.replies(reply);
        await rejection(call(createFetch(options), script.url));
        return (await script.requests()).length;
      }),
    );
    assert.deepEqual(await Promise.all(cases), [1, 1, 1, 1]);
  });
}

test("calls that share a signal leave a report that tells of the effect of any of them", async () => {
  const send = createFetch({ idempotencyKey: true, pacer: new Pacer({ concurrency: 1 }) });
  const script = await faults.replies({ fault: "hang" });
  const postBoth = (signal) => ["a", "b"].map((body) => send(script.url, { method: "POST", body, signal }));
  const seen = (error) => [reportOf(error).reason, reportOf(error).mayHaveTakenEffect, toResponse(error).status];

  const [first, second] = await Promise.all(postBoth(AbortSignal.timeout(300)).map(rejection));
  assert.deepEqual([first === second, ...seen(first)], [true, "cancelled", true, 504]);
  let branches;
  const postInside = ({ signal }) => {
    branches = postBoth(signal);
    return Promise.all(branches);
  };
  const error = await rejection(retry(postInside, { deadline: 300 }));
  await Promise.allSettled(branches);
  assert.deepEqual(seen(error), ["deadline", true, 504]);
});

test("a route does not invite a retry of a declined card, or of a job that has used a generated key", async () => {
  const declined = await faults.replies({
    status: 402,
    json: { error: { code: "card_declined", type: "card_error" } },
  });
  assert.equal(toResponse(await createFetch()(declined.url, post)).status, 502);

  const [script, clock] = [await faults.replies({}, { status: 429 }), new VirtualClock()];
  const send = createFetch({ idempotencyKey: true, maxAttempts: 1 });
  const job = () => send(script.url, post).then(() => send(script.url, { ...post, body: "other" }));
  assert.equal(toResponse(await retry(job, { clock, maxAttempts: 1 })).status, 502);
});
