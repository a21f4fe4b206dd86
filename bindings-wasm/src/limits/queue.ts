// The calls that wait for one pacer: those of higher priority first, and then in the order that they began.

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
