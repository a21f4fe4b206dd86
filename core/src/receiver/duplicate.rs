//! How long a duplicate of an HTTP request waits for the first one, and when it is told to come back.
//!
//! A client has only a few attempts. They must find a living worker's result soon after it is there, and also last
//! until a dead worker's lease ends. No schedule of waits does both, since only a renewal tells the two apart. So
//! the receiver holds the duplicate for a while, and sends it away for long only once a renewal is missing.

use crate::idempotency::Terms;
use crate::time::{MINUTE, Micros, SECOND};

/// With the default lease, three of these outlast a dead worker, and each is well within a proxy's timeout.
const LONGEST_HOLD: Micros = 5 * SECOND;
/// How late a living worker's renewal may be.
const LATENESS: Micros = SECOND;

/// How long one request is held.
pub(super) fn hold(terms: &Terms) -> Micros {
    LONGEST_HOLD.min(terms.lease())
}

/// A worker that renews its lease never has less of it left than this.
pub(super) fn least_lease_left(terms: &Terms) -> Micros {
    let between_renewals = terms.renew_every().unwrap_or(terms.lease());
    terms.lease().saturating_sub(between_renewals + LATENESS)
}

/// What to do with a duplicate.
pub(super) enum Advice {
    /// The worker may be alive. If the hold runs out, ask the client to wait for this long.
    Hold(Micros),
    /// The worker has missed a renewal, so no result is likely before its lease ends.
    SendAway(Micros),
}

/// `is_alive` says that something other than the lease shows the worker to be alive.
pub(super) fn advise(terms: &Terms, lease_left: Micros, is_alive: bool) -> Advice {
    if is_alive {
        return Advice::Hold(SECOND);
    }
    match lease_left.checked_sub(least_lease_left(terms)) {
        // Under a long lease, the client comes back in time to be held while the next renewal falls due.
        Some(until_missed) => Advice::Hold(until_missed.saturating_sub(hold(terms)).clamp(SECOND, MINUTE)),
        None => Advice::SendAway(lease_left.min(MINUTE)),
    }
}
