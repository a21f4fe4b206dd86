// Replies in the shapes that Gemini and OpenAI send. The values are made up.

const google = (code, status, message, details) => ({
  status: code,
  json: { error: { code, message, status, details } },
});
const detail = (type, fields) => ({ "@type": `type.googleapis.com/google.rpc.${type}`, ...fields });

// Gemini rounds RetryInfo down, and puts the exact wait in the message.
const overQuota = (period, limit, waitMs) =>
  google(429, "RESOURCE_EXHAUSTED", `Over quota, limit: ${limit}, model: demo\nPlease retry in ${waitMs / 1000}s.`, [
    detail("Help", { links: [] }),
    detail("QuotaFailure", {
      violations: [{ quotaId: `GenerateRequestsPer${period}PerProjectPerModel-FreeTier`, quotaValue: String(limit) }],
    }),
    detail("RetryInfo", { retryDelay: `${Math.floor(waitMs / 1000)}s` }),
  ]);

const text = "Hello from the stand-in.";

export const gemini = {
  ok: () => ({
    json: {
      candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason: "STOP" }],
      modelVersion: "demo",
    },
  }),
  minute: (waitMs) => ({ ...overQuota("Minute", 10, waitMs), asks: waitMs }),
  daily: () => overQuota("Day", 20, 8400),
  overloaded: () => google(503, "UNAVAILABLE", "The model is under high demand."),
  "bad-key": () =>
    google(400, "INVALID_ARGUMENT", "The key is not valid.", [
      detail("ErrorInfo", { reason: "API_KEY_INVALID", domain: "googleapis.com" }),
    ]),
};

export const openai = {
  ok: () => ({
    json: {
      id: "chatcmpl-demo",
      object: "chat.completion",
      created: 1798218000,
      model: "demo",
      choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: text } }],
    },
  }),
  "rate-limit": (waitMs) => ({
    status: 429,
    headers: { "retry-after-ms": String(waitMs) },
    json: { error: { message: "Too many requests.", type: "requests", param: null, code: "rate_limit_exceeded" } },
  }),
  "no-credit": () => ({
    status: 429,
    json: {
      error: { message: "No credit is left.", type: "insufficient_quota", param: null, code: "insufficient_quota" },
    },
  }),
};
