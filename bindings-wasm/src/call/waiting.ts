// The waits of a call that something other than their time can end.

import type { Clock } from "../base/clock.js";
import type { Flight } from "./flight.js";

/** Sleeps until the time is over or `other` gives something, and leaves no timer behind. */
export async function sleepUnless<T>(
  clock: Clock,
  delay: number | undefined,
  other: PromiseLike<T>,
): Promise<T | undefined> {
  if (delay === undefined) return other;
  const timer = new AbortController();
  try {
    return await Promise.race([other, clock.sleep(delay, timer.signal).then(() => undefined)]);
  } finally {
    timer.abort("The wait is over");
  }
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
