//! What the calls to one target remember of it.
//!
//! A target is benched for its server's wait, until its quota resets, or while it is down. In each case it comes
//! back through one probe, which is what a breaker does, so a bench is a breaker that more things can open.

use super::guards::News;
use super::{Breaker, BreakerState};
use crate::digest::Digest;
use crate::error::OptionError;
use crate::facts::Heard;
use crate::step::Reason;
use crate::time::{DAY, HOUR, MINUTE, Micros, SECOND};

/// The state of one target.
#[derive(Clone, Copy, Debug)]
pub struct Bench {
    /// A digest of the target's name, by which a fleet knows it.
    #[cfg_attr(not(feature = "json"), allow(dead_code))]
    pub(crate) name: u64,
    pub(crate) breaker: Breaker,
    /// What a run that cannot wait for the target stops with.
    pub(crate) cause: Reason,
    /// How long the target was last benched for a quota with no known reset.
    gap: Micros,
}

impl Bench {
    /// The most targets that one list takes.
    pub const MOST: usize = 32;

    /// A target that is not benched.
    pub fn new(name: &str) -> Self {
        let mut breaker = Breaker::default();
        breaker.cooldown = 15 * SECOND;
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

    pub(super) fn hear(&mut self, pass: u32, news: News, now: Micros) {
        let (cause, length) = match (news.heard, news.retry_after.filter(|wait| *wait > 0)) {
            (Heard::Spent, Some(reset)) if reset >= MINUTE => (Reason::Quota, reset),
            (Heard::Spent, _)
                if self.cause == Reason::Quota && self.breaker.state() == BreakerState::Open =>
            {
                return;
            }
            // With no reset to go by, the probes come at intervals that double.
            (Heard::Spent, _) => {
                self.gap = (self.gap * 2).clamp(MINUTE, HOUR);
                (Reason::Quota, self.gap)
            }
            (Heard::Throttled | Heard::Down, Some(wait)) => (Reason::RetryAfter, wait),
            (heard, _) => return self.count(pass, heard, now),
        };
        // One reply cannot bench a target for longer than a day.
        let length = length.min(DAY);
        let standing = self.retry_after(now).filter(|_| self.breaker.state() == BreakerState::Open);
        if standing.is_none_or(|standing| length > standing) {
            self.cause = cause;
            self.breaker.shut(BreakerState::Open, length, now);
        }
    }

    fn count(&mut self, pass: u32, heard: Heard, now: Micros) {
        let before = self.breaker.state();
        self.breaker.hear(pass, if heard == Heard::Rejected { Heard::Down } else { heard }, now);
        if self.breaker.state() != before {
            (self.cause, self.gap) = (Reason::Breaker, 0);
        }
    }
}
