// A stream in the caller's hands. Only a read that is under way is timed, so a slow consumer never is.
import { onAbort } from "./abort.js";
import type { Lifeline } from "./adapter.js";
import { timeoutError } from "./flight.js";
import { startTimer } from "./timers.js";

type Ending = { error: unknown; stalled: boolean } | undefined;

export class Delivery implements Lifeline {
  readonly #idleTimeout: number | undefined;
  readonly #close: (reason: unknown) => void;
  readonly #tell: (ending: Ending) => Promise<void>;
  #unlisten: (() => void) | undefined;
  #interrupt: ((error: unknown) => void) | undefined;
  #ended: Promise<void> | undefined;
  #ending: Ending;

  /** `close` closes the source, and `tell` ends the call. */
  constructor(
    idleTimeout: number | undefined,
    signal: AbortSignal | undefined,
    close: (reason: unknown) => void,
    tell: (ending: Ending) => Promise<void>,
  ) {
    this.#idleTimeout = idleTimeout;
    this.#close = close;
    this.#tell = tell;
    this.#unlisten = signal && onAbort(signal, () => this.#finish({ error: signal.reason, stalled: false }));
  }

  async read<T>(reading: () => PromiseLike<T>): Promise<T> {
    if (this.#ending) return this.fail(this.#ending.error);
    const limit = this.#idleTimeout;
    const stall = (): unknown =>
      this.#finish({ error: timeoutError(`The stream was silent for ${limit} ms`), stalled: true });
    const cancelTimer = limit === undefined ? undefined : startTimer(limit, stall);
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#interrupt = reject;
        reading().then(resolve, reject);
      });
    } catch (error) {
      return await this.fail(error);
    } finally {
      cancelTimer?.();
    }
  }

  async fail(error: unknown): Promise<never> {
    await this.#finish({ error, stalled: false });
    throw this.#ending ? this.#ending.error : error;
  }

  end(isWhole: boolean): Promise<void> {
    return this.#finish(undefined, isWhole);
  }

  /** The first ending counts. */
  #finish(ending: Ending, isWhole = false): Promise<void> {
    if (this.#ended) return this.#ended;
    this.#ending = ending;
    this.#unlisten?.();
    this.#ended = this.#tell(ending);
    if (isWhole) return this.#ended;
    const reason = ending ? ending.error : new DOMException("The stream's consumer has left", "AbortError");
    this.#interrupt?.(reason);
    this.#close(reason);
    return this.#ended;
  }
}
