import { either } from "../base/abort.js";
import type { Cost } from "../call/attempt.js";
import { Loop } from "../call/loop.js";
import type { Durations, RunOptions } from "../call/options.js";
import type { Breaker } from "../limits/breaker.js";
import type { Budget } from "../limits/budget.js";
import type { Pacer } from "../limits/pacer.js";
import { BOOLEAN, type Check, checkOnly, FUNCTION, isFunction, RETRY_CHECKS, readOptions } from "../policy/checks.js";
import { compileRules, withRules } from "../policy/rules.js";
import { Exchange } from "./exchange.js";
import { Outgoing } from "./outgoing.js";
import { SdkTries } from "./sdk.js";

/** A value, or a function that chooses one from a request's method, URL and headers, as in `pacer.of(host)`. */
type ByRequest<T> = T | ((request: Request) => T | undefined) | undefined;

const BY_REQUEST = ["pacer", "breaker", "budget", "priority"] as const;

/**
 * `on`, `fallback` and the hooks are given a failed `Response` where there is no error. `until` sees the others.
 * `Thrown` is inferred from a rule's annotation, which must allow for both.
 */
export interface FetchOptions<Thrown = unknown>
  extends Omit<RunOptions<Response, Response, Thrown | Readonly<Error | Response>>, (typeof BY_REQUEST)[number]> {
  pacer?: ByRequest<Pacer>;
  breaker?: ByRequest<Breaker>;
  budget?: ByRequest<Budget>;
  /** A request of higher priority goes first in a pacer's queue. It is a whole number, 0 by default. */
  priority?: ByRequest<number>;
  /** Sends the run's key as `Idempotency-Key` where the method is not idempotent and the request has none. */
  idempotencyKey?: boolean | undefined;
  /** The fetch to call, such as undici's. By default, whatever the global one is at the time of each request. */
  fetch?: typeof fetch | ((url: string, init: never) => PromiseLike<{ readonly status: number }>) | undefined;
  /** Where an attempt ends. With `"content"`, at a stream's first content, or when any other body is whole. */
  waitFor?: "headers" | "content" | undefined;
  /** With `false`, a stream under `waitFor: "content"` may end anywhere, even before its closing event. */
  checkEnd?: boolean | undefined;
  /** What each attempt uses of the pacer's `limits`. A function is given a copy of the request, which it may read. */
  cost?: Cost | ((request: Request) => Cost | PromiseLike<Cost>) | undefined;
}

const [isCost] = RETRY_CHECKS.get("cost") as Check;

const FETCH_CHECKS = new Map<string, Check>([
  ...RETRY_CHECKS,
  ...BY_REQUEST.map((name): [string, Check] => {
    const [passes, fix] = RETRY_CHECKS.get(name) as Check;
    return [name, [(value) => isFunction(value) || passes(value), `${fix}, or a function of the request`]];
  }),
  ["fetch", FUNCTION],
  ["checkEnd", BOOLEAN],
  ["waitFor", [(value) => value === "headers" || value === "content", 'must be "headers" or "content"']],
  [
    "cost",
    [(value) => isFunction(value) || isCost(value), "must be an object such as { tokens: 1200 }, or a function"],
  ],
  ["targets", [() => false, "cannot choose a request's URL; give it to retry, around a call that uses the target"]],
  [
    "idempotencyKey",
    [(value) => typeof value === "boolean", "must be true or false; set the header to give one request a key"],
  ],
]);

type Settings = RunOptions<Response, Response> & Omit<FetchOptions, (typeof BY_REQUEST)[number] | "cost">;

/** The options of one request, with what each of these functions chooses for it. */
function chosenFor(request: Outgoing, options: FetchOptions, names: readonly (typeof BY_REQUEST)[number][]): Settings {
  const head = request.head();
  const chosen = Object.fromEntries(names.map((name) => [name, (options[name] as (head: Request) => unknown)(head)]));
  checkOnly(chosen, names);
  return { ...options, ...chosen } as Settings;
}

/**
 * A `fetch` that retries. When it stops on a failed reply it returns that response, still readable, and
 * `reportOf(response)` says why. A POST is not resent after a lost reply unless it has a key or is `idempotent`.
 */
export function createFetch<Thrown = unknown, Text extends string = string>(
  options: FetchOptions<Thrown> & Durations<Text> = {},
): typeof fetch {
  const rules = readOptions(options, FETCH_CHECKS);
  const { cost, ...given } = options as FetchOptions;
  const functions = BY_REQUEST.filter((name) => isFunction(given[name]));
  const [original, sdkTries] = [globalThis.fetch, new SdkTries()];

  async function retryingFetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
    // It may itself have been made the global fetch.
    const send =
      (given.fetch as typeof fetch | undefined) ?? (globalThis.fetch === retryingFetch ? original : globalThis.fetch);
    const request = new Outgoing(input, init, given.idempotencyKey === true);
    const settings = functions.length > 0 ? chosenFor(request, given, functions) : (given as Settings);
    const preparing = request.prepare();
    if (preparing) await preparing;
    const exchange = new Exchange(send, request, settings, rules);
    const run = {
      ...settings,
      signal: either(settings.signal ?? undefined, request.signal),
      cost: typeof cost === "function" ? await cost(request.copy()) : cost,
    };
    return await sdkTries.send(request, given.idempotent === false, (isAgain) => {
      const own =
        request.isReplayable && !isAgain ? rules : compileRules(() => withRules(rules).policy_with_one_attempt());
      const running = new Loop((attempt) => exchange.send(attempt), run, own, exchange).run();
      return exchange.streams ? exchange.outcomeOf(running) : running;
    });
  }
  return retryingFetch;
}
