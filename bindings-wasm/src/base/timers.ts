import { loader } from "#loader";
import { registry } from "../registry.js";
import { onAbort } from "./abort.js";
import type { Clock } from "./clock.js";

/** A longer timer fires at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** Calls `action` after any length of time, and gives the function that cancels it. */
export function startTimer(delay: number, action: () => void): () => void {
  let cancelRest: (() => void) | undefined;
  const goOn = (): void => {
    cancelRest = startTimer(delay - LONGEST_TIMER, action);
  };
  const timer = delay > LONGEST_TIMER ? setTimeout(goOn, LONGEST_TIMER) : setTimeout(action, Math.ceil(delay));
  return () => (cancelRest ? cancelRest() : clearTimeout(timer));
}

// Taken at import, so that a test which runs all of its fake timers does not run these for ever.
const [setRealTimeout, clearRealTimeout] = [setTimeout, clearTimeout];

/** A timer for upkeep, which does not keep the process alive. */
export function startBackgroundTimer(delay: number, action: () => void): () => void {
  const timer = setRealTimeout(action, Math.ceil(delay));
  Object(timer).unref?.();
  return () => clearRealTimeout(timer);
}

/** Lets timers and I/O run. A timer of zero takes a millisecond, and edge runtimes have nothing better. */
function yieldTurn(resolve: () => void): void {
  const immediate = loader === "inline" ? Reflect.get(globalThis, "setImmediate") : undefined;
  (immediate ?? setTimeout)(resolve);
}

/** It looks up the globals at each call, so fake timers take effect. */
export const systemClock: Clock = {
  now: () => performance.now(),
  sleep: (delay, signal) =>
    new Promise((resolve, reject) => {
      if (delay === 0) return yieldTurn(resolve);
      if (signal === undefined) return void startTimer(delay, resolve);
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

/** The clock of a run that was given none. */
export const defaultClock = (): Clock => registry.virtualClock?.() ?? systemClock;
