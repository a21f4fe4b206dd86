//! What a run tells its driver.

use crate::outcome::Kind;
use crate::time::Micros;

named_enum! {
    /// Why a run stopped. After a failure the first of these that applies is given.
    Reason {
        /// The caller cancelled.
        Cancelled = 1 "cancelled",
        /// The same call would fail again.
        Permanent = 2 "permanent",
        /// An allowance is spent.
        Quota = 3 "quota",
        /// The call may have taken effect, and is not idempotent.
        Unsafe = 4 "unsafe",
        /// The policy's or the class's attempts are used up.
        Attempts = 5 "attempts",
        /// The server asked for longer than `maxRetryAfter`.
        RetryAfter = 6 "retry-after",
        /// The wait would end at or after the deadline.
        Deadline = 7 "deadline",
        /// The wait would end at or after `keyLifetime`.
        Expired = 8 "expired",
        /// An outer run is already retrying this run's failure.
        Nested = 9 "nested",
        /// The breaker is open.
        Breaker = 10 "breaker",
        /// The budget has no token left.
        Budget = 11 "budget",
        /// A stream failed after its first content, so it cannot be tried again.
        Interrupted = 12 "interrupted",
    }
}

named_enum! {
    /// Who set a wait.
    WaitSource {
        /// The policy's schedule.
        Backoff = 1 "backoff",
        /// The server, which asked for longer than the schedule.
        Server = 2 "server",
        /// The pacer. Such a wait is no retry, and more of them may follow.
        Pacer = 3 "pacer",
        /// The breaker, under `whenRefused: "wait"`. Such a wait is no retry either.
        Breaker = 4 "breaker",
        /// The budget, under `whenRefused: "wait"`.
        Budget = 5 "budget",
        /// The targets, all of which are benched.
        Targets = 6 "targets",
        /// The call's batch, which has paused.
        Batch = 7 "batch",
    }
}

/// What to do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Make the call, then record its outcome.
    #[non_exhaustive]
    Attempt {
        /// 1 for the first call.
        number: u32,
        /// How long the call may take.
        timeout: Option<Micros>,
    },
    /// Sleep, then ask again.
    #[non_exhaustive]
    Wait {
        /// How long to sleep.
        delay: Micros,
        /// Who set the wait.
        source: WaitSource,
    },
    /// Give up.
    #[non_exhaustive]
    Stop {
        /// Why.
        reason: Reason,
        /// When to come back, if the server or a shared object said.
        retry_after: Option<Micros>,
    },
    /// The operation succeeded.
    Done,
}

/// A run's state, for logs and callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Why the run stopped, if it has.
    pub reason: Option<Reason>,
    /// The kind of the last failure.
    pub kind: Option<Kind>,
    /// Whether some attempt may have been carried out, and no success has settled that since.
    pub may_have_taken_effect: bool,
    /// The calls made so far.
    pub attempts: u32,
    /// The time since the run started.
    pub elapsed: Micros,
    /// When to come back, if the server or a shared object said.
    pub retry_after: Option<Micros>,
}
