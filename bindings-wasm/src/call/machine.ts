// The core's call machine, for one call. Each method is one event, and `poll` gives the next action.

import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import type { WaitSource } from "../base/option-types.js";
import type { Choice } from "../classify/choose.js";
import type { Found } from "../classify/classify.js";
import { toJson } from "../classify/describe.js";
import { checked } from "../errors.js";
import type { Lent, Objects } from "../limits/objects.js";
import type { Rules } from "../policy/rules.js";
import type { Inheritance } from "../registry.js";
import { type Core, core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";
import type { Cost } from "./attempt.js";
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
} as const;
const MOMENTS = [undefined, "retry", "give-up", "recovery", "success", "wait"] as const;

export interface Terms {
  /** It must be plain data. */
  readonly cost: Cost | undefined;
  readonly inherited: Inheritance | undefined;
  readonly priority: number;
  /** Given for the item of a batch. */
  readonly maxPause: number | undefined;
}

type ActionNumber = (typeof Action)[keyof typeof Action];

export class Machine {
  /** What the last action is about: an attempt, an object's role, a queue's target or a moment. */
  subject = 0;
  /** Its target, or the source of its wait. */
  detail = 0;
  /** Its timeout or its delay. */
  time: number | undefined;
  readonly #core: Core = core();
  readonly #cell = new Cell();
  readonly #rules: Rules;
  readonly #objects: Objects;
  readonly #clock: Pick<Clock, "now">;
  /** The last reading of the clock, or nothing once the caller's code may have taken time. */
  #now: number | undefined;
  /** The objects as they were then. An idle copy for a key may have been forgotten and made anew since the last event. */
  #lent: readonly Lent[];
  /** The core calls this for each target that it looks at. Without targets the objects are lent once, beforehand. */
  readonly #lend: ((target: number) => number) | undefined;

  constructor(rules: Rules, objects: Objects, clock: Pick<Clock, "now">, start: number, terms: Terms) {
    this.#rules = rules;
    this.#objects = objects;
    this.#clock = clock;
    this.#lend = objects.entries.length > 0 ? (target) => objects.lend(this.#lent[target] as Lent) : undefined;
    this.#now = start;
    this.#lent = objects.resolve();
    const { cost, inherited, priority, maxPause } = terms;
    if (inherited) this.#core.outerCost.load(new Cell(inherited.cost));
    this.#core.call.load(this.#cell);
    checked(() => {
      this.#core.wasm.call_new(start, cost, inherited?.isFirst, priority, maxPause);
      if (objects.hasPacer) this.#core.wasm.call_check_cost(this.#load(), this.#lend);
    });
  }

  poll(): ActionNumber {
    const now = this.#now ?? this.#read();
    const action = this.#take(this.#core.wasm.call_poll(this.#load(), this.#lend, now));
    if (action === Action.Notify && this.moment !== "success") this.#now = undefined;
    this.#objects.announceChanges();
    return action;
  }

  /** What a settled cost or a permit that was handed back leaves to do, if anything. */
  pendingAction(): ActionNumber | undefined {
    this.#core.call.load(this.#cell);
    const action = this.#core.wasm.call_pending();
    return action === undefined ? undefined : this.#take(action);
  }

