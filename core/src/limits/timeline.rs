//! A shared object's view of the clock, which never goes back.

use crate::time::{DAY, Micros, SECOND};

#[derive(Clone, Copy, Debug)]
pub(super) struct Timeline {
    latest: Micros,
    /// A head start, and the sum of the clock's steps back.
    offset: Micros,
}

impl Timeline {
    /// The head start leaves room for a fleet's past on a clock that began at zero a moment ago.
    pub(super) const NEW: Self = Self { latest: 0, offset: 1_000 * DAY };

    /// The time of the object's last use.
    pub(super) const fn latest(&self) -> Micros {
        self.latest
    }

    pub(super) fn peek(&self, now: Micros) -> Micros {
        now.saturating_add(self.offset).max(self.latest)
    }

    /// Threads read the clock before they take their lock, so a slightly old reading is only late. A much
    /// older one is a clock that stepped back, and time goes on from it.
    pub(super) fn advance(&mut self, now: Micros) -> Micros {
        let behind = self.latest.saturating_sub(now.saturating_add(self.offset));
        if behind > SECOND {
            self.offset = self.offset.saturating_add(behind);
        }
        self.latest = self.peek(now);
        self.latest
    }
}
