import { either } from "./abort.js";
import { LazyAttempt } from "./attempt.js";
import { core } from "./core.js";
import { Exchange } from "./fetch/exchange.js";
import { Outgoing } from "./fetch/outgoing.js";
import { isPlain, Loop } from "./loop.js";
import { type Check, FUNCTION, RETRY_CHECKS, readOptions } from "./options.js";
import type { RunOptions } from "./retry.js";
import { compileRules, type Rules } from "./rules.js";

/** `on`, `fallback` and the hooks are given a failed `Response` where there is no error. `until` sees the others. */
export interface FetchOptions extends RunOptions<Response, Response> {
  /** Sends the run's key as `Idempotency-Key` where the method is not idempotent and the request has none. */
  idempotencyKey?: boolean | undefined;
  /** The fetch to call. By default, whatever the global one is at the time of each request. */
  fetch?: typeof fetch | undefined;
}

const FETCH_CHECKS = new Map<string, Check>([
  ...RETRY_CHECKS,
  ["fetch", FUNCTION],
  [
    "idempotencyKey",
    [(value) => typeof value === "boolean", "must be true or false; set the header to give one request a key"],
  ],
]);

function withOneAttempt(rules: Rules): Rules {
  core().policy.load(rules.state);
  return compileRules((wasm) => wasm.policy_with_one_attempt());
}

/**
 * A `fetch` that retries. When it stops on a failed reply it returns that response, still readable, and
 * `reportOf(response)` says why. A POST is not resent after a lost reply unless it has a key or is `idempotent`.
 */
export function createFetch(options: FetchOptions = {}): typeof fetch {
  const rules = readOptions(options, FETCH_CHECKS);
  const settings = { ...options };
  const original = globalThis.fetch;

  function start(input: RequestInfo | URL, init: RequestInit | undefined): Promise<Response> {
    // It may itself have been made the global fetch.
    const send = settings.fetch ?? (globalThis.fetch === retryingFetch ? original : globalThis.fetch);
    const request = new Outgoing(input, init, settings.idempotencyKey === true);
    const exchange = new Exchange(send, request, settings.idempotent ?? undefined);
    const run = request.signal
      ? { ...settings, signal: either(settings.signal ?? undefined, request.signal) }
      : settings;
    const loop = (): Loop<Response, Response> =>
      new Loop(
        (attempt) => exchange.send(attempt),
        run,
        request.isReplayable ? rules : withOneAttempt(rules),
        exchange,
      );
    if (!isPlain(run, rules)) return loop().run();

    const [first, since] = [new LazyAttempt(1, undefined), performance.now()];
    const afterError = (error: unknown): Promise<Response> => loop().runAfter(first, since, error, true);
    const afterReply = (response: Response): Response | Promise<Response> =>
      exchange.isFailure(response) ? loop().runAfter(first, since, response, false) : response;
    try {
      return Promise.resolve(exchange.send(first)).then(afterReply, afterError);
    } catch (error) {
      return afterError(error);
    }
  }

  function retryingFetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
    try {
      return start(input, init);
    } catch (error) {
      return Promise.reject(error);
    }
  }
  return retryingFetch;
}
