// Streamed replies in the shapes of the vendors' APIs, and the ways in which they fail. The values are made up.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { crc32 } from "node:zlib";
import { gemini } from "./vendors.mjs";

const data = (json) => `data: ${JSON.stringify(json)}\n\n`;
const named = (json) => `event: ${json.type}\n${data(json)}`;

const candidate = (text, finishReason) => ({
  candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason, index: 0 }],
  usageMetadata: { promptTokenCount: 3, totalTokenCount: 5 },
  modelVersion: "demo",
});
const chunk = (delta, finish_reason = null) =>
  data({
    id: "chatcmpl-demo",
    object: "chat.completion.chunk",
    created: 1798218000,
    model: "demo",
    choices: [{ index: 0, delta, finish_reason }],
  });
const response = (status, more) => ({
  id: "resp_demo",
  object: "response",
  created_at: 1798218000,
  model: "demo",
  status,
  output: [],
  ...more,
});
const place = { item_id: "msg_demo", output_index: 0, content_index: 0 };
const message = { id: "msg_demo", type: "message", role: "assistant", status: "in_progress", content: [] };
const usage = { input_tokens: 3, output_tokens: 2 };

const OPENAI_ERRORS = {
  error: { message: "The server is overloaded.", type: "server_error", param: null, code: "server_is_overloaded" },
  quota: { message: "No credit is left.", type: "insufficient_quota", param: null, code: "insufficient_quota" },
  refusal: { message: "The tool call is not valid.", type: "invalid_request_error", code: "tool_use_failed" },
};
const ANTHROPIC_ERRORS = {
  error: { type: "overloaded_error", message: "Overloaded" },
  quota: { type: "billing_error", message: "No credit is left." },
  refusal: { type: "invalid_request_error", message: "The request is not valid." },
};
const GEMINI_ERRORS = {
  error: gemini.overloaded().json,
  quota: gemini.daily().json,
  refusal: { error: { code: 400, message: "The request is not valid.", status: "INVALID_ARGUMENT" } },
};
const INTERACTION_ERRORS = { error: "service_unavailable", quota: "quota_exceeded", refusal: "invalid_request" };

const line = (json) => `${JSON.stringify(json)}\n`;
const step = (event_type, more) => `event: ${event_type}\n${data({ event_type, ...more })}`;
const ollama = (content, done) =>
  line({ model: "demo", created_at: "2026-12-25T17:00:00Z", message: { role: "assistant", content }, done });

/** One message of AWS's binary event stream. */
function frame(name, json, kind = "event") {
  const words = (...values) => Buffer.from(Uint32Array.from(values).buffer).swap32();
  const fields = { ":message-type": kind, [`:${kind}-type`]: name, ":content-type": "application/json" };
  const field = ([key, value]) => Buffer.of(key.length, ...Buffer.from(key), 7, 0, value.length, ...Buffer.from(value));
  const [headers, payload] = [Buffer.concat(Object.entries(fields).map(field)), Buffer.from(JSON.stringify(json))];
  const signed = (bytes) => Buffer.concat([bytes, words(crc32(bytes))]);
  return signed(Buffer.concat([signed(words(16 + headers.length + payload.length, headers.length)), headers, payload]));
}

