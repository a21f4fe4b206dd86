//! When a paused batch sends its next probe, and when it has waited for long enough.

use crate::time::{Micros, SECOND};

const LONGEST_GAP: Micros = 30 * SECOND;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pause {
    /// How many slots had been given when it began. The success of an earlier attempt does not end it.
    pub(super) after_slot: u64,
    pub(super) probe_at: Micros,
    /// The item that is out as the probe.
    pub(super) probe: Option<u64>,
    ends_at: Micros,
    gap: Micros,
}

impl Pause {
    pub(super) const fn new(after_slot: u64, longest: Micros, now: Micros) -> Self {
        Self { after_slot, probe_at: now, probe: None, ends_at: now.saturating_add(longest), gap: 0 }
    }

    /// Whether its first probe has yet to be planned.
    pub(super) const fn is_new(&self) -> bool {
        self.gap == 0
    }

    /// Puts off the next probe, by a gap that doubles. The last probe goes at the very end of the pause.
    pub(super) fn back_off(&mut self, now: Micros) {
        self.gap = self.gap.saturating_mul(2).clamp(SECOND, LONGEST_GAP);
        self.probe_at = self.probe_at.max(now.saturating_add(self.gap).min(self.ends_at));
    }

    /// No probe goes before the end of a server's wait.
    pub(super) fn obey(&mut self, wait: Micros, now: Micros) {
        self.probe_at = self.probe_at.max(now.saturating_add(wait));
    }

    /// Whether another probe would come too late.
    pub(super) const fn is_hopeless(&self, now: Micros) -> bool {
        now >= self.ends_at || self.probe_at > self.ends_at
    }
}
