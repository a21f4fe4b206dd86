//! Whether a fleet's store is answering.

use crate::time::{MILLISECOND, Micros, SECOND};

/// While the store is away, one message in this time goes to it, and the others do not wait.
pub(super) const TRY_AGAIN: Micros = 500 * MILLISECOND;
/// How long a question may take if the client has never been answered, and may have to connect.
const FIRST_TIMEOUT: Micros = 2 * SECOND;

named_enum! {
    /// What the log should say of a fleet, once.
    LinkChange {
        /// The store stopped answering, and the fleet's objects go on with their shares of the limits.
        Lost = 1 "fleet-lost",
        /// It answers again.
        Rejoined = 2 "fleet-rejoined",
    }
}

/// One process's view of the store behind one client, or of one shard of a cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// While the store is away, when it is next worth trying.
    try_at: Option<Micros>,
    /// When it last answered.
    answered_at: Option<Micros>,
}

impl Link {
    /// How long a question may take, unless the user says otherwise.
    pub const TIMEOUT: Micros = 250 * MILLISECOND;

    /// The most questions that are on their way at once. The others wait their turn, and their time has not begun, so
    /// a process's own backlog is never taken for an outage.
    pub const MOST_QUESTIONS: usize = 24;

    /// How long to wait for the reply to a message that is sent now. `None` says not to send it, and it then counts as
    /// unanswered at once.
    pub fn may_send(&mut self, timeout: Micros, now: Micros) -> Option<Micros> {
        let Some(try_at) = &mut self.try_at else {
            return Some(if self.answered_at.is_some() { timeout } else { timeout.max(FIRST_TIMEOUT) });
        };
        // After a pause of the process or a quiet spell, the store may long be back. Until that is known, all ask.
        if now >= try_at.saturating_add(TRY_AGAIN) {
            return Some(timeout);
        }
        (now >= *try_at).then(|| *try_at = now.saturating_add(TRY_AGAIN)).map(|()| timeout)
    }

    /// Whether a message that is past its timeout is worth waiting for. While the store answers others, the delay is
    /// most likely this process's own, as when its threads take turns on one core.
    pub fn is_worth_waiting(&self, sent: Micros, timeout: Micros, now: Micros) -> bool {
        let is_answering = self.answered_at.is_some_and(|at| at > sent && now < at.saturating_add(timeout));
        is_answering && now < sent.saturating_add(FIRST_TIMEOUT)
    }

    /// Takes the fate of a message that was sent at `sent`. An error, a timeout and an unreadable reply are all alike.
    /// One lost message is no outage if a later one has been answered.
    pub fn record(&mut self, answered: bool, sent: Micros, now: Micros) -> Option<LinkChange> {
        if answered {
            self.answered_at = Some(now);
            return self.try_at.take().map(|_| LinkChange::Rejoined);
        }
        if let Some(try_at) = &mut self.try_at {
            *try_at = now.max(*try_at);
            return None;
        }
        let is_lost = self.answered_at.is_none_or(|at| at <= sent.midpoint(now));
        is_lost.then(|| self.try_at = Some(now)).map(|()| LinkChange::Lost)
    }
}
