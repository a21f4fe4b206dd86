//! Where a call stands with its list of targets.

use super::attempts::PastFailure;
use crate::facts::{Facts, RetryIntent, ServiceResponse};
use crate::outcome::Kind;
use crate::time::Micros;

/// The last failure of a target.
#[derive(Clone, Copy, Debug)]
pub(super) struct TargetFailure {
    pub(super) target: u8,
    pub(super) kind: Kind,
    pub(super) failure: PastFailure,
    /// The end of its server's wait.
    pub(super) back_at: Option<Micros>,
}

/// Each set has one bit for each target.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lineup {
    /// It is empty for a call with no targets.
    pub(super) all: u32,
    /// The target of the last attempt that began or ended.
    pub(super) current: Option<u8>,
    /// How long the call has waited for benched targets.
    pub(super) benched_for: Micros,
    /// Those tried since the last backoff, and those that this call must not use again.
    pub(super) tried: u32,
    pub(super) excluded: u32,
    /// Those that have failed in this call.
    failed: u32,
    /// Those that the next attempt may not go to, since it is kept for another.
    passed_over: u32,
    /// The failure of the most preferred target that has one, and whether a later target's is to give way to it.
    preferred: Option<TargetFailure>,
    was_backup_left_out: bool,
}

impl Lineup {
    pub(super) const NEW: Self = Self {
        all: 0,
        current: None,
        benched_for: 0,
        tried: 0,
        excluded: 0,
        failed: 0,
        passed_over: 0,
        preferred: None,
        was_backup_left_out: false,
    };

    pub(super) fn set_count(&mut self, targets: usize) {
        self.all = u32::MAX.checked_shr(32 - targets.min(32) as u32).unwrap_or(0);
    }

    pub(super) const fn begin(&mut self, target: u8) {
        self.current = Some(target);
        self.was_backup_left_out = false;
        self.passed_over = 0;
    }

    /// Gives every target that is not excluded a new chance.
    pub(super) const fn start_over(&mut self) {
        self.tried = 0;
        self.passed_over = 0;
        self.benched_for = 0;
    }

    /// A backup that cannot serve the request is left out of the call, so that a list is never worse than its first entry.
    pub(super) fn note(&mut self, target: u8, failure: PastFailure, facts: &mut Facts<'_>, now: Micros) {
        if target > 0 && facts.intent == RetryIntent::Stop {
            facts.intent = RetryIntent::Elsewhere;
        }
        let is_left_out = facts.intent == RetryIntent::Elsewhere;
        self.tried |= u32::from(is_left_out || facts.response != ServiceResponse::Served) << target;
        self.excluded |= u32::from(is_left_out) << target;
        self.failed |= 1 << target;

        // A result that `until` turned down is no error, and the caller gets the last of those.
        let is_error = facts.response != ServiceResponse::Served;
        let is_preferred = self.preferred.is_none_or(|preferred| target <= preferred.target);
        self.was_backup_left_out = is_left_out && is_error && !is_preferred;
        if is_preferred {
            self.preferred = is_error.then_some(TargetFailure {
                target,
                kind: facts.failure.kind,
                failure,
                back_at: facts.failure.retry_after.map(|wait| now.saturating_add(wait)),
            });
        }
    }

    /// Without targets, it is the lowest bit.
    pub(super) fn usable(&self) -> u32 {
        self.all.max(1) & !self.excluded & !self.passed_over
    }

    /// Backups that have all failed do not use up the last attempt, if any wait that the most preferred target asked
    /// for is over before `latest`.
    pub(super) fn keep_last_attempt(&mut self, latest: Micros) {
        let is_due = |failure: &TargetFailure| failure.back_at.is_none_or(|at| at < latest);
        let preferred =
            self.preferred.filter(is_due).map_or(0, |failure| self.usable() & 1 << failure.target);
        if preferred != 0 && self.usable() & !self.failed == 0 {
            self.passed_over = !preferred;
        }
    }

    /// Whether the call has left its last target for others that may still serve it.
    #[cfg(feature = "host")]
    pub(super) fn has_moved_on(&self) -> bool {
        self.excluded & 1 << self.current.unwrap_or(0) != 0 && self.all & !self.excluded != 0
    }

    /// The failure that a call which stops now ends with, if that is not its last.
    pub(super) fn take_preferred(&mut self) -> Option<TargetFailure> {
        let was_left_out = core::mem::take(&mut self.was_backup_left_out);
        self.preferred.filter(|_| was_left_out)
    }
}
