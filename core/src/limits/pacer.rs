//! Spacing the calls to a rate-limited service. This file decides whose turn it is; `rate.rs` learns how often.

use super::noise::Learner;
use super::numbered_queue::NumberedQueue;
use super::obstacle::Obstacle;
use super::pause::ServerPause;
use super::timeline::Timeline;
use super::timing::Timing;
use super::{Cost, Limits, QueuePosition, Window};
use crate::call::admitter::AttemptResult;
use crate::call::{Admit, LimitName};
use crate::error::OptionError;
use crate::facts::ServiceResponse;
use crate::permit::{Caller, PacerPermit};
use crate::step::{Reason, WaitSource};
use crate::time::{MILLISECOND, MINUTE, Micros, SECOND, positive};

/// Timers fire late. A call that is late by up to this much does not push back the next one.
const TIMER_SLACK: Micros = 2 * MILLISECOND;
/// A call that cannot know when its turn comes looks again after this long for each place that it is from the
/// front. Where the driver wakes the front of the queue, that is only a safeguard.
const LOOK_AGAIN: Micros = 20 * MILLISECOND;
/// The front of the queue is passed over once it is this late.
const GRACE: Micros = SECOND;

/// When the front of the queue may go.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turn {
    pub(super) opens: Micros,
    pub(super) limit: LimitName,
    /// It also waits for something that comes at no known time, such as a free place.
    pub(super) is_blocked: bool,
    /// When a fleet is to be asked again, whatever else happens.
    pub(super) ask_at: Option<Micros>,
    /// Calls wait in other processes too.
    pub(super) has_rivals: bool,
    /// The fleet has named no wait that still holds, so the calls of this process wait only to ask it.
    pub(super) is_backlog: bool,
}

impl Turn {
    pub(super) const fn consider(&mut self, at: Micros, limit: &LimitName) {
        if at > self.opens {
            self.opens = at;
            self.limit = *limit;
        }
    }

    pub(super) fn crowd(&mut self, time: Micros) {
        self.is_blocked = true;
        if self.opens <= time {
            self.limit = LimitName::of("concurrency");
        }
    }
}

/// Shares one call's 429 with all the others, and finds the rate that the server allows.
///
/// It does nothing until a failure of kind `throttled`. Then every call honours that failure's server wait, and
/// attempts go out one interval apart, first come, first served. It also remembers a spent quota.
#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    pub(super) max_interval: Micros,
    pub(super) forget_after: Micros,
    pub(super) learner: Learner,
    pub(super) pause: ServerPause,
    pub(super) timing: Timing,
    /// When the pacer last delayed a call or heard of a throttle.
    pub(super) last_needed: Micros,
    pub(super) last_sent: Micros,
    pub(super) queue: NumberedQueue,
    /// When the front of the queue should next be heard from.
    expected: Micros,
    pub(super) timeline: Timeline,
}

