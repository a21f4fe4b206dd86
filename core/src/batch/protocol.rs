//! What passes between the batch machine and its driver. Items are numbered from zero, in the order of their source.

use crate::call::{Call, ServiceResponse, Status, Verdict};
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// What a call's last failure says to its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// The service works, and turned down this item or has no result for it yet.
    Answered,
    /// It says nothing about the service.
    Unrelated,
    /// The service failed, and the item may have made it fail, as with a 500.
    Broke,
    /// The service could not be reached, or took no request.
    Unavailable,
    /// A rate limit or a shared object turned the call away.
    Deferred,
    /// The quota is spent, or the key is rejected.
    Denied,
}

/// What a held call would do if it had no batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// Sleep for this long.
    Rest(Micros),
    /// Give up for a count, a time or a shared object, so that it is safe to go on with it.
    GiveUp,
    /// Give up, because the server or a breaker says that nobody should call now.
    Yield,
    /// Give up, and never be made again.
    End,
}

/// Why a call is held.
#[derive(Clone, Copy, Debug)]
pub struct Setback {
    pub(super) cause: Cause,
    pub(super) next: Next,
    /// When to come back, if the server or a shared object said.
    pub(super) retry_after: Micros,
}

impl Setback {
    /// That of a call which has just been told to [hold](crate::call::Action::Hold).
    pub fn of(call: &Call) -> Self {
        use Reason::{Attempts, Breaker, Budget, Deadline, Nested, Permanent, Quota, RetryAfter};
        let Status { report, limit, .. } = call.status();
        let failure = call.standing_failure().map(|failure| (failure.response, failure.may_be_own_fault));
        let cause = match (report.reason, failure) {
            (Some(Quota), _) | (Some(Permanent), Some((ServiceResponse::Rejected, _))) => Cause::Denied,
            // With no attempt and no limit to name, every target has rejected its key.
            (Some(Permanent), None) if limit.text().is_none() => Cause::Denied,
            (_, Some((ServiceResponse::Served | ServiceResponse::Declined, _))) => Cause::Answered,
            (Some(Permanent), _) | (_, Some((ServiceResponse::Nothing, _))) => Cause::Unrelated,
            (Some(Breaker), _) | (_, None | Some((ServiceResponse::Throttled, _))) => Cause::Deferred,
            (_, Some((_, true))) => Cause::Broke,
            (_, Some((_, false))) => Cause::Unavailable,
        };
        if let Some(wait) = call.sleep_under_way() {
            let is_own = matches!(wait.source, WaitSource::Backoff | WaitSource::Budget);
            return Self {
                cause,
                next: Next::Rest(wait.delay),
                retry_after: if is_own { 0 } else { wait.delay },
            };
        }
        let is_turned_away = cause == Cause::Deferred && report.retry_after.is_some();
        let next = match report.reason {
            Some(RetryAfter) => Next::Yield,
            Some(Attempts | Deadline | Nested | Breaker) if is_turned_away => Next::Yield,
            Some(Attempts | Deadline | Nested | Breaker | Budget) => Next::GiveUp,
            _ => Next::End,
        };
        Self { cause, next, retry_after: report.retry_after.unwrap_or(0) }
    }
}

named_enum! {
    /// How an item has ended.
    Outcome {
        /// An attempt succeeded.
        Succeeded = 1 "succeeded",
        /// It is given as failed.
        Failed = 2 "failed",
        /// Its call failed, and a fallback gave its value.
        FellBack = 3 "fell-back",
    }
}

/// What the driver must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Read one item, and [add](super::Batch::add) it or say that [the source has ended](super::Batch::end_source).
    Read,
    /// Start this item's call.
    Start(u64),
    /// [Release](crate::call::Event::Released) this item's call.
    Tell(u64, Verdict),
    /// Log that this item's failure has paused the batch, or kept it paused, for this long.
    Announce(u64, Micros),
    /// The batch is stopping. Once its results are taken, raise this item's error.
    Stop(u64),
    /// The same, because too many items have failed.
    TooManyFailures(u64),
    /// Poll again after the next event. If the clock reaches this time first, say that [it has](super::Batch::slept).
    Wait(Option<Micros>),
}
