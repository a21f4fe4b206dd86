/** The time and the sleeping of a run, in milliseconds. Attempt timeouts always use the runtime's timers. */
export interface Clock {
  /** A reading that never goes back. */
  now(): number;
  /** Resolves after `delay`. It may reject once `signal` aborts. */
  sleep(delay: number, signal?: AbortSignal): PromiseLike<void>;
}

/** @internal Marks a test's clock. The time that passed on one never passed on any other. */
export const VIRTUAL: unique symbol = Symbol.for("ritenta.virtual");
