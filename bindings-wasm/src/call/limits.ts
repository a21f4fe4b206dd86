// What a call needs of its shared objects. The objects themselves bring the code for it, so that a program without
// any carries none of that.

import type { Clock } from "../base/clock.js";
import type { ObjectOptions, SharedOptions } from "../limits/objects.js";
import type { TargetEntry } from "../limits/targets.js";
import type { Rules } from "../policy/rules.js";
import type { Inheritance } from "../registry.js";
import type { Logger } from "../telemetry/events.js";
import type { Cell } from "../wasm/register.js";
import type { Cost } from "./attempt.js";
import type { Machine, Setup } from "./machine.js";

/** @internal The key under which a shared object has its `Limits`. */
export const LIMITS: unique symbol = Symbol.for("ritenta.limits");

/** @internal */
export interface Limits {
  newCall(setup: Setup, terms: Terms, takeOver?: (isUsed: IsUsed) => Inheritance | undefined): LimitedCall;
  /** What `owner` holds is given back if it is collected half way. */
  newRun(owner: object, rules: Rules, run: Cell, objects: SharedOptions): RunLimits;
}

/** @internal Whether an inner call uses this object. */
export type IsUsed = (object: object) => boolean;

/** @internal */
export interface Terms extends ObjectOptions {
  readonly cost?: Cost | undefined;
  readonly priority?: number | undefined;
  readonly maxWait?: number;
}

/** @internal The machine of a call with shared objects. */
export interface LimitedCall extends Machine {
  readonly targets: readonly TargetEntry[];
  /** Whether an attempt takes anything that it could hand back. */
  readonly grantsPermits: boolean;
  /** Whether it has given its last action. */
  readonly isOver: boolean;
  /** Gives back all that a call holds which cannot go on. */
  forfeit(): void;
  /** These three carry out `Wake` or `Tell`, `Ask`, and a `Sleep` in a queue, which says whether it was woken. */
  passOn(action: number): void;
  ask(logger: Logger | undefined, signal: AbortSignal | undefined): Promise<void>;
  sleepInQueue(clock: Clock, delay: number, signal: AbortSignal | undefined): Promise<true | undefined>;
  /** Gives back what an attempt holds of the objects that a call inside it uses. */
  handBack(attempt: number, target: number, isUsed: IsUsed): Inheritance | undefined;
  settle(attempt: number, cost: Cost): void;
  /** Shows the pacer the headers of an attempt's reply. */
  observe(attempt: number, headers: object): void;
}

/** @internal A step of a loop of the caller's own, as it comes from the core. */
export type StepFields = ["attempt" | "wait" | "stop" | "done", never, never];

/** @internal The core's functions for those steps. Without shared objects they ignore `uses`. */
export interface RunSteps {
  run_next(now: number, uses: number): StepFields;
  run_end(succeeded: boolean, now: number, uses: number): StepFields;
  run_fail(kind: unknown, wait: number | undefined, name: string | undefined, now: number, uses: number): StepFields;
}

/** @internal */
export interface RunLimits {
  /** Takes one step, with the run, its policy and its objects in their registers. */
  move(clock: Pick<Clock, "now">, step: (wasm: RunSteps, uses: number) => StepFields): StepFields;
}

/** @internal Gives nothing for options with no shared object. */
export const limitsOf = ({ pacer, breaker, budget, targets, hedger }: ObjectOptions): Limits | undefined =>
  (pacer ?? breaker ?? budget ?? targets ?? hedger)?.[LIMITS];
