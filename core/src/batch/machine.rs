//! Every transition of a batch and its items.
//!
//! ```text
//!   New --> Running --> Finished
//!           |  ^  \--> Held: it would give up, and waits to learn whose fault that is
//!           v  |         |
//!     Resting -> Ready <-+ the batch pauses
//! ```

use alloc::collections::VecDeque;

use super::pause::Pause;
use super::protocol::{Action, Cause, Setback, Verdict};
use crate::error::OptionError;
use crate::limits::Streak;
use crate::step::WaitSource;
use crate::time::{HOUR, Micros, SECOND, positive};

const DEFAULT_CONCURRENCY: u64 = 8;
/// The fewest items in a row whose failures are taken for the service's.
const SHORTEST_OUTAGE: u32 = 5;
/// For each slot, how many items may be kept behind one that is slow, and how many may be unfinished.
const KEPT_PER_SLOT: usize = 256;
const UNFINISHED_PER_SLOT: usize = 8;
/// Even a batch with one slot has room for this many unfinished items, to tell bad rows from an outage.
const SPARE_UNFINISHED: usize = 64;
/// An item that is told to come back later, again and again while others succeed, pauses the batch only this often.
const MOST_PAUSES_PER_ITEM: u8 = 3;
/// How long a held item waits for a slow source to give another item, whose outcome would decide its own.
const SOURCE_PATIENCE: Micros = 5 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    New,
    Running,
    Resting,
    Ready,
    Held(Cause),
    /// It has been told to give up.
    Ending,
    Finished,
}

#[derive(Clone, Copy, Debug)]
struct Item {
    stage: Stage,
    /// The number of its slot while it runs. After a failure, the number of the last slot given by then.
    slot: u64,
    /// The batch's counts of successes and of ended pauses when it began or started over.
    successes_seen: u64,
    pauses_seen: u32,
    pauses_caused: u8,
    /// Each item counts once towards an outage, so that a few bad rows do not add up to one.
    has_counted: bool,
    has_broken: bool,
    /// It failed in an earlier run of the batch.
    failed_before: bool,
}

impl Item {
    const fn is_known_bad(&self) -> bool {
        self.failed_before && self.has_broken
    }

    const fn failed_among_successes(&self, successes: u64) -> bool {
        successes > self.successes_seen
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Idle,
    Reading,
    Ended,
}

/// One batch. After each event, poll until the action is [`Action::Wait`].
#[derive(Debug)]
pub struct Batch {
    concurrency: usize,
    max_pause: Micros,
    source: Source,
    /// The items whose results have not been taken, and the number of the first.
    items: VecDeque<Item>,
    first: u64,
    /// The items in three of the stages. The source is read one item ahead, so only one is new.
    new: Option<u64>,
    ready: VecDeque<u64>,
    held: VecDeque<u64>,
    running: usize,
    unfinished: usize,
    /// How many slots have been given, and the latest of them in which the service worked.
    slots: u64,
    last_good_slot: u64,
    successes: u64,
    streak: Streak,
    denials: u32,
    last_held_at: Micros,
    pause: Option<Pause>,
    pauses: u32,
    is_stopping: bool,
    actions: VecDeque<Action>,
}

impl Batch {
    /// The priority of a batch's calls, unless they are given one.
    pub const PRIORITY: i32 = -1;

    /// A batch with this many attempts in flight, 8 by default, that pauses for this long at most, 1 h by default.
    ///
    /// # Errors
    /// If either is out of range.
    pub fn new(concurrency: Option<u64>, max_pause: Option<Micros>) -> Result<Self, OptionError> {
        let concurrency = concurrency.unwrap_or(DEFAULT_CONCURRENCY);
        let is_valid = (1..=10_000).contains(&concurrency);
        OptionError::unless(is_valid, "concurrency", "must be a whole number from 1 to 10000")?;
        Ok(Self {
            concurrency: concurrency as usize,
            max_pause: positive("maxPause", max_pause.unwrap_or(HOUR))?,
            source: Source::Idle,
            items: VecDeque::new(),
            first: 0,
            new: None,
            ready: VecDeque::new(),
            held: VecDeque::new(),
            running: 0,
            unfinished: 0,
            slots: 0,
            last_good_slot: 0,
            successes: 0,
            streak: Streak::NEW,
            denials: 0,
            last_held_at: 0,
            pause: None,
            pauses: 0,
            is_stopping: false,
            actions: VecDeque::new(),
        })
    }

