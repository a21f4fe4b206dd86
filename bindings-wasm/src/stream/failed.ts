/** One attempt's stream, which has reported an error before any content. */
interface Failed {
  close(): void;
}

/**
 * The failed streams of one run. The caller reads the one with whose error the run stops, as it would have without
 * us. So each stays open until the next attempt begins, and after that gives only what had been read of it.
 */
export class FailedStreams<Stream extends Failed> {
  readonly #byError = new WeakMap<object, Stream>();
  readonly #open = new Map<unknown, Stream>();

  keep(error: object, stream: Stream): void {
    this.#byError.set(error, stream);
    this.#open.set(error, stream);
  }

  isOpen(error: unknown): boolean {
    return this.#open.has(error);
  }

  /** Gives the stream that reported this error, which the caller must then close. */
  take(error: unknown): Stream | undefined {
    this.#open.delete(error);
    return this.#byError.get(error as object);
  }

  close(): void {
    for (const stream of this.#open.values()) stream.close();
    this.#open.clear();
  }
}
