//! Whose fault a failure is: when a batch pauses, and what becomes of the items that it holds.

use super::evidence::SHORTEST_OUTAGE;
use super::item::{Item, Stage};
use super::machine::{Batch, Source};
use super::pause::Pause;
use super::protocol::{Action, Cause, Next, Setback};
use crate::call::Verdict;
use crate::time::Micros;

impl Batch {
    /// The item's call is held. It gives up its slot, and waits for a verdict.
    pub fn hold(&mut self, id: u64, setback: Setback, now: Micros) {
        let (now, latest) = (self.time(now), self.evidence.latest);
        let is_last = self.last_attempts_until.is_some() && !matches!(setback.next, Next::Rest(_));
        self.leave_slot(id, Stage::Running);
        let item = self.item_mut(id);
        (item.cause, item.not_before) = (setback.cause, now.saturating_add(setback.retry_after));
        if !item.has_attempted {
            item.last_attempt = latest;
            item.has_had_last_attempt |= is_last && setback.next != Next::Yield;
        }
        self.hear(id, setback.next, now);
        match (self.stop, setback.next) {
            (Some(verdict), _) => self.end(id, verdict),
            (_, Next::Rest(_) | Next::Yield) if self.item(id).first_attempt == 0 => {
                let item = self.item_mut(id);
                (item.stage, item.verdict) = (Stage::Ready, Verdict::StartOver);
                self.untried.put_back(id);
            }
            (_, Next::Rest(delay)) => self.rest(id, now.saturating_add(delay), Verdict::Go),
            _ if self.item(id).is_plainly_bad() => self.end(id, Verdict::GiveUp),
            (_, Next::End) if setback.cause != Cause::Denied => self.end(id, Verdict::GiveUp),
            _ => {
                self.item_mut(id).stage = Stage::Held;
                self.last_held_at = now;
                self.judge(id);
            }
        }
    }

    /// Takes in what a held call says about the service.
    fn hear(&mut self, id: u64, next: Next, now: Micros) {
        let (item, was_probe) = (*self.item(id), self.end_probe(id));
        if item.cause == Cause::Answered && item.has_attempted {
            return self.note_success(item.last_attempt);
        }
        if item.is_plainly_bad() {
            return self.evidence.forget(item.counted_attempt);
        }
        let is_first = item.has_attempted && !core::mem::replace(&mut self.item_mut(id).has_failed, true);
        let is_outage = is_first && self.evidence.fail(item.counted_attempt);
        if item.cause == Cause::Denied {
            // With no attempt, it was a shared object that refused, and that will refuse every item.
            if is_outage || self.pause.is_some() || !item.has_attempted {
                // The first item that was denied has the server's own error.
                let first = self.held.iter().copied().find(|id| self.item(*id).cause == Cause::Denied);
                self.stop_with(Action::Stop(first.unwrap_or(id)), Verdict::GiveUp);
            }
            return;
        }
        let may_pause = self.pause.is_none() && self.last_attempts_until.is_none();
        let is_turned_away = item.first_attempt == 0 || next == Next::Yield;
        if may_pause && (is_outage || (is_turned_away && self.item_mut(id).pardon())) {
            self.begin_pause(item.last_attempt, now);
        }
        self.prolong_pause(id, was_probe, now);
    }

    pub(super) fn hear_of_end(&mut self, id: u64, has_succeeded: bool) {
        let item = *self.item(id);
        self.end_probe(id);
        if has_succeeded {
            if item.cause == Cause::Deferred {
                self.evidence.newest_recovery = item.last_attempt;
            }
            self.note_success(item.last_attempt);
        } else if !item.has_failed {
            self.evidence.forget(item.counted_attempt);
        }
    }

    fn end_probe(&mut self, id: u64) -> bool {
        self.pause.as_mut().and_then(|pause| pause.probe.take_if(|probe| *probe == id)).is_some()
    }

    fn note_success(&mut self, attempt: u64) {
        self.evidence.succeed(attempt);
        let ends_pause = self.pause.take_if(|pause| attempt > pause.after).is_some();
        if ends_pause || self.last_attempts_until.take().is_some() {
            self.outages += 1;
        }
        for id in core::mem::take(&mut self.held) {
            self.judge(id);
        }
    }

    fn begin_pause(&mut self, after: u64, now: Micros) {
        if self.stop.is_none() {
            self.pause = Some(Pause::new(after, self.max_pause, now));
        }
    }

