//! What passes between the call machine and its driver.

use super::Role;
use crate::facts::{Choice, Finding};
use crate::step::WaitSource;
use crate::time::Micros;

// In C these numbers are easily given where a truth value is meant, so each is right as one too.
named_enum! {
    /// Whether a call that may have taken effect can be made again.
    Idempotence {
        /// It must not be made again.
        No = 0 "no",
        /// It can be made again, on any target.
        Yes = 1 "yes",
        /// Only on the same target, since a key proves nothing to another server.
        ByKey = 2 "by-key",
    }
}

impl Idempotence {
    /// For a function, which is idempotent unless the caller says otherwise. One that uses its idempotency key is
    /// taken to depend on it.
    pub const fn of_function(declared: Option<bool>, uses_key: bool) -> Self {
        Self::of_request(declared, !uses_key, uses_key)
    }

    /// For an HTTP request. `by_method` is what [`is_idempotent`](crate::is_idempotent) says without a key.
    pub const fn of_request(declared: Option<bool>, by_method: bool, has_key: bool) -> Self {
        match (declared, by_method, has_key) {
            (Some(true), ..) | (None, true, _) => Self::Yes,
            (None, false, true) => Self::ByKey,
            _ => Self::No,
        }
    }
}

named_enum! {
    /// What a batch tells a call that it [holds](Action::Hold).
    Verdict {
        /// Go on, since the sleep is over.
        Go = 1 "go",
        /// Begin again with all attempts and time, since the failures so far were not this call's.
        StartOver = 2 "start-over",
        /// The same, with no retry.
        OnceMore = 3 "once-more",
        /// End with the last failure. A call that was only going to sleep is cancelled.
        GiveUp = 4 "give-up",
        /// The batch has waited for as long as it may, which ends the call as its deadline would.
        TimeOut = 5 "time-out",
    }
}

/// What happened. `attempt` is the number that [`Action::Start`] gave.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Event<'a> {
    /// The time of [`Action::Sleep`], [`Action::Await`] or [`Action::Ask`] is over.
    Slept,
    /// A sleep in a pacer's queue was cut short by another call's [`Action::Wake`].
    Woken,
    /// The attempt succeeded. For a stream that was delivered: it ended well, or its consumer left.
    Succeeded { attempt: u32 },
    /// The attempt's stream gave its first content.
    Content { attempt: u32 },
    /// `until` turned the attempt's result down, with a failure of its own if the choice is [`Choice::Described`].
    NotYet { attempt: u32, choice: Choice<'a> },
    /// The attempt's timeout passed, or a delivered stream's idle timeout. The driver has aborted it.
    TimedOut { attempt: u32 },
    /// The attempt failed, or its stream did after it was delivered.
    Failed { attempt: u32, finding: Finding, choice: Choice<'a> },
    /// Another attempt of an outer call may have done what this call is about to do, so it must not begin.
    Withheld,
    /// The call's batch has answered [`Action::Hold`], or has said whether a hedge that is due may go.
    Released(Verdict),
    /// The caller cancelled, or its own code threw. If its own timeout was the cause, the service has failed.
    Cancelled { timed_out: bool },
}

named_enum! {
    /// What hooks and logs are told of.
    Moment {
        /// An attempt failed, and the wait for the next one begins.
        Retry = 1 "retry",
        /// The call stopped, and was not cancelled.
        GiveUp = 2 "give-up",
        /// An attempt other than the first succeeded. For a stream, like the next, this is when it ends well.
        Recovery = 3 "recovery",
        /// The first attempt succeeded.
        Success = 4 "success",
        /// A shared object makes the call wait.
        Wait = 5 "wait",
    }
}

/// How a call ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    /// Return the result of this attempt.
    Succeeded(u32),
    /// Return the fallback's result. Without one, raise the last error, or return the last reply.
    GaveUp,
    /// Raise the error that cancelled the call or broke its stream. No fallback applies.
    Raise,
}

/// What the driver must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start an attempt.
    Start {
        /// Its number, which is 1 for the first.
        attempt: u32,
        /// The index of its target.
        target: usize,
        /// Abort it after this long, and handle [`Event::TimedOut`].
        timeout: Option<Micros>,
        /// It follows `until` or a healthy session, so it repeats nothing, and its requests need new keys.
        is_new_work: bool,
    },
    /// Abort an attempt, and close whatever it returns.
    Abort {
        /// Its number.
        attempt: u32,
    },
    /// Log this moment and call its hook. An asynchronous hook runs beside the sleep that follows. It must be over
    /// before that sleep counts as ended, and otherwise before the next poll.
    Notify {
        /// What happened.
        moment: Moment,
        /// The wait that follows a retry. It is zero on the way to another target, and no sleep follows then.
        /// For [`Moment::Wait`] it is the expected time, or `Micros::MAX` if nobody can tell.
        wait: Option<(Micros, WaitSource)>,
    },
    /// The queue of this target's pacer has moved, and this call is not in it. End the sleep of the call that is
    /// first in it, which then handles [`Event::Woken`].
    Wake {
        /// The index of the target.
        target: usize,
    },
    /// The objects of this target may have news for their fleets. See
    /// [`next_message`](crate::limits::fleet::FleetLimiter::next_message), and do not wait.
    Tell {
        /// The index of the target.
        target: usize,
    },
    /// Send the call's question to a fleet, and give the call its reply.
    Ask {
        /// The index of the target, and the object of it whose fleet is meant.
        target: usize,
        #[allow(missing_docs)]
        role: Role,
        /// Handle [`Event::Slept`] if this time passes first.
        within: Option<Micros>,
    },
    /// Sleep, then handle [`Event::Slept`]. Nothing is in flight.
    Sleep {
        /// For how long.
        delay: Micros,
        /// Who set the wait.
        source: WaitSource,
        /// The target in whose pacer's queue the call waits. It stays there until [`Wake`](Self::Wake).
        queue: Option<usize>,
    },
    /// Only in a batch, in place of giving up and of any sleep but a pacer's: wait for its [`Verdict`].
    Hold,
    /// Wait for an attempt in flight to end, and handle that.
    Await {
        /// Handle [`Event::Slept`] if this time passes first.
        timer: Option<Micros>,
    },
    /// Hand this attempt's stream to the caller. When it ends, handle that as the attempt's end.
    Deliver {
        /// Its number.
        attempt: u32,
        /// The longest that one read from the source may take.
        idle_timeout: Option<Micros>,
    },
    /// The call is over, and holds nothing.
    Finish(Conclusion),
}
