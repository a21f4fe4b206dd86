// The questions for one store, of which only so many are on their way at once.

import { outlive } from "../base/host.js";

/** A question that is this old has most likely died with its request, and no longer counts. */
const DEAD_AFTER = 5000;

export class Backlog {
  readonly #most: number;
  readonly #flying = new Set<{ readonly since: number }>();
  /** A set keeps its order, and gives up its first at no cost. */
  readonly #waiting = new Set<() => void>();

  constructor(most: number) {
    this.#most = most;
  }

  get #hasRoom(): boolean {
    for (const flight of this.#flying) {
      if (performance.now() - flight.since < DEAD_AFTER) break;
      this.#flying.delete(flight);
    }
    return this.#flying.size < this.#most;
  }

  /** Sends a question now, or when there is room. `send` gives nothing if it sent nothing. */
  add<T>(send: () => Promise<T> | undefined): Promise<T | undefined> | undefined {
    if (this.#waiting.size === 0 && this.#hasRoom) return this.#start(send);
    return new Promise((resolve, reject) => {
      this.#waiting.add(() => {
        try {
          resolve(this.#start(send));
        } catch (error) {
          reject(error);
        }
      });
      this.#sendMore();
    });
  }

  #start<T>(send: () => Promise<T> | undefined): Promise<T> | undefined {
    const [sending, flight] = [send(), { since: performance.now() }];
    if (sending === undefined) return undefined;
    this.#flying.add(flight);
    const over = sending.finally(() => {
      this.#flying.delete(flight);
      this.#sendMore();
    });
    outlive(over);
    return over;
  }

  #sendMore(): void {
    for (const start of this.#waiting) {
      if (!this.#hasRoom) return;
      this.#waiting.delete(start);
      start();
    }
  }
}
