// `retryModel` under the real AI SDK and its providers. Each supported version of the SDK runs these same cases.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Breaker,
  createFetch,
  Hedger,
  Pacer,
  Policy,
  reportOf,
  retry,
  retryStream,
  Targets,
  toMessage,
  toResponse,
} from "ritenta";
import { retryModel } from "ritenta/ai-sdk";
import { FILTERED, SUNNY, TOO_LONG, TOOL_CALL, WITHHELD } from "./model-replies.mjs";
import { counted, eventually, rejection } from "./operations.mjs";
import { startFaults } from "./services.mjs";

const faults = await startFaults();
after(faults.stop);

const QUICK = { initialDelay: "1ms" };
const countOf = async (script) => (await script.requests()).length;
const countsOf = (...scripts) => Promise.all(scripts.map(countOf));
const usedOf = async (pacer) => (await pacer.snapshot()).limits[0].used;

export function testRetryModel({ ai, createOpenAI, createGoogleGenerativeAI, createAnthropic }) {
  const openai = ({ url }, more) => createOpenAI({ apiKey: "none", baseURL: url, ...more });
  const chat = (script, id = "first", more = {}) => openai(script, more).chat(id);
  const gemini = ({ url }) => createGoogleGenerativeAI({ apiKey: "none", baseURL: url })("flash");
  const withTool = (execute) => ({
    tools: { weather: { inputSchema: ai.jsonSchema({ type: "object" }), execute } },
    stopWhen: ai.stepCountIs(3),
  });

  const WAYS = {
    async whole(model, more) {
      const { text, response } = await ai.generateText({ model, prompt: "Hi", ...more });
      return { text, modelId: response.modelId };
    },
    async streamed(model, more) {
      const result = ai.streamText({ model, prompt: "Hi", onError() {}, ...more });
      for await (const part of result.fullStream) if (part.type === "error") throw part.error;
      return { text: await result.text, modelId: (await result.response).modelId };
    },
  };

  for (const [way, ask] of Object.entries(WAYS)) {
    const [toolCall, sunny] = [TOOL_CALL[way], SUNNY[way]];
    const inside = { whole: { json: { error: { code: 503, message: "Overloaded" } } } }[way];
    const FAILURES = {
      "a spent quota": { openai: "no-credit" },
      "a 429": { openai: "rate-limit", waitMs: 30_000 },
      "an outage": { status: 503 },
      "a lost connection": { fault: "reset" },
      "an error inside a 200": inside ?? { stream: "chat", fail: "error" },
      "a stall": inside ? { fault: "hang" } : { stream: "chat", fail: "stall" },
      "a prompt that is too long": TOO_LONG,
    };

    for (const [name, failure] of Object.entries(FAILURES)) {
      test(`${way}: after ${name} on step 2, the next model answers and the tool has run once`, async () => {
        const [first, second] = [await faults.replies(toolCall, failure), await faults.replies(sunny)];
        const options = name === "a stall" ? { attemptTimeout: "2s" } : {};
        const [tool, model] = [counted(() => "sun"), retryModel([chat(first), chat(second, "second")], options)];
        assert.deepEqual(await ask(model, withTool(tool)), { text: "It is sunny.", modelId: "second" });
        assert.deepEqual([tool.calls, ...(await countsOf(first, second))], [1, 2, 1]);
      });
    }

    test(`${way}: a backup whose reply cannot be read is left out, and the first model answers`, async () => {
      const first = await faults.replies({ status: 503 }, sunny);
      const backup = await faults.replies({ body: "<html>", headers: { "content-type": "text/html" } });
      const model = retryModel([chat(first), chat(backup, "second")], QUICK);
      assert.equal((await ask(model)).text, "It is sunny.");
      assert.deepEqual(await countsOf(first, backup), [2, 1]);
    });

    test(`${way}: a tool that is slower than every time limit causes no retry`, async () => {
      const [script, tool] = [await faults.replies(toolCall, sunny), counted(() => sleep(2500, "sun"))];
      const model = retryModel(chat(script), { attemptTimeout: "2s", deadline: "2s" });
      assert.equal((await ask(model, withTool(tool))).text, "It is sunny.");
      assert.deepEqual([tool.calls, await countOf(script)], [1, 2]);
    });

    test(`${way}: a dead service gets maxAttempts requests, and the error has a report and a response`, async () => {
      const [first, second] = [await faults.replies({ status: 503 }), await faults.replies({ openai: "no-credit" })];
      const error = await rejection(ask(retryModel([chat(first), chat(second)], { ...QUICK, maxAttempts: 4 })));
      assert.ok(ai.APICallError.isInstance(error));
      assert.deepEqual(await countsOf(first, second), [3, 1]);
      assert.deepEqual(
        reportOf(error).failures.map(({ target, status }) => `${target} ${status}`),
        ["first 503", "first (2) 429"],
      );
      assert.equal(toResponse(error).status, 503);
    });

    test(`${way}: after 100 bad prompts, a good one goes to the first model`, async () => {
      const first = await faults.replies({ ...FILTERED, times: 50 }, { ...TOO_LONG, times: 50 }, sunny);
      const second = await faults.replies(TOO_LONG);
      const model = retryModel([chat(first), chat(second, "second")], { breaker: new Breaker() });
      for (let call = 0; call < 100; call++) assert.equal((await rejection(ask(model))).statusCode, 400);
      assert.equal((await ask(model)).modelId, "first");
      assert.deepEqual(await countsOf(first, second), [101, 50]);
    });

    test(`${way}: until moves a filtered answer on, and without it the answer is delivered`, async () => {
      const models = [chat(await faults.replies(WITHHELD[way])), chat(await faults.replies(sunny), "second")];
      const until = ({ finishReason }) => finishReason.unified !== "content-filter" || { failover: true };
      assert.deepEqual(await ask(retryModel(models, { until })), { text: "It is sunny.", modelId: "second" });
      for (const options of [{}, { until: () => true }])
        assert.deepEqual(await ask(retryModel(models, options)), { text: "", modelId: "first" });
    });

    test(`${way}: tokens are estimated or given, and the usage settles them`, async () => {
      for (const [cost, expected] of [
        [undefined, (tokens) => tokens >= 1100 && tokens < 1120],
        [{ tokens: 7 }, (tokens) => tokens === 7],
        [({ maxOutputTokens }) => ({ tokens: maxOutputTokens }), (tokens) => tokens === 100],
      ]) {
        const pacer = new Pacer({ limits: { tokens: "5000/h" } });
        let reserved;
        const fetch = async (...request) => {
          reserved = await usedOf(pacer);
          return globalThis.fetch(...request);
        };
        const targets = new Targets([{ name: "one", model: chat(await faults.replies(sunny), "a", { fetch }), pacer }]);
        await ask(retryModel(targets, { cost }), { prompt: "word".repeat(1000), maxOutputTokens: 100 });
        assert.ok(expected(reserved), `${reserved}`);
        assert.equal(await usedOf(pacer), 42);
      }
    });

    test(`${way}: a reply that says no requests are left holds the next call`, async () => {
      const limits = { "limit-requests": "10", "remaining-requests": "0", "reset-requests": "10m" };
      const headers = Object.fromEntries(Object.entries(limits).map(([name, text]) => [`x-ratelimit-${name}`, text]));
      const script = await faults.replies({ ...sunny, headers: { ...sunny.headers, ...headers } });
      const model = retryModel(chat(script), { pacer: new Pacer(), deadline: "20s" });
      await ask(model);
      assert.equal(toResponse(await rejection(ask(model))).status, 429);
      assert.equal(await countOf(script), 1);
    });

    test(`${way}: an adapter underneath shares the pacer's place, and its retries add`, async () => {
      const [pacer, dead] = [new Pacer({ concurrency: 1 }), await faults.replies({ gemini: "overloaded" })];
      const fetch = createFetch({ ...QUICK, maxAttempts: 3, pacer, waitFor: "content" });
      const over = (script) => retryModel(chat(script, "first", { fetch }), { ...QUICK, maxAttempts: 3, pacer });
      assert.equal((await ask(over(await faults.replies({ status: 500 }, sunny)))).text, "It is sunny.");
      await rejection(ask(over(dead)));
      assert.equal(await countOf(dead), 5);
    });

    test(`${way}: a run around the SDK's call does not run a tool again`, async () => {
      const [script, tool] = [await faults.replies(toolCall, { status: 503 }, toolCall), counted(() => "sun")];
      const model = retryModel(chat(script), { maxAttempts: 1 });
      const error = await rejection(retry(() => ask(model, withTool(tool)), QUICK));
      assert.deepEqual([reportOf(error).reason, tool.calls], ["unsafe", 1]);
    });

    test(`${way}: the hedge that wins is the model that is named`, async () => {
      const [slow, quick] = [await faults.replies({ fault: "hang" }), await faults.replies(sunny)];
      const model = retryModel([chat(slow), chat(quick, "second")], { hedger: new Hedger({ after: "50ms" }) });
      assert.deepEqual(await ask(model), { text: "It is sunny.", modelId: "second" });
    });
  }

  test("retryStream around textStream does not run a tool again", async () => {
    const script = await faults.replies(TOOL_CALL.streamed, { status: 503 }, TOOL_CALL.streamed);
    const [tool, model] = [counted(() => "sun"), retryModel(chat(script), { maxAttempts: 1 })];
    const open = () => ai.streamText({ model, prompt: "Hi", onError() {}, ...withTool(tool) }).textStream;
    assert.equal(reportOf(await rejection(retryStream(open, QUICK))).reason, "unsafe");
    assert.equal(tool.calls, 1);
  });

  test("Gemini's error inside a 200 is passed over, and its spent quota benches it", async () => {
    const first = await faults.replies({ stream: "gemini", fail: "error" }, { gemini: "daily" });
    const model = retryModel([gemini(first), chat(await faults.replies(SUNNY.streamed), "second")]);
    for (let call = 0; call < 4; call++) assert.equal((await WAYS.streamed(model)).text, "It is sunny.");
    assert.equal(await countOf(first), 2);
  });

  for (const [stream, modelAt] of Object.entries({
    responses: (script) => openai(script).responses("a"),
    anthropic: ({ url }) => createAnthropic({ apiKey: "none", baseURL: url })("claude-haiku-4-5"),
  })) {
    test(`${stream}: an error, a cut or an early end before content is retried, and a spent quota is not`, async () => {
      const failures = ["error", "cut", "end"].map((fail) => ({ stream, fail }));
      const script = await faults.replies(...failures, { stream }, { stream, fail: "quota" });
      const model = retryModel(modelAt(script), QUICK);
      assert.equal((await WAYS.streamed(model)).text, "Hello world");
      assert.deepEqual([reportOf(await rejection(WAYS.streamed(model))).reason, await countOf(script)], ["quota", 5]);
    });
  }

  test("a failure after content is never retried, and keeps the form that the SDK gives it", async () => {
    for (const [fail, expected] of [
      ["error", "part"],
      ["end", "part"],
      ["cut", "thrown"],
    ]) {
      const script = await faults.replies({ stream: "chat", fail, after: 1, gapMs: 100 });
      const seen = [];
      const onError = ({ error }) => seen.push(`part ${reportOf(error).reason}`);
      try {
        const { textStream } = ai.streamText({ model: retryModel(chat(script), QUICK), prompt: "Hi", onError });
        for await (const text of textStream) seen.push(text);
      } catch (error) {
        seen.push(`thrown ${reportOf(error).reason}`);
      }
      assert.deepEqual([seen.slice(0, 2), await countOf(script)], [["Hello", `${expected} interrupted`], 1], fail);
    }
  });

  test("the SDK's own timeout ends a 200 that stays silent", async () => {
    const script = await faults.replies({ stream: "gemini", fail: "stall" });
    const [timeout, types] = [{ firstChunkMs: 200, chunkMs: 200 }, []];
    const { fullStream } = ai.streamText({ model: retryModel(gemini(script)), prompt: "Hi", timeout, onError() {} });
    for await (const { type } of fullStream) types.push(type);
    await eventually(async () => (await script.requests())[0].abandoned);
    assert.deepEqual([types.at(-1), await countOf(script)], ["abort", 1]);
  });

  test("after a failover from an open stream, the headers are those of the model that answered", async () => {
    const first = await faults.replies({ stream: "gemini", fail: "end", headers: { "x-from": "first" } });
    const second = await faults.replies({ stream: "chat", headers: { "x-from": "second" } });
    const result = ai.streamText({ model: retryModel([gemini(first), chat(second)]), prompt: "Hi" });
    assert.deepEqual([await result.text, (await result.response).headers["x-from"]], ["Hello world", "second"]);
  });

  test("a run that stops at an error part is not retried by the SDK, and its error has the report", async () => {
    const script = await faults.replies({ stream: "gateway", fail: "error" });
    const gateway = ai.createGateway({ apiKey: "none", baseURL: script.url });
    const error = await rejection(WAYS.streamed(retryModel(gateway("a"), { ...QUICK, maxAttempts: 2 })));
    assert.deepEqual([reportOf(error).reason, await countOf(script)], ["attempts", 2]);
  });

  test("a malformed function call with no content is asked for again once", async () => {
    const json = { candidates: [{ finishReason: "MALFORMED_FUNCTION_CALL" }] };
    const event = { headers: { "content-type": "text/event-stream" }, body: `data: ${JSON.stringify(json)}\n\n` };
    for (const [ask, slip] of [
      [WAYS.whole, { json }],
      [WAYS.streamed, event],
    ]) {
      const script = await faults.replies(slip);
      assert.deepEqual([(await ask(retryModel(gemini(script), QUICK))).text, await countOf(script)], ["", 2]);
    }
  });

  test("the words for a chunk that does not parse blame the service, and not the app", async () => {
    const script = await faults.replies({ body: "data: {oops\n\n", headers: { "content-type": "text/event-stream" } });
    const error = await rejection(WAYS.streamed(retryModel(chat(script), QUICK)));
    assert.deepEqual([error.name, toMessage(error)], ["AI_JSONParseError", "The service failed. Try again later."]);
  });

  test("JSON output that does not parse is asked for again once, and otherwise delivered as it came", async () => {
    const saying = (text, finishReason = "STOP") => ({
      json: { candidates: [{ content: { parts: [{ text }] }, finishReason }] },
    });
    const call = { prompt: [{ role: "user", content: [] }], responseFormat: { type: "json" } };
    for (const [replies, text, count] of [
      [[saying("{a"), saying("{}")], "{}", 2],
      [[saying("{a"), saying("{b")], "{b", 2],
      [[saying("{a"), { status: 400 }], "{a", 2],
      [[saying("{a", "MAX_TOKENS")], "{a", 1],
    ]) {
      const script = await faults.replies(...replies);
      const { content } = await retryModel(gemini(script), QUICK).doGenerate(call);
      assert.deepEqual([content[0].text, await countOf(script)], [text, count]);
    }
  });

  test("behind the gateway, the server's wait is kept and a spent quota costs one request", async () => {
    for (const [reply, expected] of [
      [{ status: 429, headers: { "retry-after": "600" }, json: { error: { message: "Slow down." } } }, "retry-after"],
      [{ openai: "no-credit" }, "quota"],
    ]) {
      const script = await faults.replies(reply);
      const model = retryModel(ai.createGateway({ apiKey: "none", baseURL: script.url })("a"), QUICK);
      for (const ask of Object.values(WAYS)) assert.equal(reportOf(await rejection(ask(model))).reason, expected);
      assert.equal(await countOf(script), 2);
    }
  });

  test("an agent that is not idempotent does not start again when a poll of it is refused", async () => {
    const script = await faults.replies({ json: { id: "a", status: "in_progress" } }, { status: 429 });
    const agent = createGoogleGenerativeAI({ apiKey: "none", baseURL: script.url }).interactions({ agent: "research" });
    const error = await rejection(WAYS.whole(retryModel(agent, { ...QUICK, idempotent: false })));
    const methods = (await script.requests()).map(({ method }) => method);
    assert.deepEqual([reportOf(error).reason, methods], ["unsafe", ["POST", "GET"]]);
  });

  test("Stop closes the upstream request and frees its place, before content and after it", async () => {
    for (const pieces of [0, 1]) {
      const script = await faults.replies({ stream: "chat", fail: "stall", after: pieces });
      const [pacer, user, types] = [new Pacer({ concurrency: 1 }), new AbortController(), []];
      const model = retryModel(chat(script), { pacer });
      const reading = (async () => {
        for await (const { type } of ai.streamText({ model, prompt: "Hi", abortSignal: user.signal }).fullStream)
          types.push(type);
      })();
      await eventually(async () => (pieces ? types.includes("text-delta") : await countOf(script)));
      assert.equal((await pacer.snapshot()).inFlight, 1);
      user.abort();
      await reading;
      await eventually(async () => (await script.requests())[0].abandoned);
      assert.deepEqual([types.at(-1), (await pacer.snapshot()).inFlight, await countOf(script)], ["abort", 0, 1]);
    }
  });

  test("embeddings fail over between providers of one model, and settle their tokens", async () => {
    const json = { data: [{ embedding: [1] }, { embedding: [2] }], usage: { prompt_tokens: 9 } };
    const scripts = [await faults.replies({ openai: "no-credit" }), await faults.replies({ json })];
    const pacer = new Pacer({ limits: { tokens: "100/h" } });
    const models = scripts.map((script) => openai(script).embedding("small"));
    const targets = new Targets([
      { name: "a", model: models[0] },
      { name: "b", model: models[1], pacer },
    ]);
    for (const model of [retryModel(models), retryModel(targets)])
      assert.deepEqual((await ai.embedMany({ model, values: ["a", "b"] })).embeddings, [[1], [2]]);
    assert.equal(await usedOf(pacer), 9);
    assert.equal(await retryModel(models).maxEmbeddingsPerCall, await models[0].maxEmbeddingsPerCall);
  });

  test("image, speech and transcription models are retried, and fail over", async () => {
    const audio = Buffer.from("RIFF");
    const uses = {
      image: async (model) => (await ai.generateImage({ model, prompt: "Hi" })).image.base64,
      speech: async (model) => (await ai.experimental_generateSpeech({ model, text: "Hi" })).audio.base64,
      transcription: async (model) => (await ai.experimental_transcribe({ model, audio })).text,
    };
    for (const [kind, reply] of [
      ["image", { json: { data: [{ b64_json: "UklGRg==" }] } }],
      ["speech", { body: "RIFF" }],
      ["transcription", { json: { text: "UklGRg==" } }],
    ]) {
      const scripts = [await faults.replies({ openai: "no-credit" }), await faults.replies({ status: 503 }, reply)];
      const models = scripts.map((script) => openai(script)[kind]("a"));
      assert.equal(await uses[kind](retryModel(models, QUICK)), "UklGRg==", kind);
      assert.deepEqual(await countsOf(...scripts), [1, 2], kind);
    }
  });

  test("a URL is left to the provider only if every model takes it, or if it is the first one's own", async () => {
    const takes = async (models, url) =>
      Object.values(await retryModel(models).supportedUrls).some((all) => all.some((pattern) => pattern.test(url)));
    const [open, closed] = [
      chat({ url: faults.dead }),
      { ...retryModel(chat({ url: faults.dead })), supportedUrls: {} },
    ];
    assert.equal(await takes([open, open], "https://shop.test/a.png"), true);
    assert.equal(await takes([open, closed], "https://shop.test/a.png"), false);
    assert.equal(await takes([gemini({ url: faults.dead }), open], `${faults.dead}/files/a`), true);
  });

  test("a request that the provider refuses to build is not retried", async () => {
    const model = retryModel(openai({ url: faults.dead }).completion("a"), QUICK);
    const error = await rejection(
      WAYS.whole(model, {
        prompt: [
          { role: "user", content: "a" },
          { role: "system", content: "b" },
        ],
        allowSystemInMessages: true,
      }),
    );
    assert.deepEqual([error.name, reportOf(error).attempts], ["AI_InvalidPromptError", 1]);
  });

  test("bad models and options are refused at once", () => {
    const provider = openai({ url: faults.dead });
    const model = provider.chat("a");
    for (const [given, message] of [
      [["openai/gpt-5"], /must be a language, embedding/],
      [[new Targets(["a"])], /must be a language, embedding/],
      [[createGoogleGenerativeAI({ apiKey: "none" }).video("a")], /must be a language, embedding/],
      [[[]], /at least one/],
      [[[model, provider.embedding("a")]], /of one kind/],
      [[[provider.embedding("a"), provider.embedding("b")]], /cannot be compared/],
      [[model, { retries: 3 }], /maxAttempts/],
      [[model, new Policy()], /is not the options/],
      [[model, { fallback() {} }], /another model/],
      [[model, { until: true }], /until must be a function/],
    ])
      assert.throws(() => retryModel(...given), { name: "PolicyError", message });
  });
}
