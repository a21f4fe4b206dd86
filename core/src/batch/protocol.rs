//! What passes between the batch machine and its driver. Items are numbered from zero, in the order of their source.

use crate::call::{Call, ServiceResponse};
use crate::step::Reason;
use crate::time::Micros;

/// What a call's last failure says to its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The service works, and turned down this item or has no result for it yet.
    Answered,
    /// It says nothing about the service.
    Unrelated,
    /// The service failed, and the item may have made it fail, as with a 500.
    Broke,
    /// The service could not be reached, or took no request.
    Unavailable,
    /// A rate limit, a server's wait or a breaker says to come back later.
    Deferred,
    /// The quota is spent, or the key is rejected.
    Denied,
}

/// Why a call is backing off, or is about to give up.
#[derive(Clone, Copy, Debug)]
pub struct Setback {
    /// What went wrong.
    pub cause: Cause,
    /// When to come back, if the server or a shared object said.
    pub retry_after: Option<Micros>,
    /// Whether only a count, a time or a shared object stops the call, so that it is safe to go on with it.
    pub may_go_on: bool,
}

impl Setback {
    /// That of a call which has just been told to sleep, or to give up.
    pub fn of(call: &Call) -> Self {
        use Reason::{Attempts, Breaker, Budget, Deadline, Nested, Permanent, Quota, RetryAfter};
        let report = call.report();
        let cause = match (report.reason, call.last_failure) {
            (Some(Quota), _) | (Some(Permanent), Some((ServiceResponse::Rejected, _))) => Cause::Denied,
            // With no attempt and no limit to name, every target has rejected its key.
            (Some(Permanent), None) if call.limit().is_none() => Cause::Denied,
            (_, Some((ServiceResponse::Served | ServiceResponse::Declined, _))) => Cause::Answered,
            (Some(Permanent), _) | (_, Some((ServiceResponse::Nothing, _))) => Cause::Unrelated,
            (Some(RetryAfter | Breaker), _) | (_, None | Some((ServiceResponse::Throttled, _))) => {
                Cause::Deferred
            }
            (_, Some((_, true))) => Cause::Broke,
            (_, Some((_, false))) => Cause::Unavailable,
        };
        let may_go_on = matches!(
            report.reason,
            None | Some(Attempts | RetryAfter | Deadline | Nested | Breaker | Budget)
        );
        Self { cause, retry_after: report.retry_after, may_go_on }
    }
}

named_enum! {
    /// What an item's call is told when it has waited for its batch.
    Verdict {
        /// Begin, or go on after the backoff.
        Go = 1 "go",
        /// [Start over](crate::call::LimitedCall::start_over), since the failures so far were not the item's.
        StartOver = 2 "start-over",
        /// End with the last failure. A call that is backing off wakes for this, and is cancelled.
        GiveUp = 3 "give-up",
    }
}

/// What the driver must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Read one item, and [add](super::Batch::add) it or say that [the source has ended](super::Batch::end_source).
    Read,
    /// Start this item's call.
    Start(u64),
    /// Give this item's call its verdict.
    Tell(u64, Verdict),
    /// Log that this item's failure has paused the batch, or kept it paused, for this long.
    Announce(u64, Micros),
    /// The batch is stopping. Once its results are taken, raise this item's error.
    Stop(u64),
    /// Poll again after the next event, or after this long.
    Wait(Option<Micros>),
}
