// The one driver of the core's call machine. It carries out each action, and reports what came of it. `retry`,
// `retryStream`, `retryEach` and `createFetch` are its users.

import { afterAbort, orAbort, throwIfAborted } from "../base/abort.js";
import type { Caps } from "../base/caps.js";
import type { Clock } from "../base/clock.js";
import type { Ending, Hazard, Report } from "../base/ending.js";
import { defaultClock, systemClock } from "../base/timers.js";
import { examine } from "../classify/classify.js";
import type { TargetEntry } from "../limits/targets.js";
import { seedOf } from "../policy/checks.js";
import { compileRules, type Rules, withRules } from "../policy/rules.js";
import { registry, type Scope } from "../registry.js";
import type { Repeat } from "../wasm/instance.js";
import type { Adapter } from "./adapter.js";
import { type Cost, LazyAttempt } from "./attempt.js";
import { CallEvents, type Last, type Subject } from "./call-events.js";
import { Delivery } from "./delivery.js";
import { Flight, type Owner } from "./flight.js";
import { Judge } from "./judge.js";
import type { KeyedRequest } from "./ledger.js";
import { type LimitedCall, limitsOf } from "./limits.js";
import { Action, Event, Machine } from "./machine.js";
import { type NestedCall, Nesting } from "./nesting.js";
import type { BatchMember, LoopOptions } from "./options.js";
import { live, newRun, newScope, ownScope } from "./scopes.js";
import { firstToEnd } from "./waiting.js";

/** Node's timers count whole milliseconds and can fire up to one early, which a server's wait must not. */
export const TIMER_ERROR = 1;

type Operation<Result> = (attempt: LazyAttempt) => Result | PromiseLike<Result>;

/** A first attempt that was made without the loop. */
interface Beginning {
  readonly start: number;
  readonly scope: Scope;
  readonly unseenDoubts: number;
}

function underCaps(rules: Rules): Rules {
  const cap = (each: Rules, caps: Caps) =>
    compileRules(() => withRules(each).policy_capped(caps.maxAttempts, caps.maxWait));
  return registry.caps?.()?.reduce(cap, rules) ?? rules;
}

export class Loop<Result, Fallback> implements NestedCall, Owner, Subject {
  readonly signal: AbortSignal | undefined;
  readonly #operation: Operation<Result>;
  readonly #options: LoopOptions<Result, Fallback>;
  readonly #rules: Rules;
  readonly #adapter: Adapter<Result> | undefined;
  readonly #clock: Clock;
  readonly #machine: Machine;
  /** The same machine, if the call has shared objects. */
  readonly #limited: LimitedCall | undefined;
  readonly #events: CallEvents;
  readonly #judge: Judge<Result>;
  readonly #nesting: Nesting;
  /** The call's first attempt, which holds its key. */
  #first: LazyAttempt | undefined;
  #isSeeded = false;
  #hasSucceeded = false;
  #flights: Flight<Result>[] = [];
  /** The attempt that ended last, until the run has moved on from it. */
  #ended: Flight<Result> | undefined;
  /** Hooks, and responses that are being freed, which run beside the next wait. */
  #background: unknown[] = [];
  /** What the caller's signal or the caller's own code threw. */
  #cancellation: Last | undefined;

