//! All that a driver may want to know of a call, as one value.

use core::fmt::{self, Display, Formatter};

use super::admitter::LimitName;
use super::attempts::Sequel;
use super::{Call, Idempotence};
use crate::facts::Code;
use crate::outcome::Kind;
use crate::step::{Reason, Report, WaitSource};
use crate::time::Rounded;

named_enum! {
    /// Whether a whole call can be made again without repeating an effect.
    Repeat {
        /// It can.
        Safe = 1 "safe",
        /// It can only under the same idempotency key.
        NeedsKey = 2 "needs-key",
        /// It cannot.
        Unsafe = 3 "unsafe",
    }
}

/// A call's state at its last event. It is shown as why the call stopped and when to come back, in a clause such as
/// "the breaker is open, …; try again in 20s".
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// Where a repeat would matter, a call that stops in doubt has the kind `unknown`, whatever its last failure was.
    pub report: Report,
    /// The index of the target of the last attempt. If the call has stopped after a backup could not serve it, this is
    /// the most preferred target that failed, whose last error the driver gives.
    pub target: Option<usize>,
    /// The name of that attempt's error.
    pub code: Option<Code>,
    /// The pacer's limit that the call waits for, or that refused it.
    pub limit: LimitName,
    /// What a call around this one must know before it makes another attempt.
    pub repeat: Repeat,
    /// Whether the call was retrying its failure and gave up. An outer call that retries the same failure then marks
    /// this one's layer as [nested](Call::set_nested) until it succeeds. Polling that never passed is no outage.
    pub gave_up_retrying: bool,
    /// The kind of shared object that refused the call, if one did.
    refused_by: Option<WaitSource>,
}

impl Call {
    /// The call's state at its last event.
    pub fn status(&self) -> Status {
        use Reason::{Cancelled, Interrupted, Permanent, Quota, Unsafe};
        let report = self.report();
        let never_retried =
            matches!(report.reason, None | Some(Cancelled | Permanent | Quota | Unsafe | Interrupted));
        let (refused_by, limit) = self.held_by.unzip();
        Status {
            report,
            target: self.lineup.current.map(usize::from),
            code: self.history.last.and_then(|failure| failure.code),
            limit: limit.unwrap_or_default(),
            repeat: self.repeat(report.reason),
            gave_up_retrying: !never_retried && self.history.sequel != Sequel::Poll,
            refused_by,
        }
    }

    /// The part of that which a [`Run`](crate::Run) has too.
    pub const fn report(&self) -> Report {
        let mut report = self.run.report();
        report.attempts = self.attempts();
        report.may_have_taken_effect = self.doubt.may_have_taken_effect();
        if report.reason.is_some() && report.may_have_taken_effect && self.doubt.repeat_matters() {
            report.kind = Some(Kind::Unknown);
        }
        report
    }

    fn repeat(&self, reason: Option<Reason>) -> Repeat {
        let may_take_effect = self.doubt.is_open() || !self.has_answered();
        match self.doubt.idempotence {
            _ if self.doubt.inside.forbids_repeat => Repeat::Unsafe,
            _ if !may_take_effect => Repeat::Safe,
            Idempotence::Yes => Repeat::Safe,
            // A key protects only for as long as the server remembers it.
            Idempotence::ByKey if reason != Some(Reason::Expired) => Repeat::NeedsKey,
            _ => Repeat::Unsafe,
        }
    }
}

impl Status {
    /// What to do about a stop that only a key of the caller's own would have prevented.
    pub const SEND_A_KEY: &str = "another attempt of the outer call may have carried this request out, and sending \
        it could do so twice; send an idempotency key of your own, and the same one on every attempt";

    fn cause(&self, reason: Reason, out: &mut Formatter<'_>) -> fmt::Result {
        let (source, limit) = (self.refused_by.unwrap_or(WaitSource::Backoff), self.limit);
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

impl Display for Status {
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
