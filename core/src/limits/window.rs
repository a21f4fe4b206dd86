//! One stated limit: at most so much in any span of a given length.
//!
//! That is the strictest reading, so it satisfies a server's fixed windows, sliding window or token bucket alike.
//! It needs a log of what was spent when. The log has a fixed size: when it is full, two entries are folded into one,
//! which never lets an amount leave the span early. Calls that were evenly spread lose nothing by that.

use super::cost::name_of;
use crate::call::LimitName;
use crate::time::{Micros, SECOND};

const ENTRIES: usize = 24;

/// An amount that was spent from `from` to `at`. The part of it that was spent after any moment in between is at
/// most that on a straight line, which falls from the whole amount to `last`.
#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    at: Micros,
    amount: u64,
    from: Micros,
    last: u64,
}

/// `amount` times `part` / `whole`, rounded down. The fleet's script has only doubles, so this uses them too.
pub(super) fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (amount as f64 * part as f64 / whole.max(1) as f64) as u64
}

impl Entry {
    /// The moment after which no more than `left` of it was spent.
    fn time_with(&self, left: u64) -> Micros {
        let earlier = share(self.at - self.from, left.saturating_sub(self.last), self.amount - self.last);
        self.at.saturating_sub(earlier)
    }

    fn folded_into(self, newer: Self) -> Self {
        let (from, amount) = (self.from, self.amount.saturating_add(newer.amount));
        let last_to_cover = |at: Micros, left: u64| match at.saturating_sub(from) {
            0 => 0,
            since => amount.saturating_sub(share(amount.saturating_sub(left), newer.at - from, since)),
        };
        let last = last_to_cover(self.at, newer.amount.saturating_add(self.last))
            .max(last_to_cover(newer.from, newer.amount))
            .max(newer.last);
        Self { at: newer.at, amount, from, last }
    }
}

/// One limit and its log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub(super) label: LimitName,
    /// The digest of the name of what is limited.
    pub(super) name: u64,
    pub(super) most: u64,
    length: usize,
    /// Oldest first.
    log: [Entry; ENTRIES],
}

impl Window {
    pub(super) fn new(name: &str, most: u64, stated_span: Micros) -> Self {
        Self { label: LimitName::over(name, stated_span), name: name_of(name), most, ..Self::default() }
    }

    /// The server counts a call when it arrives, and some calls take longer to arrive than others. So the span
    /// gains a tenth, and at most a second.
    pub(super) fn margin(&self) -> Micros {
        (self.label.span / 10).min(SECOND)
    }

    pub(super) fn span(&self) -> Micros {
        self.label.span + self.margin()
    }

    fn entries(&self) -> &[Entry] {
        self.log.get(..self.length).unwrap_or(&[])
    }

    /// How much is inside the span.
    pub(super) fn used(&self, time: Micros) -> u64 {
        let inside = self.entries().iter().filter(|entry| entry.at.saturating_add(self.span()) > time);
        inside.fold(0, |used, entry| entry.amount.saturating_add(used))
    }

    /// When the span holds no more than `left`.
    pub(super) fn down_to(&self, mut left: u64) -> Micros {
        for entry in self.entries().iter().rev() {
            match left.checked_sub(entry.amount) {
                Some(rest) => left = rest,
                None => return entry.time_with(left).saturating_add(self.span()),
            }
        }
        0
    }

    pub(super) fn spend(&mut self, amount: u64, time: Micros) {
        while self.entries().first().is_some_and(|entry| entry.at.saturating_add(self.span()) <= time) {
            self.remove(0);
        }
        if amount == 0 {
            return;
        }
        if self.length == ENTRIES {
            self.fold();
        }
        if let Some(slot) = self.log.get_mut(self.length) {
            *slot = Entry { at: time, amount, from: time, last: amount };
            self.length += 1;
        }
    }

    /// Takes back some of what was spent at `at`. What has left the span may have left the log too, and a later entry
    /// must not pay for that.
    pub(super) fn refund(&mut self, mut amount: u64, at: Micros, time: Micros) {
        while at.saturating_add(self.span()) > time && amount > 0 {
            let Some(place) = self.entries().iter().position(|entry| entry.at >= at) else { return };
            match self.log.get_mut(place).filter(|entry| entry.amount > amount) {
                Some(entry) => {
                    let left = entry.amount - core::mem::take(&mut amount);
                    *entry = Entry {
                        amount: left,
                        from: entry.time_with(left),
                        last: entry.last.min(left),
                        ..*entry
                    };
                }
                None => amount = amount.saturating_sub(self.remove(place).amount),
            }
        }
    }

    pub(super) const fn clear(&mut self) {
        self.length = 0;
    }

    /// Folds the two entries that are the cheapest to treat as one.
    fn fold(&mut self) {
        let pairs = self.entries().iter().zip(self.entries().iter().skip(1));
        let losses = pairs.map(|(entry, next)| entry.amount.saturating_mul(next.at.saturating_sub(entry.at)));
        let Some((place, _)) = losses.enumerate().min_by_key(|(_, loss)| *loss) else { return };
        let older = self.remove(place);
        if let Some(newer) = self.log.get_mut(place) {
            *newer = older.folded_into(*newer);
        }
    }

    fn remove(&mut self, place: usize) -> Entry {
        let mut moving = Entry::default();
        let later = self.log.iter_mut().take(self.length).skip(place);
        for slot in later.rev() {
            core::mem::swap(slot, &mut moving);
        }
        self.length -= 1;
        moving
    }
}
