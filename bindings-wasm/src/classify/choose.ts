// Asking the caller's `on`, and putting its answer as the core takes it.
import { isObject } from "../telemetry/report.js";
import { type Failure, readFailure, TRANSIENT } from "./classify.js";
import { type Finding, withFinding } from "./finding.js";

/** The core's `Choice`. A list is a failure that the caller described. */
export type Choice =
  | "absent"
  | "transient"
  | "retry"
  | "stop"
  | readonly [kind: unknown, retryAfter: number | undefined, name: string | undefined, failover: boolean | undefined];

type Rule = (failure: unknown) => unknown;

/** Asks each rule in turn until one answers. `transient` answers only for what Ritenta recognises. */
export async function choose(
  on: Rule | readonly Rule[],
  found: Finding,
  ask: (rule: Rule) => unknown,
): Promise<Choice> {
  for (const rule of [on].flat()) {
    if (TRANSIENT in rule) {
      if (withFinding(found).is_recognised()) return "transient";
      continue;
    }
    const verdict = await ask(rule);
    if (isObject(verdict)) return [(verdict as Partial<Failure>).kind, ...readFailure(verdict)];
    if (verdict != null) return verdict ? "retry" : "stop";
  }
  return "stop";
}

const FAILURE_FIELDS = ["kind", "retryAfter", "class", "failover"];

/** The failure that `until` gave. Any other object that it returns only says that the result passes. */
export function describedFailure(verdict: unknown): Choice | undefined {
  const fields = isObject(verdict) ? Object.keys(verdict) : [];
  if (fields.length === 0 || !fields.every((field) => FAILURE_FIELDS.includes(field))) return undefined;
  return [(verdict as Partial<Failure>).kind, ...readFailure(verdict as object)];
}
