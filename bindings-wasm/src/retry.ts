import { type Attempt, LazyAttempt } from "./attempt.js";
import type { Failure } from "./classify.js";
import type { Clock } from "./clock.js";
import type { Hooks, Logger } from "./events.js";
import { isPlain, Loop } from "./loop.js";
import { RETRY_CHECKS, readOptions } from "./options.js";
import type { Policy } from "./policy.js";
import type { PolicyOptions } from "./policy-options.js";
import type { Report } from "./report.js";
import type { Rules } from "./rules.js";
import type { SharedOptions } from "./shared.js";

/** What `on` says of an error: retry it, do not, or treat it as this failure. */
export type Verdict = boolean | Partial<Failure> | null | undefined;

/** The options that `retry` and `createFetch` share. */
export interface RunOptions<Result, Fallback> extends PolicyOptions, SharedOptions, Hooks {
  /** In place of inline policy options. */
  policy?: Policy | undefined;
  /** May this error be retried? Without it, all are but cancellation, bugs, and what is known to be futile. */
  on?: ((error: unknown) => Verdict | PromiseLike<Verdict>) | undefined;
  /** Retries until a result passes. */
  until?: ((result: Result) => boolean | PromiseLike<boolean>) | undefined;
  /** Gives the result when the run stops for any reason but cancellation. */
  fallback?: ((error: unknown, report: Report) => Fallback | PromiseLike<Fallback>) | undefined;
  /** Cancels the run, which rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Whether the call may be repeated after a failure that may have taken effect. */
  idempotent?: boolean | undefined;
  /** Gets one line for each retry, recovery and give-up. */
  logger?: Logger | undefined;
  /** Names the operation in events and logs. */
  name?: string | undefined;
  clock?: Clock | undefined;
  /** Fixes the jitter. From 0 to 2^64 - 1. */
  seed?: number | bigint | undefined;
  /** Keeps this run out of the rule that nested runs add and do not multiply. */
  nested?: "independent" | undefined;
}

export interface RetryOptions<Result = unknown, Fallback = never> extends RunOptions<Result, Fallback> {
  /** The key that each attempt is given. A random UUID by default. */
  idempotencyKey?: string | undefined;
}

const NO_OPTIONS = {};

/**
 * Calls `operation` until it succeeds or the policy stops the run. The last error is then rethrown itself, and
 * `reportOf(error)` says why. Bad options reject before the first call.
 */
export function retry<Result, Fallback = never>(
  operation: (attempt: Attempt) => Result | PromiseLike<Result>,
  options: RetryOptions<Result, Fallback> = NO_OPTIONS,
): Promise<Result | Fallback> {
  let rules: Rules;
  try {
    if (typeof operation !== "function") {
      throw new TypeError("retry needs a function to call on each attempt, as in retry(() => work())");
    }
    rules = readOptions(options, RETRY_CHECKS);
  } catch (error) {
    return Promise.reject(error);
  }
  if (!isPlain(options, rules)) return new Loop(operation, options, rules).run();

  const start = performance.now();
  const first = new LazyAttempt(1, options.idempotencyKey);
  const goOn = (error: unknown): Promise<Result | Fallback> =>
    new Loop(operation, options, rules).runAfter(first, start, error, true);
  try {
    return Promise.resolve(operation(first)).then(undefined, goOn);
  } catch (error) {
    return goOn(error);
  }
}
