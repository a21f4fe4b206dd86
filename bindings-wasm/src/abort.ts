// Listening to a caller's signal. All runs on one signal share one listener, so Node sees no leak to warn of.

class Listeners extends Set<() => void> {
  handleEvent(): void {
    for (const listener of this) listener();
  }
}

const listening = new WeakMap<AbortSignal, Listeners>();

/** Calls `listener` on abort, at once if that is past. Gives the function that stops listening. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) {
    listener();
    return () => {};
  }
  const listeners = listening.get(signal) ?? new Listeners();
  if (listeners.size === 0) {
    listening.set(signal, listeners);
    signal.addEventListener("abort", listeners, { once: true });
  }
  listeners.add(listener);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener("abort", listeners);
  };
}

/** Enough for a result to pass through dozens of async functions. Unlike a timer, it works under fake timers. */
const GRACE_MICROTASKS = 100;

/** Settles as `work` does, or rejects with the signal's reason. A result that is already on its way is kept. */
export function orAbort<T>(work: T | PromiseLike<T>, signal: AbortSignal | undefined): T | PromiseLike<T> {
  if (signal === undefined) return work;
  return new Promise((resolve, reject) => {
    const unlisten = onAbort(signal, async () => {
      for (let turn = 0; turn < GRACE_MICROTASKS; turn++) await undefined;
      reject(signal.reason);
    });
    Promise.resolve(work).then(
      (result) => {
        unlisten();
        resolve(result);
      },
      (error) => {
        unlisten();
        reject(error);
      },
    );
  });
}

/** A signal that follows both, for as long as it is in use, and leaves no listener on either. */
export function either(first: AbortSignal | undefined, second: AbortSignal | undefined): AbortSignal | undefined {
  return first && second ? AbortSignal.any([first, second]) : (first ?? second);
}
