// A body in the caller's hands. Only a read that is under way is timed, so a slow consumer never is.

import { onAbort } from "../base/abort.js";
import { startTimer } from "../base/timers.js";
import { type Rules, withRules } from "../policy/rules.js";
import { timeoutError } from "./flight.js";

type Ending = { error: unknown; stalled: boolean } | undefined;

/** The core's `ReadLimits`, in milliseconds. */
export type ReadLimits = readonly [silence: number | undefined, total: number | undefined, unread: number];

/** `handover` is the name of one of the core's `Handover`s. */
export const readLimitsFor = (rules: Rules, handover: string, elapsed = 0): ReadLimits =>
  withRules(rules).read_limits(handover, elapsed);

/** How many times a stream is looked at in the time for which it may lie unread. */
const LOOKS = 4;

export class Delivery {
  /** How long reads may still take in all. */
  total: number | undefined;
  readonly #close: (reason: unknown) => void;
  #tell: ((ending: Ending) => Promise<void>) | undefined;
  #silence: number | undefined;
  #unlisten: (() => void) | undefined;
  #interrupt: ((error: unknown) => void) | undefined;
  #ended: Promise<void> | undefined;
  #ending: Ending;
  #watch: ReturnType<typeof setTimeout> | undefined;
  #quietLooks = 0;

  /** `close` closes the source, and `tell` ends the call. A body whose call is over has no `tell`. */
  constructor(close: (reason: unknown) => void, signal?: AbortSignal, tell?: (ending: Ending) => Promise<void>) {
    this.#close = close;
    this.#tell = tell;
    this.#unlisten = signal && onAbort(signal, () => this.#finish({ error: signal.reason, stalled: false }));
  }

  /** Sets the limits. A stream that `holdsPlace` leaves its call when nobody reads it, and stays readable. */
  limit([silence, total, unread]: ReadLimits, holdsPlace: boolean): this {
    this.#silence = silence;
    this.total = total;
    if (holdsPlace && !this.#ended) this.#lookAfter(Math.min(unread / LOOKS, 1e9));
    return this;
  }

  /** Settles as one read from the source does. If that fails, stalls or is cancelled, the call ends, and this rejects. */
  async read<T>(reading: () => PromiseLike<T>): Promise<T> {
    if (this.#ending) return this.fail(this.#ending.error);
    const [total, began] = [this.total, this.total === undefined ? 0 : performance.now()];
    const isTotal = total !== undefined && total < (this.#silence ?? Number.POSITIVE_INFINITY);
    const limit = isTotal ? Math.max(total, 0) : this.#silence;
    const stall = (): unknown => {
      const message = isTotal ? "The body took longer than its call allows" : `The stream was silent for ${limit} ms`;
      return this.#finish({ error: timeoutError(message), stalled: true });
    };
    const cancelTimer = limit === undefined ? undefined : startTimer(limit, stall);
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#interrupt = reject;
        reading().then(resolve, reject);
      });
    } catch (error) {
      return await this.fail(error);
    } finally {
      cancelTimer?.();
      if (this.total !== undefined) this.total -= performance.now() - began;
      this.#interrupt = undefined;
      this.#quietLooks = 0;
    }
  }

  /** Ends the call with an error that the stream reported, and leaves the stream to be read on. */
  report(error: unknown): Promise<void> {
    return this.#leaveCall({ error, stalled: false });
  }

  /** Ends the call and the stream with an error, and rejects with it. */
  async fail(error: unknown): Promise<never> {
    await this.#finish({ error, stalled: false });
    throw this.#ending ? this.#ending.error : error;
  }

  /** Ends the call because the stream is whole, or its consumer has left. */
  end(isWhole: boolean): Promise<void> {
    return this.#finish(undefined, isWhole);
  }

  #lookAfter(delay: number): void {
    this.#watch = setTimeout(() => {
      if (this.#interrupt || ++this.#quietLooks <= LOOKS) this.#lookAfter(delay);
      else void this.#leaveCall(undefined);
    }, delay);
    // A stream that was dropped must not keep the process alive.
    (this.#watch as { unref?(): void }).unref?.();
  }

  async #leaveCall(ending: Ending): Promise<void> {
    const tell = this.#tell;
    this.#tell = undefined;
    clearTimeout(this.#watch);
    await tell?.(ending);
  }

  /** The first ending counts. */
  #finish(ending: Ending, isWhole = false): Promise<void> {
    if (this.#ended) return this.#ended;
    this.#ending = ending;
    this.#unlisten?.();
    this.#ended = this.#leaveCall(ending);
    if (isWhole) return this.#ended;
    const reason = ending ? ending.error : new DOMException("The stream's consumer has left", "AbortError");
    this.#interrupt?.(reason);
    this.#close(reason);
    return this.#ended;
  }
}
