// The two most common first uses: `retry` around a function that returns a response, and our fetch under an SDK
// whose own retries are on.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { generateText } from "ai";
import axios from "axios";
import OpenAI from "openai";
import { classifyError, createFetch, reportOf, retry } from "ritenta";
import { rejection } from "../operations.mjs";
import { startFaults } from "../services.mjs";

const faults = await startFaults();
after(faults.stop);

const withAxios = (method) => (url) => axios({ url, method, proxy: false, validateStatus: null });

for (const [name, send, reply, options, expected] of [
  ["a 429", fetch, { status: 429 }, {}, [200, undefined, 2]],
  ["a 429 to a call with a deadline", fetch, { status: 429 }, { deadline: "1m" }, [200, undefined, 2]],
  ["the last 429", fetch, { status: 429 }, { maxAttempts: 1 }, [429, "attempts", 1]],
  ["a spent quota", fetch, { gemini: "daily" }, {}, [429, "quota", 1]],
  ["a 404", fetch, { status: 404 }, {}, [404, undefined, 1]],
  ["a 500 to an unknown method", fetch, { status: 500 }, {}, [500, "unsafe", 1]],
  ["a 500 to an idempotent call", fetch, { status: 500 }, { idempotent: true }, [200, undefined, 2]],
  ["a 500 to a GET", withAxios("get"), { status: 500 }, {}, [200, undefined, 2]],
  ["a 500 to a POST", withAxios("post"), { status: 500 }, {}, [500, "unsafe", 1]],
  ["a 429 that until accepts", fetch, { status: 429 }, { until: () => true }, [429, undefined, 1]],
  [
    "a 429 under a rule for errors",
    fetch,
    { status: 429 },
    { on: (error) => error.message.length > 0 },
    [429, "permanent", 1],
  ],
]) {
  test(`a function returns ${name}`, async () => {
    const script = await faults.replies(reply, {});
    const response = await retry(() => send(script.url), { initialDelay: 1, ...options });
    assert.deepEqual([response.status, reportOf(response)?.reason, (await script.requests()).length], expected);
    assert.ok(response.data ?? (await response.text()));
  });
}

test("a result that only has a status is no response", async () => {
  const job = { status: 503, headers: {} };
  assert.equal(reportOf(await retry(() => job)), undefined);
});

test("retry around our own fetch adds to its attempts", async () => {
  const [script, options] = [await faults.replies({ status: 429 }), { initialDelay: 0, maxAttempts: 3 }];
  const send = createFetch(options);
  await retry(() => send(script.url), options);
  assert.equal((await script.requests()).length, 5);
});

const ask = { model: "demo", max_tokens: 9, messages: [{ role: "user", content: "Hi" }] };
const SDKS = {
  openai: (settings) => new OpenAI(settings).chat.completions.create(ask),
  anthropic: (settings) => new Anthropic(settings).messages.create(ask),
  ai: (settings) => generateText({ model: createOpenAI(settings).chat("demo"), prompt: "Hi" }),
};

for (const [name, call] of Object.entries(SDKS)) {
  for (const reply of [{ status: 503, headers: { "retry-after-ms": "1" } }, { fault: "reset" }]) {
    test(`${name} with its own retries sends 7 requests for ${JSON.stringify(reply)}`, async () => {
      const [script, fetch] = [await faults.replies(reply), createFetch({ initialDelay: 0, idempotent: true })];
      await rejection(call({ apiKey: "none", baseURL: script.url, fetch }));
      assert.equal((await script.requests()).length, 7);
    });
  }
}

for (const reply of [{ status: 503 }, { fault: "reset" }]) {
  test(`an SDK sends nothing more once our deadline has stopped ${JSON.stringify(reply)}`, async () => {
    const script = await faults.replies(reply);
    const fetch = createFetch({ delays: ["1h"], deadline: "1m", idempotent: true });
    const error = await rejection(SDKS.openai({ apiKey: "none", baseURL: script.url, fetch }));
    assert.deepEqual([reportOf(error).reason, classifyError(error).kind], ["deadline", "unknown"]);
    assert.equal((await script.requests()).length, 1);
  });
}
