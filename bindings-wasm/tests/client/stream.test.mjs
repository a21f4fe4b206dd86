// `retryStream`, on sources that a test makes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Breaker, Hedger, Pacer, PolicyError, reportOf, retryStream, StreamError, Targets } from "ritenta";
import { counted, errorWith, gate, never, rejection } from "../operations.mjs";

const quick = { initialDelay: 1 };
const START = { type: "message_start" };
const STOP = { type: "message_stop" };
const text = (piece) => ({ type: "content_block_delta", delta: { type: "text_delta", text: piece } });
const OVERLOAD = { type: "error", error: { type: "overloaded_error", message: "Overloaded" } };

/** Each attempt plays the next script. An error in a script is thrown, and a function is awaited. */
function source(...scripts) {
  const open = counted(async function* () {
    try {
      for (const step of scripts[open.calls - 1] ?? scripts.at(-1)) {
        if (step instanceof Error) throw step;
        if (typeof step === "function") await step();
        else yield step;
      }
    } finally {
      open.closed++;
    }
  });
  return Object.assign(open, { closed: 0 });
}

async function drain(stream, items = []) {
  for await (const item of await stream) items.push(item);
  return items;
}

test("the caller sees one preamble, however many attempts failed before the first content", async () => {
  const whole = [START, text("Hi"), STOP];
  const open = source([START, OVERLOAD], [START, new Error("cut")], [START], [], whole);
  assert.deepEqual(await drain(retryStream(open, quick)), whole);
  assert.deepEqual([open.calls, open.closed], [5, 5]);
});

test("items of no known format are all content, and may end anywhere", async () => {
  const items = ["a", 0, null, undefined, new Uint8Array(1), { type: "mine" }];
  assert.deepEqual(await drain(retryStream(source(items))), items);
});

test("any list of a user's own items passes unchanged, though they borrow the words of the vendors", async () => {
  const words = [
    "start",
    "finish",
    "error",
    "abort",
    "ping",
    "raw",
    "message_start",
    "stream-start",
    "tool-error",
    "x",
  ];
  const names = ["type", "event_type", "error", "choices", "candidates", "usage_metadata", "usageMetadata", "done"];
  const values = [...words, 0, true, null, [], ["a"], [{ text: "a" }], [{ content: "a" }], { message: "a", code: 500 }];
  let seed = 1;
  const below = (count) => {
    seed = (seed * 48271) % 2147483647;
    return seed % count;
  };
  const pick = (list) => list[below(list.length)];
  const some = (make) => Array.from({ length: 1 + below(4) }, make);
  const item = () =>
    below(9) ? { row: 1, ...Object.fromEntries(some(() => [pick(names), pick(values)])) } : pick(values.slice(0, -1));
  for (let round = 0; round < 5000; round++) {
    const items = some(item);
    assert.deepEqual(await drain(retryStream(source(items), { maxAttempts: 1 })).catch(() => "failed"), items);
  }
});

test("items that could be a preamble are delivered when nothing follows them", async () => {
  const items = [{ type: "start" }, { type: "ping" }];
  assert.deepEqual(await drain(retryStream(source(items))), items);
});

test("with checkEnd off a stream may end anywhere, and its errors still count", async () => {
  for (const items of [[], [START], [START, text("Hi")]]) {
    const open = source([START, OVERLOAD], items);
    assert.deepEqual([await drain(retryStream(open, { ...quick, checkEnd: false })), open.calls], [items, 2]);
  }
});

test("a ReadableStream is read and cancelled", async () => {
  const cancelled = gate();
  const stream = new ReadableStream({ start: (out) => out.enqueue("a"), cancel: cancelled.open });
  for await (const item of await retryStream(() => stream)) if (item === "a") break;
  await cancelled.opened;
  assert.equal(stream.locked, true);
});

test("isContent decides where it answers, and the table does elsewhere", async () => {
  const open = source(["hello", START, new Error("cut")], ["hello", START, text("Hi"), STOP]);
  const items = await drain(
    retryStream(open, { ...quick, isContent: (item) => (item === "hello" ? false : undefined) }),
  );
  assert.deepEqual([items.length, open.calls], [4, 2]);
});

for (const [name, failure] of [
  ["an error event", [OVERLOAD]],
  ["a thrown error", [new Error("cut")]],
  ["an early end", []],
  ["a stall", [never]],
]) {
  test(`after the first content, ${name} is raised with a report, and the breaker hears of it`, async () => {
    const [open, items, breaker] = [source([START, text("Hi"), ...failure]), [], new Breaker()];
    const idleTimeout = failure[0] === never ? 20 : undefined;
    const fallback = () => assert.fail("a fallback would repeat the answer");
    const error = await rejection(drain(retryStream(open, { ...quick, idleTimeout, breaker, fallback }), items));
    assert.deepEqual(items, [START, text("Hi"), ...failure.filter((step) => step === OVERLOAD)]);
    assert.deepEqual([open.calls, reportOf(error).reason, breaker.failures], [1, "interrupted", 1]);
  });
}

