//! Why an attempt cannot start on one target now, and whether its call waits for that to pass.

use crate::call::{Admit, LimitName, Refusal, Wait};
use crate::step::{Reason, WaitSource};
use crate::time::{Micros, SECOND};

/// A probe's answer or another call's success can end a refusal at any moment, so a waiting call asks this often.
pub(super) const ASK_AGAIN: Micros = SECOND;

/// For a breaker whose probe is out and may take 30 s, `due` is 30 s, `least` is zero and `nap` is a second. For a
/// limit that has room in 5 s, all three are 5 s, and `margin` is the time that attempts usually take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Obstacle {
    pub(super) source: WaitSource,
    pub(super) limit: LimitName,
    /// The reason to stop with, unless the call waits it out.
    pub(super) stop: Option<Reason>,
    /// When to come back.
    pub(super) due: Option<Micros>,
    /// It lasts at least this long, as far as is known.
    pub(super) least: Micros,
    /// How long to sleep before asking again.
    pub(super) nap: Micros,
    /// The time that an attempt needs after this wait.
    pub(super) margin: Micros,
    /// Whether the call waits in the pacer's queue.
    pub(super) queues: bool,
    /// The call only waits to ask its fleet, which has named no wait.
    pub(super) is_backlog: bool,
}

impl Obstacle {
    /// One that lasts for `due`, or at most that long unless it is `certain`.
    pub(super) fn lasting(source: WaitSource, reason: Reason, due: Micros, certain: bool) -> Self {
        let (least, nap) = if certain { (due, due) } else { (0, due.min(ASK_AGAIN)) };
        let limit = LimitName::NONE;
        Self {
            source,
            limit,
            stop: Some(reason),
            due: Some(due),
            least,
            nap,
            margin: 0,
            queues: false,
            is_backlog: false,
        }
    }

    /// A pacer's refusal, which no call waits for.
    pub(super) fn outright(reason: Reason, limit: LimitName, due: Option<Micros>) -> Self {
        Self { limit, due, ..Self::lasting(WaitSource::Pacer, reason, Micros::MAX, true) }
    }

    /// When it is worth asking again. A target whose probe is out may be back long before its `due`.
    pub(super) fn next_chance(&self) -> Micros {
        if self.queues { self.due.unwrap_or(self.nap) } else { self.least.max(self.nap) }
    }

    /// The wait of a call that meets this on `target`, or why it stops. A call waits for benched targets as it would
    /// for a server, but not for a quota or a rejected key.
    pub(super) fn wait_of(&self, admit: &Admit, target: u8) -> Result<Wait, Refusal> {
        let Self { source, limit, due, .. } = *self;
        let refuse = |reason| Err(Refusal { reason, retry_after: due, source: Some(source), limit });
        let waits_for = |reason| match reason {
            Reason::Quota | Reason::Permanent => false,
            _ if source == WaitSource::Targets && self.nap <= admit.longest_bench => true,
            reason => admit.waits_out && matches!(reason, Reason::Breaker | Reason::Budget),
        };
        if let Some(reason) = self.stop.filter(|reason| !waits_for(*reason)) {
            return refuse(reason);
        }
        let is_free = admit.is_take && self.is_backlog;
        let longest = if is_free { Micros::MAX } else { admit.longest_wait.saturating_sub(self.margin) };
        if self.least >= longest {
            return refuse(admit.too_late);
        }
        let queue = self.queues.then_some(target);
        Ok(Wait { delay: self.nap.min(longest), source, limit, expected: due, queue })
    }
}
