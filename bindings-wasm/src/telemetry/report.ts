import type { Ending, Report } from "../base/ending.js";
import { registry } from "../registry.js";

/** How far `reportOf` follows causes. SDKs wrap an error once or twice. */
const MAX_WRAPPERS = 8;

/** @internal */
export const isObject = (value: unknown): value is object =>
  (typeof value === "object" && value !== null) || typeof value === "function";

/** @internal Kept beside the value, not on it, so that a frozen error stays as it was. */
export function noteEnding(value: unknown, ending: Ending): void {
  if (isObject(value)) registry.endings.set(value, ending);
}

/** @internal The ending of this value, or of the response or the error event that it was made from. */
export function endingOf(value: unknown): Ending | undefined {
  if (!isObject(value)) return undefined;
  const { endings } = registry;
  try {
    const parts = ["response", "headers", "data"].map((name) => endings.get(Reflect.get(value, name)));
    return endings.get(value) ?? parts.find(Boolean);
  } catch {
    return undefined;
  }
}

/** @internal Gives the ending of a value, if it has one, to others that stand for it. */
export function shareEnding(value: unknown, ...others: unknown[]): void {
  const ending = endingOf(value);
  if (ending) for (const other of others) noteEnding(other, ending);
}

/**
 * The report of the outermost run that stopped with this error or response. An SDK's error has the report of the
 * error that it wraps, or of the response whose headers it keeps. A thrown primitive has none.
 */
export function reportOf(errorOrResponse: unknown): Report | undefined {
  return findEnding(errorOrResponse)?.report;
}

/** @internal */
export function findEnding(errorOrResponse: unknown): Ending | undefined {
  let next = errorOrResponse;
  try {
    for (let depth = 0; depth < MAX_WRAPPERS && isObject(next); depth++) {
      const ending = endingOf(next);
      if (ending) return ending;
      next = Reflect.get(next, "cause");
    }
  } catch {
    // A getter that throws hides no report.
  }
  return undefined;
}