test("a run that stops at an error event gives that stream, and then a StreamError with what the server said", async () => {
  const spent = { type: "error", error: { type: "insufficient_quota", message: "No credit is left." } };
  const [sent, items] = [[START, spent, text("Hi")], []];
  const error = await rejection(drain(retryStream(source(sent), quick), items));
  assert.ok(error instanceof StreamError);
  assert.match(error.message, /: No credit is left\.$/);
  assert.deepEqual([items, JSON.parse(error.body), reportOf(error).reason], [sent, spent, "quota"]);
});

const DAILY = [{ violations: [{ quotaId: "GenerateRequestsPerDayPerProjectPerModel-FreeTier" }] }];

test("Gemini's daily quota is known from the details that an SDK keeps under a name of its own", async () => {
  const data = { code: 429, status: "RESOURCE_EXHAUSTED", message: "Over quota.", details: DAILY };
  const part = { type: "error", error: { message: "Over quota.", statusCode: 429, isRetryable: true, data } };
  for (const step of [part, errorWith({ status: 429, errorDetails: DAILY })]) {
    const open = source([{ type: "stream-start", warnings: [] }, step]);
    assert.deepEqual([reportOf(await rejection(drain(retryStream(open, quick)))).reason, open.calls], ["quota", 1]);
  }
});

test("the wait in the errorDetails of @google/generative-ai is the server's", async () => {
  const open = source([errorWith({ status: 429, errorDetails: [{ retryDelay: "37s" }] })]);
  assert.equal(reportOf(await rejection(retryStream(open, { maxAttempts: 1 }))).retryAfter, 37_000);
});

test("a malformed function call with no content is asked for again once, and then delivered as it came", async () => {
  const slip = { candidates: [{ finishReason: "MALFORMED_FUNCTION_CALL" }] };
  const answer = { candidates: [{ content: { parts: [{ text: "Hi" }] }, finishReason: "STOP" }] };
  for (const second of [slip, answer]) {
    const [open, breaker] = [source([slip], [second]), new Breaker()];
    const items = await drain(retryStream(open, { ...quick, breaker }));
    assert.deepEqual([items, open.calls, breaker.failures], [[second], 2, 0]);
  }
});

test("no timer runs while the consumer is slow", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const stream = await retryStream(source([text("a"), text("b"), STOP]), { deadline: "1s", idleTimeout: "1s" });
  let count = 0;
  for await (const _ of stream) t.mock.timers.tick(60_000 * ++count);
  assert.equal(count, 3);
});

test("the source is read no further than the consumer has asked", async () => {
  let made = 0;
  const stream = await retryStream(async function* () {
    for (;;) yield ++made;
  });
  for await (const item of stream) {
    await new Promise(setImmediate);
    assert.equal(made, item);
    if (item === 5) break;
  }
});

test("a stream keeps its place among concurrency until its consumer leaves, even before the first read", async () => {
  const [pacer, open] = [new Pacer({ concurrency: 1 }), source([text("a"), never])];
  const first = await retryStream(open, { pacer });
  const second = retryStream(open, { pacer });
  await new Promise(setImmediate);
  assert.deepEqual([open.calls, pacer.waiting], [1, 1]);
  await first[Symbol.asyncIterator]().return();
  await second;
  assert.deepEqual([open.calls, open.closed], [2, 1]);
});

test("the caller's signal ends a read that is stuck, and aborts the attempt", async () => {
  const [caller, signals] = [new AbortController(), []];
  const open = source([text("a"), () => caller.abort(new Error("gone")), never]);
  const stream = retryStream(({ signal }) => signals.push(signal) && open(), { signal: caller.signal });
  const error = await rejection(drain(stream));
  assert.deepEqual([error.message, reportOf(error).reason, signals[0].aborted], ["gone", "cancelled", true]);
});

test("a stream fails over before its first content, and a fallback gives another", async () => {
  const targets = new Targets(["flash", "lite"]);
  const opens = { flash: source([START, errorWith({ status: 404 })]), lite: source([START, text("lite"), STOP]) };
  assert.deepEqual((await drain(retryStream(({ target }) => opens[target.name](), { targets })))[1], text("lite"));
  const fallback = source(["sorry"]);
  assert.deepEqual(await drain(retryStream(source([OVERLOAD]), { maxAttempts: 1, fallback })), ["sorry"]);
});

test("the first content wins a hedge, and the loser is closed when it next speaks", async () => {
  const slow = gate();
  const open = source([START, () => slow.opened, text("slow")], [START, text("quick"), STOP]);
  const items = await drain(retryStream(open, { hedger: new Hedger({ after: "5ms" }) }));
  slow.open();
  await new Promise(setImmediate);
  assert.deepEqual([items, open.closed], [[START, text("quick"), STOP], 2]);
});

test("a preamble without end is handed over at the limit", async () => {
  const stream = await retryStream(async function* () {
    for (;;) yield { type: "ping" };
  });
  assert.deepEqual(await stream[Symbol.asyncIterator]().next(), { done: false, value: { type: "ping" } });
});

test("what is no stream is refused by name, at the first attempt", async () => {
  const open = counted(() => "text");
  await assert.rejects(retryStream(open, quick), /async iterable or a ReadableStream/);
  await assert.rejects(retryStream(open, { until: Boolean }), PolicyError);
  assert.equal(open.calls, 1);
});
