// The waits of a call that something other than their time can end.

import type { Clock } from "../base/clock.js";
import { startTimer, systemClock } from "../base/timers.js";
import type { Flight } from "./flight.js";

/** Gives the function that cancels the sleep. The system's clock needs no signal for that, which is kilobytes. */
function startSleep(clock: Clock, delay: number, wake: () => void, fail: (error: unknown) => void): () => void {
  if (clock === systemClock) return startTimer(delay, wake);
  const timer = new AbortController();
  clock.sleep(delay, timer.signal).then(wake, fail);
  return () => timer.abort("The wait is over");
}

/** Sleeps until the time is over or `other` gives something, and leaves no timer behind. */
export function sleepUnless<T>(clock: Clock, delay: number | undefined, other: Promise<T>): Promise<T | undefined> {
  if (delay === undefined) return other;
  let cancel: (() => void) | undefined;
  return new Promise<T | undefined>((resolve, reject) => {
    other.then(resolve, reject);
    cancel = startSleep(clock, delay, () => resolve(undefined), reject);
  }).finally(cancel);
}

/** The first of these attempts to end, or `undefined` if the time passes first. */
export function firstToEnd<Result>(
  flights: readonly Flight<Result>[],
  clock: Clock,
  timer: number | undefined,
): Promise<Flight<Result> | undefined> {
  const ended = flights.map((flight) => Promise.allSettled([flight.outcome]).then(() => flight));
  return sleepUnless(clock, timer, Promise.race(ended));
}
