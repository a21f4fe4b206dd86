//! The attempts of a call that are in flight, which are one and its hedge at most.

use super::Action;
use super::admitter::{AttemptResult, Release};
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    pub(super) number: u32,
    pub(super) target: u8,
    pub(super) began: Micros,
    /// Whether the deadline comes before the attempt's own timeout.
    pub(super) ends_at_deadline: bool,
}

/// An attempt stays here until the driver and the admitter have both heard of its end.
#[derive(Clone, Copy, Debug)]
struct Slot {
    flight: Flight,
    is_flying: bool,
    action: Option<Action>,
    release: Option<Release>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Flights {
    slots: [Option<Slot>; 2],
    /// The end of the server's wait for an attempt that failed while another was in flight.
    asked_until: Micros,
}

impl Flights {
    pub(super) const NONE: Self = Self { slots: [None; 2], asked_until: 0 };

    /// `start` is what the driver is told.
    pub(super) const fn launch(&mut self, flight: Flight, start: Action, is_hedge: bool) {
        let slot = Some(Slot { flight, is_flying: true, action: Some(start), release: None });
        if is_hedge {
            self.slots[1] = slot;
        } else {
            self.slots = [slot, None];
        }
    }

    /// Those that have not ended, oldest first.
    pub(super) fn flying(&self) -> impl Iterator<Item = Flight> {
        self.slots.iter().flatten().filter(|slot| slot.is_flying).map(|slot| slot.flight)
    }

    pub(super) fn find(&self, attempt: u32) -> Option<Flight> {
        self.flying().find(|flight| flight.number == attempt)
    }

    /// `goes_on` says that the attempt's stream has only begun.
    pub(super) fn land(&mut self, release: Release, goes_on: bool) {
        for slot in self.slots.iter_mut().flatten().filter(|slot| slot.flight.number == release.attempt) {
            slot.is_flying = goes_on;
            slot.release = Some(release);
        }
    }

    /// Aborts those in flight, except for one whose stream has begun.
    pub(super) fn abort(&mut self, streaming: Option<u32>, result: AttemptResult, now: Micros) {
        for slot in self.slots.iter_mut().flatten() {
            let attempt = slot.flight.number;
            if !slot.is_flying || Some(attempt) == streaming {
                continue;
            }
            let took = result.was_cut_short.then_some(now.saturating_sub(slot.flight.began));
            slot.is_flying = false;
            slot.release =
                Some(Release { attempt, result: AttemptResult { took, ..result }, answered_after: None });
            slot.action = Some(Action::Abort { attempt });
        }
    }

    /// Of an attempt and its hedge, the one that fails last decides what follows, and must obey the wait that the
    /// server asked of the other too. This gives the longer of the two.
    pub(super) fn longest_wait(&mut self, asked: Option<Micros>, now: Micros) -> Option<Micros> {
        let left = core::mem::take(&mut self.asked_until).saturating_sub(now);
        let wait = asked.max((left > 0).then_some(left));
        if self.flying().next().is_some() {
            self.asked_until = wait.map_or(0, |wait| now.saturating_add(wait));
        }
        wait
    }

    pub(super) fn next_action(&mut self) -> Option<Action> {
        self.slots.iter_mut().flatten().find_map(|slot| slot.action.take())
    }

    pub(super) fn next_release(&mut self) -> Option<Release> {
        self.slots.iter_mut().flatten().find_map(|slot| slot.release.take())
    }
}
