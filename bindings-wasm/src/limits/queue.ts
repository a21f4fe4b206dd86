// The calls that wait for one pacer: those of higher priority first, and then in the order that they began.

import { orAbort } from "../base/abort.js";
import type { Clock } from "../base/clock.js";
import { sleepUnless } from "../call/waiting.js";
import { registry } from "../registry.js";

export interface Position {
  readonly priority: number;
  /** The call's number, or that of the outer call whose position it has taken. */
  readonly arrival: number;
}

export interface Waiter extends Position {
  readonly number: number;
  wake(): void;
}

const comesBefore = (one: Waiter, other: Waiter): boolean =>
  (other.priority - one.priority || one.arrival - other.arrival || one.number - other.number) < 0;

export class WaitQueue {
  readonly #waiters: Waiter[] = [];

  get size(): number {
    return this.#waiters.length;
  }

  /** How many calls come before this one, whether or not it has joined. */
  ahead(waiter: Waiter): number {
    let [low, high] = [0, this.#waiters.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (comesBefore(this.#waiters[middle] as Waiter, waiter)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  has(waiter: Waiter, ahead = this.ahead(waiter)): boolean {
    return this.#waiters[ahead] === waiter;
  }

  join(waiter: Waiter): void {
    const ahead = this.ahead(waiter);
    if (!this.has(waiter, ahead)) this.#waiters.splice(ahead, 0, waiter);
  }

  /** Takes this call out, if it is there, and wakes the first of the others. */
  moveUp(leaving: Waiter | undefined): void {
    if (leaving && this.has(leaving)) this.#waiters.splice(this.ahead(leaving), 1);
    this.#waiters[0]?.wake();
  }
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

  /** Sleeps in a pacer's queue. It gives `true` if the call was woken as the first in it. */
  sleep(queue: WaitQueue, clock: Clock, delay: number, signal: AbortSignal | undefined): Promise<true | undefined> {
    queue.join(this);
    const woken = new Promise<true>((resolve) => {
      this.#wake = resolve;
    });
    const sleep = sleepUnless(clock, delay, Promise.resolve(orAbort(woken, signal)));
    // Waking it ends its listening to the signal.
    return signal ? sleep.finally(() => this.wake()) : sleep;
  }

  wake(): void {
    this.#wake?.(true);
  }
}
