// The machine of a call with shared objects, and the actions that only such a call has.

import { loader } from "#loader";
import { orAbort, throwIfAborted } from "../base/abort.js";
import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import { systemClock } from "../base/timers.js";
import type { Cost } from "../call/attempt.js";
import type { IsUsed, LimitedCall, Terms } from "../call/limits.js";
import { Action, type ActionNumber, Event, Machine, type Setup } from "../call/machine.js";
import { sleepUnless } from "../call/waiting.js";
import { headerPairs, toJson } from "../classify/describe.js";
import { checked } from "../errors.js";
import type { Inheritance } from "../registry.js";
import type { Logger } from "../telemetry/events.js";
import { limitsPart } from "../wasm/limits.js";
import { type Holder, reclaim, watch } from "./holders.js";
import { type Member, ROLES } from "./member.js";
import { sharePeers } from "./news.js";
import { type Lent, Objects } from "./objects.js";
import { QueuedCall } from "./queue.js";
import type { TargetEntry } from "./targets.js";

export class LimitedMachine extends Machine implements LimitedCall, Holder {
  isOver = false;
  readonly #unwatch: (() => void) | undefined;
  readonly #objects: Objects;
  readonly #waiter: QueuedCall;
  /** The objects as they were at the last event. An idle copy for a key may have been forgotten and made anew since. */
  #lent: readonly Lent[];

  constructor(setup: Setup, terms: Terms, takeOver?: (isUsed: IsUsed) => Inheritance | undefined) {
    reclaim();
    const { wasm, inheritance } = limitsPart();
    const objects = new Objects(terms, setup.clock);
    const inherited = takeOver?.((object) => objects.uses(object as Member));
    const [cost, lent] = [terms.cost ? { ...terms.cost } : undefined, objects.resolve()];
    super(setup, wasm);
    this.#objects = objects;
    this.#lent = lent;
    this.#waiter = new QueuedCall(terms.priority ?? undefined, inherited);
    // The core calls this for each target that it looks at. Without targets the objects are lent once, beforehand.
    if (this.targets.length > 0) this.lend = (target) => objects.lend(this.#lent[target] as Lent, this.#waiter);
    if (inherited) inheritance.write(inherited.bytes);
    checked(() => {
      wasm.call_set_terms(cost, inherited !== undefined, this.#waiter.priority);
      if (objects.hasPacer) wasm.call_check_cost(this.load(), this.lend);
      if (terms.maxWait !== undefined) wasm.call_only_take(terms.maxWait, this.load());
    });
    if (loader !== "inline" && objects.grantPermits) this.#unwatch = watch(this);
  }

  get targets(): readonly TargetEntry[] {
    return this.#objects.entries;
  }

  get grantsPermits(): boolean {
    return this.#objects.grantPermits;
  }

  passOn(action: number): void {
    if (action === Action.Tell) this.#objects.tell(this.detail);
    else this.#objects.pacerOf(this.detail)?.queue?.moveUp(this.#waiter);
  }

  /** The reply takes real time whatever the call's clock is. If the call stops waiting, the core takes its question back. */
  async ask(logger: Logger | undefined, signal: AbortSignal | undefined): Promise<void> {
    const { wasm } = limitsPart();
    const { time, detail: target, subject: role } = this;
    const [fleet, pacer] = [this.#objects.member(target, role)?.fleet, this.#objects.pacerOf(target)];
    if (pacer) sharePeers(pacer);
    // The question may have to wait for its turn to be sent, and is dropped if the call has gone on by then.
    let isWanted = true;
    const question = (): string | undefined => {
      const now = isWanted ? this.readClock() : undefined;
      return now === undefined ? undefined : wasm.call_question(now, Date.now(), this.load(), this.lend);
    };
    const replied = fleet?.ask(question, logger)?.then((reply) => ({ reply }));
    const came = replied
      ? await sleepUnless(systemClock, time, Promise.resolve(orAbort(replied, signal))).finally(() => {
          isWanted = false;
        })
      : { reply: undefined };
    throwIfAborted(signal);
    if (came === undefined) return this.handle(Event.Slept);
    const now = this.readClock();
    wasm.call_replied(came.reply, now, this.load(), this.lend);
    this.afterStep();
  }

  sleepInQueue(clock: Clock, delay: number, signal: AbortSignal | undefined): Promise<true | undefined> {
    return this.#waiter.sleep((this.#objects.pacerOf(this.subject) as Member).joinedQueue(), clock, delay, signal);
  }

  handBack(attempt: number, target: number, isUsed: IsUsed): Inheritance | undefined {
    const { wasm } = limitsPart();
    let inheritance: Inheritance | undefined;
    for (const role of ROLES.keys()) {
      const member = this.#objects.member(target, role);
      if (member === undefined || !isUsed(member)) continue;
      const now = this.readClock();
      const isFirst = wasm.call_hand_back(attempt, role, now, this.load(), this.lend);
      const { priority, arrival } = this.#waiter;
      if (member.role === "pacer") inheritance = { priority, arrival, bytes: wasm.call_inheritance(isFirst) };
    }
    this.#passOnNews();
    return inheritance;
  }

  settle(attempt: number, cost: Cost): void {
    const [amounts, now] = [typeof cost === "object" ? { ...cost } : cost, this.readClock()];
    checked(() => limitsPart().wasm.call_settled(attempt, amounts, now, this.load(), this.lend));
    this.#passOnNews();
  }

  observe(attempt: number, headers: object): void {
    if (!this.#objects.hasPacer) return;
    const [reply, unixNow, now] = [toJson({ headers: headerPairs(headers) }), Date.now(), this.readClock()];
    limitsPart().wasm.call_reported(attempt, reply, now, unixNow, this.load(), this.lend);
  }

  renew(): void {
    this.#objects.tellAll();
  }

  forfeit(): void {
    const now = this.readClock();
    limitsPart().wasm.call_forfeit(now, this.load(), this.lend);
    this.#passOnNews();
  }

  /** A settled cost or a permit that was handed back may let another call go, or be news to a fleet. */
  #passOnNews(): void {
    for (;;) {
      this.core.call.load(this.cell);
      const action = limitsPart().wasm.call_next_action();
      if (action === undefined) return;
      this.passOn(this.takeAction(action));
    }
  }

  protected override takeAction(number: number): ActionNumber {
    const action = super.takeAction(number);
    if (action === Action.Return || action === Action.GiveUp || action === Action.Raise) {
      this.isOver = true;
      this.#unwatch?.();
    }
    return action;
  }

  protected override readClock(): number {
    const now = super.readClock();
    this.#lent = this.#objects.resolve();
    return now;
  }

  /** Gives the number of targets, or without any, which objects have been lent. */
  protected override load(): number {
    super.load();
    return this.lend ? this.#lent.length : this.#objects.lend(this.#lent[0] as Lent, this.#waiter);
  }

  protected override afterStep(): void {
    this.#objects.announceChanges();
  }

  protected override nameOfTarget(index: number | undefined): Pick<Report, "target"> | undefined {
    return this.lend && { target: index === undefined ? undefined : this.targets[index]?.name };
  }
}
