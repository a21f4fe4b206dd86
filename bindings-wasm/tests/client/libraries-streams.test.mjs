// The real SDKs against failing streams: through `retryStream`, and through a fetch that waits for content.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { jsonSchema, streamText } from "ai";
import OpenAI from "openai";
import { createFetch, reportOf, retry, retryStream, transient } from "ritenta";
import { compareWithBare } from "../comparison.mjs";
import { eventually, rejection } from "../operations.mjs";
import { startFaults } from "../services.mjs";

const faults = await startFaults();
after(faults.stop);

const [model, messages] = ["demo", [{ role: "user", content: "Hi" }]];
const settings = (baseURL, fetch) => ({ apiKey: "none", baseURL, maxRetries: 0, fetch, logLevel: "off" });
const viaAiSdk = (format, modelAt) => ({
  format,
  open: (url, fetch, abortSignal) =>
    streamText({ model: modelAt(settings(url, fetch)), messages, maxRetries: 0, abortSignal, onError() {} }).fullStream,
  textOf(part) {
    if (part.type === "error") throw part.error;
    return part.type === "text-delta" ? part.text : "";
  },
});

const SDKS = {
  "@google/genai": {
    format: "gemini",
    open: (baseUrl, fetch, abortSignal) =>
      new GoogleGenAI({ apiKey: "none", httpOptions: { baseUrl, fetch } }).models.generateContentStream({
        model,
        contents: "Hi",
        config: { abortSignal },
      }),
    textOf: (chunk) => chunk.text,
  },
  "@google/genai's Interactions": {
    format: "interactions",
    open: (baseUrl, fetch, signal) =>
      new GoogleGenAI({ apiKey: "none", httpOptions: { baseUrl, fetch } }).interactions.create(
        { model, input: "Hi", stream: true },
        { signal, maxRetries: 0 },
      ),
    textOf: (event) => event.delta?.text,
  },
  "OpenAI's chat": {
    format: "chat",
    open: (url, fetch, signal) =>
      new OpenAI(settings(url, fetch)).chat.completions.create({ model, messages, stream: true }, { signal }),
    textOf: (chunk) => chunk.choices[0]?.delta.content,
  },
  "OpenAI's Responses": {
    format: "responses",
    open: (url, fetch, signal) =>
      new OpenAI(settings(url, fetch)).responses.create({ model, input: "Hi", stream: true }, { signal }),
    textOf: (event) => event.delta,
  },
  Anthropic: {
    format: "anthropic",
    open: (url, fetch, signal) =>
      new Anthropic(settings(url, fetch)).messages.create({ model, max_tokens: 9, messages, stream: true }, { signal }),
    textOf: (event) => event.delta?.text,
  },
  "the AI SDK on Gemini": viaAiSdk("gemini", (given) => createGoogleGenerativeAI(given)(model)),
  "the AI SDK on OpenAI's chat": viaAiSdk("chat", (given) => createOpenAI(given).chat(model)),
  "the AI SDK on OpenAI's Responses": viaAiSdk("responses", (given) => createOpenAI(given).responses(model)),
  "the AI SDK on Anthropic": viaAiSdk("anthropic", (given) => createAnthropic(given)("claude-haiku-4-5")),
};

const WAYS = {
  retryStream: (open, url, options) =>
    retryStream(({ signal }) => open(url, undefined, signal), { ...options, on: transient }),
  createFetch: (open, url, options) => open(url, createFetch({ ...options, idempotent: true, waitFor: "content" })),
};

