// The waits of a call that something other than their time can end.

import { orAbort } from "../base/abort.js";
import type { Clock } from "../base/clock.js";
import type { Member } from "../limits/member.js";
import { type Position, type Waiter, WaitQueue } from "../limits/queue.js";
import { registry } from "../registry.js";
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

/** A call as the queues of its pacers know it. */
export class QueuedCall implements Waiter {
  readonly priority: number;
  readonly number = registry.calls++;
  readonly arrival: number;
  #wake: ((woken: true) => void) | undefined;

  /** `outer` is the position of a call around this one at the same pacer. */
  constructor(priority: number | undefined, outer: Position | undefined) {
    this.priority = priority ?? outer?.priority ?? 0;
    this.arrival = outer?.arrival ?? this.number;
  }

  /** Sleeps in this pacer's queue, and says whether the call was woken as the first in it. */
  async sleep(pacer: Member, clock: Clock, delay: number, signal: AbortSignal | undefined): Promise<boolean> {
    pacer.queue ??= new WaitQueue();
    pacer.queue.join(this);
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
}
