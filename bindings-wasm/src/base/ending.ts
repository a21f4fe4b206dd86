import type { Kind, Reason } from "./option-types.js";

/** How a run went. Times are in milliseconds. */
export interface Report {
  /** Why the run stopped, if it has. */
  readonly reason: Reason | undefined;
  /** The kind of the last failure. */
  readonly kind: Kind | undefined;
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
  /** The last failure of each target that was tried. */
  readonly failures?: readonly TargetFailure[] | undefined;
}

export interface TargetFailure {
  readonly target: string;
  readonly kind: Kind | undefined;
  readonly status: number | undefined;
  readonly errorType: string | undefined;
}

/** @internal */
export interface Ending {
  readonly report: Report;
  /** The layers of nested runs that have given up on this error. */
  readonly layers: readonly string[];
  /** Whether making the whole call again could repeat an effect. */
  readonly forbidsRepeat: boolean;
}
