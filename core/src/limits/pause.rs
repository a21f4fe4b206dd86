//! What a server has told a pacer that holds every call back: a wait, or a spent quota.
//!
//! A wait that is longer than a run would obey may be a mistake, and a quota may be topped up. So neither is
//! believed outright: one call goes through as a probe after a minute, and then at intervals that double.

use super::streak::Streak;
use crate::time::{DAY, HOUR, MINUTE, Micros};

/// The shortest run of spent quotas that is taken for the whole service's, and not for one model's.
const SHORTEST_SPELL: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ServerPause {
    /// When the pause was last heard of, and when the server says that it ends.
    since: Micros,
    pub(super) till: Micros,
    pub(super) quotas: Streak,
    pub(super) spent: bool,
    pub(super) probe_at: Micros,
    /// The time between the last two probes. Zero while there is no pause.
    gap: Micros,
}

// A fleet's script reads these by name.
stored!(ServerPause { spent, gap; times since, till, probe_at });

impl ServerPause {
    pub(super) const fn is_calm(&self) -> bool {
        self.gap == 0 && self.quotas.is_calm()
    }

    pub(super) fn probe(&mut self, time: Micros) {
        self.gap = (self.gap * 2).clamp(MINUTE, HOUR);
        self.schedule_probe(time);
    }

    /// The probe was not sent after all, so the next call may be the probe.
    pub(super) const fn cancel_probe(&mut self, time: Micros) {
        self.gap /= 2;
        self.probe_at = time;
    }

    /// The server refused a call that was sent at `sent`, and asked for this wait.
    pub(super) fn throttled(&mut self, sent: Micros, asked: Micros, time: Micros) {
        let renewed = self.till > time;
        // The reply to a call that was sent during the pause is newer, so it replaces the wait that began the pause.
        let standing = if sent > self.since { 0 } else { self.till };
        self.since = time;
        self.till = standing.max(time.saturating_add(asked.min(DAY)));
        self.spent = false;
        if !renewed {
            self.gap = MINUTE;
            self.schedule_probe(time);
        }
    }

    /// `reset` is when the quota comes back, if the server said.
    pub(super) fn spend(&mut self, reset: Option<Micros>, unwatched: Option<u32>, time: Micros) {
        self.quotas.extend(unwatched);
        if !self.spent && self.quotas.is_unexplained(SHORTEST_SPELL) {
            self.spent = true;
            self.gap = MINUTE;
            self.probe_at = time.saturating_add(MINUTE);
        }
        if self.spent {
            self.since = time;
            self.till = time.saturating_add(reset.unwrap_or(0).min(366 * DAY));
        }
    }

    /// The server served a call that was sent at `sent`.
    pub(super) fn served(&mut self, sent: Micros) {
        if self.spent && sent > self.since {
            self.quotas.forget();
        }
        self.quotas.end();
        if self.spent || sent > self.since {
            *self = Self { quotas: self.quotas, since: self.since, ..Self::default() };
        }
    }

    /// The next probe comes no later than the end of the pause, if that is known.
    fn schedule_probe(&mut self, time: Micros) {
        let known_end = Some(self.till).filter(|until| *until > time.saturating_add(MINUTE));
        self.probe_at = time.saturating_add(self.gap).min(known_end.unwrap_or(Micros::MAX));
    }
}
