//! Spacing the calls to a rate-limited service. This file decides whose turn it is; `rate.rs` learns how often.

use super::guards::{News, Refusal, Request};
use super::hold::Hold;
use super::known::Limits;
use super::line::Line;
use super::noise::Learner;
use super::timeline::Timeline;
use crate::error::OptionError;
use crate::facts::Heard;
use crate::step::{Reason, WaitSource};
use crate::time::{MILLISECOND, MINUTE, Micros, SECOND, positive};

/// Timers fire late. A call that is late by up to this much does not push back the next one.
const TIMER_SLACK: Micros = 2 * MILLISECOND;
/// A run that cannot know when its turn comes looks again after this long for each place that it is from the
/// front. A driver that wakes the front of the line makes that only a safeguard.
const LOOK_AGAIN: Micros = 20 * MILLISECOND;
/// Under limits, the front of the line is passed over once it is this late.
const GRACE: Micros = SECOND;
/// The most start times that one process holds from a fleet. A process that dies wastes no more than these, and a
/// large batch neither floods the store nor books the limit for hours.
const RESERVATIONS: u64 = 8;

/// Where a run stands with the pacer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Outside,
    Queued { ticket: u64 },
    Sent(Receipt),
}

/// What a pacer needs to know of an attempt when it ends.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt {
    pub(crate) at: Micros,
    /// Its number among the attempts that the limits have counted.
    pub(crate) number: u32,
    pub(crate) waited: bool,
}

