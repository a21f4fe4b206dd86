// The chat page's route. It streams one line of JSON for each piece of the answer, and for each step on the way there.
import { type RetryEvent, reportOf, retryStream } from "ritenta";
import { askGemini } from "../../gemini";
import { models } from "./models";

export const maxDuration = 60;

export type Line = { step: string } | { text: string };

function stepAfter({ target, kind, wait }: RetryEvent): string {
  const failure = `${target} ${kind === "throttled" || kind === "quota" ? "is over its limit" : "failed"}`;
  return wait ? `${failure}. Waiting ${(wait / 1000).toFixed(1)} s, then retrying.` : `${failure}. Failing over.`;
}

async function answer(prompt: string, signal: AbortSignal, send: (line: Line) => void): Promise<void> {
  try {
    const chunks = await retryStream(
      ({ target, signal }) => {
        send({ step: `Asking ${target.name}.` });
        return askGemini(target.name, prompt, signal);
      },
      {
        name: "chat",
        targets: models,
        initialDelay: "2s",
        jitter: "+30%",
        attemptTimeout: "20s",
        deadline: "45s",
        signal,
        logger: console,
        onRetry: (event) => send({ step: stepAfter(event) }),
      },
    );
    for await (const chunk of chunks) send({ text: chunk.text ?? "" });
  } catch (error) {
    const { reason, retryAfter } = reportOf(error) ?? {};
    const advice = retryAfter ? ` Try again in ${Math.ceil(retryAfter / 1000)} s.` : "";
    send({ step: `Stopped (${reason}).${advice}` });
  }
}

export async function POST(request: Request): Promise<Response> {
  const prompt = await request.text();
  const lines = new ReadableStream<string>({
    async start(out) {
      await answer(prompt, request.signal, (line) => out.enqueue(`${JSON.stringify(line)}\n`));
      out.close();
    },
  });
  return new Response(lines.pipeThrough(new TextEncoderStream()), {
    headers: { "content-type": "application/x-ndjson" },
  });
}