  constructor(
    operation: Operation<Result>,
    options: LoopOptions<Result, Fallback>,
    rules: Rules,
    adapter?: Adapter<Result>,
    begun?: Beginning,
  ) {
    this.signal = options.signal ?? undefined;
    this.#operation = operation;
    this.#options = options;
    this.#rules = rules;
    this.#adapter = adapter;
    this.#clock = options.clock ?? defaultClock();
    const run = begun?.scope.run ?? newRun(adapter?.http ? adapter.http.scope : ownScope(), options.idempotent);
    this.#nesting = new Nesting(run, options.nested != null, this, begun?.unseenDoubts ?? registry.unseenDoubts);
    const [start, maxPause] = [begun?.start ?? this.#clock.now(), options.batch?.maxPause];
    const setup = { rules: underCaps(rules), clock: this.#clock, start, maxPause };
    this.#limited = limitsOf(options)?.newCall(
      setup,
      options,
      run.outer && ((isUsed) => this.#nesting.takeOver(isUsed)),
    );
    this.#machine = this.#limited ?? new Machine(setup);
    this.#events = new CallEvents(options, this);
    this.#judge = new Judge(this.#machine, this.#events, options, adapter, this.#nesting, () => this.#prepare());
    if (run.outer) this.#joinOuterRuns();
  }

  /** Shows the call to the runs around it, and stops it if it could repeat what another of their attempts does. */
  #joinOuterRuns(): void {
    const isWithheld = this.#adapter?.http?.entry === "withheld";
    if (isWithheld || this.request?.isInDoubt) this.#machine.inheritDoubt();
    if (isWithheld || (this.#nesting.isSuperseded && this.#repeat() === "unsafe")) {
      this.#describe(undefined);
      this.#machine.handle(Event.Withheld);
    }
    this.#nesting.open();
  }

  get name(): string | undefined {
    return this.#adapter ? this.#adapter.name : this.#operation.name || undefined;
  }

  /** A function that is made anew on each attempt of an outer run still has the same text, so that tells it from others. */
  get layer(): string {
    const identity = this.#adapter?.identity() ?? Function.prototype.toString.call(this.#operation);
    return `${this.#rules.fingerprint} ${this.#options.name ?? this.name} ${identity}`;
  }

  get index(): number | undefined {
    return this.#options.batch?.index;
  }

  get isRequest(): boolean {
    return this.#adapter?.http !== undefined;
  }

  get onlyReads(): boolean {
    if (this.#isTake) return true;
    return this.#options.idempotent !== false && this.#adapter?.http?.onlyReads === true;
  }

  get #isTake(): boolean {
    return this.#options.maxWait !== undefined;
  }

  get request(): KeyedRequest | undefined {
    const entry = this.#adapter?.http?.entry;
    return entry === "withheld" ? undefined : entry;
  }

  get targets(): readonly TargetEntry[] {
    return this.#limited?.targets ?? [];
  }

  get lastError(): unknown {
    return this.#judge.last?.threw ? this.#judge.last.value : undefined;
  }

  /** Why the runs around this call must not make it again. Their ledgers keep the key of a request that they can compare. */
  hazard(): Hazard | undefined {
    return this.#hazard(this.request?.digest !== undefined);
  }

  doubt(): Pick<Ending, "hazard" | "wasSeen"> {
    const hazard = this.#hazard(false) ?? (this.#nesting.wouldLoseKey ? "key" : undefined);
    return { hazard, wasSeen: live(this.#nesting.run.outer) !== undefined };
  }

  #hazard(isKeyRecorded: boolean): Hazard | undefined {
    const { key, entry } = this.#adapter?.http ?? {};
    if (entry === "withheld") return "key";
    const keepsKey =
      key === "generated" ? isKeyRecorded : key === "own" || typeof this.#options.idempotencyKey === "string";
    const repeat = this.#repeat();
    if (repeat === "safe" || (repeat === "needs-key" && keepsKey)) return undefined;
    return repeat === "needs-key" && key === "generated" ? "key" : (this.#nesting.inside(false).hazard ?? "doubt");
  }

  #repeat(): Repeat {
    this.#describe(undefined);
    return this.#machine.status().repeat;
  }

  /** Gives the core the facts that it needs only after a failure or for a hedge, such as the seed. */
  #prepare(): void {
    throwIfAborted(this.signal);
    this.#describe(this.#isSeeded ? undefined : seedOf(this.#options.seed));
    this.#isSeeded = true;
  }

  #describe(seed: bigint | undefined): void {
    const [http, first] = [this.#adapter?.http, this.#first];
    const hasKey = http ? http.key !== undefined : first !== undefined && LazyAttempt.hasKey(first);
    const [declared, isAccepted] = [this.#options.idempotent ?? undefined, http?.isAccepted === true];
    this.#machine.prepare(declared, http?.isIdempotentByMethod, hasKey, this.#nesting.isMarked, isAccepted, seed);
    this.#lookInside();
  }

  #lookInside(): void {
    this.#machine.setInside(this.#nesting.inside(!this.isRequest), this.#options.idempotent ?? undefined);
  }

  /** Takes over from a first attempt that was made without the loop, and failed. */
  runAfter(first: LazyAttempt, scope: Scope, outcome: Promise<Result>): Promise<Result | Fallback> {
    this.#machine.poll();
    this.#first = first;
    const flight = new Flight<Result>(this, scope, () => first, undefined, false);
    flight.outcome = outcome;
    this.#flights = [flight];
    return this.run();
  }

  async run(): Promise<Result | Fallback> {
    const [machine, judge, signal] = [this.#machine, this.#judge, this.signal];
    const unlisten =
      signal && afterAbort(signal, () => this.#flights.forEach((flight) => void flight.interrupt(signal.reason)));
    try {
      if (signal?.aborted) this.#cancel(signal.reason);
      for (;;) {
        // Work that a failed attempt left running may have come into doubt during any wait.
        if (this.#isSeeded) this.#lookInside();
        const action = this.#advance();
        if (action === Action.Return || action === Action.Deliver)
          return this.#background.length > 0 ? await this.#handOverLater(action) : this.#handOver(action);
        if (action === Action.GiveUp) return await this.#giveUp();
        if (action === Action.Raise) throw this.#raised();
        try {
          if (action === Action.Sleep) await this.#sleep();
          else if (action === Action.Ask) await this.#limited?.ask(this.#options.logger ?? undefined, signal);
          else if (action === Action.Hold) await this.#hold();
          else if (action === Action.Notify) await orAbort(Promise.all(this.#background.splice(0)), signal);
          else {
            const alone = this.#flights.length === 1 && machine.time === undefined;
            const flight = alone ? this.#flights[0] : await firstToEnd(this.#flights, this.#clock, machine.time);
            if (flight === undefined) {
              this.#prepare();
              if (this.#options.batch) machine.handle(Event.Released, this.#options.batch.hedge());
              else machine.handle(Event.Slept);
              continue;
            }
            // The outcome is awaited here, and in no helper, so that an error's stack reaches the caller.
            let [value, threw]: [unknown, boolean] = [undefined, false];
            try {
              value = await flight.outcome;
            } catch (error) {
              [value, threw] = [error, true];
            }
            flight.land();
            this.#ended?.leave();
            this.#ended = flight;
            const judging = threw
              ? judge.error(flight, value)
              : judge.result(flight, value as Result, this.#flights.length > 1);
            if (judging) await judging;
            if (threw || !this.#adapter?.isStream(value as Result)) this.#take(flight.attempt.attempt);
          }
        } catch (error) {
          this.#cancel(error);
        }
      }
    } finally {
      if (this.#limited?.isOver === false && !this.#hasSucceeded) {
        // Only an overflow of the stack ends a call half way, and after an await the stack is empty.
        await undefined;
        this.#limited.forfeit();
      }
      unlisten?.();
      if (!this.#hasSucceeded && !judge.holdsResult) this.#ended?.leave();
      this.#nesting.close(this.#hasSucceeded, !this.#hasSucceeded && machine.status().report.mayHaveTakenEffect);
    }
  }

  /** Carries out the actions that need no waiting, and gives the first that does, or that ends the call. */
  #advance(): number {
    const machine = this.#machine;
    for (;;) {
      const action = machine.poll();
      if (action === Action.StartNewWork) this.#nesting.beginNewWork();
      if (action === Action.Start || action === Action.StartNewWork)
        this.#start(machine.subject, machine.detail, machine.time);
      else if (action === Action.Abort) this.#abort(machine.subject);
      else if (action === Action.Tell || action === Action.Wake) this.#limited?.passOn(action);
      else if (action !== Action.Notify || this.#notify()) return action;
    }
  }

  #start(number: number, target: number, timeout: number | undefined): void {
    const { idempotencyKey, hedger } = this.#options;
    const key = this.#first ?? (typeof idempotencyKey === "string" ? idempotencyKey : undefined);
    const isAbortable = timeout !== undefined || hedger != null || this.#adapter?.streams === true;
    const { run } = this.#nesting;
    run.passed = undefined;
    this.#options.batch?.begin();
    const flight = new Flight<Result>(
      this,
      newScope(run),
      (control) => new LazyAttempt(number, key, control),
      this.#limited?.targets[target]?.target,
      isAbortable,
    );
    this.#first ??= flight.attempt;
    flight.previous = this.#judge.last;
    if (!this.isRequest && this.#limited?.grantsPermits) {
      flight.scope.handBack = (isUsed) => this.#limited?.handBack(number, target, isUsed);
    }
    this.#flights.push(flight);
    flight.start(this.#operation, timeout);
  }

  #abort(number: number): void {
    const reason = this.#cancellation?.value ?? new DOMException("The attempt is no longer needed", "AbortError");
    this.#take(number)?.abort(reason, (result) => this.#adapter?.discard(result));
  }

  #take(number: number): Flight<Result> | undefined {
    const index = this.#flights.findIndex(({ attempt }) => attempt.attempt === number);
    const [flight] = index < 0 ? [] : this.#flights.splice(index, 1);
    if (flight) flight.scope.handBack = undefined;
    return flight;
  }

  /** Says whether the hook must be awaited now, since no sleep follows on the way to another target. */
  #notify(): boolean {
    const [machine, http] = [this.#machine, this.#adapter?.http];
    const { moment, time } = machine;
    if (moment === "give-up") this.#judge.attachReport();
    const last = this.#judge.last;
    if (moment === "retry") this.#moveOn();
    else if (moment === "success" || moment === "recovery") this.#nesting.noteSuccess();
    const frees = moment === "retry" && last?.threw === false;
    const hook = this.#events.notify(machine, last);
    if (hook) this.#background.push(hook);
    if (frees && http) this.#background.push(http.release(last.value as Result));
    return moment === "retry" && time === 0 && this.#background.length > 0;
  }

  /** An abort would also end a body, so an attempt that holds one is left only when the next has ended. */
  #moveOn(): void {
    this.#nesting.mark(this.#judge.last?.chain ?? []);
    if (!this.#judge.holdsResult) this.#ended?.leave();
  }

  async #sleep(): Promise<void> {
    const [machine, clock, signal] = [this.#machine, this.#clock, this.signal];
    const delay = (machine.time ?? 0) + (clock === systemClock && machine.source === "server" ? TIMER_ERROR : 0);
    throwIfAborted(this.signal);
    const inQueue = machine.subject < 0 ? undefined : this.#limited?.sleepInQueue(clock, delay, signal);
    const sleep = inQueue ?? clock.sleep(delay, signal);
    const background = this.#background.splice(0);
    const woken = await orAbort<unknown>(
      background.length > 0 ? Promise.all([sleep, ...background]).then(([first]) => first) : sleep,
      signal,
    );
    throwIfAborted(this.signal);
    machine.handle(inQueue && woken === true ? Event.Woken : Event.Slept);
  }

  async #hold(): Promise<void> {
    const held = (this.#options.batch as BatchMember).hold(this.#machine);
    const [verdict] = await orAbort(Promise.all([held, ...this.#background.splice(0)]), this.signal);
    throwIfAborted(this.signal);
    this.#moveOn();
    this.#machine.handle(Event.Released, verdict);
  }

  /** Tells the hooks that this call's failure pauses its batch. */
  announcePause(wait: number): void {
    void this.#events.notify(this.#machine, this.#judge.last, { moment: "wait", time: wait, source: "batch" });
  }

  /** How a call in a batch has ended. */
  get ending(): { hasSucceeded: boolean; report: Report } {
    return { hasSucceeded: this.#hasSucceeded, report: this.#events.report(this.#machine.status()) };
  }

  settle(attempt: number, cost: Cost): void {
    if (this.#isFlying(attempt) || this.#isTake) this.#limited?.settle(attempt, cost);
  }

  observe(attempt: number, headers: object): void {
    if (this.#isFlying(attempt)) this.#limited?.observe(attempt, headers);
  }

  #isFlying(attempt: number): boolean {
    return this.#flights.some((flight) => flight.attempt.attempt === attempt);
  }

  /** Ends the call after an abort, or after the caller's own predicate threw. */
  #cancel(error: unknown): void {
    const isAbort = this.signal?.aborted === true && error === this.signal.reason;
    const timedOut = isAbort && (error as Error | undefined)?.name === "TimeoutError";
    this.#cancellation = { value: error, threw: !isAbort };
    this.#describe(undefined);
    this.#machine.handle(timedOut ? Event.Expired : Event.Cancelled);
    if (this.#judge.last?.threw === false) this.#adapter?.discard(this.#judge.last.value as Result);
  }

  #raised(): unknown {
    const cancellation = this.#cancellation;
    // A predicate's error is not the call's, and gets no report.
    if (cancellation?.threw) return cancellation.value;
    const last = cancellation ?? this.#judge.last ?? { value: undefined, threw: true };
    this.#events.attachReport(this.#machine.status(), last);
    return last.value;
  }

  async #giveUp(): Promise<Result | Fallback> {
    const [{ fallback }, last] = [this.#options, this.#judge.last];
    const report = this.#events.report(this.#machine.status());
    try {
      if (this.#background.length > 0) await orAbort(Promise.all(this.#background), this.signal);
    } catch (reason) {
      this.#cancel(reason);
      throw this.#raised();
    }
    if (fallback) return fallback(last?.value, report);
    if (last?.threw) throw last.value;
    return last?.value as Result;
  }

  /** An abort while `onSuccess` is at work keeps the result. */
  async #handOverLater(action: number): Promise<Result> {
    await Promise.allSettled([orAbort(Promise.all(this.#background.splice(0)), this.signal)]);
    return this.#handOver(action);
  }

  #handOver(action: number): Result {
    const [result, flight] = [this.#judge.last?.value as Result, this.#flights[0]];
    this.#hasSucceeded = true;
    if (action === Action.Return || flight === undefined) {
      if (!this.#options.batch && !this.#isTake) this.#machine.close();
      return result;
    }
    const close = (reason: unknown): void => flight.abort(reason, (each) => this.#adapter?.discard(each));
    this.#adapter?.deliver(result, new Delivery(close, this.signal, (ending) => this.#endStream(flight, ending)));
    return result;
  }

  /** Tells the machine how a delivered stream ended, and carries out what follows. */
  async #endStream(flight: Flight<Result>, ending: { error: unknown; stalled: boolean } | undefined): Promise<void> {
    const [machine, number] = [this.#machine, flight.attempt.attempt];
    this.#take(number);
    if (ending) this.#describe(undefined);
    this.#judge.last = ending && { value: ending.error, threw: true };
    if (ending === undefined) machine.handle(Event.Succeeded, number);
    else if (this.signal?.aborted) this.#cancel(ending.error);
    else if (ending.stalled) machine.handle(Event.TimedOut, number);
    else machine.failed(number, examine(ending.error).found, "absent");
    if (ending && !this.signal?.aborted) this.#events.noteFailure(machine, this.#judge.last);
    if (this.#advance() === Action.Raise) this.#raised();
    await Promise.all(this.#background.splice(0));
  }
}
