// A streamed Gemini answer. It survives a failure that comes before the first token, even one inside a 200.
//   curl --no-buffer localhost:3000/api/stream --data 'Why retry with jitter?'
import { retryStream, toResponse } from "ritenta";
import { askGemini } from "../../gemini";

export const maxDuration = 60;

export async function POST(request: Request): Promise<Response> {
  const [prompt, model] = [await request.text(), process.env.GEMINI_MODEL ?? "gemini-flash-latest"];
  try {
    const chunks = await retryStream(({ signal }) => askGemini(model, prompt, signal), {
      name: "stream",
      attemptTimeout: "20s", // The longest wait for the first token, and for each one after it.
      deadline: "45s",
      signal: request.signal,
      logger: console,
    });
    const body = new ReadableStream<string>({
      async start(out) {
        for await (const chunk of chunks) out.enqueue(chunk.text ?? "");
        out.close();
      },
    });
    return new Response(body.pipeThrough(new TextEncoderStream()), {
      headers: { "content-type": "text/plain; charset=utf-8" },
    });
  } catch (error) {
    return toResponse(error); // Nothing has been sent yet, so the status can still say what happened.
  }
}
