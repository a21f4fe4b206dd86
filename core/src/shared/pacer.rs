//! Spacing the calls to a rate-limited service. This file decides whose turn it is; `rate.rs` learns how often.

use super::line::Line;
use super::rate::Rate;
use super::timeline::Timeline;
use crate::error::OptionError;
use crate::outcome::{Failure, Kind};
use crate::time::{DAY, MILLISECOND, MINUTE, Micros, positive};

/// Timers fire late. A call that is late by up to this much does not push back the next one.
const TIMER_SLACK: Micros = 2 * MILLISECOND;
/// One reply cannot hold back every call for longer than this.
const LONGEST_HOLD: Micros = DAY;

/// Where a run stands with the pacer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Outside,
    Queued { ticket: u64 },
    Sent { at: Micros, waited: bool },
}

/// A turn that has not come.
pub(crate) struct Turn {
    /// What is left of the server's wait.
    pub(crate) held: Micros,
    /// When the turn comes at the present rate.
    pub(crate) due: Micros,
    /// How long to sleep before asking again.
    pub(crate) nap: Micros,
}

/// Shares one call's 429 with all the others, and finds the rate that the server allows.
///
/// It does nothing until a failure of kind `throttled`. Then every call honours that failure's server wait, and
/// attempts go out one interval apart, first come, first served.
#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    max_interval: Micros,
    forget_after: Micros,
    rate: Rate,
    line: Line,
    held_until: Micros,
    last_sent: Micros,
    /// When the pacer last delayed a call or heard of a throttle.
    last_needed: Micros,
    timeline: Timeline,
}

impl Default for Pacer {
    /// Intervals of up to a minute, forgotten after 5 minutes.
    fn default() -> Self {
        Self {
            max_interval: MINUTE,
            forget_after: 5 * MINUTE,
            rate: Rate::default(),
            line: Line::default(),
            held_until: 0,
            last_sent: 0,
            last_needed: 0,
            timeline: Timeline::NEW,
        }
    }
}

impl Pacer {
    /// Sets the longest interval that the pacer learns. A server's wait is not limited by it.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_max_interval(self, interval: Micros) -> Result<Self, OptionError> {
        Ok(Self { max_interval: positive("maxInterval", interval)?, ..self })
    }

    /// Sets how long the pacer keeps its rate while no call is throttled or has to wait.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_forget_after(self, quiet: Micros) -> Result<Self, OptionError> {
        Ok(Self { forget_after: positive("forgetAfter", quiet)?, ..self })
    }

    /// The time between attempts, or `None` while the pacer does nothing.
    pub fn interval(&self, now: Micros) -> Option<Micros> {
        self.learned().filter(|_| !self.is_stale(self.timeline.peek(now)))
    }

    /// How many runs are waiting for their turn.
    pub const fn waiting(&self) -> u32 {
        self.line.members()
    }

    /// What is left of the server's wait.
    pub fn retry_after(&self, now: Micros) -> Option<Micros> {
        Some(self.held_until.saturating_sub(self.timeline.peek(now))).filter(|left| *left > 0)
    }

    fn learned(&self) -> Option<Micros> {
        self.rate.interval().map(|interval| interval.min(self.max_interval))
    }

    fn is_stale(&self, time: Micros) -> bool {
        time.saturating_sub(self.last_needed) >= self.forget_after
    }

    pub(super) fn take_turn(&mut self, place: &mut Place, now: Micros) -> Option<Turn> {
        let time = self.timeline.advance(now);
        if self.learned().is_some() && self.is_stale(time) {
            self.rate = Rate::default();
            self.line.clear();
        }
        let waited = matches!(place, Place::Queued { .. });
        if let Some(interval) = self.learned() {
            let ticket = if let Place::Queued { ticket } = *place { ticket } else { self.line.join() };
            let opens = self.last_sent.saturating_add(interval).max(self.held_until);
            let behind = self.line.ahead_of(ticket).saturating_mul(interval);
            let due = opens.saturating_add(behind).saturating_sub(time);
            if due > 0 {
                *place = Place::Queued { ticket };
                let held = self.held_until.saturating_sub(time);
                // The rate may rise or the line shrink meanwhile, so a run wakes early and looks again.
                let parts = if self.rate.is_searching() { 24 } else { 4 };
                let early = ((due - held) / parts).max(interval / 4).max(TIMER_SLACK);
                let nap = held.saturating_add(early).min(due);
                self.last_needed = self.last_needed.max(time.saturating_add(nap));
                return Some(Turn { held, due, nap });
            }
            self.line.serve(ticket);
            self.last_sent = opens.max(time.saturating_sub(TIMER_SLACK));
        } else {
            self.last_sent = time;
        }
        self.rate.sent(time);
        *place = Place::Sent { at: time, waited };
        None
    }

    pub(super) fn record(&mut self, place: &mut Place, failure: Option<Failure<'_>>, now: Micros) {
        let time = self.timeline.advance(now);
        let Place::Sent { at, waited } = core::mem::replace(place, Place::Outside) else { return };
        match failure {
            Some(Failure { kind: Kind::Throttled, retry_after, .. }) => {
                let asked = retry_after.unwrap_or(0).min(LONGEST_HOLD);
                self.held_until = self.held_until.max(time.saturating_add(asked));
                self.last_needed = self.last_needed.max(self.held_until);
                self.rate.throttled(at, time, asked);
            }
            // Any other answer from the server, such as a 404, passed the limit too.
            None | Some(Failure { kind: Kind::Permanent, .. }) => {
                self.rate.succeeded(at, waited, self.max_interval);
            }
            Some(_) => {}
        }
    }

    pub(super) fn leave(&mut self, place: Place) {
        if let Place::Queued { ticket } = place {
            self.line.leave(ticket);
        }
    }
}
