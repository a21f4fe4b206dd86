//! Why a call stopped, in words, for a call that has no error of the caller's own to give.

use core::fmt::{self, Display, Formatter};

use crate::limits::LimitName;
use crate::step::{Reason, Report, WaitSource};
use crate::time::Rounded;

/// Shows why a call stopped, and when to come back, as a clause such as "the breaker is open, …; try again in 20s".
#[derive(Clone, Copy, Debug)]
pub struct Explanation {
    pub(super) report: Report,
    /// The kind of shared object that refused the call, if one did, and the pacer's limit.
    pub(super) refused_by: Option<(WaitSource, LimitName)>,
}

impl Explanation {
    /// What to do about a stop that only a key of the caller's own would have prevented.
    pub const SEND_A_KEY: &str = "another attempt of the outer call may have carried this request out, and sending \
        it could do so twice; send an idempotency key of your own, and the same one on every attempt";

    fn cause(&self, reason: Reason, out: &mut Formatter<'_>) -> fmt::Result {
        let (source, limit) = self.refused_by.unwrap_or((WaitSource::Backoff, LimitName::NONE));
        out.write_str(match (reason, source) {
            (Reason::Quota, WaitSource::Targets) => "no target can be tried, since a quota is spent",
            (Reason::Permanent, WaitSource::Targets) => {
                "no target can be tried, since a key or a model was rejected"
            }
            (Reason::Breaker, WaitSource::Targets) => "no target can be tried, since they have been failing",
            (Reason::Deadline | Reason::Expired, WaitSource::Targets) => "no target will be back in time",
            (Reason::Quota, WaitSource::Pacer) if limit.span().is_some() => {
                return write!(out, "{limit} has no turn before the batch's longest pause is over");
            }
            (Reason::Permanent, WaitSource::Pacer) => {
                return write!(out, "its cost is more than {limit} ever allows");
            }
            (Reason::Deadline | Reason::Expired, WaitSource::Pacer) if limit.text().is_some() => {
                return write!(out, "{limit} has no turn for it in time");
            }
            (Reason::Cancelled, _) => "it was cancelled",
            (Reason::Permanent, _) => "the same call would fail again",
            (Reason::Quota, _) => "the service's quota is spent",
            (Reason::Unsafe, _) if self.report.attempts == 0 => Self::SEND_A_KEY,
            (Reason::Unsafe, _) => "it may have taken effect, and must not be repeated",
            (Reason::Attempts, _) => "its attempts are used up",
            (Reason::RetryAfter, _) => "the server asked for a longer wait than the policy allows",
            (Reason::Deadline, _) => "its deadline leaves no more time",
            (Reason::Expired, _) => "the server may have forgotten its idempotency key",
            (Reason::Nested, _) => "an outer call is already retrying this failure",
            (Reason::Breaker, _) => "the breaker is open, since the service has been failing",
            (Reason::Budget, _) => "the budget for retries is spent",
            (Reason::Interrupted, _) => "its stream broke after the first content",
        })
    }
}

impl Display for Explanation {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Some(reason) = self.report.reason else { return out.write_str("the call has not stopped") };
        match self.report.attempts {
            0 => out.write_str("the call made no attempt")?,
            1 => out.write_str("the call stopped after one attempt")?,
            attempts => write!(out, "the call stopped after {attempts} attempts")?,
        }
        write!(out, " ({}): ", reason.name())?;
        self.cause(reason, out)?;
        self.report.retry_after.map_or(Ok(()), |wait| write!(out, "; try again in {}", Rounded(wait)))
    }
}

impl Display for LimitName {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "the pacer's limit \"{}\"", self.text().unwrap_or(""))?;
        self.span().map_or(Ok(()), |span| write!(out, " for {}", Rounded(span)))
    }
}
