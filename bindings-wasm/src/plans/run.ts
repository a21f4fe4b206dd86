import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import type { Reason, WaitSource } from "../base/option-types.js";
import { defaultClock } from "../base/timers.js";
import { limitsOf, type RunLimits, type RunSteps, type StepFields } from "../call/limits.js";
import { type Failure, readFailure } from "../classify/classify.js";
import { badOption, checked } from "../errors.js";
import { showAs } from "../inspect.js";
import type { SharedOptions } from "../limits/objects.js";
import type { Rules } from "../policy/rules.js";
import { registry } from "../registry.js";
import { core } from "../wasm/instance.js";
import { plansPart } from "../wasm/plans.js";
import { Cell } from "../wasm/register.js";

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

/** @internal The time since 1970. What a test's clock has skipped counts too, so a saved run follows that clock. */
export const wallClock = (): number => Date.now() + (registry.virtualClock?.()?.now() ?? 0);

/** @internal The functions on a policy, with this one in its register. */
export function plansFor(rules: Rules): ReturnType<typeof plansPart> {
  core().policy.load(rules.cell);
  return plansPart();
}

/**
 * One operation under a policy, for a loop of your own. It comes from `policy.start` or `policy.resume`.
 *
 * `now` is a reading of any monotonic clock, in milliseconds. Give it to every call or to none.
 */
export class Run {
  readonly #rules: Rules;
  readonly #limits: RunLimits | undefined;
  readonly #cell: Cell;
  #key: string | undefined;
  #clock: Pick<Clock, "now">;

  private constructor(rules: Rules, shared: SharedOptions, cell: Cell, clock: Pick<Clock, "now">) {
    if (rules === undefined) throw new TypeError("a Run comes from policy.start() or policy.resume()");
    this.#rules = rules;
    this.#limits = limitsOf(shared)?.newRun(this, rules, cell, shared);
    this.#cell = cell;
    this.#clock = clock;
  }

  /** @internal */
  static of(
    rules: Rules,
    shared: SharedOptions,
    bytes: Uint8Array,
    key: string | undefined,
    clock: Pick<Clock, "now">,
  ): Run {
    const run = new Run(rules, shared, new Cell(bytes), clock);
    run.#key = key;
    return run;
  }

  /** The same on every attempt, and after `resume`. */
  get idempotencyKey(): string {
    this.#key ??= crypto.randomUUID();
    return this.#key;
  }

  /** Says what to do now. Asked again during an attempt, it gives that attempt again. */
  next(now?: number): Step {
    return this.#move(now, (wasm, time, uses) => wasm.run_next(time, uses));
  }

  /**
   * Records how the attempt ended, and says what follows: the whole wait, a stop, or done.
   * Record `"cancelled"` before you abandon a run that uses shared objects.
   */
  record(outcome: Outcome, now?: number): Step {
    if (outcome === "success" || outcome === "cancelled") {
      return this.#move(now, (wasm, time, uses) => wasm.run_end(outcome === "success", time, uses));
    }
    if (typeof outcome !== "object" || outcome === null) {
      throw badOption("outcome", 'must be "success", "cancelled" or a failure such as { kind: "refused" }', outcome);
    }
    const [{ kind }, [wait, name]] = [outcome, readFailure(outcome)];
    return this.#move(now, (wasm, time, uses) => wasm.run_fail(kind, wait, name, time, uses));
  }

  /** The run as a short JSON text, for `policy.resume` in any process or language. */
  save(now?: number): string {
    const [key, time] = [this.idempotencyKey, (now == null ? this.#clock : clockAt(now)).now()];
    return checked(() => this.#load().run_save(key, time, wallClock()));
  }

  /** The run's state at its last step. */
  report(): Report {
    const [reason, kind, attempts, elapsed, retryAfter, mayHaveTakenEffect] = this.#load().run_report();
    return { reason, kind, attempts, elapsed, retryAfter, mayHaveTakenEffect };
  }

  #load(): ReturnType<typeof plansPart> {
    core().run.load(this.#cell);
    return plansFor(this.#rules);
  }

  #move(now: number | undefined, step: (wasm: RunSteps, time: number, uses: number) => StepFields): Step {
    this.#clock = clockAt(now);
    const time = this.#clock.now();
    const [action, first, second] = checked(() =>
      this.#limits
        ? this.#limits.move(this.#clock, (wasm, uses) => step(wasm, time, uses))
        : step(this.#load(), time, 0),
    );
    if (action === "wait") return { action, delay: first, source: second };
    if (action === "attempt") return { action, number: first, timeout: second };
    return action === "stop" ? { action, reason: first, retryAfter: second } : { action };
  }
}

showAs(Run, "Run", (run) => run.report());
