//! The items that have been read and have made no attempt. There is one, unless probes have skipped some.

use alloc::collections::VecDeque;

#[derive(Debug, Default)]
pub(super) struct Untried {
    items: VecDeque<u64>,
    /// The position of the next probe.
    far: usize,
    is_turn_of_far: bool,
}

impl Untried {
    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) const fn has_skipped(&self) -> bool {
        self.far > 0
    }

    pub(super) fn wants_more(&self) -> bool {
        self.items.len() <= self.far
    }

    pub(super) fn push(&mut self, id: u64) {
        self.items.push_back(id);
    }

    /// For an item whose call was turned away before its first attempt.
    pub(super) fn put_back(&mut self, id: u64) {
        self.items.insert(self.far.min(self.items.len()), id);
    }

    pub(super) fn retain(&mut self, keeps: impl FnMut(&u64) -> bool) {
        self.items.retain(keeps);
    }

    pub(super) const fn skip(&mut self, count: usize) {
        self.far += count;
    }

    /// Past the last item that could be read, the probes go round the ones that they skipped.
    pub(super) fn take_far(&mut self) -> Option<u64> {
        self.far = self.far.checked_rem(self.items.len())?;
        self.items.remove(self.far)
    }

    /// Skipped items take turns with those after the last probe, so the rest of a run of bad ones is no outage.
    pub(super) fn take_next(&mut self) -> Option<u64> {
        if self.is_turn_of_far && !self.wants_more() {
            self.is_turn_of_far = false;
            return self.take_far();
        }
        self.is_turn_of_far = true;
        self.far = self.far.min(self.items.len()).saturating_sub(1);
        self.items.pop_front()
    }
}
