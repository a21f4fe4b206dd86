// One attempt in flight: its timer, and a promise that settles even if the operation ignores its signal.

import { startTimer } from "../base/timers.js";
import { foundAs } from "../classify/classify.js";
import { unanswered } from "../classify/finding.js";
import type { Scope } from "../registry.js";
import { type Control, type Cost, LazyAttempt, MOVED_ON } from "./attempt.js";
import { enter } from "./scopes.js";

/** What a flight needs of its loop. */
export interface Owner {
  readonly signal: AbortSignal | undefined;
  readonly isRequest: boolean;
  /** The error of the attempt before, which explains why the time ran out. */
  readonly lastError: unknown;
  settle(attempt: number, cost: Cost): void;
  observe(attempt: number, headers: object): void;
}

export function timeoutError(message: string, cause?: unknown): DOMException {
  const error = new DOMException(message, "TimeoutError");
  if (cause !== undefined) Object.defineProperty(error, "cause", { value: cause, writable: true, configurable: true });
  // The cause is an earlier attempt's, and proves nothing about this one.
  return foundAs(error, unanswered());
}

export class Flight<Result> implements Control {
  readonly attempt: LazyAttempt;
  readonly scope: Scope;
  readonly target: unknown;
  readonly isAbortable: boolean;
  outcome!: Result | PromiseLike<Result>;
  timedOut = false;
  previous: Control["previous"];
  readonly #owner: Owner;
  #work: Promise<Result> | undefined;
  #reject: ((reason: unknown) => void) | undefined;
  #cancelTimer: (() => void) | undefined;

  constructor(
    owner: Owner,
    scope: Scope,
    attemptFor: (control: Control) => LazyAttempt,
    target: unknown,
    isAbortable: boolean,
  ) {
    this.#owner = owner;
    this.scope = scope;
    this.target = target;
    this.isAbortable = isAbortable;
    this.attempt = attemptFor(this);
  }

  get signal(): AbortSignal | undefined {
    return this.#owner.signal;
  }

  get isRequest(): boolean {
    return this.#owner.isRequest;
  }

  settle(cost: Cost): void {
    this.#owner.settle(this.attempt.attempt, cost);
  }

  observe(headers: object): void {
    this.#owner.observe(this.attempt.attempt, headers);
  }

  start(operation: (attempt: LazyAttempt) => Result | PromiseLike<Result>, timeout: number | undefined): void {
    if (timeout !== undefined) this.#cancelTimer = startTimer(timeout, () => this.#expire(timeout));
    let work: Promise<Result>;
    try {
      work = Promise.resolve(enter(this.scope, operation, this.attempt));
    } catch (error) {
      work = Promise.reject(error);
    }
    this.#work = work;
    if (!this.isAbortable && !this.signal) {
      this.outcome = work;
      return;
    }
    // Handing `resolve` itself to `then` lets V8 trace an error's stack through to the caller.
    this.outcome = new Promise((resolve, reject) => {
      this.#reject = reject;
      work.then(resolve, reject);
    });
  }

  /** Stops the timer, once the outcome is in hand. */
  land(): void {
    this.#cancelTimer?.();
  }

  /** Ends the wait for the outcome. */
  interrupt(reason: unknown): void {
    this.#reject?.(reason);
  }

  /** Aborts the attempt, and hands `discard` any result that it still comes up with. */
  abort(reason: unknown, discard: ((result: Result) => unknown) | undefined): void {
    this.land();
    this.interrupt(reason);
    LazyAttempt.abort(this.attempt, reason);
    Promise.resolve(this.outcome).catch(() => {});
    this.#work?.then(discard).catch(() => {});
  }

  /** The run has moved on from this attempt, so whatever the attempt left running should stop. */
  leave(): void {
    // An error's stack holds this flight, which would otherwise chain all the failures of a run together.
    this.previous = undefined;
    if (!this.isRequest) LazyAttempt.abort(this.attempt, MOVED_ON);
  }

  #expire(timeout: number): void {
    this.timedOut = true;
    const error = timeoutError(`The attempt timed out after ${timeout} ms`, this.#owner.lastError);
    this.interrupt(error);
    LazyAttempt.abort(this.attempt, error);
  }
}
