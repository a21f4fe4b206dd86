//! A circuit breaker.
//!
//! Each attempt is admitted with a permit, which has the number of the period that it began in. Every opening and every
//! probe starts a new period, so the outcome of a slow attempt from before cannot undo what came after.

use super::obstacle::Obstacle;
use super::streak::Streak;
use super::timeline::Timeline;
use crate::error::OptionError;
use crate::facts::ServiceResponse;
use crate::permit::BreakerPermit;
use crate::step::{Reason, WaitSource};
use crate::time::{HOUR, Micros, SECOND, positive};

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
    pub(super) threshold: Option<u32>,
    pub(super) cooldown: Micros,
    pub(super) probe_timeout: Micros,
    pub(super) state: BreakerState,
    pub(super) streak: Streak,
    pub(super) period: u32,
    /// The end of the cooldown, or of the probe's slot.
    pub(super) refuse_until: Micros,
    pub(super) timeline: Timeline,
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

    pub(super) fn check(&mut self, source: WaitSource, reason: Reason, now: Micros) -> Result<(), Obstacle> {
        self.timeline.advance(now);
        let is_certain = self.state == BreakerState::Open;
        self.retry_after(now).map_or(Ok(()), |due| Err(Obstacle::lasting(source, reason, due, is_certain)))
    }

    /// Gives a permit to an attempt that was not refused.
    pub(super) fn admit(&mut self, time: Micros) -> BreakerPermit {
        let is_probe = self.state != BreakerState::Closed;
        if is_probe {
            self.shut(BreakerState::HalfOpen, self.probe_timeout, time);
        }
        BreakerPermit { period: self.period, unwatched: None, is_probe }
    }

    pub(super) fn hear(&mut self, permit: BreakerPermit, response: ServiceResponse, time: Micros) {
        if permit.period != self.period {
            return;
        }
        let probing = self.state == BreakerState::HalfOpen;
        match response {
            ServiceResponse::Down => {
                self.streak.extend(permit.unwatched);
                let outage = match self.threshold {
                    Some(threshold) => self.streak.length >= threshold,
                    None => self.streak.is_unexplained(SHORTEST_OUTAGE),
                };
                if probing || outage {
                    self.shut(BreakerState::Open, self.cooldown, time);
                }
            }
            // A probe that was cancelled frees its slot.
            ServiceResponse::Nothing if probing => self.refuse_until = 0,
            // A 404 or a 429 is an answer too, so the service is back. The probe's permit stays good, in case its
            // stream fails later.
            _ if probing => {
                self.streak.forget();
                self.state = BreakerState::Closed;
                self.refuse_until = 0;
            }
            ServiceResponse::Served => self.streak.end(),
            _ => {}
        }
    }

    /// Refuses calls for this long, and starts a new period.
    pub(super) const fn shut(&mut self, state: BreakerState, length: Micros, time: Micros) {
        self.state = state;
        self.refuse_until = time.saturating_add(length);
        self.period = self.period.wrapping_add(1);
    }

    pub(super) const fn reset(&mut self) {
        self.shut(BreakerState::Closed, 0, 0);
        self.streak = Streak::NEW;
    }

    /// Whether a success would change nothing that matters.
    pub(super) fn is_calm(&self) -> bool {
        self.state == BreakerState::Closed && self.streak.is_calm()
    }

    /// Failures that are an hour old say nothing of the service today.
    pub(super) fn is_idle(&self, now: Micros) -> bool {
        self.is_calm()
            || self.timeline.peek(now) >= self.timeline.latest().max(self.refuse_until).saturating_add(HOUR)
    }
}
