// Replies of OpenAI's chat for the fault server's scripts, for conversations that use a tool or count tokens.

const toolCalls = [{ index: 0, id: "call_1", type: "function", function: { name: "weather", arguments: "{}" } }];
const head = { id: "chatcmpl-demo", created: 1798218000 };
const usage = { prompt_tokens: 30, completion_tokens: 12, total_tokens: 42 };

/** The same answer as one body and as a stream. It names no model. */
function answer(message, finish_reason) {
  const choices = [{ delta: { role: "assistant", content: "" } }, { delta: message }, { delta: {}, finish_reason }];
  const events = [...choices.map((choice) => ({ choices: [{ index: 0, ...choice }] })), { choices: [], usage }];
  const lines = [...events.map((event) => JSON.stringify({ ...head, ...event })), "[DONE]"];
  return {
    whole: {
      json: { ...head, usage, choices: [{ index: 0, finish_reason, message: { role: "assistant", ...message } }] },
    },
    streamed: {
      headers: { "content-type": "text/event-stream" },
      body: lines.map((line) => `data: ${line}\n\n`).join(""),
    },
  };
}

export const TOOL_CALL = answer({ tool_calls: toolCalls }, "tool_calls");
export const SUNNY = answer({ content: "It is sunny." }, "stop");
export const WITHHELD = answer({ content: "" }, "content_filter");

const refusal = (code, message) => ({ status: 400, json: { error: { type: "invalid_request_error", code, message } } });
export const TOO_LONG = refusal("context_length_exceeded", "The maximum context length is 8192 tokens.");
export const FILTERED = refusal("content_filter", "The prompt was filtered.");
