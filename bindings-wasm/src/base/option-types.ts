// Written by `cargo xtask generate` from the tables in core/. Do not edit.

/** Milliseconds, or text with units such as `"1.5s"` or `"2m30s"`. */
export type Duration = number | string;

/** The options that a class of failures may override. */
export interface ClassOptions {
  /** Calls, the first included. Only `"unlimited"` lifts the limit. The default rises to the largest class limit. Default: 5. */
  maxAttempts?: number | "unlimited" | undefined;
  /** How the wait grows: by `multiplier`, by `initialDelay` each time, or not at all. Default: exponential. */
  backoff?: "exponential" | "linear" | "constant" | undefined;
  /** The first wait. Zero stays zero. Default: 500ms. */
  initialDelay?: Duration | undefined;
  /** The growth of exponential backoff, kept to six decimal places. Default: 2. */
  multiplier?: number | undefined;
  /** The cap on a wait, jitter included. It never shortens a server's wait. The default rises to 16 times `initialDelay`, and does not apply to `delays`. Default: 60s. */
  maxDelay?: Duration | undefined;
  /** Up to 16 waits, used as written; the last repeats. `maxAttempts` then defaults to one more than their number, and `jitter` to `"none"`. */
  delays?: readonly Duration[] | undefined;
  /** How waits are spread, so that clients do not return together. Default: equal. */
  jitter?: "none" | "full" | "equal" | "decorrelated" | (string & {}) | undefined;
}

/** The options of a policy. */
export interface PolicyOptions extends ClassOptions {
  /** The limit on the whole run, attempts included. */
  deadline?: Duration | undefined;
  /** The limit on one attempt, cut to what is left of `deadline`. */
  attemptTimeout?: Duration | undefined;
  /** The longest server wait that is obeyed, inclusive. A longer one stops the run and is reported. Default: 120s. */
  maxRetryAfter?: Duration | undefined;
  /** How long the server remembers an idempotency key. No attempt starts after it. */
  keyLifetime?: Duration | undefined;
  /** Up to 8 named overrides of attempts and delays. A failure belongs to the class that its classifier names, else to the one named after its kind. */
  classes?: Readonly<Record<string, ClassOptions>> | undefined;
  /** What a run does when a breaker or a budget refuses it. With `"wait"` it waits for them, within `deadline`, and uses no attempt. That suits batch work. Default: stop. */
  whenRefused?: "stop" | "wait" | undefined;
  /** An attempt that lasted this long before it failed was a healthy session, so the attempts, the schedule and `deadline` start again. `deadline` then limits only when an attempt may start. */
  resetAfter?: Duration | undefined;
  /** The longest silence in a stream after its first content. Without it, `attemptTimeout` applies. */
  idleTimeout?: Duration | undefined;
}

/** What a failure says about the call's effect. */
export type Kind = "refused" | "throttled" | "unknown" | "quota" | "permanent";

/** Why a run stopped. */
export type Reason = "cancelled" | "permanent" | "quota" | "unsafe" | "attempts" | "retry-after" | "deadline" | "expired" | "nested" | "breaker" | "budget" | "interrupted";

/** Who set a wait. */
export type WaitSource = "backoff" | "server" | "pacer" | "breaker" | "budget" | "targets" | "batch";

/** Whether a breaker lets calls through. */
export type BreakerState = "closed" | "open" | "half-open";

/** Whose error code it is. */
export type Domain = "system" | "curl" | "grpc" | "postgres" | "mysql" | "sqlite" | "prisma";
