import { isFailedResponse } from "../classify/responses.js";
import type { Target, TargetOf } from "../limits/targets.js";
import { RETRY_CHECKS, readOptions } from "../policy/checks.js";
import type { Rules } from "../policy/rules.js";
import { registry } from "../registry.js";
import { type Attempt, LazyAttempt } from "./attempt.js";
import { limitsOf } from "./limits.js";
import { Loop } from "./loop.js";
import type { Durations, LoopOptions, RetryOptions } from "./options.js";
import { endRun, enter, live, newRun, newScope, ownScope } from "./scopes.js";

const NO_OPTIONS = {};

/** Whether a first attempt that succeeds leaves nothing to do, so that the call machine can wait for a failure. */
function isPlain(options: LoopOptions<never, unknown>, rules: Rules): boolean {
  return (
    rules.firstTimeout === undefined &&
    (options.signal ?? options.until ?? options.onSuccess ?? options.clock) == null &&
    limitsOf(options) === undefined &&
    (options.logger == null || options.name == null) &&
    options.idempotent !== false &&
    live(ownScope()) === undefined &&
    registry.virtualClock === undefined &&
    registry.caps?.() === undefined
  );
}

/**
 * Calls `operation` until it succeeds or the policy stops the run. The last error is then rethrown itself, and
 * `reportOf(error)` says why. An HTTP response with a temporary failure counts as one, and the last is returned.
 * Bad options reject before the first call.
 */
export function retry<Result, Fallback = never, Entry extends string | Target = never, Text extends string = string>(
  operation: (attempt: Attempt<TargetOf<Entry>>) => Result | PromiseLike<Result>,
  options: RetryOptions<Result, Fallback, Entry> & Durations<Text> = NO_OPTIONS,
): Promise<Result | Fallback> {
  const [call, settings] = [operation as (attempt: Attempt) => Result, options as LoopOptions<Result, Fallback>];
  let rules: Rules;
  try {
    if (typeof operation !== "function") {
      throw new TypeError("retry needs a function to call on each attempt, as in retry(() => work())");
    }
    rules = readOptions(options, RETRY_CHECKS);
    if (!isPlain(settings, rules)) return new Loop(call, settings, rules).run();
  } catch (error) {
    return Promise.reject(error);
  }

  const start = performance.now();
  const first = new LazyAttempt(1, options.idempotencyKey);
  const { unseenDoubts } = registry;
  const scope = newScope(newRun(ownScope(), options.idempotent));
  let outcome: Promise<Result>;
  try {
    outcome = Promise.resolve(enter(scope, call, first));
  } catch (error) {
    outcome = Promise.reject(error);
  }
  const goOn = (): Promise<Result | Fallback> =>
    new Loop(call, settings, rules, undefined, { start, scope, unseenDoubts }).runAfter(first, scope, outcome);
  return outcome.then((result) => {
    if (isFailedResponse(result)) return goOn();
    endRun(scope.run);
    return result;
  }, goOn);
}