for (const [name, { format, open, textOf }] of Object.entries(SDKS)) {
  for (const [way, call] of Object.entries(WAYS)) {
    const read = async (replies, options) => {
      const script = await faults.replies(...replies.map((reply) => ({ stream: format, ...reply })));
      const result = { text: "" };
      // Beneath an SDK, the error that it makes from an event may keep nothing that leads to our report.
      let stop;
      const onGiveUp = ({ reason }) => {
        stop = way === "createFetch" && /genai$|AI SDK/.test(name) ? reason : undefined;
      };
      try {
        for await (const item of await call(open, script.url, { initialDelay: 1, onGiveUp, ...options })) {
          result.text += textOf(item) ?? "";
        }
      } catch (error) {
        result.reason = reportOf(error)?.reason ?? stop ?? error;
      }
      return { ...result, requests: (await script.requests()).length };
    };

    describe(`${name}, through ${way}`, () => {
      for (const bytewise of [false, true]) {
        const pace = bytewise ? ", a byte at a time" : "";
        for (const fail of ["error", "cut", "end"]) {
          test(`${fail} before the first content gives one clean answer${pace}`, async () => {
            assert.deepEqual(await read([{ fail, bytewise }, { bytewise }]), { text: "Hello world", requests: 2 });
          });

          test(`${fail} after it gives the text so far and a report${pace}`, async () => {
            const result = await read([{ fail, bytewise, after: 1, gapMs: 50 }, {}]);
            assert.deepEqual(result, { text: "Hello", reason: "interrupted", requests: 1 });
          });
        }

        // Gemini's error is bare JSON. The AI SDK drops it, and so does Google's SDK unless it comes in one piece.
        const isHidden = format === "gemini" && way === "retryStream" && (bytewise || name.includes("AI SDK"));
        if (isHidden) continue;
        test(`a spent quota costs one request${pace}`, async () => {
          assert.deepEqual(await read([{ fail: "quota", bytewise }]), { text: "", reason: "quota", requests: 1 });
        });
      }

      test("a stall before the first content gives one clean answer", async () => {
        const { text } = await read([{ fail: "stall" }, {}], {
          attemptTimeout: 200,
          idleTimeout: "1m",
          maxAttempts: 99,
        });
        assert.equal(text, "Hello world");
      });

      test("a stall after it gives the text so far and a report", async () => {
        const result = await read([{ fail: "stall", after: 1 }, {}], { idleTimeout: 300 });
        assert.deepEqual(result, { text: "Hello", reason: "interrupted", requests: 1 });
      });
    });
  }

  test(`${name}: a consumer that leaves retryStream closes the socket`, async () => {
    const script = await faults.replies({ stream: format, fail: "stall", after: 1 });
    for await (const item of await WAYS.retryStream(open, script.url)) if (textOf(item)) break;
    await eventually(async () => (await script.requests())[0].abandoned);
  });
}

const VARIANTS = { chat: ["chat-with-no-reason"], responses: ["responses-with-type-last"] };
for (const [name, sdk] of Object.entries(SDKS)) {
  for (const format of [sdk.format, ...(VARIANTS[sdk.format] ?? [])])
    compareWithBare({ createFetch, retryStream }, faults, name, { ...sdk, format });
}

test("the AI SDK's stream goes on after a tool has thrown", async () => {
  const call = { index: 0, id: "one", type: "function", function: { name: "look", arguments: "{}" } };
  const chunk = { choices: [{ index: 0, delta: { tool_calls: [call] }, finish_reason: "tool_calls" }] };
  const { url } = await faults.replies({ body: `data: ${JSON.stringify(chunk)}\n\n` });
  const tools = { look: { inputSchema: jsonSchema({}), execute: () => Promise.reject(new Error("No.")) } };
  const open = () => streamText({ model: createOpenAI(settings(url)).chat(model), messages, tools }).fullStream;
  const types = [];
  for await (const { type } of await retryStream(open)) types.push(type);
  assert.deepEqual(types.slice(-3), ["tool-error", "finish-step", "finish"]);
});

test("the AI SDK's own timeout is retried, and its caller's abort is not", async () => {
  const script = await faults.replies({ stream: "chat", fail: "stall" }, { stream: "chat" });
  const open = (more) => () =>
    streamText({ model: createOpenAI(settings(script.url)).chat(model), messages, ...more }).fullStream;
  const typesOf = async (opener) => {
    const types = [];
    for await (const { type } of await retryStream(opener, { maxAttempts: 99 })) types.push(type);
    return types;
  };
  const types = await typesOf(open({ timeout: 500 }));
  assert.deepEqual([types.includes("abort"), types.at(-1)], [false, "finish"]);
  const error = await rejection(typesOf(open({ abortSignal: AbortSignal.abort() })));
  assert.deepEqual([reportOf(error).reason, reportOf(error).attempts], ["cancelled", 1]);
});

for (const name of ["OpenAI's chat", "Anthropic"]) {
  for (const reply of [{ status: 503 }, { fault: "reset" }]) {
    test(`${name}: its own error for ${JSON.stringify(reply)} has our report, so nested attempts add`, async () => {
      const [script, options] = [await faults.replies(reply), { maxAttempts: 3, initialDelay: 0 }];
      const [fetch, reasons] = [createFetch({ ...options, idempotent: true }), []];
      const onRetry = ({ error }) => reasons.push(reportOf(error).reason);
      await rejection(retry(() => SDKS[name].open(script.url, fetch), { ...options, onRetry }));
      assert.deepEqual([(await script.requests()).length, reasons], [5, ["attempts", "nested"]]);
    });
  }
}
