import { either } from "./abort.js";
import { startTimer } from "./clock.js";

/** What the operation is given on each call. Read the fields that you need: a spread copies only `attempt`. */
export interface Attempt {
  /** 1 for the first call. */
  readonly attempt: number;
  /** Aborts when this attempt times out or the caller cancels. */
  readonly signal: AbortSignal;
  /** The same on every attempt of the run. */
  readonly idempotencyKey: string;
}

/** @internal Makes its signal and its key only when they are asked for. */
export class LazyAttempt implements Attempt {
  readonly attempt: number;
  /** The key, or the first attempt of the run, which has or will make it. */
  #key: string | LazyAttempt | undefined;
  #signal: AbortSignal | undefined;
  #timeout: Timeout | undefined;

  constructor(attempt: number, key: string | LazyAttempt | undefined, signal?: AbortSignal, timeout?: Timeout) {
    this.attempt = attempt;
    this.#key = key;
    this.#signal = signal;
    this.#timeout = timeout;
  }

  get signal(): AbortSignal {
    this.#signal = either(this.#signal, this.#timeout?.signal) ?? new AbortController().signal;
    this.#timeout = undefined;
    return this.#signal;
  }

  get idempotencyKey(): string {
    this.#key ??= crypto.randomUUID();
    return typeof this.#key === "string" ? this.#key : this.#key.idempotencyKey;
  }

  /** Whether anything can abort this attempt. */
  static isAbortable(attempt: LazyAttempt): boolean {
    return attempt.#signal !== undefined || attempt.#timeout !== undefined;
  }
}

/** @internal The time limit of one attempt. It holds even if the operation ignores its signal. */
export class Timeout {
  /** Set once the time is up. */
  error: DOMException | undefined;
  #controller: AbortController | undefined;
  #expire: ((error: DOMException) => void) | undefined;
  readonly cancel: () => void;

  constructor(limit: number) {
    this.cancel = startTimer(limit, () => {
      this.error = new DOMException(`The attempt timed out after ${limit} ms`, "TimeoutError");
      this.#expire?.(this.error);
      this.#controller?.abort(this.error);
    });
  }

  get signal(): AbortSignal {
    if (this.error) return AbortSignal.abort(this.error);
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  race<T>(work: T | PromiseLike<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#expire = reject;
      Promise.resolve(work).then(resolve, reject);
    });
  }
}
