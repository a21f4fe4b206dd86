//! A batch's items, its slots and its timers. What their failures mean is for [`judging`](super::judging).

use alloc::collections::{BinaryHeap, VecDeque};
use core::cmp::Reverse;

use super::evidence::Evidence;
use super::item::{Item, Stage};
use super::pause::Pause;
use super::protocol::{Action, Cause, Outcome};
use super::untried::Untried;
use crate::call::Verdict;
use crate::error::OptionError;
use crate::time::{HOUR, Micros, SECOND, positive};

const DEFAULT_CONCURRENCY: u64 = 8;
/// By default a batch stops once more items than this have failed, if they are most of its items so far.
const FEW_FAILURES: u64 = 100;
/// For each slot, how many items may be kept behind one that is slow, and how many may be unfinished.
const KEPT_PER_SLOT: usize = 256;
const UNFINISHED_PER_SLOT: usize = 8;
/// Even a batch with one slot has room for this many unfinished items, to tell bad rows from an outage.
const SPARE_UNFINISHED: usize = 64;
/// How many more items may be kept while probes skip ahead.
const KEPT_FOR_PROBES: usize = 4096;
/// How long a held item waits for a slow source to give another item, whose outcome would decide its own.
const LONGEST_SOURCE_WAIT: Micros = 5 * SECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Source {
    #[default]
    Idle,
    Reading,
    Ended,
}

/// One batch. After each event, poll until the action is [`Action::Wait`].
#[derive(Debug, Default)]
pub struct Batch {
    concurrency: usize,
    pub(super) max_pause: Micros,
    max_failures: Option<u64>,
    pub(super) source: Source,
    /// The items whose results have not been taken, and the number of the first.
    items: VecDeque<Item>,
    first: u64,
    /// The items in each stage that waits.
    pub(super) untried: Untried,
    resting: BinaryHeap<Reverse<(Micros, u64)>>,
    ready: VecDeque<u64>,
    pub(super) held: VecDeque<u64>,
    pub(super) slots_taken: usize,
    /// How many items have begun and not finished.
    unfinished: usize,
    /// How many calls have ended, and how many of those count towards `max_failures`.
    finished: u64,
    failures: u64,
    pub(super) evidence: Evidence,
    pub(super) pause: Option<Pause>,
    /// The end of the server's wait, which holds even if an attempt in flight ends the pause.
    pub(super) not_before: Micros,
    /// Set once a pause has made its last wait, until something succeeds. No last attempt begins after this time.
    pub(super) last_attempts_until: Option<Micros>,
    /// How many pauses a success has ended.
    pub(super) outages: u32,
    pub(super) last_held_at: Micros,
    /// What every call is told once the batch is stopping.
    pub(super) stop: Option<Verdict>,
    /// The time that was slept and that the clock did not show, as under a mocked sleep.
    unseen: Micros,
    pub(super) actions: VecDeque<Action>,
}

impl Batch {
    /// The priority of a batch's calls, unless they are given one.
    pub const PRIORITY: i32 = -1;
    /// What to say beside the error that [`Action::TooManyFailures`] raises.
    pub const TOO_MANY_FAILURES: &str = "the batch stopped because too many of its items have failed";

    /// A batch with this many attempts in flight, 8 by default, that pauses for this long at most, 1 h by default.
    ///
    /// # Errors
    /// If either is out of range.
    pub fn new(
        concurrency: Option<u64>,
        max_pause: Option<Micros>,
        max_failures: Option<u64>,
    ) -> Result<Self, OptionError> {
        let concurrency = concurrency.unwrap_or(DEFAULT_CONCURRENCY);
        let is_valid = (1..=10_000).contains(&concurrency);
        OptionError::unless(is_valid, "concurrency", "must be a whole number from 1 to 10000")?;
        let max_pause = positive("maxPause", max_pause.unwrap_or(HOUR))?;
        Ok(Self { concurrency: concurrency as usize, max_pause, max_failures, ..Self::default() })
    }

    /// What each item's call [joins](crate::call::Call::join_batch) it with.
    pub const fn max_pause(&self) -> Micros {
        self.max_pause
    }

    /// Takes the item that was read. It may need no call, or have failed in an earlier run. A batch that is stopping
    /// takes none, and this says whether it did.
    pub fn add(&mut self, is_finished: bool, failed_before: bool) -> bool {
        if self.source != Source::Reading {
            return false;
        }
        self.source = Source::Idle;
        if !is_finished {
            self.untried.push(self.first + self.items.len() as u64);
        }
        self.items.push_back(Item::new(is_finished, failed_before));
        true
    }

    /// The source has no more items, or has failed.
    pub const fn end_source(&mut self) {
        self.source = Source::Ended;
    }

