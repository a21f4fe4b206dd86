//! What one process keeps beside an object that belongs to a fleet: what it last heard, and what it has yet to tell.

use super::LEASE;
use super::corrections::Corrections;
use super::link::TRY_AGAIN;
use super::peers::Peers;
use super::turns::Turns;
use crate::call::Role;
use crate::call::admitter::AttemptResult;
use crate::facts::ServiceResponse;
use crate::limits::{LimitHeaders, Pacer};
use crate::permit::{BreakerPermit, PacerPermit};
use crate::time::{MILLISECOND, MINUTE, Micros, SECOND};

/// News that nobody waits for is gathered for this long, and often rides on a question meanwhile.
const GATHER: Micros = 250 * MILLISECOND;
/// How long a reply's word on a breaker or a server's wait stands in for a new question.
const FRESH: Micros = SECOND;
/// The most questions of one pacer that are on their way at once.
pub(super) const MOST_ASKS: usize = 16;

/// The replicas of one target's objects. An object of this process alone has none.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Replicas<'a> {
    pub bench: Option<&'a mut Replica>,
    pub breaker: Option<&'a mut Replica>,
    pub budget: Option<&'a mut Replica>,
    pub pacer: Option<&'a mut Replica>,
}

impl Replicas<'_> {
    pub(in crate::limits) fn each(&mut self) -> impl Iterator<Item = (Role, &mut Replica)> {
        let Self { bench, breaker, budget, pacer } = self;
        let all = [bench.as_deref_mut(), breaker.as_deref_mut(), budget.as_deref_mut(), pacer.as_deref_mut()];
        Role::ALL.iter().zip(all).filter_map(|(role, replica)| Some((*role, replica?)))
    }
}

/// What a driver reads from its system as it sends a message.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// The clock that the objects read.
    pub now: Micros,
    /// The time since 1970.
    pub unix_now: Micros,
    /// A new random number, which becomes the sender's name if it needs one.
    pub random: u64,
}

/// Something that an object has learned from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lesson {
    /// An attempt's result, for a breaker or a bench.
    Gate(BreakerPermit, AttemptResult),
    /// The same for a pacer.
    Attempt(PacerPermit, AttemptResult),
    /// The caller of a call of this age left while it waited at a pacer.
    LeftQueue { age: Micros, wasted_turn: bool },
}

impl Lesson {
    const fn is_failure(&self) -> bool {
        use ServiceResponse::{Down, Rejected, Spent, Throttled};
        match self {
            Self::Gate(_, result) | Self::Attempt(_, result) => {
                matches!(result.response, Down | Rejected | Spent | Throttled)
            }
            Self::LeftQueue { .. } => false,
        }
    }

    pub(super) fn teach(&self, pacer: &mut Pacer, time: Micros) {
        match *self {
            Self::Attempt(permit, result) => pacer.learn(&permit, &result, time),
            Self::LeftQueue { age, wasted_turn } => pacer.caller_left_queue(age, wasted_turn, time),
            Self::Gate(..) => {}
        }
    }
}

/// A lesson that the fleet's state does not include yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub(super) lesson: Lesson,
    pub(super) time: Micros,
    /// The number of the first message whose swap included it, or zero.
    pub(super) sent_in: u32,
}

/// The same for the latest reply whose headers reported limits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) headers: LimitHeaders,
    pub(super) tokens: Option<u64>,
    pub(super) permit: PacerPermit,
    pub(super) time: Micros,
    pub(super) sent_in: u32,
}

/// What the last reply said of the store.
#[derive(Clone, Copy, Debug)]
pub(super) struct View {
    /// The number of the message that it answered, and when it came.
    pub(super) number: u32,
    pub(super) heard_at: Micros,
    /// The version of what has been learned, on which a swap builds.
    pub(super) version: u64,
    pub(super) epoch: u64,
    /// The store's clock less the object's.
    pub(super) offset: i64,
}

/// Its times are those of its object's timeline.
#[derive(Clone, Copy, Debug)]
pub struct Replica {
    /// Objects with the same number here are asked in one message.
    pub(super) fleet: u64,
    /// Its name in the store, and when it last used that, by the system's date.
    pub(super) sender: u64,
    named_at: Option<Micros>,
    /// The number of the last message, and when it was written.
    pub(super) number: u32,
    pub(super) sent_at: Micros,
    pub(super) view: Option<View>,
    /// The places or the probe that this process holds.
    pub(super) held: u32,
    /// The questions whose grants, if they had any, were not used.
    pub(super) voided: [u32; MOST_ASKS],
    /// The pacer's number for the last attempt that handed its turn back.
    pub(super) handed_back: u32,
    /// Whether calls of this process wait for the pacer, so that it needs its entry in the fleet's queue.
    pub(super) is_queued: bool,
    /// The fleet is out of date until it has had a message of this number.
    pub(super) changed_before: u32,
    /// When to send a message if no question goes first, and when to stop repeating one that gets no reply.
    pub(super) due: Option<Micros>,
    pub(super) repeat_until: Micros,
    /// Oldest first.
    pub(super) observations: [Option<Observation>; 24],
    pub(super) reading: Option<Reading>,
    pub(super) corrections: Corrections,
    pub(super) turns: Turns,
    pub(super) peers: Peers,
    /// All that this process has added to a budget, and the part of that which the fleet has counted.
    pub(super) earned: i64,
    pub(super) counted: i64,
}

