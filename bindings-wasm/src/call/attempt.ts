import { follow, keepWith } from "../base/abort.js";

/** Amounts by the names of a pacer's `limits`, such as `{ tokens: 1200 }`. */
export type Cost = Readonly<Record<string, number | undefined>>;

/** What the operation is given on each call. Read the fields that you need: a spread copies only `attempt`. */
export interface Attempt<Target = unknown> {
  /** 1 for the first call. */
  readonly attempt: number;
  /** Aborts when this attempt times out or loses to its hedge, when the run moves on from it, or when the caller cancels. */
  readonly signal: AbortSignal;
  /** The same on every attempt of the run. */
  readonly idempotencyKey: string;
  /** What the attempt before this one threw, or else the result that was turned down. */
  readonly lastError: unknown;
  readonly lastResult: unknown;
  /** Where to send this attempt, in a run that has `targets`. */
  readonly target: Target;
  /** Tells the pacer what the attempt really cost, in place of the run's `cost`. */
  readonly settle: (cost: Cost) => void;
}

/** @internal What an attempt of a run that is not plain shares with its loop. */
export interface Control {
  readonly target: unknown;
  /** The caller's signal. */
  readonly signal: AbortSignal | undefined;
  /** Whether the loop itself may abort the attempt while it is in flight. */
  readonly isAbortable: boolean;
  /** Whether the attempt is an adapter's request, which leaves nothing running when it ends. */
  readonly isRequest: boolean;
  /** How the attempt before it ended. */
  readonly previous: { readonly value: unknown; readonly threw: boolean } | undefined;
  settle(cost: Cost): void;
  observe(headers: object): void;
}

const ignore = (): void => {};

/** @internal Stands for the reason of an abort, which is costly to make and seldom read. */
export const MOVED_ON: unique symbol = Symbol();

const reasonFor = (given: unknown): unknown =>
  given === MOVED_ON ? new DOMException("The run has moved on from this attempt", "AbortError") : given;

/** @internal Makes its signal and its key only when they are asked for. */
export class LazyAttempt implements Attempt {
  readonly attempt: number;
  /** The key, or the first attempt of the run, which has or will make it. */
  #key: string | LazyAttempt | undefined;
  readonly #control: Control | undefined;
  #abort: { signal: AbortSignal; controller: AbortController } | undefined;
  #reason: unknown;

  constructor(attempt: number, key: string | LazyAttempt | undefined, control?: Control) {
    this.attempt = attempt;
    this.#key = key;
    this.#control = control;
  }

  get signal(): AbortSignal {
    const outer = this.#control?.signal;
    if (outer && this.#control.isRequest && !this.#control.isAbortable) return outer;
    if (this.#abort === undefined) {
      const controller = new AbortController();
      if (this.#reason !== undefined) controller.abort(reasonFor(this.#reason));
      this.#abort = { controller, signal: outer ? follow(controller, outer) : controller.signal };
    }
    return this.#abort.signal;
  }

  get idempotencyKey(): string {
    this.#key ??= crypto.randomUUID();
    return typeof this.#key === "string" ? this.#key : this.#key.idempotencyKey;
  }

  get target(): unknown {
    return this.#control?.target;
  }

  get lastError(): unknown {
    return this.#control?.previous?.threw ? this.#control.previous.value : undefined;
  }

  get lastResult(): unknown {
    return this.#control?.previous?.threw === false ? this.#control.previous.value : undefined;
  }

  get settle(): (cost: Cost) => void {
    const control = this.#control;
    return control ? (cost) => control.settle(cost) : ignore;
  }

  /** Shows the pacer the headers of a reply that the loop does not see. */
  observe(headers: object): void {
    this.#control?.observe(headers);
  }

  static abort(attempt: LazyAttempt, reason: unknown): void {
    attempt.#reason ??= reason;
    attempt.#abort?.controller.abort(reasonFor(reason));
  }

  /** Whether anything can abort this attempt. */
  static isAbortable(attempt: LazyAttempt): boolean {
    return attempt.#control?.signal !== undefined || attempt.#control?.isAbortable === true;
  }

  /** Whether a key was given to the run of this first attempt, or has been asked for. */
  static hasKey(first: LazyAttempt): boolean {
    return first.#key !== undefined;
  }

  /** A response may be read long after its attempt, and the caller's signal must still reach it. */
  static keepSignalWith(attempt: LazyAttempt, result: unknown): void {
    if (!attempt.#abort || !attempt.#control?.signal || typeof result !== "object" || result === null) return;
    keepWith(result instanceof Response && result.body ? result.body : result, attempt.#abort.signal);
  }
}
