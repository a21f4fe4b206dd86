import { loader } from "#loader";
import { onAbort } from "./abort.js";
import { registry } from "./registry.js";

/** The time and the sleeping of a run, in milliseconds. Attempt timeouts always use the runtime's timers. */
export interface Clock {
  /** A reading that never goes back. */
  now(): number;
  /** Resolves after `delay`. It may reject once `signal` aborts. */
  sleep(delay: number, signal?: AbortSignal): PromiseLike<void>;
}

/** A longer timer fires at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** @internal Calls `action` after any length of time, and gives the function that cancels it. */
export function startTimer(delay: number, action: () => void): () => void {
  let timer: ReturnType<typeof setTimeout>;
  const arm = (left: number): void => {
    const next = left > LONGEST_TIMER ? () => arm(left - LONGEST_TIMER) : action;
    timer = setTimeout(next, Math.min(Math.ceil(left), LONGEST_TIMER));
  };
  arm(delay);
  return () => clearTimeout(timer);
}

/** Lets timers and I/O run. A timer of zero takes a millisecond, and edge runtimes have nothing better. */
function yieldTurn(resolve: () => void): void {
  const immediate = loader === "inline" ? Reflect.get(globalThis, "setImmediate") : undefined;
  (immediate ?? setTimeout)(resolve);
}

/** @internal It looks up the globals at each call, so fake timers take effect. */
export const systemClock: Clock = {
  now: () => performance.now(),
  sleep: (delay, signal) =>
    new Promise((resolve, reject) => {
      if (delay === 0) return yieldTurn(resolve);
      if (signal === undefined) {
        // The plain timer holds less memory, which counts when many runs wait at once.
        return void (delay > LONGEST_TIMER ? startTimer(delay, resolve) : setTimeout(resolve, Math.ceil(delay)));
      }
      const cancel = startTimer(delay, () => {
        unlisten();
        resolve();
      });
      const unlisten = onAbort(signal, () => {
        cancel();
        reject(signal.reason);
      });
    }),
};

/** @internal The clock of a run that was given none. */
export const defaultClock = (): Clock => registry.virtualClock?.() ?? systemClock;
