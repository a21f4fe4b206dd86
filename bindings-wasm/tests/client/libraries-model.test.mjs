// AI SDK 6. Version 7 needs a later Node, and is in tests/stack/ai-sdk.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { testRetryModel } from "../model-cases.mjs";

testRetryModel({ ai, createOpenAI, createGoogleGenerativeAI, createAnthropic });