export const FORMATS = {
  gemini: {
    preamble: [],
    piece: (text) => `data: ${JSON.stringify(candidate(text))}\r\n\r\n`,
    ending: [`data: ${JSON.stringify(candidate("", "STOP"))}\r\n\r\n`],
    failure: (how) => `${JSON.stringify(GEMINI_ERRORS[how], null, 2)}\n`,
  },
  chat: {
    preamble: [chunk({ role: "assistant", content: "" })],
    piece: (content) => chunk({ content }),
    ending: [chunk({}, "stop"), "data: [DONE]\n\n"],
    failure: (how) => `${data({ error: OPENAI_ERRORS[how] })}data: [DONE]\n\n`,
  },
  responses: {
    preamble: [
      named({ type: "response.created", response: response("in_progress") }),
      named({ type: "response.in_progress", response: response("in_progress") }),
      named({ type: "response.output_item.added", output_index: 0, item: message }),
      named({
        type: "response.content_part.added",
        ...place,
        part: { type: "output_text", text: "", annotations: [] },
      }),
    ],
    piece: (delta) => named({ type: "response.output_text.delta", ...place, delta }),
    ending: [named({ type: "response.completed", response: response("completed", { usage }) })],
    failure: (how) =>
      named({
        type: "response.failed",
        sequence_number: 9,
        response: response("failed", { error: OPENAI_ERRORS[how] }),
      }),
  },
  anthropic: {
    preamble: [
      named({ type: "message_start", message: { ...message, status: undefined, model: "demo", usage } }),
      named({ type: "content_block_start", index: 0, content_block: { type: "text", text: "" } }),
      named({ type: "ping" }),
    ],
    piece: (text) => named({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } }),
    ending: [
      named({ type: "content_block_stop", index: 0 }),
      named({ type: "message_delta", delta: { stop_reason: "end_turn" }, usage }),
      named({ type: "message_stop" }),
    ],
    failure: (how) => named({ type: "error", error: ANTHROPIC_ERRORS[how] }),
  },
  interactions: {
    preamble: [
      step("interaction.created", { interaction: { id: "demo", status: "in_progress" } }),
      step("interaction.status_update", { interaction_id: "demo", status: "in_progress" }),
      step("step.start", { index: 0, step: { type: "model_output" } }),
    ],
    piece: (text) => step("step.delta", { index: 0, delta: { type: "text", text } }),
    ending: [
      step("step.stop", { index: 0 }),
      step("interaction.completed", { interaction: { id: "demo", status: "completed" } }),
      "event: done\ndata: [DONE]\n\n",
    ],
    failure: (how) => step("error", { error: { code: INTERACTION_ERRORS[how], message: "No." } }),
  },
  gateway: {
    preamble: [data({ type: "stream-start", warnings: [] }), data({ type: "text-start", id: "0" })],
    piece: (delta) => data({ type: "text-delta", id: "0", delta }),
    ending: [
      data({ type: "text-end", id: "0" }),
      data({
        type: "finish",
        finishReason: { unified: "stop", raw: "stop" },
        usage: { inputTokens: { total: 3 }, outputTokens: { total: 2 } },
      }),
    ],
    failure: (how) => data({ type: "error", error: OPENAI_ERRORS[how] }),
  },
  ollama: {
    type: "application/x-ndjson",
    preamble: [],
    piece: (content) => ollama(content, false),
    ending: [ollama("", true)],
    failure: () => line({ error: "The model fell over." }),
  },
  cohere: {
    type: "application/stream+json",
    preamble: [line({ is_finished: false, event_type: "stream-start", generation_id: "demo" })],
    piece: (text) => line({ is_finished: false, event_type: "text-generation", text }),
    ending: [line({ is_finished: true, event_type: "stream-end", finish_reason: "COMPLETE", response: { text: "" } })],
  },
  bedrock: {
    type: "application/vnd.amazon.eventstream",
    preamble: [frame("messageStart", { role: "assistant" })],
    piece: (text) => frame("contentBlockDelta", { contentBlockIndex: 0, delta: { text } }),
    ending: [frame("contentBlockStop", { contentBlockIndex: 0 }), frame("messageStop", { stopReason: "end_turn" })],
    failure: () => frame("modelStreamErrorException", { message: "The model fell over." }, "exception"),
  },
};

const counts = { prompt_tokens: 3, completion_tokens: 2, total_tokens: 5 };
FORMATS["chat-with-no-reason"] = {
  ...FORMATS.chat,
  ending: [data({ ...JSON.parse(chunk({}).slice(5)), choices: [], usage: counts }), "data: [DONE]\n\n"],
};
FORMATS.openrouter = {
  ...FORMATS.chat,
  failure: () =>
    data({ ...JSON.parse(chunk({ content: "" }, "error").slice(5)), error: { code: 502, message: "No provider." } }),
};
FORMATS["responses-with-type-last"] = {
  ...FORMATS.responses,
  ending: [
    named({ response: response("completed", { usage, instructions: "x".repeat(40_000) }), type: "response.completed" }),
  ],
};

/** `entry` is the request's line in the log, which learns how much was sent and whether the client left. */
export async function sendStream(out, reply, entry) {
  const { stream, pieces = ["Hello", " world"], repeat = 1, fail, after = 0, gapMs = 0, firstMs = 0, bytewise } = reply;
  const format = FORMATS[stream];
  const left = new AbortController();
  out.on("close", () => left.abort());
  out.writeHead(200, { "content-type": format.type ?? "text/event-stream", ...reply.headers }).flushHeaders();
  out.socket.setNoDelay(true);
  entry.sent = 0;

  async function write(text) {
    const bytes = Buffer.from(text);
    for (const part of bytewise ? Array.from(bytes, (byte) => Buffer.of(byte)) : [bytes]) {
      if (!out.write(part)) await once(out, "drain", { signal: left.signal });
      entry.sent += part.length;
      if (bytewise) await new Promise(setImmediate);
    }
  }

  for (const event of format.preamble) await write(event);
  if (firstMs) await sleep(firstMs, undefined, { signal: left.signal });
  for (const piece of fail ? pieces.slice(0, after) : pieces) {
    // Repeats go out in batches, so that the server is not what limits a benchmark.
    const event = Buffer.from(format.piece(piece));
    const batch = Math.max(1, Math.floor(65_536 / event.length));
    for (let rest = repeat; rest > 0; rest -= batch)
      await write(Buffer.alloc(event.length * Math.min(rest, batch), event));
    if (gapMs) await sleep(gapMs, undefined, { signal: left.signal });
  }
  if (fail === "stall") return;
  if (fail === "cut") return out.write("", () => out.socket?.end());
  if (fail in OPENAI_ERRORS) await write(format.failure(fail));
  else if (!fail) await write(Buffer.concat(format.ending.map((event) => Buffer.from(event))));
  out.end();
}
