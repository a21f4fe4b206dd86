//! A circuit breaker.
//!
//! Each attempt is admitted with a pass: the number of the period that it began in. Every change of state and
//! every probe starts a new period, so the outcome of a slow attempt from before cannot undo what came after.

use super::timeline::Timeline;
use crate::error::OptionError;
use crate::outcome::Kind;
use crate::time::{Micros, SECOND, positive};

named_enum! {
    /// Whether a [`Breaker`] lets calls through.
    BreakerState {
        /// Calls pass.
        Closed = 1 "closed",
        /// Calls are refused. The first to come after the cooldown becomes the probe.
        Open = 2 "open",
        /// One probe decides whether to close.
        HalfOpen = 3 "half-open",
    }
}

/// Refuses calls during an outage, and finds out with one probe when it is over.
///
/// It opens after `threshold` failures of kind `refused` or `unknown` with no success between them. The state
/// changes at most once in each call of a run, so comparing it before and after shows every change.
#[derive(Clone, Copy, Debug)]
pub struct Breaker {
    threshold: u32,
    cooldown: Micros,
    probe_timeout: Micros,
    state: BreakerState,
    failures: u32,
    period: u32,
    /// The end of the cooldown, or of the probe's slot.
    refuse_until: Micros,
    timeline: Timeline,
}

impl Default for Breaker {
    /// A threshold of 5, a cooldown of 30 s and a probe timeout of 30 s.
    fn default() -> Self {
        Self {
            threshold: 5,
            cooldown: 30 * SECOND,
            probe_timeout: 30 * SECOND,
            state: BreakerState::Closed,
            failures: 0,
            period: 0,
            refuse_until: 0,
            timeline: Timeline::NEW,
        }
    }
}

impl Breaker {
    /// Sets how many failures in a row open the breaker.
    ///
    /// # Errors
    /// Unless it is from 1 to 1,000,000.
    pub fn with_threshold(self, failures: u64) -> Result<Self, OptionError> {
        OptionError::unless(
            (1..=1_000_000).contains(&failures),
            "threshold",
            "must be a whole number from 1 to 1000000",
        )?;
        Ok(Self { threshold: failures as u32, ..self })
    }

    /// Sets how long the breaker stays open before a probe.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_cooldown(self, cooldown: Micros) -> Result<Self, OptionError> {
        Ok(Self { cooldown: positive("cooldown", cooldown)?, ..self })
    }

    /// Sets how long a probe may stay unanswered before another call takes its place.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_probe_timeout(self, timeout: Micros) -> Result<Self, OptionError> {
        Ok(Self { probe_timeout: positive("probeTimeout", timeout)?, ..self })
    }

    /// The state after the last call that used the breaker.
    pub const fn state(&self) -> BreakerState {
        self.state
    }

    /// The failures counted since the last success.
    pub const fn failures(&self) -> u32 {
        self.failures
    }

    /// How long the breaker will refuse calls at most, if it does now.
    pub fn retry_after(&self, now: Micros) -> Option<Micros> {
        Some(self.refuse_until.saturating_sub(self.timeline.peek(now))).filter(|left| *left > 0)
    }

    pub(super) fn refuses(&mut self, now: Micros) -> Option<Micros> {
        self.timeline.advance(now);
        self.retry_after(now)
    }

    /// Gives a pass to an attempt that was not refused.
    pub(super) fn admit(&mut self, now: Micros) -> u32 {
        if self.state != BreakerState::Closed {
            self.enter(BreakerState::HalfOpen, self.timeline.peek(now).saturating_add(self.probe_timeout));
        }
        self.period
    }

    pub(super) fn record(&mut self, pass: u32, failure: Option<Kind>, now: Micros) {
        let time = self.timeline.advance(now);
        if pass != self.period {
            return;
        }
        let probing = self.state == BreakerState::HalfOpen;
        if matches!(failure, Some(Kind::Refused | Kind::Unknown)) {
            self.failures = self.failures.saturating_add(1);
            if probing || self.failures >= self.threshold {
                self.enter(BreakerState::Open, time.saturating_add(self.cooldown));
            }
        } else if probing {
            // A 404 or a 429 is an answer too, so the service is back.
            self.failures = 0;
            self.enter(BreakerState::Closed, 0);
        } else if failure.is_none() {
            self.failures = 0;
        }
    }

    /// Frees the slot of a probe that was cancelled.
    pub(super) fn abandon(&mut self, pass: u32) {
        if pass == self.period && self.state == BreakerState::HalfOpen {
            self.refuse_until = 0;
        }
    }

    fn enter(&mut self, state: BreakerState, refuse_until: Micros) {
        self.state = state;
        self.refuse_until = refuse_until;
        self.period = self.period.wrapping_add(1);
    }
}
