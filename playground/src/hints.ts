// What the form suggests: whole policies, the choices of a field, and the default of one that is empty.

import { Policy, PolicyError } from "ritenta";

export const EXAMPLE = { maxAttempts: "6", initialDelay: "1s", maxDelay: "20s", deadline: "55s" };

export const PRESETS: Record<string, Record<string, string>> = {
  "Web route": EXAMPLE,
  "Nightly job": { delays: "30s, 2m" },
  Batch: { maxAttempts: "8", deadline: "1h", whenRefused: "wait" },
  Stream: { attemptTimeout: "20s", idleTimeout: "10s", deadline: "55s" },
  Reconnect: { maxAttempts: "10", maxDelay: "30s", resetAfter: "1m" },
  Clear: {},
};

export const CHOICES: Record<string, string[]> = {
  backoff: ["exponential", "linear", "constant"],
  jitter: ["equal", "full", "decorrelated", "none", "+30%", "±20%"],
  whenRefused: ["stop", "wait"],
};

/** A saved run resumes only under a policy that decides as its own did. */
function changesNothing(policy: Policy, name: string, value: string): boolean {
  try {
    policy.with({ [name]: Number(value) || value }).resume(policy.start().save());
    return true;
  } catch (error) {
    if (error instanceof PolicyError) return false;
    throw error;
  }
}

/** Some defaults depend on other options. The one in force is the candidate that would change nothing if it were given. */
export function defaultInForce(policy: Policy, name: string, usual: string): string {
  const { initialDelay = 0, attemptTimeout } = policy.toJSON();
  if (name === "idleTimeout") return String(attemptTimeout ?? "none");
  const others: Record<string, unknown[]> = {
    ...CHOICES,
    maxAttempts: [policy.with({ deadline: undefined, keyLifetime: undefined }).bounds().attempts ?? "unlimited"],
    maxDelay: new Policy({ delays: [initialDelay] }).schedule().map((first) => `${(first * 16) / 1000}s`),
  };
  const candidates = [usual, ...(others[name] ?? [])].map(String).filter(Boolean);
  return candidates.find((value) => changesNothing(policy, name, value)) ?? "none";
}
