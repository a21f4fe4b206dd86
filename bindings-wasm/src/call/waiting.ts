// The waits of a call that something other than their time can end.

import type { Line } from "../limits/member.js";
import type { Clock } from "../policy/clock.js";
import { orAbort } from "./abort.js";
import type { Flight } from "./flight.js";

/** Sleeps until the time is over or `other` gives something, and leaves no timer behind. */
async function sleepUnless<T>(clock: Clock, delay: number | undefined, other: PromiseLike<T>): Promise<T | undefined> {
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

/** A call's place in a pacer's line, which it keeps from one sleep to the next. */
export class Place {
  #line: Line | undefined;
  #wake: ((woken: true) => void) | undefined;

  /** Sleeps in this line, and says whether the call was woken as the first in it. */
  async sleep(line: Line, clock: Clock, delay: number, signal: AbortSignal | undefined): Promise<boolean> {
    if (line !== this.#line) this.leave();
    this.#line = line.add(this);
    const woken = new Promise<true>((resolve) => {
      this.#wake = resolve;
    });
    return (
      (await sleepUnless(clock, delay, Promise.resolve(orAbort(woken, signal))).finally(() => this.wake())) === true
    );
  }

  wake(): void {
    this.#wake?.(true);
  }

  leave(): void {
    this.#line?.delete(this);
    this.#line = undefined;
  }
}
