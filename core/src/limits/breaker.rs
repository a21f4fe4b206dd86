//! A circuit breaker.
//!
//! Each attempt is admitted with a pass: the number of the period that it began in. Every opening and every
//! probe starts a new period, so the outcome of a slow attempt from before cannot undo what came after.

use super::streak::Streak;
use super::timeline::Timeline;
use crate::error::OptionError;
use crate::facts::Heard;
use crate::time::{Micros, SECOND, positive};

/// The shortest run of failures that opens a breaker with no threshold.
const SHORTEST_OUTAGE: u32 = 5;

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
/// It opens on a run of failures that the recent failure rate cannot explain, which is 5 for a service that has
/// not been failing, or on exactly `threshold` failures in a row if that is given. The state changes at most
/// once in each call of a run, so comparing it before and after shows every change.
#[derive(Clone, Copy, Debug)]
pub struct Breaker {
    pub(crate) threshold: Option<u32>,
    pub(crate) cooldown: Micros,
    pub(crate) probe_timeout: Micros,
    state: BreakerState,
    streak: Streak,
    period: u32,
    /// The end of the cooldown, or of the probe's slot.
    refuse_until: Micros,
    timeline: Timeline,
}

impl Default for Breaker {
    /// No fixed threshold, a cooldown of 30 s and a probe timeout of 30 s.
    fn default() -> Self {
        Self {
            threshold: None,
            cooldown: 30 * SECOND,
            probe_timeout: 30 * SECOND,
            state: BreakerState::Closed,
            streak: Streak::NEW,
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
        Ok(Self { threshold: Some(failures as u32), ..self })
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
        self.streak.length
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
            self.shut(BreakerState::HalfOpen, self.probe_timeout, now);
        }
        self.period
    }

    pub(super) fn hear(&mut self, pass: u32, heard: Heard, now: Micros) {
        if pass != self.period {
            return;
        }
        let probing = self.state == BreakerState::HalfOpen;
        match heard {
            Heard::Down => {
                self.streak.extend();
                let outage = match self.threshold {
                    Some(threshold) => self.streak.length >= threshold,
                    None => self.streak.is_unexplained(SHORTEST_OUTAGE),
                };
                if probing || outage {
                    self.shut(BreakerState::Open, self.cooldown, now);
                }
            }
            // A probe that was cancelled frees its slot.
            Heard::Nothing if probing => self.refuse_until = 0,
            // A 404 or a 429 is an answer too, so the service is back. The probe's pass stays good, in case its
            // stream fails later.
            _ if probing => {
                self.streak.forget();
                (self.state, self.refuse_until) = (BreakerState::Closed, 0);
            }
            Heard::Served => self.streak.end(),
            _ => {}
        }
    }

    /// Refuses calls for this long, and starts a new period.
    pub(super) fn shut(&mut self, state: BreakerState, length: Micros, now: Micros) {
        self.state = state;
        self.refuse_until = self.timeline.advance(now).saturating_add(length);
        self.period = self.period.wrapping_add(1);
    }

    /// Shows the state that the fleet gave, and goes on from it should the fleet fall silent.
    pub(crate) fn adopt(&mut self, state: BreakerState, failures: u32, refuses_for: Micros, now: Micros) {
        (self.state, self.streak.length) = (state, failures);
        self.refuse_until = self.timeline.advance(now).saturating_add(refuses_for);
    }

    pub(crate) fn end_probe(&mut self, heard: Heard, now: Micros) {
        if self.state == BreakerState::HalfOpen {
            self.hear(self.period, heard, now);
        }
    }

    /// Whether it is in its cooldown.
    pub(crate) fn is_open(&self, now: Micros) -> bool {
        self.state == BreakerState::Open && self.retry_after(now).is_some()
    }

    /// Whether a success would change nothing that matters.
    pub(crate) fn is_calm(&self) -> bool {
        self.state == BreakerState::Closed && self.streak.is_calm()
    }
}
