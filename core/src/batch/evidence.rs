//! What a batch's attempts show about the service. They are numbered from one, in the order that they began.

use alloc::collections::VecDeque;

/// The fewest items in a row whose failures are taken for the service's.
pub(super) const SHORTEST_OUTAGE: usize = 5;

#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub(super) latest: u64,
    pub(super) newest_success: u64,
    /// The newest success of an item that had been turned away, which shows a limit and not a bad item.
    pub(super) newest_recovery: u64,
    /// The first attempts that began after the newest success, and whether each has failed. Retries are no evidence, since
    /// bad items retry most. The retry of an item that [counts as new](super::Batch::begin) is taken for a first attempt.
    first_attempts: VecDeque<(u64, bool)>,
}

impl Evidence {
    /// Gives the attempt its number.
    pub(super) fn begin(&mut self, is_first: bool) -> u64 {
        self.latest += 1;
        if is_first {
            self.first_attempts.push_back((self.latest, false));
        }
        self.latest
    }

    pub(super) fn succeed(&mut self, attempt: u64) {
        self.newest_success = self.newest_success.max(attempt);
        let outdated = self.first_attempts.partition_point(|(number, _)| *number <= attempt);
        self.first_attempts.drain(..outdated);
    }

    /// Says whether this first attempt's failure shows an outage. One that is still in flight breaks a row, since
    /// failures often come back sooner than successes.
    pub(super) fn fail(&mut self, attempt: u64) -> bool {
        let Some(index) = self.position(attempt) else { return false };
        if let Some((_, has_failed)) = self.first_attempts.get_mut(index) {
            *has_failed = true;
        }
        let has_failed = |(_, has_failed): &&(u64, bool)| *has_failed;
        let before = self.first_attempts.range(..index).rev().take(SHORTEST_OUTAGE).take_while(has_failed);
        let from_here = self.first_attempts.range(index..).take(SHORTEST_OUTAGE).take_while(has_failed);
        before.count() + from_here.count() >= SHORTEST_OUTAGE
    }

    /// For a first attempt that says nothing about the service.
    pub(super) fn forget(&mut self, attempt: u64) {
        self.position(attempt).and_then(|index| self.first_attempts.remove(index));
    }

    fn position(&self, attempt: u64) -> Option<usize> {
        self.first_attempts.binary_search_by_key(&attempt, |(number, _)| *number).ok()
    }
}
