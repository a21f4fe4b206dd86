// The one driver of the core's call machine. It carries out each action, and reports what came of it. `retry`,
// `retryStream` and `createFetch` are its users.
import { choose } from "../classify/choose.js";
import { type Examination, examine, examineWithBody } from "../classify/classify.js";
import { headerPairs } from "../classify/describe.js";
import { RetryError } from "../errors.js";
import type { Clock } from "../policy/clock.js";
import { compileRules, type Rules, withRules } from "../policy/rules.js";
import { Guards } from "../protection/guards.js";
import { registry } from "../registry.js";
import type { Caps } from "../testing.js";
import { core } from "../wasm/instance.js";
import { afterAbort, orAbort } from "./abort.js";
import type { Adapter } from "./adapter.js";
import { type Cost, LazyAttempt } from "./attempt.js";
import { seedOf } from "./checks.js";
import { Delivery } from "./delivery.js";
import { Flight, type Owner } from "./flight.js";
import { Action, Event, Machine } from "./machine.js";
import type { LoopOptions } from "./options.js";
import { defaultClock, systemClock } from "./timers.js";
import { firstToEnd, Place } from "./waiting.js";
import { type Last, type Subject, Witness } from "./witness.js";

/** Node's timers count whole milliseconds and can fire up to one early, which a server's wait must not. */
const TIMER_ERROR = 1;

type Operation<Result> = (attempt: LazyAttempt) => Result | PromiseLike<Result>;

function underCaps(rules: Rules): Rules {
  const cap = (each: Rules, caps: Caps) =>
    compileRules(() => withRules(each).policy_capped(caps.maxAttempts, caps.maxWait));
  return registry.caps?.()?.reduce(cap, rules) ?? rules;
}

export class Loop<Result, Fallback> implements Owner, Subject {
  readonly signal: AbortSignal | undefined;
  readonly #operation: Operation<Result>;
  readonly #options: LoopOptions<Result, Fallback>;
  readonly #rules: Rules;
  readonly #adapter: Adapter<Result> | undefined;
  readonly #clock: Clock;
  readonly #guards: Guards;
  readonly #machine: Machine;
  readonly #witness: Witness;
  #flights: Flight<Result>[] = [];
  #first: LazyAttempt | undefined;
  #last: Last | undefined;
  #place: Place | undefined;
  /** Hooks, and responses that are being freed, which run beside the next wait. */
  #chores: unknown[] = [];
  #isSeeded = false;
  /** What the caller's signal or the caller's own code threw. */
  #cancellation: Last | undefined;

