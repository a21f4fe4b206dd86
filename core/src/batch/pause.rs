//! When a paused batch sends its next probe, and when it has waited for long enough.

use crate::time::{Micros, SECOND};

const LONGEST_GAP: Micros = 30 * SECOND;
const LONGEST_STRIDE: usize = 128;
/// How long it waits once no untried item is left.
const LAST_WAIT: Micros = 120 * SECOND;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pause {
    /// The attempt whose failure began it. The success of an earlier one does not end it.
    pub(super) after: u64,
    pub(super) probe_at: Micros,
    /// The item that is out as the probe.
    pub(super) probe: Option<u64>,
    pub(super) ends_at: Micros,
    /// When the held items get their last attempt.
    pub(super) last_call: Option<Micros>,
    gap: Micros,
    stride: usize,
}

impl Pause {
    pub(super) const fn new(after: u64, longest: Micros, now: Micros) -> Self {
        let ends_at = now.saturating_add(longest);
        Self { after, probe_at: now, probe: None, ends_at, last_call: None, gap: 0, stride: 0 }
    }

    /// Whether its first probe has yet to be planned.
    pub(super) const fn is_new(&self) -> bool {
        self.gap == 0
    }

    /// Puts off the next probe, and says how many items that one skips. The gap and the stride both double. The last
    /// probe goes at the very end of the pause.
    pub(super) fn back_off(&mut self, now: Micros) -> usize {
        self.gap = self.gap.saturating_mul(2).clamp(SECOND, LONGEST_GAP);
        self.stride = (self.stride * 2).clamp(1, LONGEST_STRIDE);
        self.probe_at = now.saturating_add(self.gap).min(self.ends_at);
        self.stride - 1
    }

    /// Starts the last wait unless that has begun, and says whether it is over.
    pub(super) fn wait_last(&mut self, now: Micros) -> bool {
        now >= *self.last_call.get_or_insert(now.saturating_add(LAST_WAIT).min(self.ends_at))
    }
}
