// Prints the AI SDK's table in docs/measurements.md: one chat, with one tool and two steps, under each library and each fault.
import { setTimeout as sleep } from "node:timers/promises";
import { createOpenAI } from "@ai-sdk/openai";
import { jsonSchema, stepCountIs, streamText } from "ai";
import { createFallback } from "ai-fallback";
import { createRetryableModel, error, httpStatus } from "ai-retry/language-model";
import { retryModel } from "ritenta/ai-sdk";
import { FILTERED, SUNNY, TOO_LONG, TOOL_CALL } from "../../../bindings-wasm/tests/model-replies.mjs";
import { startFaults } from "../../../bindings-wasm/tests/services.mjs";

const LIMIT = 1000;
/** A chat that has not ended by now is counted as hung. */
const PATIENCE = 25_000;
const [toolCall, sunny] = [TOOL_CALL.streamed, SUNNY.streamed];

/** Each gives the settings of `streamText`. The other two have no time limit for a first attempt. */
const LIBRARIES = {
  Ritenta: (models) => ({ model: retryModel(models, { attemptTimeout: LIMIT }) }),
  "ai-retry": ([model, second]) => ({
    model: createRetryableModel({
      model,
      retries: [
        httpStatus(429, 500, 503, "overloaded").switch({ model: second }),
        error.isRetryable(true).retry({ delay: 1000, backoffFactor: 2 }),
        second,
      ],
    }),
    maxRetries: 0,
  }),
  "ai-fallback": (models) => ({ model: createFallback({ models }) }),
};

const faults = await startFaults();
const countOf = async (script) => (await script.requests()).length;

async function setUp(library, firstReplies, secondReplies) {
  const scripts = [await faults.replies(...firstReplies), await faults.replies(...secondReplies)];
  const models = scripts.map(({ url }, index) => createOpenAI({ apiKey: "none", baseURL: url }).chat(`model-${index}`));
  return { settings: library(models), counts: () => Promise.all(scripts.map(countOf)), scripts };
}

async function chat(settings, { toolTime = 0, signal = AbortSignal.timeout(PATIENCE) } = {}) {
  let [text, runs, hasFailed] = ["", 0, false];
  const execute = () => sleep(toolTime, ++runs);
  const tools = { weather: { inputSchema: jsonSchema({ type: "object" }), execute } };
  const call = { ...settings, prompt: "Hi", tools, stopWhen: stepCountIs(3), abortSignal: signal, onError() {} };
  try {
    for await (const part of streamText(call).fullStream) {
      if (part.type === "text-delta") text += part.text;
      hasFailed ||= part.type === "error";
    }
  } catch {
    hasFailed = true;
  }
  if (signal.aborted) return "hangs";
  return hasFailed || text !== "It is sunny." ? "fails" : `whole, ${runs} tool run`;
}

const onStep2 = (failure) => async (library) => chat((await setUp(library, [toolCall, failure], [sunny])).settings);
const fromTheStart = (failure) => async (library) =>
  chat((await setUp(library, [failure], [toolCall, sunny])).settings);

const CASES = {
  "A spent quota": fromTheStart({ openai: "no-credit" }),
  "A 429 on step 2": onStep2({ openai: "rate-limit", waitMs: 30_000 }),
  "An outage on step 2": onStep2({ status: 503 }),
  "An error inside a 200": onStep2({ stream: "chat", fail: "error" }),
  "A 200 that ends with no answer": onStep2({ stream: "chat", fail: "end" }),
  "A stall": onStep2({ stream: "chat", fail: "stall" }),
  "A prompt that is too long": fromTheStart(TOO_LONG),
  async "A tool that is slower than the time limit"(library) {
    const { settings, counts } = await setUp(library, [toolCall, sunny], [sunny]);
    await chat(settings, { toolTime: 2 * LIMIT });
    return `${(await counts()).reduce((a, b) => a + b) - 2} retries`;
  },
  async "Both models are dead"(library) {
    const { settings, counts } = await setUp(library, [{ status: 503 }], [{ status: 503 }]);
    await chat(settings);
    return `${(await counts()).reduce((a, b) => a + b)} requests`;
  },
  async "100 bad prompts, then a good one"(library) {
    const bad = [FILTERED, TOO_LONG].map((reply) => ({ ...reply, times: 50 }));
    const { settings, counts } = await setUp(library, [...bad, sunny], [TOO_LONG]);
    for (let call = 0; call < 100; call++) await chat(settings);
    const [before] = await counts();
    await chat(settings);
    return (await counts())[0] > before ? "goes to the first" : "skips the first";
  },
  async "20 chats while the first model gives 500"(library) {
    const { settings, counts } = await setUp(library, [{ status: 500 }], [sunny]);
    for (let call = 0; call < 20; call++) await chat(settings);
    return `it gets ${(await counts())[0]}`;
  },
  async "The user presses Stop"(library) {
    const { settings, scripts } = await setUp(library, [{ stream: "chat", fail: "stall", after: 1 }], [sunny]);
    const user = new AbortController();
    const chatting = chat(settings, { signal: user.signal });
    while ((await countOf(scripts[0])) === 0) await sleep(10);
    user.abort();
    await Promise.all([chatting, sleep(LIMIT / 2)]);
    return (await scripts[0].requests())[0].abandoned ? "closed" : "left open";
  },
};

console.log(`| Case | ${Object.keys(LIBRARIES).join(" | ")} |\n|---|---|---|---|`);
for (const [name, run] of Object.entries(CASES))
  console.log(`| ${name} | ${(await Promise.all(Object.values(LIBRARIES).map(run))).join(" | ")} |`);
await faults.stop();