    /// The item's call starts an attempt. That may be long after it got its slot, if it has a pacer.
    pub fn begin(&mut self, id: u64) {
        // A limit turns good items away again and again. So each time that one of them gets through, the others count
        // as new: their failures can pause the batch, and their earlier ones are not held against them.
        let Item { cause, counted_attempt, .. } = *self.item(id);
        let another_got_through = self.evidence.newest_recovery > counted_attempt;
        let is_new = counted_attempt == 0 || (cause == Cause::Deferred && another_got_through);
        let attempt = self.evidence.begin(is_new);
        let (newest_success, has_waited) = (self.evidence.newest_success, self.last_attempts_until.is_some());
        let item = self.item_mut(id);
        if item.first_attempt == 0 {
            item.first_attempt = attempt;
        }
        if is_new {
            item.begin_anew(attempt);
        }
        (item.last_attempt, item.has_attempted) = (attempt, true);
        (item.follows_success, item.has_had_last_attempt) = (newest_success > item.first_attempt, has_waited);
    }

    /// The verdict on a hedge, which needs a slot of its own.
    pub fn hedge(&mut self, id: u64) -> Verdict {
        if self.slots_taken >= self.concurrency || self.pause.is_some() || self.stop.is_some() {
            return Verdict::GiveUp;
        }
        self.slots_taken += 1;
        self.item_mut(id).slots += 1;
        Verdict::Go
    }

    /// The item's result is ready.
    pub fn finish(&mut self, id: u64, outcome: Outcome) {
        if self.item(id).is_waiting() {
            self.dequeue(|other| other == id);
        }
        self.leave_slot(id, Stage::Finished);
        self.unfinished -= 1;
        self.finished += 1;
        self.hear_of_end(id, outcome == Outcome::Succeeded);
        if outcome != Outcome::Failed || self.item(id).failed_before {
            return;
        }
        self.failures += 1;
        let by_default = FEW_FAILURES.max(self.finished / 2);
        if self.failures > self.max_failures.unwrap_or(by_default) {
            self.stop_with(Action::TooManyFailures(id), Verdict::GiveUp);
        }
    }

    /// The time that [`Action::Wait`] gave has been slept for.
    pub const fn slept(&mut self, until: Micros, now: Micros) {
        self.unseen = self.unseen.saturating_add(until.saturating_sub(now));
    }

    /// Starts no more attempts, and lets those in flight end by themselves. Items that have not begun are dropped from
    /// the end. Those that a probe has skipped are still [taken](Self::take), and have no result.
    pub fn stop(&mut self) {
        self.source = Source::Ended;
        self.pause = None;
        self.untried = Untried::default();
        let last_begun = self.items.iter().rposition(|item| item.stage != Stage::Untried);
        self.items.truncate(last_begun.map_or(0, |index| index + 1));
        for item in self.items.iter_mut().filter(|item| item.stage == Stage::Untried) {
            item.stage = Stage::Finished;
        }
        let verdict = *self.stop.get_or_insert(Verdict::GiveUp);
        self.end_all(verdict);
    }

    /// Takes the first item's result, if that is ready.
    pub fn take(&mut self) -> bool {
        let is_ready = self.has_result();
        if is_ready {
            self.items.pop_front();
            self.first += 1;
        }
        is_ready
    }

    /// Whether every result has been taken.
    pub fn is_done(&self) -> bool {
        self.source == Source::Ended && self.items.is_empty()
    }

    /// Whether any item's call is at work, and not held.
    pub fn is_busy(&self) -> bool {
        self.slots_taken > 0
    }

    /// Says what to do next.
    pub fn poll(&mut self, now: Micros) -> Action {
        let now = self.time(now);
        if self.slots_taken == 0 && self.untried.is_empty() {
            self.judge_without_evidence(now);
        }
        while let Some(&Reverse((_, id))) = self.resting.peek().filter(|Reverse((at, _))| *at <= now) {
            self.resting.pop();
            self.item_mut(id).stage = Stage::Ready;
            self.ready.push_back(id);
        }
        if let Some(action) = self.actions.pop_front().or_else(|| self.give_slot(now)) {
            return action;
        }
        if self.source == Source::Idle
            && self.untried.wants_more()
            && self.has_room()
            && !self.awaits_consumer()
        {
            self.source = Source::Reading;
            return Action::Read;
        }
        Action::Wait(self.next_timer(now).map(|at| at - self.unseen))
    }

    pub(super) const fn time(&self, reading: Micros) -> Micros {
        reading.saturating_add(self.unseen)
    }

