// The one retry loop. It does what the core says: call, sleep, stop. `retry` and `createFetch` are its users.
import { orAbort } from "./abort.js";
import { LazyAttempt, Timeout } from "./attempt.js";
import { examine, type Finding, readFailure } from "./classify.js";
import { type Clock, defaultClock, startTimer, systemClock } from "./clock.js";
import { core, type Found } from "./core.js";
import { responseOf, typeNameOf } from "./describe.js";
import { checked, RetryError } from "./errors.js";
import { announce, isHeard, type Moment } from "./events.js";
import { Machine, usesShared } from "./machine.js";
import { closeScope, currentScope, isMarked, layersOf, openScope, type Scope, unmark, within } from "./nesting.js";
import { seedOf } from "./options.js";
import { registry } from "./registry.js";
import { isObject, noteEnding, type Report } from "./report.js";
import type { RunOptions } from "./retry.js";
import type { Rules } from "./rules.js";
import type { Step } from "./run.js";

/** What an adapter adds, for an operation whose results can be failures and hold a connection. */
export interface Adapter<Result> {
  readonly name: string;
  /** Tells apart the services that one adapter calls, so that an outage of one costs the others no attempts. */
  readonly service: string;
  readonly idempotent: boolean;
  /** Whether an earlier request of the last attempt may have been accepted. */
  readonly redirected: boolean;
  isFailure(result: Result): boolean;
  examine(failure: Result): Promise<Finding>;
  /** Lets the caller's predicate look at a result without using it up. */
  lend<T>(result: Result, look: (copy: Result) => T | PromiseLike<T>): Promise<T>;
  /** Frees what a result holds, before a wait. It does not reject. */
  release(result: Result): Promise<void>;
}

type Options<Result, Fallback> = RunOptions<Result, Fallback> & { idempotencyKey?: string | boolean | undefined };
type Wait = Extract<Step, { action: "wait" }>;

type Opening = () => Step | Promise<Step>;

const PARKED = Symbol();
const DONE: Step = { action: "done" };
/** Node's timers count whole milliseconds and can fire up to one early, which a server's wait must not. */
const TIMER_ERROR = 1;

/** Whether a first attempt that succeeds leaves nothing to do, so that the loop can wait for a failure. */
export function isPlain(options: RunOptions<never, unknown>, rules: Rules): boolean {
  return (
    rules.firstTimeout === undefined &&
    (options.signal ?? options.until ?? options.onSuccess ?? options.clock) == null &&
    (options.budget ?? options.breaker ?? options.pacer) == null &&
    (options.logger == null || options.name == null) &&
    registry.openScopes === 0 &&
    registry.virtualClock === undefined
  );
}

export class Loop<Result, Fallback> {
  readonly #operation: (attempt: LazyAttempt) => Result | PromiseLike<Result>;
  readonly #options: Options<Result, Fallback>;
  readonly #rules: Rules;
  readonly #adapter: Adapter<Result> | undefined;
  #clock: Clock = systemClock;
  #start = 0;
  #resolve: ((result: Result | Fallback | Promise<never>) => void) | undefined;
  /** Absent until a failure or a shared object needs it. */
  #machine: Machine | undefined;
  #first: LazyAttempt | undefined;
  #id: string | undefined;
  #scope: Scope | undefined;
  /** What the last attempt threw or returned, with its HTTP status and the layers that gave up on it. */
  #last: unknown;
  #threw = false;
  #status: number | undefined;
  #layers: readonly string[] | undefined;

  constructor(
    operation: (attempt: LazyAttempt) => Result | PromiseLike<Result>,
    options: Options<Result, Fallback>,
    rules: Rules,
    adapter?: Adapter<Result>,
  ) {
    this.#operation = operation;
    this.#options = options;
    this.#rules = rules;
    this.#adapter = adapter;
  }

  run(): Promise<Result | Fallback> {
    this.#clock = this.#options.clock ?? defaultClock();
    return this.#driveFrom(this.#begin);
  }

  /** Takes over from a first attempt that was made without the loop, and threw or returned a failure. */
  runAfter(first: LazyAttempt, start: number, last: unknown, threw: boolean): Promise<Result | Fallback> {
    this.#first = first;
    this.#start = start;
    return this.#driveFrom(() => (threw ? this.#judgeError(last) : this.#judgeResult(last as Result)));
  }

