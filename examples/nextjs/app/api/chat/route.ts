// The chat page's route. It streams one line of JSON for each piece of the answer, and for each step on the way there.
import { streamText } from "ai";
import { retryModel } from "ritenta/ai-sdk";
import { models } from "./models";
import { WORDS_FOR_FINISH, WORDS_FOR_NO_TEXT, wordsForRetry, wordsForStop, wordsForWait } from "./words";

export const maxDuration = 60;

/** `wait` is the milliseconds until the next attempt, and `stop` says why there is no whole answer. */
export type Line = { step: string; wait?: number } | { text: string } | { stop: string };

async function answer(prompt: string, abortSignal: AbortSignal, send: (line: Line) => void): Promise<void> {
  // The hooks belong to this request. What must be remembered between requests is in `models`.
  const model = retryModel(models, {
    name: "chat",
    initialDelay: "2s",
    jitter: "+30%",
    attemptTimeout: "20s",
    deadline: "45s",
    logger: console,
    onRetry: (event) => send({ step: wordsForRetry(event), wait: event.wait }),
    onWait: (event) => send({ step: wordsForWait(event), wait: event.wait }),
  });
  const headers = { "x-request-id": crypto.randomUUID() };
  let hasText = false;
  try {
    for await (const part of streamText({ model, prompt, headers, abortSignal, onError() {} }).fullStream) {
      if (part.type === "error") throw part.error;
      if (part.type === "text-delta") {
        hasText ||= part.text.trim() !== "";
        send({ text: part.text });
      }
      if (part.type === "finish-step") {
        const stop = WORDS_FOR_FINISH[part.finishReason] ?? (hasText ? undefined : WORDS_FOR_NO_TEXT);
        send(stop ? { stop } : { step: `${part.response.modelId} answered.` });
      }
    }
  } catch (error) {
    send({ stop: wordsForStop(error) });
  }
}

export async function POST(request: Request): Promise<Response> {
  const prompt = await request.text();
  const left = new AbortController();
  const signal = AbortSignal.any([request.signal, left.signal]);
  const lines = new ReadableStream<string>({
    async start(out) {
      await answer(prompt, signal, (line) => signal.aborted || out.enqueue(`${JSON.stringify(line)}\n`));
      if (!left.signal.aborted) out.close();
    },
    cancel: () => left.abort(),
  });
  return new Response(lines.pipeThrough(new TextEncoderStream()), {
    headers: { "content-type": "application/x-ndjson" },
  });
}
