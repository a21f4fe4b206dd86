// The one stream that the SDK reads for a step, whichever attempt its parts come from.
//
// The SDK starts its own timeouts only once it has a stream: version 7 at once, and version 6 at the first part. So it
// is given the stream as soon as any attempt has opened one, with that attempt's `stream-start`.
import { StreamError } from "../errors.js";
import { reportOf } from "../telemetry/report.js";
import { markFinal } from "./final.js";
import type { AnyModel, Part, Streamed } from "./models.js";

interface Origin {
  readonly model: AnyModel;
  readonly opened: Streamed;
}

/** What `retryStream` gives. It keeps the first error that a part has reported. */
type Parts = AsyncIterator<Part> & { readonly reported?: unknown };

export class Relay {
  readonly #left = new AbortController();
  /** The model that the SDK takes for the one that answers, unless a part says otherwise. */
  readonly #first: AnyModel;
  readonly #callersSignal: AbortSignal | undefined;
  /** A hedge and its rival are open at once, so the first part that is delivered shows which of them won. */
  readonly #origins = new Map<Part, Origin>();
  /** The errors that have broken a provider's stream. */
  readonly #breaks = new Set<unknown>();
  /** The SDK keeps these two objects, so they are filled in again for the attempt that wins. */
  readonly #metadata = { request: {}, response: {} };
  #handOver: (() => void) | undefined;
  #out!: ReadableStreamDefaultController<Part>;
  /** The model whose `stream-start` the SDK has been given. */
  #announced: AnyModel | undefined;
  #parts: Parts | undefined;
  #hasPassedError = false;

  constructor(first: AnyModel, callersSignal: AbortSignal | undefined) {
    this.#first = first;
    this.#callersSignal = callersSignal;
  }

  /** It aborts if the SDK leaves before the run has ended. */
  get signal(): AbortSignal {
    return this.#left.signal;
  }

  /** Starts the run. Rejects if that stops before any attempt has opened a stream. */
  open(start: () => Promise<AsyncIterable<Part>>): Promise<Streamed> {
    return new Promise((resolve, reject) => {
      const source: UnderlyingDefaultSource<Part> = {
        start: (out) => {
          this.#out = out;
        },
        pull: () => this.#pull(run).catch((error) => this.#fail(error)),
        cancel: () => this.#leave(run),
      };
      const stream = new ReadableStream<Part>(source, { highWaterMark: 0 });
      this.#handOver = () => resolve({ ...this.#metadata, stream });
      const run = start();
      run.catch(reject);
    });
  }

  /** Gives the stream of one attempt, and shows each part to `look` on its way. */
  watch(model: AnyModel, opened: Streamed, look: (part: Part) => void): ReadableStream<Part> {
    if (this.#handOver) this.#describe(opened);
    this.#handOver?.();
    this.#handOver = undefined;
    const reader = opened.stream.getReader();
    let isFirst = true;
    const pull = async (out: ReadableStreamDefaultController<Part>): Promise<void> => {
      const { done, value: part } = await reader.read().catch((error) => {
        this.#breaks.add(error);
        throw error;
      });
      if (done) return out.close();
      if (isFirst) this.#noteFirst(part, { model, opened });
      isFirst = false;
      look(part);
      out.enqueue(part);
    };
    return new ReadableStream<Part>({ pull, cancel: (reason) => reader.cancel(reason) }, { highWaterMark: 0 });
  }

  #noteFirst(part: Part, origin: Origin): void {
    this.#origins.set(part, origin);
    if (this.#announced || this.#parts || part.type !== "stream-start") return;
    this.#announced = origin.model;
    this.#pass(part);
  }

  #describe(opened: Streamed): void {
    Object.assign(this.#metadata.request, opened.request);
    Object.assign(this.#metadata.response, opened.response);
  }

  async #pull(run: Promise<AsyncIterable<Part>>): Promise<void> {
    const isFirst = this.#parts === undefined;
    this.#parts ??= (await run)[Symbol.asyncIterator]();
    const { done, value: part } = await this.#parts.next();
    if (done) return this.#close();
    const parts = isFirst ? this.#opening(part) : [part];
    for (const each of parts) this.#pass(each);
    // A stream is not pulled again until it has given something.
    if (parts.length === 0) await this.#pull(run);
  }

  #opening(first: Part): Part[] {
    const { model, opened } = this.#origins.get(first) as Origin;
    this.#describe(opened);
    const named = model === this.#first ? [] : [{ type: "response-metadata", modelId: model.modelId }];
    if (first.type !== "stream-start") return [...named, first];
    // The SDK keeps the warnings of the last `stream-start`, and another model has other warnings.
    return model === this.#announced ? named : [first, ...named];
  }

  #pass(part: Part): void {
    if (part.type === "error") this.#noteError(part.error);
    if (!this.#left.signal.aborted) this.#out.enqueue(part);
  }

  #noteError(error: unknown): void {
    this.#hasPassedError = true;
    const reason = reportOf(error)?.reason;
    if (reason !== undefined && reason !== "interrupted") markFinal(error);
  }

  /** A failure has the form that it has without Ritenta: a lost connection or an abort breaks the stream. */
  #fail(error: unknown): void {
    const isReported = error instanceof StreamError || error === this.#parts?.reported;
    const breaks = this.#parts ? !isReported : this.#breaks.has(error) || this.#callersSignal?.aborted;
    if (breaks) throw error;
    // The SDK has noticed any error part, so none is added after one.
    if (!this.#hasPassedError) this.#pass({ type: "error", error });
    this.#close();
  }

  #close(): void {
    if (!this.#left.signal.aborted) this.#out.close();
  }

  async #leave(run: Promise<AsyncIterable<Part>>): Promise<void> {
    // A run that has delivered its stream must hear that the reader has left, and not that it was cancelled.
    if (this.#parts) await this.#parts.return?.();
    this.#left.abort();
    run.then((parts) => parts[Symbol.asyncIterator]().return?.()).catch(() => {});
  }
}
