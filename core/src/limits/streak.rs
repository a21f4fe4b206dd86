//! Telling a run of failures that is an outage from one that is bad luck.
//!
//! If a share `p` of attempts fail at random, a run of `n` failures has the chance `p` to the power `n`. A run is
//! unexplained once that chance is below one in a million. The share comes from earlier runs only, which a
//! success has ended.

/// The history is halved at this many attempts, so it covers the last few hundred.
const MEMORY: u32 = 256;
const CERTAIN: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Streak {
    /// The failures since the last success.
    pub(super) length: u32,
    failed: u32,
    attempts: u32,
    /// The highest number of an unwatched attempt that failed. Bit n is set if the one n before it failed too.
    newest: u32,
    missed: u32,
}

stored!(Streak { length, failed, attempts, newest, missed });

impl Streak {
    pub(crate) const NEW: Self = Self { length: 0, failed: 0, attempts: 0, newest: 0, missed: 0 };

    /// A fleet hears of no success while all is well. So of the attempts that began then, which have `unwatched`
    /// numbers, only those that follow each other make a run, and the rest are taken to have succeeded.
    pub(crate) fn extend(&mut self, unwatched: Option<u32>) {
        let Some(number) = unwatched else {
            self.length = self.length.saturating_add(1);
            return;
        };
        if let ahead @ 1..0x8000_0000 = number.wrapping_sub(self.newest) {
            if self.is_calm() {
                self.attempts = self.attempts.saturating_add(ahead - 1).min(MEMORY - 1);
            }
            self.newest = number;
            self.missed = self.missed.checked_shl(ahead).unwrap_or(0);
        }
        let behind = self.newest.wrapping_sub(number).min(31);
        self.missed |= 1 << behind;
        let run = (self.missed >> behind).trailing_ones() + (self.missed << (31 - behind)).leading_ones() - 1;
        self.length = self.length.max(run);
    }

    /// Ends the run with a success.
    pub(crate) fn end(&mut self) {
        let length = core::mem::take(&mut self.length).min(MEMORY);
        self.failed += length;
        self.attempts = self.attempts + length + 1;
        if self.attempts >= MEMORY {
            self.failed /= 2;
            self.attempts /= 2;
        }
    }

    /// Ends a run that was an outage, which says nothing about the usual failure rate.
    pub(crate) fn forget(&mut self) {
        self.length = 0;
    }

    /// No run that is shorter than `shortest` counts as unexplained.
    pub(crate) fn is_unexplained(&self, shortest: u32) -> bool {
        // One failure is added, since a short history may have been lucky. None is added to a history without any.
        let (failures, attempts) = (u64::from(self.failed + self.failed.min(1)), u64::from(self.attempts));
        let next = |chance: u64, _| (chance * failures).checked_div(attempts + 1).unwrap_or(0);
        self.length >= shortest && (0..self.length.min(MEMORY)).fold(CERTAIN, next) == 0
    }

    pub(super) const fn is_calm(&self) -> bool {
        self.length == 0 && self.failed == 0
    }
}
