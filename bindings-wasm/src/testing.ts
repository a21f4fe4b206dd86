import { onAbort } from "./base/abort.js";
import type { Caps } from "./base/caps.js";
import { type Clock, VIRTUAL } from "./base/clock.js";
import { newAmbient } from "./platform.js";
import { registry } from "./registry.js";

// Taken at import, so that fake timers installed later do not stop the virtual clock.
const later: (action: () => void) => unknown = Reflect.get(globalThis, "setImmediate") ?? setTimeout;

interface Sleeper {
  readonly until: number;
  wake(): void;
}

/** A clock that jumps to the next wake-up as soon as the event loop has turned. It starts at zero. */
export class VirtualClock implements Clock {
  /** Every wait that began on this clock, in order, in milliseconds. */
  readonly waits: number[] = [];
  /** @internal */
  readonly [VIRTUAL] = true;
  #now = 0;
  /** The last to wake comes first. */
  readonly #sleepers: Sleeper[] = [];
  #ticking = false;

  now(): number {
    return this.#now;
  }

  /** Moves the time on, as a slow attempt or an idle period would. */
  advance(milliseconds: number): void {
    if (!Number.isFinite(milliseconds) || milliseconds < 0) {
      throw new RangeError("advance needs a number of milliseconds, from zero up");
    }
    this.#now += milliseconds;
  }

  sleep(delay: number, signal?: AbortSignal): Promise<void> {
    this.waits.push(delay);
    return new Promise((resolve, reject) => {
      const sleeper = { until: this.#now + delay, wake: (): void => resolve(unlisten?.()) };
      this.#sleepers.splice(this.#placeFor(sleeper.until), 0, sleeper);
      const unlisten =
        signal &&
        onAbort(signal, () => {
          this.#sleepers.splice(this.#sleepers.indexOf(sleeper), 1);
          reject(signal.reason);
        });
      this.#schedule();
    });
  }

  #placeFor(until: number): number {
    let [low, high] = [0, this.#sleepers.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#sleepers[middle] as Sleeper).until > until) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #schedule(): void {
    if (this.#ticking) return;
    this.#ticking = true;
    later(() => {
      this.#ticking = false;
      const sleeper = this.#sleepers.pop();
      if (sleeper === undefined) return;
      this.#now = Math.max(this.#now, sleeper.until);
      sleeper.wake();
      this.#schedule();
    });
  }
}

const ambient = newAmbient<VirtualClock>();
const active: VirtualClock[] = [];

/**
 * Runs `test` with a virtual clock in every run that it starts, however deep in the code under test. Concurrent
 * tests each have their own. A browser cannot tell them apart, and uses the latest.
 */
export async function withVirtualClock<T>(test: (clock: VirtualClock) => T | PromiseLike<T>): Promise<T> {
  const clock = new VirtualClock();
  if (active.push(clock) === 1) {
    registry.virtualClock = () =>
      ambient.followsAwait ? active.find((each) => each === ambient.getStore()) : active.at(-1);
  }
  try {
    return await ambient.run(clock, () => test(clock));
  } finally {
    active.splice(active.indexOf(clock), 1);
    if (active.length === 0) registry.virtualClock = undefined;
  }
}

export type { Caps };

const ambientCaps = newAmbient<Caps[]>();
const activeCaps: Caps[][] = [];

/** Runs `block` with every run of `retry`, `retryStream` and `createFetch` that it starts held to these caps. */
export async function capped<T>(caps: Caps, block: () => T | PromiseLike<T>): Promise<T> {
  const { maxAttempts, maxWait, ...unknown } = caps;
  for (const name in unknown) throw new TypeError(`${name} is not a cap; the caps are maxAttempts and maxWait`);
  if (maxAttempts !== undefined && !(Number.isInteger(maxAttempts) && maxAttempts >= 1)) {
    throw new RangeError("maxAttempts must be a whole number from 1 up");
  }
  const own = [...(registry.caps?.() ?? []), { maxAttempts, maxWait }];
  activeCaps.push(own);
  registry.caps = () => (ambientCaps.followsAwait ? ambientCaps.getStore() : activeCaps.at(-1));
  try {
    return await ambientCaps.run(own, block);
  } finally {
    activeCaps.splice(activeCaps.indexOf(own), 1);
  }
}