  /** `start` is when a first attempt began that was made without the loop. */
  constructor(
    operation: Operation<Result>,
    options: LoopOptions<Result, Fallback>,
    rules: Rules,
    adapter?: Adapter<Result>,
    start?: number,
  ) {
    this.signal = options.signal ?? undefined;
    this.#operation = operation;
    this.#options = options;
    this.#rules = rules;
    this.#adapter = adapter;
    this.#clock = options.clock ?? defaultClock();
    this.#guards = new Guards(options, this.#clock);
    this.#machine = new Machine(
      underCaps(rules),
      this.#guards,
      this.#clock,
      start ?? this.#clock.now(),
      options.cost ?? undefined,
    );
    this.#witness = new Witness(options, this);
  }

  get name(): string | undefined {
    return this.#adapter ? this.#adapter.name : this.#operation.name || undefined;
  }

  /** A function that is made anew on each attempt of an outer run still has the same text, so that tells it from others. */
  get layer(): string {
    const identity = this.#adapter?.identity() ?? Function.prototype.toString.call(this.#operation);
    return `${this.#rules.fingerprint} ${this.#options.name ?? this.name} ${identity}`;
  }

  get showsResults(): boolean {
    return this.#adapter?.http !== undefined;
  }

  get lastError(): unknown {
    return this.#last?.threw ? this.#last.value : undefined;
  }

  /** Takes over from a first attempt that was made without the loop, and threw. */
  runAfter(first: LazyAttempt, error: unknown): Promise<Result | Fallback> {
    this.#machine.poll();
    this.#first = first;
    const flight = new Flight<Result>(this, 1, first, undefined, false);
    flight.outcome = Promise.reject(error);
    this.#flights = [flight];
    return this.run();
  }

  async run(): Promise<Result | Fallback> {
    const [machine, signal] = [this.#machine, this.signal];
    const unlisten =
      signal && afterAbort(signal, () => this.#flights.forEach((flight) => void flight.interrupt(signal.reason)));
    try {
      if (signal?.aborted) this.#cancel(signal.reason);
      for (;;) {
        const action = this.#nextWait();
        if (action === Action.Return || action === Action.Deliver)
          return this.#chores.length > 0 ? await this.#handOverLater(action) : this.#handOver(action);
        if (action === Action.GiveUp) return await this.#giveUp();
        if (action === Action.Raise) throw this.#raised();
        try {
          if (action === Action.Sleep) await this.#sleep();
          else if (action === Action.Ask) await this.#consult();
          else {
            const alone = this.#flights.length === 1 && machine.time === undefined;
            const flight = alone ? this.#flights[0] : await firstToEnd(this.#flights, this.#clock, machine.time);
            if (flight === undefined) {
              this.#prepare();
              machine.handle(Event.Slept);
              continue;
            }

            try {
              this.#last = { value: await flight.outcome, threw: false };
            } catch (error) {
              this.#last = { value: error, threw: true };
            }
            flight.land();
            const judging = this.#last.threw
              ? this.#judgeError(flight, this.#last.value)
              : this.#judgeResult(flight, this.#last.value as Result);
            if (judging) await judging;
          }
        } catch (error) {
          this.#cancel(error);
        }
      }
    } finally {
      unlisten?.();
      this.#witness.close();
    }
  }

  /** Carries out the actions that need no waiting, and gives the first that does, or that ends the call. */
  #nextWait(): number {
    const machine = this.#machine;
    for (;;) {
      const action = machine.poll();
      if (action === Action.Start) this.#start(machine.subject, machine.detail, machine.time);
      else if (action === Action.Abort) this.#abort(machine.subject);
      else if (action === Action.Notify) this.#notify();
      else if (action === Action.Tell) this.#ask();
      else if (action === Action.Wake) {
        this.#place?.leave();
        this.#guards.lineOf(machine.detail)?.wakeFirst();
      } else return action;
    }
  }

  #start(number: number, target: number, timeout: number | undefined): void {
    const { idempotencyKey, hedger } = this.#options;
    const key = this.#first ?? (typeof idempotencyKey === "string" ? idempotencyKey : undefined);
    const isAbortable = timeout !== undefined || hedger != null || this.#adapter?.streams === true;
    const flight = new Flight<Result>(this, number, key, this.#guards.seats[target]?.target, isAbortable);
    this.#first ??= flight.attempt;
    this.#flights.push(flight);
    flight.start((attempt) => this.#witness.within(() => this.#operation.call(undefined, attempt)), timeout);
  }

  #abort(number: number): void {
    const reason = this.#cancellation?.value ?? new DOMException("The attempt is no longer needed", "AbortError");
    this.#take(number)?.abort(reason, (result) => this.#adapter?.discard(result));
  }

  #take(number: number): Flight<Result> | undefined {
    const index = this.#flights.findIndex(({ attempt }) => attempt.attempt === number);
    return index < 0 ? undefined : this.#flights.splice(index, 1)[0];
  }

  #notify(): void {
    const [machine, http] = [this.#machine, this.#adapter?.http];
    if (machine.moment === "give-up") this.#sign();
    const last = this.#last;
    const frees = machine.moment === "retry" && last?.threw === false;
    const hook = this.#witness.notify(machine, last);
    if (hook) this.#chores.push(hook);
    if (frees && http) this.#chores.push(http.release(last.value as Result));
  }

  #ask(): Promise<string | undefined> | undefined {
    return this.#guards.fleets[this.#machine.subject - 1]?.ask(
      this.#machine.question(),
      this.#options.logger ?? undefined,
    );
  }

  /** A cancelled call still waits for the answer, which may bring a place that it must give back. */
  async #consult(): Promise<void> {
    this.#machine.answered(await this.#ask());
    this.#throwIfAborted();
  }

  async #sleep(): Promise<void> {
    const [machine, clock, signal] = [this.#machine, this.#clock, this.signal];
    const delay = (machine.time ?? 0) + (clock === systemClock && machine.source === "server" ? TIMER_ERROR : 0);
    const line = machine.subject < 0 ? undefined : this.#guards.lineOf(machine.subject);
    this.#throwIfAborted();
    this.#place ??= line && new Place();
    const sleep = line ? this.#place?.sleep(line, clock, delay, signal) : clock.sleep(delay, signal);
    const chores = this.#chores.splice(0);
    const woken = await orAbort<unknown>(
      chores.length > 0 ? Promise.all([sleep, ...chores]).then(([first]) => first) : sleep,
      signal,
    );
    this.#throwIfAborted();
    machine.handle(line && woken === true ? Event.Woken : Event.Slept);
  }

  settle(attempt: number, cost: Cost): void {
    if (!this.#flights.some((flight) => flight.attempt.attempt === attempt)) return;
    this.#machine.settled(attempt, cost);
    this.#guards.wakeLines();
  }

  /** Gives a promise only if there is something to wait for, since a success should cost little. */
  #judgeResult(flight: Flight<Result>, result: Result): Promise<void> | undefined {
    const [http, { until, pacer }] = [this.#adapter?.http, this.#options];
    LazyAttempt.keepSignalWith(flight.attempt, result);
    if (http && pacer) this.#machine.reported(flight.attempt.attempt, headerPairs(http.headers(result)));
    if (http?.isFailure(result)) return this.#judgeReply(flight, result);
    if (this.#adapter?.isStream(result)) return void this.#machine.handle(Event.Content, flight.attempt.attempt);
    if (until) return this.#judgeByUntil(flight, result, until);
    return void this.#conclude(flight, Event.Succeeded);
  }

  async #judgeByUntil(
    flight: Flight<Result>,
    result: Result,
    until: (result: Result) => boolean | PromiseLike<boolean>,
  ): Promise<void> {
    const http = this.#adapter?.http;
    if (await orAbort(http ? http.lend(result, until) : until(result), this.signal))
      return this.#conclude(flight, Event.Succeeded);
    this.#last = { value: result, threw: false, chain: [result] };
    this.#prepare();
    this.#conclude(flight, Event.NotYet);
  }

  async #judgeReply(flight: Flight<Result>, reply: Result): Promise<void> {
    const http = this.#adapter?.http;
    if (!http) return;
    await this.#fail(flight, await orAbort(http.examine(reply), this.signal), (rule) => http.lend(reply, rule));
    // The hedge beside it is still in flight, so no hook and no caller will see this reply.
    if (this.#flights.length > 0) this.#adapter?.discard(reply);
  }

  async #judgeError(flight: Flight<Result>, error: unknown): Promise<void> {
    this.#throwIfAborted();
    if (!flight.timedOut) {
      const examined = examineWithBody(error);
      const read = examined instanceof Promise ? await orAbort(examined, this.signal) : examined;
      return this.#fail(flight, read, (rule) => rule(error));
    }
    flight.abort(error, (result) => this.#adapter?.discard(result));
    this.#prepare();
    this.#conclude(flight, Event.TimedOut);
  }

  async #fail(
    flight: Flight<Result>,
    { found, status, chain }: Examination,
    ask: Parameters<typeof choose>[2],
  ): Promise<void> {
    const [{ on }, { wasm }] = [this.#options, core()];
    this.#last = this.#last && { ...this.#last, status, chain };
    const choice = on && wasm.wants_choice(found) ? await orAbort(choose(on, found, ask), this.signal) : "absent";
    this.#prepare();
    const redirected = this.#adapter?.http?.wasRedirected(flight.attempt);
    this.#machine.failed(flight.attempt.attempt, redirected ? wasm.with_doubt(found) : found, choice);
    this.#take(flight.attempt.attempt);
  }

  #conclude(flight: Flight<Result>, event: (typeof Event)[keyof typeof Event]): void {
    this.#machine.handle(event, flight.attempt.attempt);
    this.#take(flight.attempt.attempt);
  }

  /** Tells the core what only a failure or a hedge makes it worth finding out. */
  #prepare(): void {
    this.#throwIfAborted();
    const [http, { idempotent, seed }] = [this.#adapter?.http, this.#options];
    const hasKey = http?.hasKey ?? (this.#first !== undefined && LazyAttempt.hasKey(this.#first));
    const isNested = this.#witness.isNested;
    this.#machine.prepare(
      idempotent ?? undefined,
      http?.isIdempotentByMethod,
      hasKey,
      isNested,
      this.#isSeeded ? undefined : seedOf(seed),
    );
    this.#isSeeded = true;
  }

  /** Ends the call after an abort, or after the caller's own predicate threw. */
  #cancel(error: unknown): void {
    const isAbort = this.signal?.aborted === true && error === this.signal.reason;
    const timedOut = isAbort && (error as Error | undefined)?.name === "TimeoutError";
    this.#cancellation = { value: error, threw: !isAbort };
    this.#machine.handle(timedOut ? Event.Expired : Event.Cancelled);
    if (this.#last?.threw === false) this.#adapter?.discard(this.#last.value as Result);
  }

  #raised(): unknown {
    const cancellation = this.#cancellation;
    // A predicate's error is not the call's, and gets no report.
    if (cancellation?.threw) return cancellation.value;
    const last = cancellation ?? this.#last ?? { value: undefined, threw: true };
    this.#witness.sign(this.#machine, last);
    return last.value;
  }

  /** Puts the report on the last error or reply. A call that has neither gets an error of its own. */
  #sign(): void {
    const [http, last] = [this.#adapter?.http, this.#last];
    if (!last?.threw && !(http && last)) {
      const { attempts, reason = "cancelled" } = this.#machine.report();
      const what = attempts > 0 ? `until turned down ${attempts} results` : "no attempt was made";
      this.#last = {
        ...last,
        value: new RetryError(reason, `${what}, and the run stopped (${reason})`, last?.value),
        threw: true,
      };
    }
    // An SDK that turns a reply into an error of its own usually keeps the headers.
    if (this.#last)
      this.#witness.sign(this.#machine, this.#last, this.#last.threw || http?.headers(this.#last.value as Result));
  }

  async #giveUp(): Promise<Result | Fallback> {
    const [{ fallback }, last, report] = [this.#options, this.#last, this.#machine.report()];
    try {
      if (this.#chores.length > 0) await orAbort(Promise.all(this.#chores), this.signal);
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
    await Promise.allSettled([orAbort(Promise.all(this.#chores.splice(0)), this.signal)]);
    return this.#handOver(action);
  }

  #handOver(action: number): Result {
    const [result, flight] = [this.#last?.value as Result, this.#flights[0]];
    if (action === Action.Return || flight === undefined) {
      this.#machine.close();
      return result;
    }
    const close = (reason: unknown): void => flight.abort(reason, (each) => this.#adapter?.discard(each));
    this.#adapter?.deliver(
      result,
      new Delivery(this.#machine.time, this.signal, close, (ending) => this.#endStream(flight, ending)),
    );
    return result;
  }

  /** Tells the machine how a delivered stream ended, and carries out what follows. */
  async #endStream(flight: Flight<Result>, ending: { error: unknown; stalled: boolean } | undefined): Promise<void> {
    const [machine, number] = [this.#machine, flight.attempt.attempt];
    this.#flights = [];
    this.#last = ending && { value: ending.error, threw: true };
    if (ending === undefined) machine.handle(Event.Succeeded, number);
    else if (this.signal?.aborted) this.#cancel(ending.error);
    else if (ending.stalled) machine.handle(Event.TimedOut, number);
    else machine.failed(number, examine(ending.error).found, "absent");
    if (this.#nextWait() === Action.Raise) this.#raised();
    await Promise.all(this.#chores.splice(0));
  }

  #throwIfAborted(): void {
    if (this.signal?.aborted) throw this.signal.reason;
  }
}
