import type { Kind, Reason } from "./policy-options.js";
import { registry } from "./registry.js";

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
}

/** @internal */
export interface Ending {
  readonly report: Report;
  /** The layers of nested runs that have given up on this error. */
  readonly layers: readonly string[];
}

/** @internal */
export const isObject = (value: unknown): value is object =>
  (typeof value === "object" && value !== null) || typeof value === "function";

/** @internal Kept beside the value, not on it, so that a frozen error stays as it was. */
export function noteEnding(value: unknown, ending: Ending): void {
  if (isObject(value)) registry.endings.set(value, ending);
}

/** @internal */
export const endingOf = (value: unknown): Ending | undefined => registry.endings.get(value as object);

/** The report of the outermost run that stopped with this error or response. A thrown primitive has none. */
export function reportOf(errorOrResponse: unknown): Report | undefined {
  return endingOf(errorOrResponse)?.report;
}