impl Replica {
    /// `fleet` is the same for objects that share a client and a key.
    pub fn new(fleet: u64) -> Self {
        Self {
            fleet,
            sender: 0,
            named_at: None,
            number: 0,
            sent_at: 0,
            view: None,
            held: 0,
            voided: [0; MOST_ASKS],
            handed_back: 0,
            is_queued: false,
            changed_before: 0,
            due: None,
            repeat_until: 0,
            observations: [None; 24],
            reading: None,
            corrections: Corrections::default(),
            turns: Turns::default(),
            peers: Peers::default(),
            earned: 0,
            counted: 0,
        }
    }

    /// A replica for the child of a fork, which holds nothing of its parent's.
    #[must_use]
    pub fn forked(&self) -> Self {
        Self::new(self.fleet)
    }

    /// Takes a name for its first message, and a new one after a silence so long that the store has forgotten it. So
    /// the processes that are restored from one snapshot each get their own.
    pub(super) fn take_name(&mut self, role: Role, stamp: &Stamp) {
        if self.named_at.is_none_or(|at| stamp.unix_now.abs_diff(at) > MINUTE) {
            self.sender = stamp.random ^ role as u64;
        }
        self.named_at = Some(stamp.unix_now);
    }

    pub(super) fn is_fresh(&self, time: Micros) -> bool {
        self.view.is_some_and(|view| time < view.heard_at.saturating_add(FRESH))
    }

    /// Whether it has nothing to tell, and awaits no reply.
    pub(super) fn is_idle(&self, time: Micros) -> bool {
        self.next_message().is_none()
            && time >= self.sent_at.saturating_add(LEASE / 2)
            && !self.turns.owes_share(time)
    }

    /// When a message must go: to bring news, to renew what is held in time for one renewal to be lost, or to count
    /// the fleet's processes.
    pub(super) fn next_message(&self) -> Option<Micros> {
        let renewal = (self.held > 0).then_some(self.sent_at.saturating_add(LEASE / 3));
        [self.due, renewal, self.peers.next_count(self.sent_at)].into_iter().flatten().min()
    }

    pub(super) fn has_learned(&self) -> bool {
        self.observations[0].is_some() || self.reading.is_some()
    }

    pub(super) fn has_news(&self) -> bool {
        let is_known = self.view.map_or(0, |view| view.number) >= self.changed_before;
        !is_known || self.has_learned() || !self.corrections.is_empty() || self.earned != self.counted
    }

    /// Has a message sent after this long at the latest.
    pub(super) fn tell_within(&mut self, delay: Micros, time: Micros) {
        let due = time.saturating_add(delay);
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        self.repeat_until = due + LEASE;
    }

    pub(super) fn change(&mut self, delay: Micros, time: Micros) {
        self.changed_before = self.number.wrapping_add(1);
        self.tell_within(delay, time);
    }

    /// Notes that a message goes now, or would have if the store were not away. It is repeated until it is answered.
    pub(super) fn postpone(&mut self, time: Micros) {
        self.sent_at = time;
        self.due = (self.has_news() && time < self.repeat_until).then_some(time.saturating_add(TRY_AGAIN));
    }

    /// A reply has come, so what is left to tell need not wait for a repeat.
    pub(super) fn resume(&mut self, time: Micros) {
        let is_urgent =
            self.observations.iter().flatten().any(|seen| seen.lesson.is_failure() || !self.is_queued);
        let delay =
            if is_urgent || self.reading.is_some() || !self.corrections.is_empty() { 0 } else { GATHER };
        self.due = self.due.filter(|_| self.has_news()).map(|due| due.min(time.saturating_add(delay)));
    }

    pub(super) const fn hold(&mut self, time: Micros) {
        self.held = self.held.saturating_add(1);
        if self.sent_at == 0 {
            self.sent_at = time;
        }
    }

    pub(super) fn void(&mut self, number: u32, time: Micros) {
        self.voided.rotate_right(1);
        self.voided[0] = number;
        self.turns.end_ask(number);
        self.change(0, time);
    }

    /// Where calls wait, the next one's question brings the news.
    pub(super) fn free_place(&mut self, has_waiters: bool, time: Micros) {
        self.held = self.held.saturating_sub(1);
        self.turns.look_again();
        self.change(if has_waiters { GATHER } else { 0 }, time);
    }

