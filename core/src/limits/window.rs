//! One stated limit: at most so much in any span of a given length.
//!
//! That is the strictest reading, so it satisfies a server's fixed windows, sliding window or token bucket alike.
//! It needs a log of what was spent when. The log has a fixed size: when it is full, one entry is folded into the
//! next, which only ever makes an amount count for longer.

use crate::time::{Micros, SECOND};

const ENTRIES: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    at: Micros,
    amount: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Window {
    /// The digest of the name of what is limited.
    pub(crate) name: u64,
    pub(crate) most: u64,
    /// The stated span, and a margin.
    pub(crate) span: Micros,
    length: usize,
    /// Oldest first.
    log: [Entry; ENTRIES],
}

impl Window {
    /// The server counts a call when it arrives, and some calls take longer to arrive than others. So the span
    /// gains a tenth, and at most a second.
    pub(super) fn new(name: u64, most: u64, span: Micros) -> Self {
        Self { name, most, span: span + (span / 10).min(SECOND), ..Self::default() }
    }

    fn entries(&self) -> &[Entry] {
        self.log.get(..self.length).unwrap_or(&[])
    }

    /// When there is room for this amount, after all that is in the log. `None` if there never will be.
    pub(super) fn room_at(&self, amount: u64) -> Option<Micros> {
        let mut left = self.most.checked_sub(amount)?;
        let newest = self.entries().last().map_or(0, |entry| entry.at);
        for entry in self.entries().iter().rev().filter(|_| amount > 0) {
            match left.checked_sub(entry.amount) {
                Some(rest) => left = rest,
                None => return Some(entry.at.saturating_add(self.span).max(newest)),
            }
        }
        Some(newest)
    }

    pub(super) fn spend(&mut self, amount: u64, time: Micros) {
        while self.entries().first().is_some_and(|entry| entry.at.saturating_add(self.span) <= time) {
            self.remove(0);
        }
        if amount == 0 {
            return;
        }
        if self.length == ENTRIES {
            self.fold();
        }
        if let Some(slot) = self.log.get_mut(self.length) {
            *slot = Entry { at: time, amount };
            self.length += 1;
        }
    }

    /// Takes back some of what was spent at `at`.
    pub(super) fn refund(&mut self, amount: u64, at: Micros, time: Micros) {
        let place = self.entries().iter().position(|entry| entry.at >= at);
        // What has left the span may have left the log, and a later entry must not pay for it.
        let Some(place) = place.filter(|_| at.saturating_add(self.span) > time) else { return };
        let mut owed = amount;
        let at = self.log.get(place).map_or(0, |entry| entry.at);
        while let Some(entry) = self.log.get_mut(place).filter(|entry| place < self.length && entry.at == at)
        {
            let taken = owed.min(entry.amount);
            (entry.amount, owed) = (entry.amount - taken, owed - taken);
            if entry.amount > 0 {
                break;
            }
            self.remove(place);
        }
    }

    /// Merges one entry into the next. It picks the one whose merging delays later calls least.
    fn fold(&mut self) {
        let pairs = self.entries().iter().zip(self.entries().iter().skip(1));
        let losses = pairs.map(|(entry, next)| entry.amount.saturating_mul(next.at.saturating_sub(entry.at)));
        let Some((place, _)) = losses.enumerate().min_by_key(|(_, loss)| *loss) else { return };
        let amount = self.remove(place);
        if let Some(next) = self.log.get_mut(place) {
            next.amount = next.amount.saturating_add(amount);
        }
    }

    fn remove(&mut self, place: usize) -> u64 {
        let mut moving = Entry::default();
        let later = self.log.iter_mut().take(self.length).skip(place);
        later.rev().for_each(|slot| core::mem::swap(slot, &mut moving));
        self.length -= 1;
        moving.amount
    }
}