    /// Whether a call [rests](Self::rest) during a sleep. In any other, the next item would only wait beside it.
    pub const fn rests_for(source: WaitSource) -> bool {
        matches!(source, WaitSource::Backoff | WaitSource::Server | WaitSource::Budget)
    }

    /// Takes the item that was read. It may need no call, or have failed in an earlier run. A batch that is stopping
    /// takes none, and this says whether it did.
    pub fn add(&mut self, is_finished: bool, failed_before: bool) -> bool {
        if self.source != Source::Reading {
            return false;
        }
        self.source = Source::Idle;
        if !is_finished {
            self.new = Some(self.first + self.items.len() as u64);
            self.unfinished += 1;
        }
        self.items.push_back(Item {
            stage: if is_finished { Stage::Finished } else { Stage::New },
            slot: 0,
            successes_seen: 0,
            pauses_seen: 0,
            pauses_caused: 0,
            has_counted: false,
            has_broken: false,
            failed_before,
        });
        true
    }

    /// The source has no more items, or has failed.
    pub const fn end_source(&mut self) {
        self.source = Source::Ended;
    }

    /// The item's call begins to back off, and gives up its slot until it [wakes](Self::wake).
    pub fn rest(&mut self, id: u64, setback: Setback, now: Micros) {
        self.leave_slot(id, Stage::Resting);
        self.hear(id, setback, now);
        if self.is_stopping {
            self.end(id);
        }
    }

    /// The item's backoff is over, and its call waits for a verdict.
    pub fn wake(&mut self, id: u64) {
        if let Some(item) = self.item(id).filter(|item| item.stage == Stage::Resting) {
            item.stage = Stage::Ready;
            self.ready.push_back(id);
        }
    }

    /// The item's call would give up, and waits for a verdict.
    pub fn hold(&mut self, id: u64, setback: Setback, now: Micros) {
        let Setback { cause, may_go_on, .. } = setback;
        self.leave_slot(id, Stage::Held(cause));
        let successes = self.successes;
        let Some(item) = self.item(id) else { return };
        // A breaker that an item's own failures have opened is no reason to pause.
        let is_suspect = item.has_broken && (item.failed_before || item.failed_among_successes(successes));
        if cause == Cause::Deferred && !is_suspect && item.pauses_caused < MOST_PAUSES_PER_ITEM {
            self.begin_pause(id, now);
        }
        self.hear(id, setback, now);
        let is_own = matches!(cause, Cause::Answered | Cause::Unrelated)
            || self.item(id).is_some_and(|item| item.is_known_bad());
        let is_held = if cause == Cause::Denied { self.pause.is_none() } else { may_go_on && !is_own };
        if self.is_stopping || !is_held {
            self.end(id);
        } else {
            self.held.push_back(id);
            self.last_held_at = now;
        }
    }

    /// The item's result is ready.
    pub fn finish(&mut self, id: u64, has_succeeded: bool) {
        let was_running = self.item(id).is_some_and(|item| item.stage == Stage::Running);
        self.leave_slot(id, Stage::Finished);
        self.unfinished = self.unfinished.saturating_sub(1);
        if was_running && has_succeeded {
            self.note_working(id);
        }
        self.pause.iter_mut().for_each(|pause| _ = pause.probe.take_if(|probe| *probe == id));
    }

