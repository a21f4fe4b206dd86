// The core's call machine, for one call. Each method is one event, and `poll` gives the next action.

import type { Choice } from "../classify/choose.js";
import type { Found } from "../classify/classify.js";
import { checked } from "../errors.js";
import type { Guards } from "../limits/guards.js";
import type { Clock } from "../policy/clock.js";
import type { WaitSource } from "../policy/option-types.js";
import type { Rules } from "../policy/rules.js";
import type { Report } from "../telemetry/ending.js";
import { type Core, core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";
import type { Cost } from "./attempt.js";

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
} as const;
export const Event = {
  Slept: 0,
  Woken: 1,
  Succeeded: 2,
  Content: 3,
  NotYet: 4,
  TimedOut: 5,
  Cancelled: 6,
  Expired: 7,
} as const;
const MOMENTS = [undefined, "retry", "give-up", "recovery", "success"] as const;

export class Machine {
  /** What the last action is about: an attempt, a fleet or a moment. */
  subject = 0;
  /** Its target, or the source of its wait. */
  detail = 0;
  /** Its timeout or its delay. */
  time: number | undefined;
  readonly #core: Core = core();
  readonly #cell = new Cell();
  readonly #rules: Rules;
  readonly #guards: Guards;
  readonly #clock: Pick<Clock, "now">;
  /** The core calls this for each target that it looks at. Without targets the objects are lent once, beforehand. */
  readonly #lend: ((target: number) => number) | undefined;

  constructor(rules: Rules, guards: Guards, clock: Pick<Clock, "now">, start: number, cost: Cost | undefined) {
    this.#rules = rules;
    this.#guards = guards;
    this.#clock = clock;
    this.#lend = guards.seats.length > 0 ? (target) => guards.lend(target) : undefined;
    const amounts = cost && { ...cost };
    this.#core.call.load(this.#cell);
    checked(() => this.#core.wasm.call_new(start, amounts));
  }

  poll(): (typeof Action)[keyof typeof Action] {
    const action = this.#core.wasm.call_poll(this.#load(), this.#lend);
    const { output } = this.#core;
    this.subject = output(0);
    this.detail = output(1);
    this.time = output(2) < 0 ? undefined : output(2);
    this.#guards.announceChanges();
    return action as (typeof Action)[keyof typeof Action];
  }

  get moment(): NonNullable<(typeof MOMENTS)[number]> {
    return MOMENTS[this.subject] ?? "success";
  }

  get source(): WaitSource | undefined {
    return this.#core.sources[this.detail];
  }

  // The clock is the caller's code, so each event reads it before anything is put in the registers.
  handle(event: (typeof Event)[keyof typeof Event], attempt = 0): void {
    const now = this.#clock.now();
    this.#core.wasm.call_handle(this.#load(), this.#lend, event, attempt, now);
    this.#guards.announceChanges();
  }

  failed(attempt: number, found: Found, choice: Choice): void {
    const now = this.#clock.now();
    checked(() => this.#core.wasm.call_failed(this.#load(), this.#lend, attempt, found, choice, now));
    this.#guards.announceChanges();
  }

  settled(attempt: number, cost: Cost): void {
    const [amounts, now] = [typeof cost === "object" ? { ...cost } : cost, this.#clock.now()];
    checked(() => this.#core.wasm.call_settled(this.#load(), this.#lend, attempt, amounts, now));
  }

  reported(attempt: number, headers: [string, string][]): void {
    const now = this.#clock.now();
    this.#core.wasm.call_reported(this.#load(), this.#lend, attempt, { headers }, now, Date.now());
  }

  answered(answer: string | undefined): void {
    const now = this.#clock.now();
    this.#core.wasm.call_answered(this.#load(), this.#lend, answer, now);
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
    hasUnsafeInner: boolean,
    seed?: bigint,
  ): void {
    this.#load();
    this.#core.wasm.call_prepare(declared, byMethod, hasKey, nested, hasUnsafeInner, seed);
  }

  report(): Report {
    this.#load();
    const [reason, kind, attempts, elapsed, retryAfter, index] = this.#core.wasm.call_report();
    const report = { reason, kind, attempts, elapsed, retryAfter };
    return this.#lend ? { ...report, target: this.#guards.seats[index]?.name } : report;
  }

  gaveUpRetrying(): boolean {
    this.#load();
    return this.#core.wasm.call_gave_up_retrying();
  }

  forbidsRepeat(keyOutlivesCall: boolean): boolean {
    this.#load();
    return this.#core.wasm.call_forbids_repeat(keyOutlivesCall);
  }

  isNewWork(): boolean {
    this.#load();
    return this.#core.wasm.call_is_new_work();
  }

  /** Says that the call is over, so that its state need not be kept. */
  close(): void {
    this.#core.call.forget(this.#cell);
  }

  /** Gives the number of targets, or without any, which objects have been lent. */
  #load(): number {
    this.#core.policy.load(this.#rules.cell);
    this.#core.call.load(this.#cell);
    return this.#lend ? this.#guards.seats.length : this.#guards.lend(0);
  }
}
