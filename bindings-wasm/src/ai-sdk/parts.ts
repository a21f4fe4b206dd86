// The stream that the SDK reads, made from the parts of the attempt that won.
import { StreamError } from "../errors.js";
import type { Part } from "./models.js";

/** Shows each part to `look` on its way. */
export function watched(stream: ReadableStream<Part>, look: (part: Part) => void): ReadableStream<Part> {
  const transform = (part: Part, out: TransformStreamDefaultController<Part>): void => {
    look(part);
    out.enqueue(part);
  };
  return stream.pipeThrough(new TransformStream({ transform }));
}

/**
 * Gives `opening`, and then the rest. A failure keeps the form that it has without Ritenta: what the provider
 * reported is an `error` part, and a broken connection or an abort breaks the stream.
 */
export function streamOf(
  opening: readonly Part[],
  rest: AsyncIterator<Part>,
  wasReported: (error: unknown) => boolean,
): ReadableStream<Part> {
  let isCancelled = false;
  return new ReadableStream<Part>(
    {
      start(out) {
        for (const part of opening) out.enqueue(part);
      },
      async pull(out) {
        try {
          const { done, value } = await rest.next();
          if (isCancelled) return;
          if (done) out.close();
          else out.enqueue(value);
        } catch (error) {
          if (!(error instanceof StreamError || wasReported(error))) throw error;
          out.enqueue({ type: "error", error });
          out.close();
        }
      },
      async cancel() {
        isCancelled = true;
        await rest.return?.();
      },
    },
    { highWaterMark: 0 },
  );
}
