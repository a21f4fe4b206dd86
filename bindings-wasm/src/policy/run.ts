import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import type { Reason, WaitSource } from "../base/option-types.js";
import { defaultClock } from "../base/timers.js";
import { type Failure, readFailure } from "../classify/classify.js";
import { badOption, checked, PolicyError } from "../errors.js";
import { showAs } from "../inspect.js";
import { type Lent, Objects, type SharedOptions } from "../limits/objects.js";
import { type Core, core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";
import { type Rules, withRules } from "./rules.js";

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

let dropped: FinalizationRegistry<() => void> | undefined;

/** A run that is dropped half way gives back what it holds once it is collected. Older dates of workerd cannot. */
function giveBackIfDropped(run: Run, rules: Rules, objects: Objects, cell: Cell): void {
  if (typeof FinalizationRegistry === "undefined") return;
  dropped ??= new FinalizationRegistry((giveBack) => giveBack());
  dropped.register(run, () => {
    const [[lent], now] = [objects.resolve(), objects.clock?.now()];
    core().run.load(cell);
    if (now !== undefined) withRules(rules).run_end(objects.lend(lent as Lent), false, now);
    objects.pacerOf(0)?.queue?.moveUp(undefined);
  });
}

/**
 * One operation under a policy, for a loop of your own. It comes from `policy.start` or `policy.resume`.
 *
 * `now` is a reading of any monotonic clock, in milliseconds. Give it to every call or to none.
 */
export class Run {
  readonly #rules: Rules;
  readonly #objects: Objects;
  readonly #cell: Cell;
  #key: string | undefined;
  #clock: Pick<Clock, "now">;

  private constructor(rules: Rules, objects: Objects, cell: Cell, clock: Pick<Clock, "now">) {
    if (rules === undefined) throw new TypeError("a Run comes from policy.start() or policy.resume()");
    this.#rules = rules;
    this.#objects = objects;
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
    const objects = new Objects(shared, undefined);
    if (objects.hasFleet) {
      throw new PolicyError("a loop of your own cannot wait for a fleet; use retry, or objects without one", "fleet");
    }
    const run = new Run(rules, objects, new Cell(bytes), clock);
    run.#key = key;
    if (shared.pacer ?? shared.breaker ?? shared.budget) giveBackIfDropped(run, rules, objects, run.#cell);
    return run;
  }

  /** The same on every attempt, and after `resume`. */
  get idempotencyKey(): string {
    this.#key ??= crypto.randomUUID();
    return this.#key;
  }

  /** Says what to do now. Asked again during an attempt, it gives that attempt again. */
  next(now?: number): Step {
    return this.#move(now, (wasm, uses, time) => wasm.run_next(uses, time));
  }

  /**
   * Records how the attempt ended, and says what follows: the whole wait, a stop, or done.
   * Record `"cancelled"` before you abandon a run that uses shared objects.
   */
  record(outcome: Outcome, now?: number): Step {
    if (outcome === "success" || outcome === "cancelled") {
      return this.#move(now, (wasm, uses, time) => wasm.run_end(uses, outcome === "success", time));
    }
    if (typeof outcome !== "object" || outcome === null) {
      throw badOption("outcome", 'must be "success", "cancelled" or a failure such as { kind: "refused" }', outcome);
    }
    const [{ kind }, [wait, name]] = [outcome, readFailure(outcome)];
    return this.#move(now, (wasm, uses, time) => wasm.run_fail(uses, kind, wait, name, time));
  }

  /** The run as a short JSON text, for `policy.resume` in any process or language. */
  save(now?: number): string {
    const [key, time] = [this.idempotencyKey, (now == null ? this.#clock : clockAt(now)).now()];
    return checked(() => this.#load().run_save(key, time, Date.now()));
  }

  /** The run's state at its last step. */
  report(): Report {
    const [reason, kind, attempts, elapsed, retryAfter, mayHaveTakenEffect] = this.#load().run_report();
    return { reason, kind, attempts, elapsed, retryAfter, mayHaveTakenEffect };
  }

  #load(): Core["wasm"] {
    core().run.load(this.#cell);
    return withRules(this.#rules);
  }

  #move(
    now: number | undefined,
    call: (wasm: Core["wasm"], uses: number, time: number) => [Step["action"], never, never],
  ): Step {
    this.#clock = clockAt(now);
    const time = this.#clock.now();
    this.#objects.clock = this.#clock;
    const [lent] = this.#objects.resolve();
    const [action, first, second] = checked(() => call(this.#load(), this.#objects.lend(lent as Lent), time));
    this.#objects.announceChanges();
    if (action === "wait") return { action, delay: first, source: second };
    this.#objects.pacerOf(0)?.queue?.moveUp(undefined);
    if (action === "attempt") return { action, number: first, timeout: second };
    return action === "stop" ? { action, reason: first, retryAfter: second } : { action };
  }
}

showAs(Run, "Run", (run) => run.report());
