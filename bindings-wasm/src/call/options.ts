import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import type { Duration, PolicyOptions } from "../base/option-types.js";
import type { Failure } from "../classify/classify.js";
import type { Hedger } from "../limits/hedger.js";
import type { SharedOptions } from "../limits/objects.js";
import type { Target, Targets } from "../limits/targets.js";
import type { Policy } from "../plans/policy.js";
import type { Hooks, Logger } from "../telemetry/events.js";
import type { Cost } from "./attempt.js";
import type { Machine } from "./machine.js";

/** What `on` says of an error: retry it, do not, or treat it as this failure. In a list, no answer asks the next. */
export type Verdict = boolean | Partial<Failure> | null | undefined;

type Rule<Failed> = (error: Failed) => Verdict | PromiseLike<Verdict>;

/** A string literal must not start with a letter. Any other string is checked at run time. */
type Spelled<Text extends string> = Text extends `${infer First}${string}`
  ? Lowercase<First> extends Uppercase<First>
    ? Text
    : never
  : Text;

/** Has the compiler refuse a duration such as `"soon"`. */
export type Durations<Text extends string> = { [Name in DurationName]?: number | Spelled<Text> | undefined };

type DurationName = {
  [Name in keyof PolicyOptions]-?: Duration extends PolicyOptions[Name] ? Name : never;
}[keyof PolicyOptions];

/** The options that `retry`, `retryStream` and `createFetch` share. */
export interface RunOptions<Result, Fallback, Failed = unknown> extends PolicyOptions, SharedOptions, Hooks {
  /** A kept policy. Policy options beside it change it. */
  policy?: Policy | undefined;
  /** May this error be retried? Without it, all are but cancellation, bugs, and what is known to be futile. */
  on?: Rule<Failed> | readonly Rule<Failed>[] | undefined;
  /** Retries until a result passes. In place of `false` it may give a failure, such as `{ failover: true }`. */
  until?: ((result: Result) => boolean | Partial<Failure> | PromiseLike<boolean | Partial<Failure>>) | undefined;
  /** Gives the result when the run stops for any reason but cancellation. */
  fallback?: ((error: unknown, report: Report) => Fallback | PromiseLike<Fallback>) | undefined;
  /** Cancels the run, which rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Whether the call may be repeated after a failure that may have taken effect. */
  idempotent?: boolean | undefined;
  /** A call of higher priority goes first in a pacer's queue. It is a whole number, 0 by default. */
  priority?: number | undefined;
  /** Sends a second attempt beside a slow one. */
  hedger?: Hedger | undefined;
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

export interface RetryOptions<Result = unknown, Fallback = never, Entry extends string | Target = never>
  extends RunOptions<Result, Fallback> {
  /** The key that each attempt is given. A random UUID by default. */
  idempotencyKey?: string | undefined;
  /** What each attempt uses of the pacer's `limits`, beside its one request. */
  cost?: Cost | undefined;
  /** The models, keys or providers to fail over between. Each attempt is given its `target`. */
  targets?: Targets<Entry> | undefined;
}

/** @internal */
export type BatchVerdict = number;

/** @internal What the call of an item asks of its batch. */
export interface BatchMember {
  readonly index: number;
  readonly maxPause: number;
  /** An attempt is starting. */
  begin(): void;
  /** A hedge is due. */
  hedge(): BatchVerdict;
  /** The call is about to back off, or to give up. */
  hold(machine: Machine): Promise<BatchVerdict>;
}

/** @internal What the loop reads, from any of its users. */
export type LoopOptions<Result, Fallback> = Omit<RetryOptions<Result, Fallback, string | Target>, "idempotencyKey"> & {
  idempotencyKey?: string | boolean | undefined;
  batch?: BatchMember;
  /** Given for a call that only takes a turn at its pacer. */
  maxWait?: number;
};