    /// Starts no more attempts. Those in flight end by themselves, and an item that has not begun is dropped.
    pub fn stop(&mut self) {
        (self.is_stopping, self.source, self.pause) = (true, Source::Ended, None);
        if self.new.take().is_some() {
            self.items.pop_back();
            self.unfinished -= 1;
        }
        self.ready.clear();
        self.held.clear();
        (self.first..self.first + self.items.len() as u64).for_each(|id| self.end(id));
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

    /// Says what to do next.
    pub fn poll(&mut self, now: Micros) -> Action {
        while self.judge_held(now) {}
        if let Some(action) = self.actions.pop_front().or_else(|| self.give_slot(now)) {
            return action;
        }
        if self.source == Source::Idle && self.new.is_none() && self.has_room() && !self.awaits_consumer() {
            self.source = Source::Reading;
            return Action::Read;
        }
        let wake_at = match self.pause {
            Some(pause) => pause.probe.is_none().then_some(pause.probe_at),
            None => (self.running == 0 && !self.held.is_empty())
                .then_some(self.last_held_at.saturating_add(SOURCE_PATIENCE)),
        };
        Action::Wait(wake_at.filter(|at| *at > now).map(|at| at - now))
    }

    fn item(&mut self, id: u64) -> Option<&mut Item> {
        self.items.get_mut(usize::try_from(id.checked_sub(self.first)?).ok()?)
    }

    fn has_result(&self) -> bool {
        self.items.front().is_some_and(|item| item.stage == Stage::Finished)
    }

    fn has_room(&self) -> bool {
        self.items.len() < KEPT_PER_SLOT * self.concurrency
            && self.unfinished < SPARE_UNFINISHED + UNFINISHED_PER_SLOT * self.concurrency
    }

    /// A consumer that is slow, or about to leave, does not pay for many items that it has not asked for.
    fn awaits_consumer(&self) -> bool {
        self.has_result() && self.items.len() > 2 * self.concurrency
    }

    /// A retry goes before a new item. A probe is a new item if there is one, since the others may be bad rows.
    fn give_slot(&mut self, now: Micros) -> Option<Action> {
        if self.running >= self.concurrency {
            return None;
        }
        let id = match &mut self.pause {
            None => self.ready.pop_front().or_else(|| self.new.take())?,
            Some(pause) if pause.probe.is_some() || now < pause.probe_at => return None,
            Some(pause) => *pause.probe.insert(self.new.take().or_else(|| self.ready.pop_front())?),
        };
        (self.slots, self.running) = (self.slots + 1, self.running + 1);
        let (slot, pauses, is_paused) = (self.slots, self.pauses, self.pause.is_some());
        let (successes, item) = (self.successes, self.item(id)?);
        let action = match item.stage {
            Stage::New => Action::Start(id),
            Stage::Ready if item.is_known_bad() || (item.pauses_seen == pauses && !is_paused) => {
                Action::Tell(id, Verdict::Go)
            }
            _ => Action::Tell(id, Verdict::StartOver),
        };
        if action != Action::Tell(id, Verdict::Go) {
            item.successes_seen = successes;
        }
        (item.stage, item.slot, item.pauses_seen) = (Stage::Running, slot, pauses);
        Some(action)
    }

    fn leave_slot(&mut self, id: u64, stage: Stage) {
        if self.item(id).is_some_and(|item| core::mem::replace(&mut item.stage, stage) == Stage::Running) {
            self.running -= 1;
        }
    }

    fn note_working(&mut self, id: u64) {
        let slot = self.item(id).map_or(0, |item| item.slot);
        if self.pause.is_some_and(|pause| slot <= pause.after_slot) {
            return;
        }
        if self.pause.take().is_some() {
            self.streak.forget();
            self.pauses += 1;
        }
        self.streak.end();
        (self.successes, self.denials) = (self.successes + 1, 0);
        self.last_good_slot = self.last_good_slot.max(slot);
    }

    /// Takes in what a failure says about the service.
    fn hear(&mut self, id: u64, Setback { cause, retry_after, .. }: Setback, now: Micros) {
        let was_probe =
            self.pause.as_mut().and_then(|pause| pause.probe.take_if(|probe| *probe == id)).is_some();
        match cause {
            Cause::Answered => return self.note_working(id),
            Cause::Unrelated => return,
            _ => {}
        }
        let slots = self.slots;
        let Some(item) = self.item(id) else { return };
        (item.slot, item.has_broken) = (slots, item.has_broken || cause == Cause::Broke);
        let counts = !core::mem::replace(&mut item.has_counted, true) && !item.is_known_bad();
        if cause == Cause::Denied {
            self.denials += u32::from(!item.failed_before);
            if self.denials >= SHORTEST_OUTAGE || self.pause.is_some() {
                self.stop_for(id);
            }
            return;
        }
        if counts {
            self.streak.extend(None);
            if self.streak.is_unexplained(SHORTEST_OUTAGE) {
                self.begin_pause(id, now);
            }
        }
        self.prolong_pause(id, was_probe, retry_after, now);
    }

    fn begin_pause(&mut self, id: u64, now: Micros) {
        if self.pause.is_none() && !self.is_stopping {
            self.pause = Some(Pause::new(self.slots, self.max_pause, now));
            self.item(id)
                .into_iter()
                .for_each(|item| item.pauses_caused = item.pauses_caused.saturating_add(1));
        }
    }

    fn prolong_pause(&mut self, id: u64, was_probe: bool, retry_after: Option<Micros>, now: Micros) {
        let Some(pause) = &mut self.pause else { return };
        let is_news = was_probe || pause.is_new();
        if is_news {
            pause.back_off(now);
        }
        pause.obey(retry_after.unwrap_or(0), now);
        if pause.is_hopeless(now) {
            self.stop_for(id);
        } else if is_news {
            self.actions.push_back(Action::Announce(id, pause.probe_at.saturating_sub(now)));
        }
    }

    /// Decides the fate of the item that has been held longest, and says whether it could.
    fn judge_held(&mut self, now: Micros) -> bool {
        let Some(&id) = self.held.front() else { return false };
        let Some(&mut item @ Item { stage: Stage::Held(cause), .. }) = self.item(id) else { return false };
        let is_excused = self.pause.is_some() || item.pauses_seen != self.pauses;
        if is_excused && cause != Cause::Denied {
            self.ready.push_back(id);
        } else if self.last_good_slot > item.slot {
            self.end(id);
        } else if self.pause.is_none() && self.expects_evidence(now) {
            return false;
        } else if cause == Cause::Broke || item.failed_among_successes(self.successes) {
            self.end(id);
        } else if cause != Cause::Denied {
            self.begin_pause(id, now);
            self.prolong_pause(id, false, None, now);
            return true;
        } else if item.failed_before {
            self.end(id);
        } else {
            self.stop_for(id);
        }
        self.held.pop_front();
        true
    }

    /// Whether another attempt is in flight, or soon will be.
    fn expects_evidence(&self, now: Micros) -> bool {
        let may_read = match self.source {
            Source::Idle => self.has_room() || self.has_result(),
            Source::Reading => now < self.last_held_at.saturating_add(SOURCE_PATIENCE),
            Source::Ended => false,
        };
        may_read || self.running > 0 || self.new.is_some() || !self.ready.is_empty()
    }

    fn stop_for(&mut self, id: u64) {
        if !self.is_stopping {
            self.actions.push_back(Action::Stop(id));
            self.stop();
        }
    }

    /// Tells an item that is waiting to give up.
    fn end(&mut self, id: u64) {
        let is_waiting =
            |item: &&mut Item| matches!(item.stage, Stage::Resting | Stage::Ready | Stage::Held(_));
        if let Some(item) = self.item(id).filter(is_waiting) {
            item.stage = Stage::Ending;
            self.actions.push_back(Action::Tell(id, Verdict::GiveUp));
        }
    }
}
