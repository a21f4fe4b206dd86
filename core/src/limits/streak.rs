//! Telling a run of failures that is an outage from one that is bad luck.
//!
//! If a share `p` of attempts fail at random, a run of `n` failures has the chance `p` to the power `n`. A run is
//! unexplained once that chance is below one in a million. The share comes from earlier runs only, which a
//! success has ended.

/// The history is halved at this many attempts, so it covers the last few hundred.
const MEMORY: u32 = 256;
const CERTAIN: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Streak {
    /// The failures since the last success.
    pub(super) length: u32,
    failed: u32,
    attempts: u32,
}

impl Streak {
    pub(super) const NEW: Self = Self { length: 0, failed: 0, attempts: 0 };

    pub(super) fn extend(&mut self) {
        self.length = self.length.saturating_add(1);
    }

    /// Ends the run with a success.
    pub(super) fn end(&mut self) {
        let length = core::mem::take(&mut self.length).min(MEMORY);
        (self.failed, self.attempts) = (self.failed + length, self.attempts + length + 1);
        if self.attempts >= MEMORY {
            (self.failed, self.attempts) = (self.failed / 2, self.attempts / 2);
        }
    }

    /// Ends a run that was an outage, which says nothing about the usual failure rate.
    pub(super) fn forget(&mut self) {
        self.length = 0;
    }

    /// No run that is shorter than `shortest` counts as unexplained.
    pub(super) fn is_unexplained(&self, shortest: u32) -> bool {
        // One failure is added, since a short history may have been lucky. None is added to a history without any.
        let (failures, attempts) = (u64::from(self.failed + self.failed.min(1)), u64::from(self.attempts));
        let next = |chance: u64, _| (chance * failures).checked_div(attempts + 1).unwrap_or(0);
        self.length >= shortest && (0..self.length.min(MEMORY)).fold(CERTAIN, next) == 0
    }

    pub(super) const fn is_calm(&self) -> bool {
        self.length == 0 && self.failed == 0
    }
}
