// A stand-in for the part of Stripe's API that creates and lists payment intents. It keeps the first answer to each
// idempotency key, a decline included, and refuses that key with other parameters.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "./lifetime.mjs";

const SLOW_REPLY = 3000;
const intents = [];
const answers = new Map();

const failure = (status, type, fields) => [status, { error: { type, message: "From the stand-in.", ...fields } }];

function create(form) {
  const method = form.get("payment_method");
  if (method === "pm_missing") return failure(400, "invalid_request_error", { code: "resource_missing" });
  if (method === "pm_outage") return failure(500, "api_error");
  const isDeclined = method === "pm_declined";
  const intent = {
    id: `pi_${intents.length + 1}`,
    object: "payment_intent",
    amount: Number(form.get("amount")),
    customer: form.get("customer"),
    metadata: { key: form.get("metadata[key]") },
    status: isDeclined ? "requires_payment_method" : "succeeded",
  };
  intents.unshift(intent);
  return isDeclined ? failure(402, "card_error", { code: "card_declined", payment_intent: intent }) : [200, intent];
}

async function answerTo(request) {
  const { pathname, searchParams } = new URL(request.url, "http://stand-in");
  if (pathname !== "/v1/payment_intents") return failure(404, "invalid_request_error");
  if (request.method === "GET") {
    const data = intents.filter(({ customer }) => customer === searchParams.get("customer"));
    return [200, { object: "list", url: pathname, has_more: false, data }];
  }
  const [key, body] = [request.headers["idempotency-key"] ?? Symbol(), await text(request)];
  const form = new URLSearchParams(body);
  if (!answers.has(key)) answers.set(key, { body, answer: create(form) });
  if (form.get("payment_method") === "pm_slow") await sleep(SLOW_REPLY);
  const first = answers.get(key);
  return first.body === body ? first.answer : failure(400, "idempotency_error");
}

const server = createServer(async (request, response) => {
  const [status, body] = await answerTo(request);
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
});
await once(server.listen(0, "127.0.0.1"), "listening");
await serve(`http://127.0.0.1:${server.address().port}`);
