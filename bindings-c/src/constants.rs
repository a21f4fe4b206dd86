//! Written by `cargo xtask generate` from the tables in core/. Do not edit.

/// Calls, the first included. Only `"unlimited"` lifts the limit. The default rises to the largest class limit. Default: 5.
pub const RITENTA_OPTION_MAX_ATTEMPTS: u32 = 1;

/// How the wait grows: by `multiplier`, by `initialDelay` each time, or not at all. Default: exponential.
pub const RITENTA_OPTION_BACKOFF: u32 = 2;

/// The first wait. Zero stays zero. Default: 500ms.
pub const RITENTA_OPTION_INITIAL_DELAY: u32 = 3;

/// The growth of exponential backoff, kept to six decimal places. Default: 2.
pub const RITENTA_OPTION_MULTIPLIER: u32 = 4;

/// The cap on a wait, jitter included. It never shortens a server's wait. The default rises to 16 times `initialDelay`, and does not apply to `delays`. Default: 60s.
pub const RITENTA_OPTION_MAX_DELAY: u32 = 5;

/// Up to 16 waits, used as written; the last repeats. `maxAttempts` then defaults to one more than their number, and `jitter` to `"none"`.
pub const RITENTA_OPTION_DELAYS: u32 = 6;

/// How waits are spread, so that clients do not return together. Default: equal.
pub const RITENTA_OPTION_JITTER: u32 = 7;

/// The limit on the whole run, attempts included.
pub const RITENTA_OPTION_DEADLINE: u32 = 8;

/// The limit on one attempt, cut to what is left of `deadline`.
pub const RITENTA_OPTION_ATTEMPT_TIMEOUT: u32 = 9;

/// The longest server wait that is obeyed, inclusive. A longer one stops the run and is reported. Default: 120s.
pub const RITENTA_OPTION_MAX_RETRY_AFTER: u32 = 10;

/// How long the server remembers an idempotency key. No attempt starts after it.
pub const RITENTA_OPTION_KEY_LIFETIME: u32 = 11;

/// What a run does when a breaker or a budget refuses it. With `"wait"` it waits for them, within `deadline`, and uses no attempt. That suits batch work. Default: stop.
pub const RITENTA_OPTION_WHEN_REFUSED: u32 = 13;

/// An attempt that lasted this long before it failed was a healthy session, so the attempts, the schedule and `deadline` start again. `deadline` then limits only when an attempt may start.
pub const RITENTA_OPTION_RESET_AFTER: u32 = 14;

/// The longest silence in a stream after its first content. Without it, `attemptTimeout` applies.
pub const RITENTA_OPTION_IDLE_TIMEOUT: u32 = 15;

/// RITENTA_KIND_*: What a failure says about the call's effect.
pub const RITENTA_KIND_REFUSED: u32 = 1;
pub const RITENTA_KIND_THROTTLED: u32 = 2;
pub const RITENTA_KIND_UNKNOWN: u32 = 3;
pub const RITENTA_KIND_QUOTA: u32 = 4;
pub const RITENTA_KIND_PERMANENT: u32 = 5;

/// RITENTA_REASON_*: Why a run stopped.
pub const RITENTA_REASON_CANCELLED: u32 = 1;
pub const RITENTA_REASON_PERMANENT: u32 = 2;
pub const RITENTA_REASON_QUOTA: u32 = 3;
pub const RITENTA_REASON_UNSAFE: u32 = 4;
pub const RITENTA_REASON_ATTEMPTS: u32 = 5;
pub const RITENTA_REASON_RETRY_AFTER: u32 = 6;
pub const RITENTA_REASON_DEADLINE: u32 = 7;
pub const RITENTA_REASON_EXPIRED: u32 = 8;
pub const RITENTA_REASON_NESTED: u32 = 9;
pub const RITENTA_REASON_BREAKER: u32 = 10;
pub const RITENTA_REASON_BUDGET: u32 = 11;
pub const RITENTA_REASON_INTERRUPTED: u32 = 12;

/// RITENTA_SOURCE_*: Who set a wait.
pub const RITENTA_SOURCE_BACKOFF: u32 = 1;
pub const RITENTA_SOURCE_SERVER: u32 = 2;
pub const RITENTA_SOURCE_PACER: u32 = 3;
pub const RITENTA_SOURCE_BREAKER: u32 = 4;
pub const RITENTA_SOURCE_BUDGET: u32 = 5;
pub const RITENTA_SOURCE_TARGETS: u32 = 6;
pub const RITENTA_SOURCE_BATCH: u32 = 7;

/// RITENTA_BREAKER_*: Whether a breaker lets calls through.
pub const RITENTA_BREAKER_CLOSED: u32 = 1;
pub const RITENTA_BREAKER_OPEN: u32 = 2;
pub const RITENTA_BREAKER_HALF_OPEN: u32 = 3;

/// RITENTA_DOMAIN_*: Whose error code it is.
pub const RITENTA_DOMAIN_SYSTEM: u32 = 1;
pub const RITENTA_DOMAIN_CURL: u32 = 2;
pub const RITENTA_DOMAIN_GRPC: u32 = 3;
pub const RITENTA_DOMAIN_POSTGRES: u32 = 4;
pub const RITENTA_DOMAIN_MYSQL: u32 = 5;
pub const RITENTA_DOMAIN_SQLITE: u32 = 6;
pub const RITENTA_DOMAIN_PRISMA: u32 = 7;

/// RITENTA_MOMENT_*: What a call notifies its driver of.
pub const RITENTA_MOMENT_RETRY: u32 = 1;
pub const RITENTA_MOMENT_GIVE_UP: u32 = 2;
pub const RITENTA_MOMENT_RECOVERY: u32 = 3;
pub const RITENTA_MOMENT_SUCCESS: u32 = 4;
pub const RITENTA_MOMENT_WAIT: u32 = 5;

/// RITENTA_IDEMPOTENCE_*: Whether a call can be repeated. By key, only on one target.
pub const RITENTA_IDEMPOTENCE_NO: u32 = 1;
pub const RITENTA_IDEMPOTENCE_BY_KEY: u32 = 2;
pub const RITENTA_IDEMPOTENCE_YES: u32 = 3;

/// RITENTA_SIGNAL_*: How far a stream has come. Preamble is all that precedes its content.
pub const RITENTA_SIGNAL_PREAMBLE: u32 = 1;
pub const RITENTA_SIGNAL_CONTENT: u32 = 2;
pub const RITENTA_SIGNAL_ERROR: u32 = 3;
pub const RITENTA_SIGNAL_END: u32 = 4;