    pub(super) fn leave_queue(&mut self, time: Micros) {
        if core::mem::take(&mut self.is_queued) {
            self.turns.look_again();
            self.change(0, time);
        }
    }

    pub(super) fn earn(&mut self, amount: i64, time: Micros) {
        if amount == 0 {
            return;
        }
        self.tell_within(if self.earned == self.counted { 0 } else { GATHER }, time);
        self.earned = self.earned.saturating_add(amount);
    }

    pub(super) fn correct(&mut self, name: u64, change: (u64, u64), logged_at: Micros, time: Micros) {
        if change != (0, 0) {
            self.corrections.add(name, change, logged_at, time);
            self.turns.look_again();
            self.tell_within(0, time);
        }
    }

    /// When there is no room, a failure takes the place of the oldest result, and anything else is dropped.
    fn observe(&mut self, lesson: Lesson, time: Micros) {
        if lesson.is_failure() && self.observations.iter().all(Option::is_some) {
            self.observations.rotate_left(1);
            self.observations[23] = None;
        }
        if let Some(free) = self.observations.iter_mut().find(|slot| slot.is_none()) {
            *free = Some(Observation { lesson, time, sent_in: 0 });
        }
    }

    pub(super) fn note_gate(
        &mut self,
        permit: BreakerPermit,
        result: AttemptResult,
        is_calm: bool,
        time: Micros,
    ) {
        if permit.is_probe && result.response != ServiceResponse::Began {
            self.held = self.held.saturating_sub(1);
        }
        let lesson = Lesson::Gate(permit, result);
        let is_watched = permit.unwatched.is_none() || !is_calm;
        if permit.is_probe
            || lesson.is_failure()
            || (is_watched && result.response == ServiceResponse::Served)
        {
            self.observe(lesson, time);
            self.tell_within(0, time);
        }
    }

    pub(super) fn note_attempt(
        &mut self,
        permit: PacerPermit,
        result: AttemptResult,
        pacer: &Pacer,
        time: Micros,
    ) {
        let lesson = Lesson::Attempt(permit, result);
        let is_watched = !permit.is_unwatched || !pacer.is_calm();
        match result.response {
            ServiceResponse::Throttled | ServiceResponse::Spent => self.tell_within(0, time),
            ServiceResponse::Served if is_watched => {
                self.tell_within(if self.is_queued { GATHER } else { 0 }, time)
            }
            _ if permit.queued_for > 0 => return self.note_after_wait(lesson, time),
            ServiceResponse::Served | ServiceResponse::Began if permit.is_timed => {
                return self.note_after_wait(lesson, time);
            }
            ServiceResponse::Served | ServiceResponse::Began if pacer.timing.usual() == 0 => {}
            _ => return,
        }
        self.observe(lesson, time);
    }

    /// How long attempts take and callers stay matters only under overload, so it rides on the next question if one
    /// is coming.
    pub(super) fn note_after_wait(&mut self, lesson: Lesson, time: Micros) {
        if !self.is_queued {
            self.tell_within(0, time);
        }
        self.observe(lesson, time);
    }

    /// The results that a breaker or a bench has heard and the fleet's state does not include, with their times.
    pub(super) fn unconfirmed_results(&self) -> impl Iterator<Item = (BreakerPermit, AttemptResult, Micros)> {
        self.observations.iter().flatten().filter_map(|seen| match seen.lesson {
            Lesson::Gate(permit, result) => Some((permit, result, seen.time)),
            _ => None,
        })
    }

    pub(super) fn note_reading(
        &mut self,
        headers: LimitHeaders,
        tokens: Option<u64>,
        permit: PacerPermit,
        time: Micros,
    ) {
        if self.reading.is_none_or(|newest| newest.permit.number <= permit.number) {
            self.reading = Some(Reading { headers, tokens, permit, time, sent_in: 0 });
            self.tell_within(0, time);
        }
    }

    /// Drops what the swap in the message of this number included, and what is too old to learn from.
    pub(super) fn confirm_swap(&mut self, number: u32, time: Micros) {
        let is_pending =
            |sent_in: u32, seen_at: Micros| !(1..=number).contains(&sent_in) && time < seen_at + LEASE;
        let all = core::mem::take(&mut self.observations);
        let pending = all.into_iter().flatten().filter(|seen| is_pending(seen.sent_in, seen.time));
        for (slot, seen) in self.observations.iter_mut().zip(pending) {
            *slot = Some(seen);
        }
        self.reading = self.reading.filter(|reading| is_pending(reading.sent_in, reading.time));
    }

    pub(super) fn reset(&mut self) {
        self.observations = [None; 24];
        self.reading = None;
        self.corrections = Corrections::default();
        self.turns.look_again();
    }
}
