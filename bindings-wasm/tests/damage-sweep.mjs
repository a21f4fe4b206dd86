// Never worse than the bare client: each seed damages a good reply, which a client reads bare and then wrapped.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createFetch, retryStream } from "ritenta";
import { retryModel } from "ritenta/ai-sdk";
import { damagedBody, damagedStream } from "../../tests/services/faults/damage.mjs";
import { seeds } from "./seeded.mjs";
import { inParallel } from "./services.mjs";

/**
 * A fetch that gives this reply to every request. It uses no socket, because a real fetch drops whatever has not been
 * read when a connection breaks, and two readings of one reply would then differ by chance.
 */
function serving({ pieces, ending }, isWhole) {
  const headers = { "content-type": isWhole ? "application/json" : "text/event-stream" };
  async function fetch() {
    fetch.requests++;
    const rest = [...pieces];
    async function pull(out) {
      if (rest.length > 0) return out.enqueue(Buffer.from(rest.shift()));
      await sleep(1);
      if (ending === "end") out.close();
      else if (ending === "cut") out.error(new TypeError("terminated"));
    }
    return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), { headers });
  }
  return Object.assign(fetch, { requests: 0 });
}

const isError = (value) => value instanceof Error;
const described = (error) => (isError(error) ? `${error.constructor.name}: ${error.message}` : error);
/** These differ from one reading to the next, or say whether the AI SDK may retry on top. */
const UNSTEADY = /^(id|timestamp|performance|isRetryable)$/;
const plain = (item) => JSON.stringify(item, (name, value) => (UNSTEADY.test(name) ? undefined : described(value)));

/** An SDK may wrap an error with which its body fails. */
const isOurs = (error) => isError(error) && (/^(StreamError|TimeoutError)$/.test(error.name) || isOurs(error.cause));

/** What a reader gets. The errors that Ritenta has added are kept apart from the client's own. */
async function reading(open) {
  const seen = { items: [], thrown: undefined, added: undefined, hasError: false };
  try {
    for await (const item of await open()) {
      seen.hasError ||= item.type === "error";
      if (isOurs(item.error)) seen.added = item.error;
      else seen.items.push(plain(item));
    }
  } catch (error) {
    seen.hasError = true;
    if (isOurs(error)) seen.added = error;
    else seen.thrown = described(error);
  }
  return seen;
}

async function compare({ format, isWhole, open }, wrap, seed) {
  const damage = (isWhole ? damagedBody : damagedStream)(format, seed);
  // The bare client would wait for ever in a stall, so it reads what came before.
  const stalls = damage.ending === "stall";
  const bare = await reading(() => open(serving(stalls ? { ...damage, ending: "cut" } : damage, isWhole)));
  // The AI SDK drops Gemini's error, so around its model there is only an early end to see.
  const isCurable = damage.isCurable || (wrap === asModel && format === "gemini" && damage.isCutShort);
  const options = { initialDelay: 0, maxAttempts: isCurable ? 1 : 5, idleTimeout: stalls ? 300 : undefined };
  const fetch = serving(damage, isWhole);
  const wrapped = await reading(() => wrap(open, fetch, options));

  assert.equal(fetch.requests, 1, "there were more requests");
  assert.ok(wrapped.hasError || !damage.isCutShort, "a cut answer passed as whole");
  if (stalls) return assert.deepEqual(wrapped.items, bare.items);

  const mayAdd = damage.kind === "end" || damage.kind === "error" || damage.spoilsEnd;
  assert.ok(!wrapped.added || mayAdd, `an error was added: ${wrapped.added?.message}`);
  // An error that is thrown before any content comes in place of the stream, and so of its preamble.
  const cameInPlace = wrap !== beneath && bare.thrown !== undefined && !bare.items.join().includes("One");
  // The parts with which the AI SDK frames a step follow from whether it has met an error.
  const isFrame = (item) => /^\{"type":"(start-step|text-end|finish-step|finish)"/.test(item);
  const kept = ({ items }) => (wrapped.added ? items.filter((item) => !isFrame(item)) : items);
  if (!cameInPlace) assert.deepEqual(kept(wrapped), kept(bare));
  assert.equal(wrapped.thrown, bare.thrown);
}

const around = (open, fetch, options) => retryStream(() => open(fetch), options);
const beneath = (open, fetch, options) =>
  open(createFetch({ ...options, fetch, idempotent: true, waitFor: "content" }));
const asModel = (open, fetch, options) => open(fetch, (model) => retryModel(model, options));

/** Each seed picks one of the cases, which are a client and a way to wrap it. */
function sweep(title, cases, count) {
  test(`${title}: a damaged reply gives what the bare client gives`, async () => {
    const [all, failures] = [seeds(count), []];
    await inParallel(all.length, 16, async (index) => {
      const [seed, [client, wrap]] = [all[index], cases[all[index] % cases.length]];
      await compare(client, wrap, seed).catch((error) => {
        failures.push(`seed ${seed}, ${wrap.name} ${client.name}: ${error.message}`);
      });
    });
    assert.equal(failures.length, 0, `${failures.length} of ${all.length} differ:\n${failures.join("\n")}`);
  });
}

/** Each client has a `name`, a `format`, and an `open` that takes a fetch and gives a stream. */
export function sweepSdks(clients) {
  const cases = clients.flatMap((client) => [around, beneath].map((wrap) => [client, wrap]));
  sweep("the vendors' SDKs", cases, 200);
}

export function sweepAiSdk({ ai, createOpenAI, createGoogleGenerativeAI, createAnthropic }) {
  const providers = {
    chat: (settings) => createOpenAI(settings).chat("demo"),
    responses: (settings) => createOpenAI(settings).responses("demo"),
    anthropic: (settings) => createAnthropic(settings)("claude-haiku-4-5"),
    gemini: (settings) => createGoogleGenerativeAI(settings)("demo"),
    gateway: (settings) => ai.createGateway(settings)("demo"),
  };
  const cases = Object.entries(providers).flatMap(([format, modelWith]) => {
    const call = (fetch, wrap = (model) => model) => ({
      model: wrap(modelWith({ apiKey: "none", fetch })),
      prompt: "Hi",
      maxRetries: 0,
    });
    const stream = (...given) => ai.streamText({ ...call(...given), onError() {} }).fullStream;
    const generate = async (...given) => {
      const { content, finishReason, usage } = await ai.generateText(call(...given));
      return [{ content, finishReason, usage }];
    };
    const streamed = { name: `streamText on ${format}`, format, open: stream };
    const whole = { name: `generateText on ${format}`, format, isWhole: true, open: generate };
    return [
      [streamed, asModel],
      [streamed, asModel],
      [streamed, beneath],
      [whole, asModel],
    ];
  });
  sweep("the AI SDK", cases, 300);
}