    fn next_timer(&self, now: Micros) -> Option<Micros> {
        let pause = self.pause.filter(|pause| pause.probe.is_none());
        let awaits_source = self.slots_taken == 0 && !self.held.is_empty() && self.source == Source::Reading;
        let timers = [
            self.resting.peek().map(|Reverse((at, _))| *at),
            pause.map(|pause| pause.probe_at),
            pause.and_then(|pause| pause.last_call),
            awaits_source.then_some(self.last_held_at.saturating_add(LONGEST_SOURCE_WAIT)),
        ];
        let soonest = timers.into_iter().flatten().filter(|at| *at > now).min();
        if now < self.not_before { Some(self.not_before) } else { soonest }
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "an item stays until its result is taken, and has no event after that"
    )]
    pub(super) fn item(&self, id: u64) -> &Item {
        &self.items[(id - self.first) as usize]
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "an item stays until its result is taken, and has no event after that"
    )]
    pub(super) fn item_mut(&mut self, id: u64) -> &mut Item {
        &mut self.items[(id - self.first) as usize]
    }

    fn has_result(&self) -> bool {
        self.items.front().is_some_and(|item| item.stage == Stage::Finished)
    }

    fn has_room(&self) -> bool {
        let is_probing = self.pause.is_some() || self.untried.has_skipped();
        self.items.len() < KEPT_PER_SLOT * self.concurrency + if is_probing { KEPT_FOR_PROBES } else { 0 }
    }

    /// A consumer that is slow, or about to leave, does not pay for many items that it has not asked for.
    fn awaits_consumer(&self) -> bool {
        self.has_result() && self.items.len() > 2 * self.concurrency
    }

    /// Whether another item can be read, now or once the consumer has taken a result.
    pub(super) fn can_read(&self) -> bool {
        self.source != Source::Ended && (self.has_room() || self.has_result())
    }

    pub(super) fn is_source_slow(&self, now: Micros) -> bool {
        self.source == Source::Reading && now >= self.last_held_at.saturating_add(LONGEST_SOURCE_WAIT)
    }

    pub(super) fn has_retries(&self) -> bool {
        !(self.resting.is_empty() && self.ready.is_empty())
    }

    fn give_slot(&mut self, now: Micros) -> Option<Action> {
        if self.slots_taken >= self.concurrency || now < self.not_before {
            return None;
        }
        let id = match self.pause {
            None => self.ready.pop_front().or_else(|| self.next_untried())?,
            Some(pause) if pause.probe.is_some() || now < pause.probe_at => return None,
            Some(_) => {
                let id = self.next_probe(now)?;
                *self.pause.as_mut()?.probe.insert(id)
            }
        };
        let outages = self.outages;
        let item = self.item_mut(id);
        let is_excused = item.excuse(outages);
        let action = match item.stage {
            Stage::Untried => Action::Start(id),
            _ if is_excused => Action::Tell(id, Verdict::StartOver),
            _ => Action::Tell(id, item.verdict),
        };
        (item.stage, item.slots, item.has_attempted) = (Stage::Running, 1, false);
        item.verdict = Verdict::Go;
        self.slots_taken += 1;
        self.unfinished += usize::from(action == Action::Start(id));
        Some(action)
    }

    fn most_unfinished(&self) -> usize {
        SPARE_UNFINISHED + UNFINISHED_PER_SLOT * self.concurrency
    }

    /// However many items are held, one more may begin when nothing else could bring evidence.
    fn next_untried(&mut self) -> Option<u64> {
        let is_idle = self.slots_taken == 0 && !self.has_retries();
        let may_begin = self.unfinished < self.most_unfinished() || is_idle;
        let skipped_must_wait = self.untried.has_skipped() && self.awaits_consumer();
        (may_begin && !skipped_must_wait).then(|| self.untried.take_next())?
    }

    /// An untried item if there is one, since the others may be bad.
    fn next_probe(&mut self, now: Micros) -> Option<u64> {
        let may_begin = self.unfinished < 2 * self.most_unfinished();
        let untried = may_begin.then(|| self.untried.take_far()).flatten();
        untried.or_else(|| self.ready.pop_front()).or_else(|| self.held_probe(now))
    }

    pub(super) fn leave_slot(&mut self, id: u64, stage: Stage) {
        let item = self.item_mut(id);
        item.stage = stage;
        self.slots_taken -= usize::from(core::mem::take(&mut item.slots));
    }

    pub(super) fn rest(&mut self, id: u64, until: Micros, verdict: Verdict) {
        let item = self.item_mut(id);
        (item.stage, item.verdict) = (Stage::Resting, verdict);
        self.resting.push(Reverse((until, id)));
    }

    pub(super) fn stop_with(&mut self, action: Action, verdict: Verdict) {
        if self.stop.is_none() {
            self.actions.push_back(action);
            self.stop = Some(verdict);
            self.stop();
        }
    }

    /// Tells an item that is in no queue to give up.
    pub(super) fn end(&mut self, id: u64, verdict: Verdict) {
        self.item_mut(id).stage = Stage::Ending;
        self.actions.push_back(Action::Tell(id, verdict));
    }

    pub(super) fn end_all(&mut self, verdict: Verdict) {
        self.dequeue(|_| true);
        self.not_before = 0;
        for id in self.first..self.first + self.items.len() as u64 {
            if self.item(id).is_waiting() {
                self.end(id, verdict);
            }
        }
    }

    fn dequeue(&mut self, is_meant: impl Fn(u64) -> bool) {
        self.resting.retain(|Reverse((_, id))| !is_meant(*id));
        self.untried.retain(|id| !is_meant(*id));
        self.ready.retain(|id| !is_meant(*id));
        self.held.retain(|id| !is_meant(*id));
    }
}