  #driveFrom(opening: Opening): Promise<Result | Fallback> {
    return new Promise((resolve) => {
      this.#resolve = resolve;
      this.#drive(opening);
    });
  }

  /** Follows the steps until the run ends or parks. A parked run is only this object and a timer. */
  async #drive(opening: Opening): Promise<void> {
    try {
      const opened = opening.call(this);
      let step = "action" in opened ? opened : await opened;
      while (step.action === "attempt" || step.action === "wait") {
        if (step.action === "attempt") {
          step = await this.#attempt(step.number, step.timeout);
        } else {
          const sleep = this.#sleep(step);
          if (sleep === PARKED) return;
          await sleep;
          step = this.#wake();
        }
      }
      this.#resolve?.(await (step.action === "done" ? this.#succeed() : this.#giveUp()));
    } catch (error) {
      this.#resolve?.(Promise.reject(error));
      this.#abandon(error);
    }
    if (this.#scope) closeScope(this.#scope);
  }

  #unpark(): void {
    this.#drive(this.#wake);
  }

  #wake(): Step {
    this.#throwIfAborted();
    return this.#running().next(this.#clock, true);
  }

  #begin(): Step {
    this.#start = this.#clock.now();
    this.#throwIfAborted();
    if (usesShared(this.#options)) return this.#newMachine().next(this.#clock);
    return { action: "attempt", number: 1, timeout: this.#rules.firstTimeout };
  }

  #newMachine(): Machine {
    const idempotent = this.#isIdempotent();
    this.#machine = new Machine(this.#rules, this.#options, (wasm) => wasm.run_new(0n, idempotent, this.#start));
    return this.#machine;
  }

  /** The machine, made now and brought up to date if there was no need of it so far. */
  #running(): Machine {
    if (this.#machine) return this.#machine;
    const machine = this.#newMachine();
    if (this.#first) machine.next({ now: () => this.#start });
    return machine;
  }

  async #attempt(number: number, limit: number | undefined): Promise<Step> {
    const { signal, idempotencyKey } = this.#options;
    const timeout = limit === undefined ? undefined : new Timeout(limit);
    const key = this.#first ?? (typeof idempotencyKey === "string" ? idempotencyKey : undefined);
    const attempt = new LazyAttempt(number, key, signal ?? undefined, timeout);
    this.#first ??= attempt;

    let result: Result;
    try {
      const operation = this.#operation;
      const work = within(this.#scope, () => operation(attempt));
      result = await this.#abortable(timeout ? timeout.race(work) : work);
    } catch (error) {
      return this.#judgeError(error, timeout?.error !== undefined);
    } finally {
      timeout?.cancel();
    }
    return this.#judgeResult(result);
  }

  async #judgeResult(result: Result): Promise<Step> {
    const [adapter, { until }] = [this.#adapter, this.#options];
    [this.#last, this.#threw, this.#status] = [result, false, undefined];
    if (adapter?.isFailure(result)) {
      const finding = await this.#abortable(adapter.examine(result));
      const { on } = this.#options;
      return this.#judge(finding, on && (() => adapter.lend(result, on)));
    }
    if (until && !(await this.#abortable(adapter ? adapter.lend(result, until) : until(result)))) {
      return this.#fail(core().notYet, [result]);
    }
    return this.#machine?.end(this.#clock, "success") ?? DONE;
  }

  #judgeError(error: unknown, timedOut = false): Step | Promise<Step> {
    [this.#last, this.#threw, this.#status] = [error, true, undefined];
    this.#throwIfAborted();
    if (timedOut) return this.#fail(core().timedOut, []);
    const { on } = this.#options;
    return this.#judge(examine(error), on && (() => on(error)));
  }

  /** Weighs what the failure shows against what `on` says of it. */
  async #judge(finding: Finding, ask: (() => unknown) | undefined): Promise<Step> {
    const { found, interruption, chain } = finding;
    this.#status = finding.status;
    const asks = ask && interruption !== "control-flow";
    const verdict = asks ? (await this.#abortable(ask())) || false : undefined;
    if (interruption && !verdict) return this.#running().end(this.#clock, "cancelled");

    const { wasm } = core();
    const given = isObject(verdict) ? verdict : {};
    const [wait, name] = readFailure(given);
    const retries = verdict === undefined ? undefined : verdict !== false;
    const givenKind = Reflect.get(given, "kind");
    let [kind, retryAfter]: Found = checked(() => wasm.weigh(found?.[0], found?.[1], retries, givenKind, wait));
    if ((finding.redirected || this.#adapter?.redirected) && !this.#isIdempotent()) kind = wasm.after_redirect(kind);
    return this.#fail([kind, retryAfter, name], [...chain, ...chain.map(responseOf)]);
  }

  #fail(failure: Parameters<Machine["fail"]>[1], values: readonly unknown[]): Step {
    this.#throwIfAborted();
    const machine = this.#running();
    // Only failures need a seed, and finding one costs more than all the rest of a success.
    if (machine.report().kind === undefined) machine.setSeed(seedOf(this.#options.seed));
    this.#layers = layersOf(values);
    const scope = this.#outerScope();
    return machine.fail(this.#clock, failure, scope && isMarked(scope, this.#layer()));
  }

  #sleep(step: Wait): unknown {
    let chores: unknown[] = [];
    if (step.source !== "pacer") {
      if (this.#layers && this.#options.nested == null) {
        this.#scope ??= openScope();
        for (const layer of this.#layers) this.#scope.marked.add(layer);
      }
      const hook = this.#announce("retry", step);
      chores = [hook, this.#threw || this.#adapter?.release(this.#last as Result)].filter(isObject);
      this.#throwIfAborted();
    }
    const [signal, isReal] = [this.#options.signal ?? undefined, this.#clock === systemClock];
    const delay = step.delay + (isReal && step.source === "server" ? TIMER_ERROR : 0);
    if (isReal && !signal && chores.length === 0 && delay > 0) {
      startTimer(delay, this.#unpark.bind(this));
      return PARKED;
    }
    const sleep = this.#clock.sleep(delay, signal);
    return this.#abortable<unknown>(chores.length > 0 ? Promise.all([sleep, ...chores]) : sleep);
  }

  #succeed(): Result | Promise<Result> {
    const result = this.#last as Result;
    const scope = this.#outerScope();
    if (scope) unmark(scope, this.#layer());
    const recovered = this.#machine !== undefined && this.#machine.report().attempts > 1;
    const hook = this.#announce(recovered ? "recovery" : "success");
    const keep = (): Result => result;
    return hook ? Promise.resolve(this.#abortable(hook)).then(keep, keep) : result;
  }

  async #giveUp(): Promise<Result | Fallback> {
    const report = this.#running().report();
    const reason = report.reason ?? "cancelled";
    const returned = this.#adapter !== undefined && !this.#threw && report.attempts > 0;
    if (!this.#threw && !returned) {
      const what = report.attempts > 0 ? `until turned down ${report.attempts} results` : "no attempt was made";
      this.#last = new RetryError(reason, `${what}, and the run stopped (${reason})`, this.#last);
      this.#threw = true;
    }
    const last = this.#last;
    const own = core().wasm.gave_up_retrying(reason) ? [this.#layer()] : [];
    noteEnding(last, { report, layers: [...(this.#layers ?? []), ...own] });
    if (reason === "cancelled") throw last;

    await this.#abortable(this.#announce("give-up"));
    const { fallback } = this.#options;
    if (fallback) return fallback(last, report);
    if (returned) return last as Result;
    throw last;
  }

  /** After an abort or a predicate's error, gives back all that the run holds. A finished run is left alone. */
  #abandon(error: unknown): void {
    const { signal } = this.#options;
    const aborted = signal?.aborted && error === signal.reason;
    const machine = aborted ? this.#running() : this.#machine;
    const stopped = machine?.report().reason !== undefined;
    machine?.end(this.#clock, "cancelled");
    if (aborted && machine) noteEnding(error, { report: machine.report(), layers: [] });
    if (!stopped && !this.#threw && this.#last !== undefined) this.#adapter?.release(this.#last as Result);
  }

  #announce(moment: Moment, wait?: Wait): Promise<unknown> | undefined {
    if (!isHeard(this.#options, moment)) return undefined;
    const failed = moment === "retry" || moment === "give-up";
    const report: Partial<Report> | undefined = this.#machine?.report();
    this.#id ??= core().wasm.random().toString(16).padStart(16, "0");
    return announce(this.#options, moment, {
      name: this.#name(),
      runId: this.#id,
      attempt: report?.attempts ?? 1,
      elapsed: report?.elapsed ?? this.#clock.now() - this.#start,
      kind: failed ? report?.kind : undefined,
      errorType: this.#threw ? typeNameOf(this.#last) : undefined,
      status: this.#status,
      error: this.#threw || (failed && this.#adapter) ? this.#last : undefined,
      wait: wait?.delay,
      waitSource: wait?.source,
      reason: report?.reason,
      retryAfter: report?.retryAfter,
    });
  }

  #name(): string | undefined {
    return this.#options.name ?? this.#adapter?.name ?? (this.#operation.name || undefined);
  }

  #layer(): string {
    return `${this.#rules.fingerprint} ${this.#adapter?.service} ${this.#name()}`;
  }

  #outerScope(): Scope | undefined {
    return this.#options.nested == null ? currentScope() : undefined;
  }

  #isIdempotent(): boolean {
    return this.#options.idempotent ?? this.#adapter?.idempotent ?? true;
  }

  #abortable<T>(work: T | PromiseLike<T>): T | PromiseLike<T> {
    return orAbort(work, this.#options.signal ?? undefined);
  }

  #throwIfAborted(): void {
    if (this.#options.signal?.aborted) throw this.#options.signal.reason;
  }
}
