// The vendors' SDKs and AI SDK 6 against damaged replies. Version 7 is in tests/stack/ai-sdk.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import * as ai from "ai";
import OpenAI from "openai";
import { sweepAiSdk, sweepSdks } from "../damage-sweep.mjs";

const [model, messages, stream] = ["demo", [{ role: "user", content: "Hi" }], true];
const settings = (fetch) => ({ apiKey: "none", maxRetries: 0, fetch, logLevel: "off" });
const google = (fetch) => new GoogleGenAI({ apiKey: "none", httpOptions: { fetch } });

const OPENERS = {
  gemini: (fetch) => google(fetch).models.generateContentStream({ model, contents: "Hi" }),
  interactions: (fetch) => google(fetch).interactions.create({ model, input: "Hi", stream }, { maxRetries: 0 }),
  chat: (fetch) => new OpenAI(settings(fetch)).chat.completions.create({ model, messages, stream }),
  responses: (fetch) => new OpenAI(settings(fetch)).responses.create({ model, input: "Hi", stream }),
  anthropic: (fetch) => new Anthropic(settings(fetch)).messages.create({ model, max_tokens: 9, messages, stream }),
};

sweepSdks(Object.entries(OPENERS).map(([format, open]) => ({ name: `the SDK of ${format}`, format, open })));
sweepAiSdk({ ai, createOpenAI, createGoogleGenerativeAI, createAnthropic });
