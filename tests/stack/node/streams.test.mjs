// The streams of frameworks, and of the SDKs that the package's own tests do not install.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { BedrockRuntime } from "@aws-sdk/client-bedrock-runtime";
import { ChatOpenAI } from "@langchain/openai";
import { HTTPClient, OpenRouter } from "@openrouter/sdk";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { CohereClient } from "cohere-ai";
import { Ollama } from "ollama";
import * as ritenta from "ritenta";
import { compareWithBare } from "../../../bindings-wasm/tests/comparison.mjs";
import { startFaults } from "./verdicts.mjs";

const faults = await startFaults();
after(() => faults.stop());

const [model, messages] = ["demo", [{ role: "user", content: "Hi" }]];

const CLIENTS = {
  LangChain: {
    formats: ["chat", "chat-with-no-reason"],
    open: (baseURL, fetch, signal) =>
      new ChatOpenAI({ model, apiKey: "none", maxRetries: 0, configuration: { baseURL, fetch } }).stream("Hi", {
        signal,
      }),
    textOf: (chunk) => chunk.content,
  },
  OpenRouter: {
    formats: ["openrouter", "chat-with-no-reason"],
    open: (serverURL, fetcher, signal) =>
      new OpenRouter({ apiKey: "none", serverURL, httpClient: new HTTPClient({ fetcher }) }).chat.send(
        { chatRequest: { model, messages, stream: true } },
        { signal },
      ),
    textOf: (chunk) => chunk.choices[0]?.delta.content,
  },
  Ollama: {
    formats: ["ollama"],
    open: (host, fetch) => new Ollama({ host, fetch }).chat({ model, messages, stream: true }),
    textOf: (line) => line.message.content,
  },
  Cohere: {
    formats: ["cohere"],
    open: (baseUrl, fetch) => new CohereClient({ token: "none", baseUrl, fetch }).chatStream({ message: "Hi" }),
    textOf: (event) => event.text,
  },
  Bedrock: {
    formats: ["bedrock"],
    hasFetch: false,
    async open(endpoint) {
      // The client's own handler speaks only HTTP/2, which the fault server does not.
      const requestHandler = new NodeHttpHandler();
      const credentials = { accessKeyId: "none", secretAccessKey: "none" };
      const client = new BedrockRuntime({
        endpoint,
        region: "us-east-1",
        credentials,
        requestHandler,
        defaultsMode: "standard",
      });
      return (await client.converseStream({ modelId: model, messages: [] })).stream;
    },
    textOf: (event) => event.contentBlockDelta?.delta.text,
  },
};

for (const [name, { formats, ...client }] of Object.entries(CLIENTS)) {
  for (const format of formats) compareWithBare(ritenta, faults, name, { ...client, format });
  if (name === "Cohere") continue;

  test(`${name}: an error after the preamble gives one clean answer`, async () => {
    const script = await faults.replies({ stream: formats[0], fail: "error" }, { stream: formats[0] });
    let text = "";
    for await (const item of await ritenta.retryStream(() => client.open(script.url), { initialDelay: 1 })) {
      text += client.textOf(item) ?? "";
    }
    assert.deepEqual([text, (await script.requests()).length], ["Hello world", 2]);
  });
}
