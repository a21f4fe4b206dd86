//! A shared object's view of the clock, which never goes back.

use crate::time::{Micros, SECOND};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timeline {
    latest: Micros,
    /// The sum of the clock's steps back.
    offset: Micros,
}

impl Timeline {
    pub(super) const NEW: Self = Self { latest: 0, offset: 0 };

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