impl Default for Pacer {
    /// Intervals of up to a minute, forgotten after 5 minutes.
    fn default() -> Self {
        Self {
            max_interval: MINUTE,
            forget_after: 5 * MINUTE,
            learner: Learner::default(),
            pause: ServerPause::default(),
            timing: Timing::default(),
            last_needed: 0,
            last_sent: 0,
            queue: NumberedQueue::default(),
            expected: 0,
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
        self.queue.members()
    }

    /// What is left of the server's wait.
    pub fn retry_after(&self, now: Micros) -> Option<Micros> {
        Some(self.pause.till.saturating_sub(self.timeline.peek(now))).filter(|left| *left > 0)
    }

    /// Forgets the runs that are waiting, as the child of a fork must.
    #[doc(hidden)]
    pub fn forget_queue(&mut self) {
        self.queue.clear();
    }

    pub(super) fn reset(&mut self) {
        let Self { max_interval, forget_after, queue, timeline, .. } = *self;
        *self = Self { max_interval, forget_after, queue, timeline, ..Self::default() };
    }

    pub(super) fn learned(&self) -> Option<Micros> {
        self.learner.interval().map(|interval| interval.min(self.max_interval))
    }

    fn is_stale(&self, time: Micros) -> bool {
        time.saturating_sub(self.last_needed) >= self.forget_after
    }

    /// Whether a success would teach it nothing.
    pub(super) fn is_calm(&self) -> bool {
        self.learner.is_calm() && self.pause.is_calm()
    }

    /// Whether it would keep a call waiting, or is spacing calls.
    pub(super) fn is_holding_back(&self, now: Micros) -> bool {
        self.waiting() > 0 || self.retry_after(now).is_some() || self.interval(now).is_some()
    }

    /// Until when the server's wait holds this call back, or why the call should not wait for it.
    pub(super) fn paused_until(&self, max_retry_after: Micros, time: Micros) -> Result<Micros, Obstacle> {
        let (pause, left) = (&self.pause, self.pause.till.saturating_sub(time));
        let refuse =
            |reason: Reason, due| Err(Obstacle::outright(reason, LimitName::of(reason.name()), Some(due)));
        match pause.probe_at.saturating_sub(time) {
            _ if !pause.spent && left <= max_retry_after => Ok(pause.till),
            0 => Ok(0),
            probe_in if pause.spent => refuse(Reason::Quota, left.max(probe_in)),
            _ => refuse(Reason::RetryAfter, left),
        }
    }

    /// When the next call may go, if it costs as this one does and the process has one of `shares` equal shares.
    pub(super) fn turn(
        &mut self,
        limits: Option<&Limits<[Window]>>,
        max_retry_after: Micros,
        cost: &Cost,
        shares: u32,
        time: Micros,
    ) -> Result<Turn, Obstacle> {
        if self.learned().is_some() && self.is_stale(time) {
            self.learner = Learner::default();
        }
        let mut turn = Turn::default();
        if let paused_until @ 1.. = self.paused_until(max_retry_after, time)? {
            turn.consider(paused_until, &LimitName::of("retry-after"));
        }
        if let Some(interval) = self.learned() {
            let spaced = self.last_sent.saturating_add(interval.saturating_mul(shares.into()));
            turn.consider(spaced, &LimitName::of("learned"));
        }
        if let Some(limits) = limits {
            limits.each_room(cost, shares, |at, limit| turn.consider(at, limit));
        }
        Ok(turn)
    }

    /// Lets a call go if this turn is its own. `position` is absent if the driver keeps no queue, and wakes nobody.
    pub(super) fn wait_for(
        &mut self,
        turn: &Turn,
        limits: Option<&Limits<[Window]>>,
        admit: &Admit,
        caller: &Caller,
        position: Option<QueuePosition>,
        time: Micros,
    ) -> Result<(), Obstacle> {
        let QueuePosition { ahead, others } = position.unwrap_or_else(|| self.queue.position(caller.number));
        let (ahead, interval) = (u64::from(ahead), self.learned().unwrap_or(0));
        let stated = limits.filter(|limits| limits.are_in_force());
        let behind = ahead.saturating_mul(interval).max(stated.map_or(0, |limits| limits.time_for(ahead)));
        let due = turn.opens.saturating_add(behind).saturating_sub(time);
        if turn.limit.span().is_some() && turn.opens.saturating_sub(time) > admit.longest_turn {
            return Err(Obstacle::outright(Reason::Quota, turn.limit, Some(due)));
        }
        // Costs differ, so under limits nobody overtakes: a large cost would starve.
        let is_behind = stated.is_some() && ahead > 0 && time < self.expected.saturating_add(GRACE);
        let mut obstacle = Obstacle {
            source: WaitSource::Pacer,
            limit: turn.limit,
            stop: None,
            due: Some(due),
            least: due,
            nap: due,
            margin: self.timing.margin(admit),
            queues: true,
            is_backlog: turn.is_backlog && due == 0,
        };
        let is_asked_for = turn.ask_at.is_some_and(|at| at <= time) && ahead == 0;
        if is_asked_for || (due == 0 && !turn.is_blocked && !is_behind) {
            // A call that has waited does not start with too little time left.
            return match caller.queued_at.filter(|_| !admit.is_take) {
                Some(_) if admit.longest_wait <= obstacle.margin => Err(obstacle),
                Some(_) if others > 0 || turn.has_rivals => self.step_aside(obstacle, admit, time),
                _ => Ok(()),
            };
        }
        // A fleet keeps a turn free for each waiter ahead, so one that will not stay for it should not wait at all.
        if turn.has_rivals && ahead == 0 && !admit.is_take {
            self.step_aside(obstacle, admit, time)?;
        }

        if let (0, Some(limits)) = (due, stated) {
            let rounds = (ahead + 1).div_ceil(limits.concurrency.max(1).into());
            obstacle.due =
                Some(rounds.saturating_mul(self.timing.usual())).filter(|due| turn.is_blocked && *due > 0);
        }
        if admit.is_take && due == 0 && !obstacle.is_backlog {
            // Its own cost would fit, so it waits for the calls before it.
            obstacle.limit = LimitName::of("queue");
            obstacle.due = Some(self.expected.saturating_sub(time).max(LOOK_AGAIN));
        }
        obstacle.nap = match (position, turn.ask_at) {
            (_, Some(ask_at)) if ahead == 0 => ask_at.saturating_sub(time),
            (Some(_), _) if ahead > 0 || due == 0 => {
                due.max(LOOK_AGAIN.saturating_mul(ahead).saturating_add(GRACE))
            }
            _ if due == 0 => LOOK_AGAIN.saturating_mul(ahead + 1),
            _ if interval == 0 => due,
            // The rate may rise or the queue shrink meanwhile, so a call wakes early and looks again.
            _ => {
                let paused = self.pause.till.min(turn.opens).saturating_sub(time);
                let parts = if self.learner.is_searching() { 24 } else { 4 };
                let early = (due.saturating_sub(paused) / parts).max(interval / 4).max(TIMER_SLACK);
                paused.saturating_add(early).min(due)
            }
        };
        Err(obstacle)
    }

    /// A call whose caller is about to leave lets the others go first, until it has shown that it stays.
    fn step_aside(&self, obstacle: Obstacle, admit: &Admit, time: Micros) -> Result<(), Obstacle> {
        let nap = self.timing.about_to_leave(admit.age, obstacle.least, time);
        nap.map_or(Ok(()), |nap| Err(Obstacle { nap, queues: false, ..obstacle }))
    }

    /// Notes that a call sleeps in the queue until `till`.
    pub(super) fn expect(&mut self, is_first: bool, till: Micros) {
        self.last_needed = self.last_needed.max(till);
        if is_first {
            self.expected = till;
        }
    }

    /// Notes that the front of the queue has gone, so that the next call is due to be heard from.
    pub(super) const fn move_up(&mut self, time: Micros) {
        self.expected = time;
    }

    /// Counts a call that goes at `time`, having been due at `opens`. Says whether it is a probe.
    pub(super) fn send(&mut self, opens: Micros, time: Micros) -> bool {
        let is_probe = self.pause.spent || self.pause.till > time;
        if is_probe {
            self.pause.probe(time);
        }
        self.last_sent = opens.max(time.saturating_sub(TIMER_SLACK));
        self.learner.sent(time, self.max_interval);
        is_probe
    }

    /// Takes back the turn of an attempt that sent nothing. Once a later call has gone, that turn is past.
    pub(super) fn take_back(&mut self, permit: &PacerPermit, time: Micros) {
        if permit.is_probe {
            self.pause.cancel_probe(time);
        }
        if self.last_sent <= permit.at {
            self.last_sent = self.last_sent.saturating_sub(self.learned().unwrap_or(0));
        }
    }

    /// Notes how long a caller stayed who left before its call was sent.
    pub(super) fn caller_left_queue(&mut self, age: Micros, wasted_turn: bool, time: Micros) {
        self.timing.caller_left(age, wasted_turn, time);
    }

    pub(super) fn learn(&mut self, permit: &PacerPermit, result: &AttemptResult, time: Micros) {
        let (at, waited) = (permit.at, permit.queued_for > 0);
        match (result.took, result.response) {
            (Some(took), ServiceResponse::Served | ServiceResponse::Began) => self.timing.succeeded(took),
            (Some(took), _) if result.was_cut_short && waited => self.timing.cut_short(took),
            _ => {}
        }
        if let Some(age) = result.left_at.filter(|_| waited) {
            self.timing.caller_left(age, true, time);
        }
        let asked = result.retry_after.unwrap_or(0);
        match result.response {
            ServiceResponse::Throttled if self.learner.tolerates(asked, result.was_throttled_before) => {}
            ServiceResponse::Throttled => {
                self.pause.throttled(at, asked, time);
                // A very long wait is a ban or a mistake, and is no measure of a rate.
                if asked <= result.max_retry_after.max(2 * MINUTE) {
                    self.last_needed = self.last_needed.max(time.saturating_add(asked));
                    self.learner.throttled(at, time, asked);
                }
            }
            ServiceResponse::Spent => {
                self.pause.spend(result.retry_after, permit.is_unwatched.then_some(permit.number), time);
            }
            ServiceResponse::Served => {
                self.pause.served(if self.learner.acquits(at) { Micros::MAX } else { at });
                self.learner.succeeded(at, waited, time, self.max_interval);
            }
            _ => {}
        }
    }
}
