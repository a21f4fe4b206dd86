// What `createFetch` and `retryStream` add to the loop.
import type { Examination } from "../classify/classify.js";
import type { Scope } from "../registry.js";
import type { LazyAttempt } from "./attempt.js";
import type { Delivery } from "./delivery.js";
import type { KeyedRequest } from "./ledger.js";

export interface Adapter<Result> {
  /** The operation's name in events, unless the caller gave one. */
  readonly name: string | undefined;
  /** Tells this operation from others in the rule for nested runs. */
  identity(): string;
  /** Closes a result that nobody will see. */
  discard(result: Result): unknown;
  /** Whether any of its results can be a stream. */
  readonly streams: boolean;
  /** Whether this result is a stream that the call must follow to its end. */
  isStream(result: Result): boolean;
  /** Connects such a result to its call, before the caller gets it. */
  deliver(result: Result, delivery: Delivery): void;
  /** Whether the stream that reported this error is still open, for the caller to read if the run stops here. */
  isKeptOpen?(error: unknown): boolean;
  readonly http?: HttpAdapter<Result>;
}

/** For an operation whose results can be failures, and hold a connection. */
export interface HttpAdapter<Result> {
  readonly isIdempotentByMethod: boolean;
  readonly onlyReads: boolean;
  /** Whose idempotency key the request has, if it has one. */
  readonly key: "own" | "generated" | undefined;
  /** The attempt of an outer run in which the request was made. */
  readonly scope: Scope | undefined;
  /** Its entry in the ledgers of the runs around it, or that they have forbidden it. */
  readonly entry: KeyedRequest | "withheld" | undefined;
  /** Whether the request has been redirected to a GET, which is all that later attempts send. */
  readonly isAccepted: boolean;
  /** Whether an earlier request of this attempt may have been accepted. */
  wasRedirected(attempt: LazyAttempt): boolean;
  isFailure(result: Result): boolean;
  headers(result: Result): object;
  examine(failure: Result): Promise<Examination>;
  /** Lets the caller's predicate look at a result without using it up. */
  lend<T>(result: Result, look: (copy: Result) => T | PromiseLike<T>): Promise<T>;
  /** Frees what a result holds, before a wait. It does not reject. */
  release(result: Result): Promise<void>;
}
