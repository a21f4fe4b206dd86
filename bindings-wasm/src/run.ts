import { type Failure, readFailure } from "./classify.js";
import { type Clock, defaultClock } from "./clock.js";
import { badOption } from "./errors.js";
import { showAs } from "./inspect.js";
import type { Machine } from "./machine.js";
import type { Reason, WaitSource } from "./policy-options.js";
import type { Report } from "./report.js";

/** What to do now. Times are in milliseconds. */
export type Step =
  | { readonly action: "attempt"; readonly number: number; readonly timeout: number | undefined }
  | { readonly action: "wait"; readonly delay: number; readonly source: WaitSource }
  | { readonly action: "stop"; readonly reason: Reason; readonly retryAfter: number | undefined }
  | { readonly action: "done" };

/** How an attempt ended. */
export type Outcome = "success" | "cancelled" | Failure;

/** @internal The caller's reading if there is one, else the default clock. */
export function clockAt(now: number | undefined): Pick<Clock, "now"> {
  if (now == null) return defaultClock();
  if (!Number.isFinite(now) || now < 0) throw badOption("now", "must be milliseconds, from zero up", now);
  return { now: () => now };
}

/**
 * One operation under a policy, for a loop of your own. It comes from `policy.start` or `policy.resume`.
 *
 * `now` is a reading of any monotonic clock, in milliseconds. Give it to every call or to none.
 */
export class Run {
  readonly #machine: Machine;
  #key: string | undefined;
  #clock: Pick<Clock, "now">;

  private constructor(machine: Machine, key: string | undefined, clock: Pick<Clock, "now">) {
    if (machine === undefined) throw new TypeError("a Run comes from policy.start() or policy.resume()");
    this.#machine = machine;
    this.#key = key;
    this.#clock = clock;
  }

  /** @internal */
  static of(machine: Machine, key: string | undefined, clock: Pick<Clock, "now">): Run {
    return new Run(machine, key, clock);
  }

  /** The same on every attempt, and after `resume`. */
  get idempotencyKey(): string {
    this.#key ??= crypto.randomUUID();
    return this.#key;
  }

  /** Says what to do now. Asked again during an attempt, it gives that attempt again. */
  next(now?: number): Step {
    this.#clock = clockAt(now);
    return this.#machine.next(this.#clock);
  }

  /**
   * Records how the attempt ended, and says what follows: the whole wait, a stop, or done.
   * Record `"cancelled"` before you abandon a run that uses shared objects.
   */
  record(outcome: Outcome, now?: number): Step {
    this.#clock = clockAt(now);
    if (outcome === "success" || outcome === "cancelled") return this.#machine.end(this.#clock, outcome);
    if (typeof outcome !== "object" || outcome === null) {
      throw badOption("outcome", 'must be "success", "cancelled" or a failure such as { kind: "refused" }', outcome);
    }
    return this.#machine.fail(this.#clock, [outcome.kind, ...readFailure(outcome)]);
  }

  /** The run as a short JSON text, for `policy.resume` in any process or language. */
  save(now?: number): string {
    return this.#machine.save(this.idempotencyKey, (now == null ? this.#clock : clockAt(now)).now());
  }

  /** The run's state at its last step. */
  report(): Report {
    return this.#machine.report();
  }
}

showAs(Run, "Run", (run) => run.report());
