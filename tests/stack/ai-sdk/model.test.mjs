// AI SDK 7.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { sweepAiSdk } from "../../../bindings-wasm/tests/damage-sweep.mjs";
import { testRetryModel } from "../../../bindings-wasm/tests/model-cases.mjs";

testRetryModel({ ai, createOpenAI, createGoogleGenerativeAI, createAnthropic });
sweepAiSdk({ ai, createOpenAI, createGoogleGenerativeAI, createAnthropic });