/// Shares one call's 429 with all the others, and finds the rate that the server allows.
///
/// It does nothing until a failure of kind `throttled`. Then every call honours that failure's server wait, and
/// attempts go out one interval apart, first come, first served. It also remembers a spent quota.
#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    pub(crate) max_interval: Micros,
    pub(crate) forget_after: Micros,
    rate: Learner,
    line: Line,
    /// When the front of the line should next be heard from.
    expected: Micros,
    hold: Hold,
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
            rate: Learner::default(),
            line: Line::default(),
            expected: 0,
            hold: Hold::default(),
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
        Some(self.hold.until().saturating_sub(self.timeline.peek(now))).filter(|left| *left > 0)
    }

    /// Forgets the runs that are waiting, as the child of a fork must.
    #[doc(hidden)]
    pub fn forget_line(&mut self) {
        self.line.clear();
    }

    fn learned(&self) -> Option<Micros> {
        self.rate.interval().map(|interval| interval.min(self.max_interval))
    }

    fn is_stale(&self, time: Micros) -> bool {
        time.saturating_sub(self.last_needed) >= self.forget_after
    }

    /// Whether it would keep a call waiting, or is spacing calls.
    pub(crate) fn is_holding_back(&self, now: Micros) -> bool {
        self.waiting() > 0 || self.retry_after(now).is_some() || self.interval(now).is_some()
    }

    /// Sends the call if it is its turn.
    pub(super) fn take_turn(
        &mut self,
        place: &mut Place,
        mut limits: Option<&mut Limits>,
        request: &Request,
        now: Micros,
    ) -> Result<(), Refusal> {
        let time = self.timeline.advance(now);
        let held = self.held(request, time)?;
        let (ticket, ahead) = self.standing(*place, request.is_first);
        let interval = self.learned().unwrap_or(0);
        let opens = self.opens(held, limits.as_deref(), request, time)?;
        let stated = limits.as_deref().filter(|limits| limits.are_in_force());
        let behind = ahead.saturating_mul(interval).max(stated.map_or(0, |limits| limits.time_for(ahead)));
        let due = opens.saturating_add(behind).saturating_sub(time);
        // Costs differ, so under limits nobody overtakes: a large cost would starve.
        let blocked = stated.is_some_and(|limits| {
            limits.is_crowded() || (ahead > 0 && time < self.expected.saturating_add(GRACE))
        });
        if due == 0 && !blocked {
            if let Some(ticket) = ticket {
                self.line.serve(ticket);
            }
            self.expected = time;
            *place = Place::Sent(self.send(opens, limits.take(), request, ticket.is_some(), time));
            return Ok(());
        }

        let nap = if due == 0 {
            LOOK_AGAIN.saturating_mul(ahead + 1)
        } else if interval == 0 {
            due
        } else {
            // The rate may rise or the line shrink meanwhile, so a run wakes early and looks again.
            let parts = if self.rate.is_searching() { 24 } else { 4 };
            held.saturating_add((due.saturating_sub(held) / parts).max(interval / 4).max(TIMER_SLACK))
                .min(due)
        };
        if request.queues {
            *place = Place::Queued { ticket: ticket.unwrap_or_else(|| self.line.join()) };
            self.last_needed = self.last_needed.max(time.saturating_add(nap));
            if ahead == 0 {
                self.expected = time.saturating_add(nap);
            }
        }
        Err(Refusal { source: WaitSource::Pacer, stop: None, due: Some(due), least: due, nap })
    }

    /// Lets the call ask a fleet for a time to start, or keeps it in this process's line until others have started.
    pub(crate) fn take_turn_to_ask(
        &mut self,
        place: &mut Place,
        limits: &Limits,
        is_first: bool,
    ) -> Result<(), Refusal> {
        let (ticket, ahead) = self.standing(*place, is_first);
        if ahead + u64::from(limits.reserving) < RESERVATIONS {
            ticket.into_iter().for_each(|ticket| self.line.leave(ticket));
            *place = Place::Outside;
            return Ok(());
        }
        *place = Place::Queued { ticket: ticket.unwrap_or_else(|| self.line.join()) };
        let least = limits.time_for(ahead);
        let nap = least.max(LOOK_AGAIN.saturating_mul(ahead + RESERVATIONS));
        Err(Refusal { source: WaitSource::Pacer, stop: None, due: Some(least), least, nap })
    }

    /// The call's ticket, if it is in the line, and how many wait ahead of it.
    fn standing(&mut self, place: Place, is_first: bool) -> (Option<u64>, u64) {
        let Place::Queued { ticket } = place else { return (None, self.line.members().into()) };
        if is_first {
            self.line.promote(ticket);
        }
        (Some(ticket), self.line.ahead_of(ticket))
    }

    /// How long the server's wait holds this call back, or why the call should not wait for it.
    fn held(&mut self, request: &Request, time: Micros) -> Result<Micros, Refusal> {
        if self.learned().is_some() && self.is_stale(time) {
            self.rate = Learner::default();
        }
        let left = self.hold.until().saturating_sub(time);
        if !self.hold.is_spent() && left <= request.patience {
            return Ok(left);
        }
        match self.hold.probe_in(time) {
            0 => Ok(0),
            probe_in if self.hold.is_spent() => {
                Err(Refusal::outright(Reason::Quota, Some(left.max(probe_in))))
            }
            _ => Err(Refusal::outright(Reason::RetryAfter, Some(left))),
        }
    }

    /// When the next call may go, if it costs as this one does.
    fn opens(
        &self,
        held: Micros,
        limits: Option<&Limits>,
        request: &Request,
        time: Micros,
    ) -> Result<Micros, Refusal> {
        let room = limits.map_or(Some(0), |limits| limits.room_at(&request.cost));
        let room = room.ok_or(Refusal::outright(Reason::Permanent, None))?;
        let spaced = self.learned().map_or(0, |interval| self.last_sent.saturating_add(interval));
        let released = if held > 0 || self.hold.until() <= time { self.hold.until() } else { 0 };
        Ok(room.max(spaced).max(released))
    }

    /// Counts a call that goes at `time`, having been due at `opens`.
    fn send(
        &mut self,
        opens: Micros,
        limits: Option<&mut Limits>,
        request: &Request,
        waited: bool,
        time: Micros,
    ) -> Receipt {
        if self.hold.is_spent() || self.hold.until() > time {
            self.hold.probe(time);
        }
        self.last_sent = opens.max(time.saturating_sub(TIMER_SLACK));
        self.rate.sent(time, self.max_interval);
        let number = limits.map_or(0, |limits| limits.spend(&request.cost, time));
        Receipt { at: time, number, waited }
    }

    pub(super) fn hear(&mut self, place: &mut Place, limits: Option<&mut Limits>, news: News, now: Micros) {
        let time = self.timeline.advance(now);
        match core::mem::replace(place, Place::Outside) {
            Place::Outside => {}
            Place::Queued { ticket } => self.line.leave(ticket),
            Place::Sent(receipt) => {
                if let Some(limits) = limits {
                    limits.release();
                }
                self.learn(receipt, news, time);
            }
        }
    }

    fn learn(&mut self, Receipt { at, waited, .. }: Receipt, news: News, time: Micros) {
        match news.heard {
            Heard::Throttled if self.rate.tolerates(news.retry_after.unwrap_or(0), news.repeated) => {}
            Heard::Throttled => {
                let asked = news.retry_after.unwrap_or(0);
                self.hold.throttled(at, asked, time);
                // A very long wait is a ban or a mistake, and is no measure of a rate.
                if asked <= news.patience.max(2 * MINUTE) {
                    self.last_needed = self.last_needed.max(time.saturating_add(asked));
                    self.rate.throttled(at, time, asked);
                }
            }
            Heard::Spent => self.hold.spend(news.retry_after, time),
            Heard::Served => {
                self.hold.served(if self.rate.acquits(at) { Micros::MAX } else { at });
                self.rate.succeeded(at, waited, time, self.max_interval);
            }
            _ => {}
        }
    }

    pub(crate) fn time(&self, now: Micros) -> Micros {
        self.timeline.peek(now)
    }

    /// Shows the rate and the wait that the fleet gave, and goes on from them should the fleet fall silent.
    pub(crate) fn adopt(&mut self, interval: Micros, held: Micros, now: Micros) {
        let time = self.timeline.advance(now);
        self.rate = Learner::at(interval, time);
        self.hold.adopt(held, time);
        self.last_needed = time;
    }
}
