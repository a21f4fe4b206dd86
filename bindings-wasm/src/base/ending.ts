import type { Kind, Reason } from "./option-types.js";

/** How a run went. Times are in milliseconds. */
export interface Report {
  /** Why the run stopped, if it has. */
  readonly reason: Reason | undefined;
  /** The kind of the last failure. It is `unknown` if a call that has a key, or is not idempotent, stopped in doubt. */
  readonly kind: Kind | undefined;
  /** Whether some attempt may have been carried out, and nothing has settled that since. */
  readonly mayHaveTakenEffect: boolean;
  /** The service's or the system's short name for the last error, such as `API_KEY_INVALID` or `ECONNRESET`. */
  readonly code?: string | undefined;
  /** The calls that were made. */
  readonly attempts: number;
  /** The time since the run started. */
  readonly elapsed: number;
  /** When to come back, if the server or a shared object said. */
  readonly retryAfter: number | undefined;
  /** The name of the last attempt's target, in a run that has targets. */
  readonly target?: string | undefined;
  /** The name of the pacer's limit that refused the call. */
  readonly limit?: string | undefined;
  /** The length of that limit, which tells a spent day from a spent minute. */
  readonly span?: number | undefined;
  /** The last failure of each target that was tried. If all were benched, it has the failures that benched them. */
  readonly failures?: readonly TargetFailure[] | undefined;
}

export interface TargetFailure {
  readonly target: string;
  readonly kind: Kind | undefined;
  readonly status: number | undefined;
  readonly errorType: string | undefined;
  readonly code?: string | undefined;
}

/**
 * @internal Why a call must not be made again. With `"key"`, it is only because a key that was generated for it
 * could not be sent again with certainty.
 */
export type Hazard = "doubt" | "key";

/** @internal */
export interface Ending {
  readonly report: Report;
  /** The layers of nested runs that have given up on this error. */
  readonly layers: readonly string[];
  /** Set if the whole call could repeat an effect, were it made again by a caller who kept none of its keys. */
  readonly hazard: Hazard | undefined;
  /** Whether it ran in the scope of an outer attempt, which then knows all about it. */
  readonly wasSeen: boolean;
}
