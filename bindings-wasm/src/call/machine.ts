// The core's call machine, for one call. Each method is one event, and `poll` gives the next action.

import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import type { WaitSource } from "../base/option-types.js";
import type { Choice } from "../classify/choose.js";
import type { Finding } from "../classify/finding.js";
import { checked } from "../errors.js";
import type { Rules } from "../policy/rules.js";
import { type Core, constants, core, lazy, type Repeat } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";
import type { Inside } from "./nesting.js";

/** The numbers of rust/client/call.rs. */
export const Action = {
  Start: 0,
  Abort: 1,
  Notify: 2,
  Wake: 3,
  Tell: 4,
  Ask: 5,
  Sleep: 6,
  Await: 7,
  Deliver: 8,
  Return: 9,
  GiveUp: 10,
  Raise: 11,
  StartNewWork: 12,
  Hold: 13,
} as const;
export const Event = {
  Slept: 0,
  Woken: 1,
  Succeeded: 2,
  Content: 3,
  Withheld: 4,
  TimedOut: 5,
  Cancelled: 6,
  Expired: 7,
  Released: 8,
} as const;
const MOMENTS = [undefined, "retry", "give-up", "recovery", "success", "wait"] as const;

export interface Setup {
  readonly rules: Rules;
  readonly clock: Pick<Clock, "now">;
  readonly start: number;
  /** Given for the item of a batch. */
  readonly maxPause?: number | undefined;
}

/** The core's `Status`. */
export interface Status {
  readonly report: Report;
  readonly repeat: Repeat;
  /** Whether the call was retrying its failure, and gave up. */
  readonly gaveUpRetrying: boolean;
}

export type ActionNumber = (typeof Action)[keyof typeof Action];

/** Fills the registers with the objects of one target, and says which there are. */
export type Lend = (target: number) => number;

/** The core's functions for the steps of a call. Without shared objects they ignore the last two parameters. */
export interface CallSteps {
  call_poll(now: number, uses: number, lend?: Lend): number;
  call_handle(event: number, subject: number, now: number, uses: number, lend?: Lend): void;
  call_failed(attempt: number, isError: boolean, choice: Choice, now: number, uses: number, lend?: Lend): void;
}

/** In the output, a negative number stands for one that is absent. */
const given = (number = -1): number | undefined => (number < 0 ? undefined : number);

const sizeOfCall = lazy(() => core().wasm.size_of_call());

export class Machine {
  /** What the last action is about: an attempt, an object's role, a queue's target or a moment. */
  subject = 0;
  /** Its target, or the source of its wait. */
  detail = 0;
  /** Its timeout or its delay. */
  time: number | undefined;
  readonly cell: Cell;
  protected readonly core: Core = core();
  protected lend: Lend | undefined;
  readonly #steps: CallSteps;
  readonly #rules: Rules;
  readonly #clock: Pick<Clock, "now">;
  /** The last reading of the clock, or nothing once the caller's code may have taken time. */
  #now: number | undefined;

  /** `limited` are the steps of a call with shared objects. */
  constructor({ rules, clock, start, maxPause }: Setup, limited?: CallSteps) {
    this.#steps = limited ?? this.core.wasm;
    this.#rules = rules;
    this.#clock = clock;
    this.#now = start;
    this.cell = new Cell(undefined, limited ? undefined : sizeOfCall());
    this.#loaded().call_new(start, maxPause);
  }

  poll(): ActionNumber {
    const now = this.#now ?? this.readClock();
    const action = this.takeAction(this.#steps.call_poll(now, this.load(), this.lend));
    if (action === Action.Notify && this.moment !== "success") this.#now = undefined;
    this.afterStep();
    return action;
  }

  get moment(): NonNullable<(typeof MOMENTS)[number]> {
    return MOMENTS[this.subject] ?? "success";
  }

  get source(): WaitSource | undefined {
    return constants().sources[this.detail];
  }

  /** `subject` is the number of an attempt, or a batch's verdict. */
  handle(event: (typeof Event)[keyof typeof Event], subject = 0): void {
    const now = this.readClock();
    this.#steps.call_handle(event, subject, now, this.load(), this.lend);
    this.afterStep();
  }

  /** `finding` is absent for a result that `until` turned down. */
  failed(attempt: number, finding: Finding | undefined, choice: Choice): void {
    const now = this.readClock();
    if (finding) this.core.finding.write(finding);
    checked(() => this.#steps.call_failed(attempt, finding !== undefined, choice, now, this.load(), this.lend));
    this.afterStep();
  }

  /** What the core needs to know before it judges a failure or sends a hedge. */
  prepare(
    declared: boolean | undefined,
    byMethod: boolean | undefined,
    hasKey: boolean,
    nested: boolean,
    isAccepted: boolean,
    seed?: bigint,
  ): void {
    this.#loaded().call_prepare(declared, byMethod, hasKey, nested, isAccepted, seed);
  }

  setInside({ hasEffect, hazard, hasDoubtfulKey }: Inside, declared: boolean | undefined): void {
    this.#loaded().call_set_inside(hasEffect, hazard !== undefined, hasDoubtfulKey, declared);
  }

  inheritDoubt(): void {
    this.#loaded().call_inherit_doubt();
  }

  status(): Status {
    const { reasons, kinds, repeats } = constants();
    const [code, ...words] = this.#loaded().call_status()?.split(" ") ?? [];
    const [reason = 0, kind = 0, attempts = 0, elapsed = 0, retryAfter, hasEffect, target, span, repeat = 0, gaveUp] =
      this.core.output.numbers();
    const limit = words.join(" ");
    const report = {
      reason: reasons[reason],
      kind: kinds[kind],
      attempts,
      elapsed,
      retryAfter: given(retryAfter),
      mayHaveTakenEffect: hasEffect === 1,
      ...(limit && { limit }),
      ...(given(span) !== undefined && { span }),
      ...this.nameOfTarget(given(target)),
      ...(code && { code }),
    };
    return { report, repeat: repeats[repeat] as Repeat, gaveUpRetrying: gaveUp === 1 };
  }

  /** Why the call stopped, in words. */
  explanation(): string {
    return this.#loaded().call_explanation();
  }

  /** Says that the call is over, so that its state need not be kept. */
  close(): void {
    this.core.call.forget(this.cell);
  }

  protected takeAction(action: number): ActionNumber {
    const output = this.core.output.numbers();
    this.subject = output[0] as number;
    this.detail = output[1] as number;
    this.time = given(output[2]);
    return action as ActionNumber;
  }

  /** The clock is the caller's code, so each event reads it before anything is put in the registers. */
  protected readClock(): number {
    this.#now = this.#clock.now();
    return this.#now;
  }

  /** Fills the registers for a step, and gives its `uses`. */
  protected load(): number {
    this.core.policy.load(this.#rules.cell);
    this.core.call.load(this.cell);
    return 0;
  }

  protected afterStep(): void {}

  protected nameOfTarget(_index: number | undefined): Pick<Report, "target"> | undefined {
    return undefined;
  }

  #loaded(): Core["wasm"] {
    this.core.call.load(this.cell);
    return this.core.wasm;
  }
}
