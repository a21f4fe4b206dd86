// The calls that wait for one pacer: those of higher priority first, and then in the order that they began.

export interface Waiter {
  readonly priority: number;
  readonly number: number;
  wake(): void;
}

export class WaitQueue {
  readonly #waiters: Waiter[] = [];

  get size(): number {
    return this.#waiters.length;
  }

  /** How many calls come before this one, whether or not it has joined. */
  ahead({ priority, number }: Waiter): number {
    let [low, high] = [0, this.#waiters.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      const other = this.#waiters[middle] as Waiter;
      if (other.priority === priority ? other.number < number : other.priority > priority) low = middle + 1;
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
