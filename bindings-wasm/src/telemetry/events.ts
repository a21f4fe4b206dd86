import type { Kind, Reason, WaitSource } from "../base/option-types.js";
import { typeNameOf } from "./type-name.js";

/** What a hook is told. Times are in milliseconds, and a field that does not apply is `undefined`. */
export interface RetryEvent {
  /** The option `name`, else the function's name, or `"fetch"`. */
  readonly name: string | undefined;
  /** The same in every event of one run. */
  readonly runId: string;
  /** In a batch, the item's position in its source, from 0. */
  readonly index?: number | undefined;
  /** The number of the last attempt, or 0 if none was made. */
  readonly attempt: number;
  readonly elapsed: number;
  /** The kind of the last failure. */
  readonly kind: Kind | undefined;
  readonly errorType: string | undefined;
  /** The HTTP status of the failure. */
  readonly status: number | undefined;
  /** The service's or the system's short name for the error, such as `API_KEY_INVALID` or `ECONNRESET`. */
  readonly code?: string | undefined;
  /** What was thrown, or the failed `Response`. It is never logged. */
  readonly error: unknown;
  /** The wait before a retry. For `onWait` it is the expected time, if anyone can tell. */
  readonly wait: number | undefined;
  readonly waitSource: WaitSource | undefined;
  readonly reason: Reason | undefined;
  readonly retryAfter: number | undefined;
  /** The name of the last attempt's target, in a run that has targets. */
  readonly target?: string | undefined;
  /** The name of the pacer's limit that makes the call wait, or that refused it. */
  readonly limit?: string | undefined;
  /** The length of that limit, which tells a spent day from a spent minute. */
  readonly span?: number | undefined;
}

/** `console` and winston fit. Each call has one line, then the same fields as an object. pino gets them the other way round. */
export interface Logger {
  info(line: string, fields: Record<string, string | number>): unknown;
  warn(line: string, fields: Record<string, string | number>): unknown;
  error(line: string, fields: Record<string, string | number>): unknown;
}

/** Observers of a run. A promise that one returns is awaited. If one throws, the run goes on as it would have. */
export interface Hooks {
  /** After a failure that will be retried, as the wait begins. */
  onRetry?: ((event: RetryEvent) => unknown) | undefined;
  /** When a shared object makes the call wait. It is told once, however often the call looks again. */
  onWait?: ((event: RetryEvent) => unknown) | undefined;
  /** When the run stops for any reason but cancellation, before `fallback`. */
  onGiveUp?: ((event: RetryEvent) => unknown) | undefined;
  /** When an attempt succeeds, the first included. */
  onSuccess?: ((event: RetryEvent) => unknown) | undefined;
}

const HOOKS = {
  retry: "onRetry",
  "give-up": "onGiveUp",
  recovery: "onSuccess",
  success: "onSuccess",
  wait: "onWait",
} as const;
/** The fields that hold a user's own text. */
const QUOTED = ["name", "target", "fleet", "limit"];
const LEVELS = { retry: "warn", "give-up": "error", recovery: "info", success: "info", wait: "info" } as const;

/** @internal */
export type Moment = keyof typeof HOOKS;
/** @internal */
export type Listeners = Hooks & { logger?: Logger | undefined; name?: string | undefined };

/** @internal Runs the caller's code so that nothing it throws, now or later, reaches the run. */
export function callHook(name: string, call: () => unknown, logger?: Logger): Promise<unknown> | undefined {
  const report = (error: unknown): void => {
    console.error(`ritenta: ${name} threw, and the run went on.`, error);
    const fields = { event: "hook-error", hook: name, error_type: typeNameOf(error) };
    if (logger) callHook("logger", () => write(logger, "error", fields));
  };
  try {
    const result = call() as PromiseLike<unknown> | undefined;
    if (typeof result?.then === "function") return Promise.resolve(result).catch(report);
  } catch (error) {
    report(error);
  }
  return undefined;
}

/** JSON leaves some line breaks as they are, and many loggers read `%s` in a line as a place for the fields. */
function quote(text: string): string {
  const unicode = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[\u007f-\u009f\u2028\u2029]|%(?=[a-z%])/gi, unicode);
}

/** @internal */
export function write(logger: Logger, level: keyof Logger, all: Record<string, string | number | undefined>): unknown {
  const fields = Object.entries(all).filter((field): field is [string, string | number] => field[1] !== undefined);
  const line = `ritenta ${fields.map(([key, value]) => `${key}=${QUOTED.includes(key) ? quote(`${value}`) : value}`).join(" ")}`;
  // The console would print the fields a second time, over several lines.
  if (logger === console) return console[level](line);
  const object = Object.fromEntries(fields);
  const isPino = "bindings" in logger && "levels" in logger;
  return Reflect.apply(logger[level], logger, isPino ? [object, line] : [line, object]);
}

/** A first success is logged only for a named run, so that a job leaves a trace and a busy client does not. */
const loggerFor = ({ logger, name }: Listeners, moment: Moment): Logger | undefined =>
  moment !== "success" || name != null ? logger : undefined;

/** @internal */
export const isHeard = (listeners: Listeners, moment: Moment): boolean =>
  Boolean(listeners[HOOKS[moment]] ?? loggerFor(listeners, moment));

/** @internal Logs the event and calls its hook. Gives a promise if the hook is still at work. */
export function announce(listeners: Listeners, moment: Moment, event: RetryEvent): Promise<unknown> | undefined {
  const logger = loggerFor(listeners, moment);
  if (logger) {
    const whole = (time: number | undefined): number | undefined => time && Math.round(time);
    const fields = {
      event: moment,
      name: event.name,
      run_id: event.runId,
      index: event.index,
      attempt: event.attempt,
      target: event.target,
      kind: event.kind,
      error_type: event.errorType,
      status: event.status,
      code: event.code,
      wait_ms: whole(event.wait),
      wait_source: event.waitSource,
      limit: event.limit,
      span_ms: whole(event.span),
      reason: event.reason,
      retry_after_ms: whole(event.retryAfter),
      elapsed_ms: whole(event.elapsed),
    };
    callHook("logger", () => write(logger, LEVELS[moment], fields));
  }
  const hook = listeners[HOOKS[moment]];
  return hook ? callHook(HOOKS[moment], () => hook(event), listeners.logger) : undefined;
}