    fn prolong_pause(&mut self, id: u64, was_probe: bool, now: Micros) {
        let asked_until = self.item(id).not_before;
        let Some(pause) = &mut self.pause else { return };
        let is_news = was_probe || pause.is_new();
        if is_news {
            self.untried.skip(pause.back_off(now));
        }
        self.not_before = self.not_before.max(asked_until);
        if now < pause.ends_at && self.not_before <= pause.ends_at {
            let wait = pause.probe_at.max(self.not_before).saturating_sub(now);
            self.actions.extend(is_news.then_some(Action::Announce(id, wait)));
        } else if self.source != Source::Ended || !self.untried.is_empty() {
            self.stop_with(Action::Stop(id), Verdict::TimeOut);
        }
    }

    /// Decides the fate of a held item, or puts it with those that wait for evidence. Even one that has failed after
    /// a success waits for another, since an outage may have begun in between.
    fn judge(&mut self, id: u64) {
        let (item, outages) = (*self.item(id), self.outages);
        let is_confirmed = self.pause.is_none() && self.evidence.newest_success > item.last_attempt;
        let is_excused = self.pause.is_none() && self.item_mut(id).excuse(outages);
        let meets_limit = item.cause == Cause::Deferred
            && (!item.has_attempted || self.evidence.newest_recovery > item.first_attempt);
        match item.cause {
            Cause::Denied if is_confirmed => self.end(id, Verdict::GiveUp),
            Cause::Denied => self.held.push_back(id),
            _ if is_excused => self.rest(id, item.not_before, Verdict::StartOver),
            _ if !is_confirmed => self.held.push_back(id),
            _ if !item.follows_success || (meets_limit && self.item_mut(id).pardon()) => {
                self.rest(id, item.not_before, Verdict::StartOver);
            }
            _ => self.end(id, Verdict::GiveUp),
        }
    }

    /// The held item that goes as a probe when there is no other.
    pub(super) fn held_probe(&mut self, now: Micros) -> Option<u64> {
        let may_go = |item: &Item| item.cause != Cause::Denied && item.not_before <= now;
        let id = self.held.remove(self.held.iter().position(|id| may_go(self.item(*id)))?)?;
        self.item_mut(id).verdict = Verdict::OnceMore;
        Some(id)
    }

    /// For a batch with no attempt in flight, and no untried item at hand.
    pub(super) fn judge_without_evidence(&mut self, now: Micros) {
        let can_read = self.can_read();
        if let Some(pause) = self.pause.as_mut().filter(|_| !can_read) {
            if self.not_before > pause.ends_at {
                self.pause = None;
                self.end_all(Verdict::TimeOut);
            } else if pause.wait_last(now) {
                self.pause = None;
                self.last_attempts_until = Some(now.saturating_add(self.max_pause));
            }
        }
        let expects_evidence = self.has_retries() || (can_read && !self.is_source_slow(now));
        if self.pause.is_none() && !expects_evidence && !self.held.is_empty() {
            self.judge_last_items(now);
        }
    }

    fn judge_last_items(&mut self, now: Micros) {
        if let Some(&id) = self.held.iter().find(|id| self.item(**id).cause == Cause::Denied) {
            return self.stop_with(Action::Stop(id), Verdict::GiveUp);
        }
        if let Some(until) = self.last_attempts_until {
            return self.give_last_attempts(until, now);
        }
        if self.blame_last_items() {
            self.end_all(Verdict::GiveUp);
        } else if let Some(&first) = self.held.front() {
            self.begin_pause(self.evidence.latest, now);
            self.prolong_pause(first, false, now);
            self.judge_without_evidence(now);
        }
    }

    /// Says whether the held items can be blamed without a last wait. Each that was turned away uses up a pardon.
    fn blame_last_items(&mut self) -> bool {
        let in_doubt = self.held.iter().filter(|id| !self.item(**id).follows_success).count();
        let (held, mut at_fault) = (self.held.clone(), 0);
        for id in &held {
            let item = self.item_mut(*id);
            at_fault += usize::from(match item.cause {
                Cause::Broke => in_doubt < SHORTEST_OUTAGE,
                Cause::Unavailable => item.follows_success && held.len() < SHORTEST_OUTAGE,
                // The end of a pause excuses it, so it could otherwise begin one pause after another.
                Cause::Deferred => item.follows_success && !item.pardon(),
                _ => false,
            });
        }
        at_fault == held.len()
    }

    /// Nobody is given up before all have had theirs, since one success would excuse them all. An item that a breaker
    /// or a bench has turned away is still owed its own.
    fn give_last_attempts(&mut self, until: Micros, now: Micros) {
        for id in core::mem::take(&mut self.held) {
            let item = self.item_mut(id);
            let at = item.not_before.max(now);
            if item.has_had_last_attempt || at > until {
                self.held.push_back(id);
            } else {
                self.rest(id, at, Verdict::OnceMore);
            }
        }
        if !self.has_retries() {
            self.last_attempts_until = None;
            self.end_all(Verdict::GiveUp);
        }
    }
}
