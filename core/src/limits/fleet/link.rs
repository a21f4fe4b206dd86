//! Whether a fleet's store is answering.

use crate::time::{MILLISECOND, Micros, SECOND};

/// While the store is away, one question in this time goes to it, and the others do not wait.
const TRY_AGAIN: Micros = SECOND;

named_enum! {
    /// What the log should say of a fleet, once.
    LinkChange {
        /// The store stopped answering, and the fleet's objects go on with their local state.
        Lost = 1 "fleet-lost",
        /// It answers again.
        Rejoined = 2 "fleet-rejoined",
    }
}

/// One process's view of one fleet's store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// While the store is away, when it is next worth trying.
    try_at: Option<Micros>,
}

impl Link {
    /// How long a question may take, unless the user says otherwise.
    pub const TIMEOUT: Micros = 250 * MILLISECOND;

    /// Whether to send a question now. One that is not sent counts as unanswered at once.
    pub fn may_send(&mut self, now: Micros) -> bool {
        let due = self.try_at.is_none_or(|at| now >= at);
        if due {
            self.try_at = self.try_at.map(|_| now.saturating_add(TRY_AGAIN));
        }
        due
    }

    /// Takes the fate of a question that was sent. An error, a timeout and an unreadable answer are all alike.
    pub fn record(&mut self, answered: bool, now: Micros) -> Option<LinkChange> {
        let was_away = self.try_at.is_some();
        self.try_at = (!answered).then(|| now.saturating_add(TRY_AGAIN));
        (was_away == answered).then_some(if answered { LinkChange::Rejoined } else { LinkChange::Lost })
    }
}