  #take(action: number): ActionNumber {
    const { output } = this.#core;
    this.subject = output(0);
    this.detail = output(1);
    this.time = output(2) < 0 ? undefined : output(2);
    return action as ActionNumber;
  }

  #read(): number {
    this.#now = this.#clock.now();
    this.#lent = this.#objects.resolve();
    return this.#now;
  }

  get moment(): NonNullable<(typeof MOMENTS)[number]> {
    return MOMENTS[this.subject] ?? "success";
  }

  get source(): WaitSource | undefined {
    return this.#core.sources[this.detail];
  }

  // The clock is the caller's code, so each event reads it before anything is put in the registers.
  handle(event: (typeof Event)[keyof typeof Event], attempt = 0): void {
    const now = this.#read();
    this.#core.wasm.call_handle(this.#load(), this.#lend, event, attempt, now);
    this.#objects.announceChanges();
  }

  /** `found` is absent for a result that `until` turned down. */
  failed(attempt: number, found: Found | undefined, choice: Choice): void {
    const now = this.#read();
    checked(() => this.#core.wasm.call_failed(this.#load(), this.#lend, attempt, found, choice, now));
    this.#objects.announceChanges();
  }

  settled(attempt: number, cost: Cost): void {
    const [amounts, now] = [typeof cost === "object" ? { ...cost } : cost, this.#read()];
    checked(() => this.#core.wasm.call_settled(this.#load(), this.#lend, attempt, amounts, now));
  }

  reported(attempt: number, headers: [string, string][]): void {
    const now = this.#read();
    this.#core.wasm.call_reported(this.#load(), this.#lend, attempt, toJson({ headers }), now, Date.now());
  }

  replied(reply: string | undefined): void {
    const now = this.#read();
    this.#core.wasm.call_replied(this.#load(), this.#lend, reply, now);
    this.#objects.announceChanges();
  }

  question(): string {
    return this.#core.wasm.call_question(this.#load(), this.#lend);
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
    this.#core.call.load(this.#cell);
    this.#core.wasm.call_prepare(declared, byMethod, hasKey, nested, isAccepted, seed);
  }

  setInside({ hasEffect, hazard, hasDoubtfulKey }: Inside, declared: boolean | undefined): void {
    this.#core.call.load(this.#cell);
    this.#core.wasm.call_set_inside(hasEffect, hazard !== undefined, hasDoubtfulKey, declared);
  }

  inheritDoubt(): void {
    this.#core.call.load(this.#cell);
    this.#core.wasm.call_inherit_doubt();
  }

  report(): Report {
    this.#core.call.load(this.#cell);
    const [reason, kind, attempts, elapsed, retryAfter, mayHaveTakenEffect, index, limit, span] =
      this.#core.wasm.call_report();
    const report = {
      reason,
      kind,
      attempts,
      elapsed,
      retryAfter,
      mayHaveTakenEffect,
      ...(limit !== undefined && { limit }),
      ...(span !== undefined && { span }),
    };
    return this.#lend ? { ...report, target: this.#objects.entries[index]?.name } : report;
  }

  release(verdict: number): void {
    const now = this.#read();
    this.#core.wasm.call_released(this.#load(), this.#lend, verdict, now);
  }

  /** Puts the call in its register, for the batch machine to read. */
  show(): void {
    this.#core.call.load(this.#cell);
  }

  get cost(): Uint8Array {
    this.#core.call.load(this.#cell);
    return this.#core.wasm.call_cost();
  }

  /** Says whether the attempt held anything of the object with this role. */
  handBack(attempt: number, role: number): boolean {
    const now = this.#read();
    return this.#core.wasm.call_hand_back(this.#load(), this.#lend, attempt, role, now);
  }

  gaveUpRetrying(): boolean {
    this.#core.call.load(this.#cell);
    return this.#core.wasm.call_gave_up_retrying();
  }

  forbidsRepeat(keyOutlivesCall: boolean): boolean {
    this.#core.call.load(this.#cell);
    return this.#core.wasm.call_forbids_repeat(keyOutlivesCall);
  }

  /** Why the call stopped, in words. */
  explanation(): string {
    this.#core.call.load(this.#cell);
    return this.#core.wasm.call_explanation();
  }

  /** Says that the call is over, so that its state need not be kept. */
  close(): void {
    this.#core.call.forget(this.#cell);
  }

  /** Gives the number of targets, or without any, which objects have been lent. */
  #load(): number {
    this.#core.policy.load(this.#rules.cell);
    this.#core.call.load(this.#cell);
    return this.#lend ? this.#lent.length : this.#objects.lend(this.#lent[0] as Lent);
  }
}
