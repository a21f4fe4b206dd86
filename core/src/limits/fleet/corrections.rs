//! How much more or less was spent than a fleet has counted: by a settled cost, or while the store was away.

use crate::time::Micros;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Correction {
    /// The digest of the name of what is limited. Zero marks a free entry.
    pub(super) name: u64,
    /// What was spent beyond the fleet's count, and from when.
    pub(super) extra: u64,
    pub(super) extra_from: Micros,
    /// What is to be taken back, and when the fleet logged the oldest of it, on its own clock.
    pub(super) refund: u64,
    pub(super) since: Micros,
}

/// One entry for `requests`, and one for each name of a cost.
pub(super) type Batch = [Correction; 5];

/// A batch is sent unchanged until a reply confirms it, and the script applies each batch's number once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Corrections {
    gathering: Batch,
    pub(super) sent: Batch,
    /// The number of the first message that carried the sent batch, and when that was. Zero while there is none.
    pub(super) number: u32,
    pub(super) sent_at: Micros,
}

impl Corrections {
    /// `logged_at` is zero for an attempt that the fleet did not admit.
    pub(super) fn add(&mut self, name: u64, (extra, refund): (u64, u64), logged_at: Micros, time: Micros) {
        let Some(entry) = self.gathering.iter_mut().find(|entry| entry.name == name || entry.name == 0)
        else {
            return;
        };
        if entry.extra == 0 {
            entry.extra_from = time;
        }
        (entry.name, entry.extra) = (name, entry.extra.saturating_add(extra));
        if logged_at == 0 {
            entry.extra = entry.extra.saturating_sub(refund);
        } else if refund > 0 {
            entry.since = if entry.refund == 0 { logged_at } else { entry.since.min(logged_at) };
            entry.refund = entry.refund.saturating_add(refund);
        }
    }

    pub(super) const fn is_empty(&self) -> bool {
        self.number == 0 && self.gathering[0].name == 0
    }

    /// Makes the batch for the message of this number.
    pub(super) fn send(&mut self, number: u32, time: Micros) {
        if self.number == 0 && !self.is_empty() {
            self.sent = core::mem::take(&mut self.gathering);
            self.number = number;
            self.sent_at = time;
        }
        // The script may have forgotten that it applied the batch, and a refund must never count twice.
        if time > self.sent_at.saturating_add(super::LEASE / 2) {
            for entry in self.sent.iter_mut() {
                entry.refund = 0;
            }
        }
    }

    pub(super) fn confirm(&mut self, number: u32) {
        if number >= self.number {
            self.sent = Batch::default();
            self.number = 0;
        }
    }
}
