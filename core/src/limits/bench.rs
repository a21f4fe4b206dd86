//! What the calls to one target remember of it.
//!
//! A target is benched for its server's wait, until its quota resets, or while it is down. In each case it comes
//! back through one probe, which is what a breaker does, so a bench is a breaker that more things can open.

use super::{Breaker, BreakerState};
use crate::call::admitter::AttemptResult;
use crate::digest::Digest;
use crate::error::OptionError;
use crate::facts::ServiceResponse;
use crate::permit::BreakerPermit;
use crate::step::Reason;
use crate::time::{DAY, HOUR, MINUTE, Micros, SECOND};

/// The state of one target.
#[derive(Clone, Copy, Debug)]
pub struct Bench {
    /// A digest of the target's name, by which a fleet knows it.
    #[cfg_attr(not(feature = "json"), allow(dead_code))]
    pub(super) name: u64,
    pub(super) breaker: Breaker,
    /// What a run that cannot wait for the target stops with.
    pub(super) cause: Reason,
    /// How long the target was last benched for a quota with no known reset.
    pub(super) gap: Micros,
}

impl Bench {
    /// The most targets that one list takes.
    pub const MOST: usize = 32;

    /// A target that is not benched.
    pub fn new(name: &str) -> Self {
        let breaker = Breaker { cooldown: 15 * SECOND, ..Breaker::default() };
        Self { name: Digest::NEW.bytes(name.as_bytes()).0, breaker, cause: Reason::Breaker, gap: 0 }
    }

    /// Checks the names of a list of targets.
    ///
    /// # Errors
    /// If the list is empty or too long, or a name is empty or stands twice.
    pub fn check_names(names: &[&str]) -> Result<(), OptionError> {
        let refuse = |valid, fix| OptionError::unless(valid, "targets", fix);
        refuse((1..=Self::MOST).contains(&names.len()), "must be a list of 1 to 32 targets")?;
        refuse(
            names.iter().all(|name| (1..=256).contains(&name.len())),
            "must have names of 1 to 256 bytes",
        )?;
        let is_first = |(index, name)| names.iter().position(|other| other == name) == Some(index);
        refuse(names.iter().enumerate().all(is_first), "must each have a name of its own; one stands twice")
    }

    /// How much longer the target is benched, if it is.
    pub fn retry_after(&self, now: Micros) -> Option<Micros> {
        self.breaker.retry_after(now)
    }

    pub(super) fn hear(&mut self, permit: BreakerPermit, result: &AttemptResult, time: Micros) {
        use ServiceResponse::{Down, Spent, Throttled};
        let is_open = self.breaker.state() == BreakerState::Open;
        let (cause, length) = match (result.response, result.retry_after.filter(|wait| *wait > 0)) {
            (Spent, Some(reset)) if reset >= MINUTE => (Reason::Quota, reset),
            (Spent, _) if self.cause == Reason::Quota && is_open => return,
            // With no reset to go by, the probes come at intervals that double.
            (Spent, _) => {
                self.gap = self.gap.saturating_mul(2).clamp(MINUTE, HOUR);
                (Reason::Quota, self.gap)
            }
            (Throttled | Down, Some(wait)) => (Reason::RetryAfter, wait),
            (response, _) => return self.count(permit, response, time),
        };
        // One reply cannot bench a target for longer than a day.
        let length = length.min(DAY);
        if !is_open || time.saturating_add(length) > self.breaker.refuse_until {
            self.cause = cause;
            self.breaker.shut(BreakerState::Open, length, time);
        }
    }

    /// A target that rejects its key counts as down, but no call waits for it to come back.
    fn count(&mut self, permit: BreakerPermit, response: ServiceResponse, time: Micros) {
        let (before, is_rejected) = (self.breaker.state(), response == ServiceResponse::Rejected);
        self.breaker.hear(permit, if is_rejected { ServiceResponse::Down } else { response }, time);
        if self.breaker.state() != before {
            self.cause = if is_rejected { Reason::Permanent } else { Reason::Breaker };
            self.gap = 0;
        }
    }

    pub(super) const fn reset(&mut self) {
        self.breaker.reset();
        self.cause = Reason::Breaker;
        self.gap = 0;
    }
}
