// The copies of a shared object, one for each key. A copy is forgotten once a new one would serve as well.
import { startBackgroundTimer } from "../base/timers.js";

export interface Copyable<State extends Copyable<State>> {
  copies: Copies<State> | undefined;
  readonly members: readonly { isIdle(): boolean }[];
  /** The same settings, with no state. */
  copy(key: string): State;
}

/** How many copies are looked at for each new key, and for each tick of the one timer. */
const [PER_KEY, PER_TICK] = [2, 2000];
const [TICK, BUSY_TICK] = [1000, 10];

export class Copies<State extends Copyable<State>> {
  readonly #all = new Map<string, State>();
  #cursor = this.#all.entries();
  /** When its timer is due. One that is long overdue has died with the request that set it. */
  #tickAt = -Infinity;

  static of<State extends Copyable<State>>(original: State, key: string): State {
    original.copies ??= new Copies();
    return original.copies.#all.get(key) ?? original.copies.#add(key, original.copy(key));
  }

  #add(key: string, copy: State): State {
    this.#sweep(PER_KEY);
    this.#all.set(key, copy);
    if (performance.now() > this.#tickAt + TICK) this.#tickAfter(TICK);
    return copy;
  }

  #tickAfter(delay: number): void {
    const due = performance.now() + delay;
    this.#tickAt = due;
    startBackgroundTimer(delay, () => {
      if (this.#tickAt !== due) return;
      const forgotten = this.#sweep(PER_TICK);
      this.#tickAt = -Infinity;
      if (this.#all.size > 0) this.#tickAfter(forgotten > PER_TICK / 2 ? BUSY_TICK : TICK);
    });
  }

  /** Goes on from where the last sweep ended, and gives how many it forgot. */
  #sweep(most: number): number {
    const before = this.#all.size;
    for (let count = Math.min(most, before); count > 0; count--) {
      const next = this.#cursor.next();
      if (next.done) this.#cursor = this.#all.entries();
      else if (Copies.#isIdle(next.value[1])) this.#all.delete(next.value[0]);
    }
    return before - this.#all.size;
  }

  static #isIdle<State extends Copyable<State>>({ copies, members }: Copyable<State>): boolean {
    return (copies === undefined || copies.#all.size === 0) && members.every((member) => member.isIdle());
  }
}
