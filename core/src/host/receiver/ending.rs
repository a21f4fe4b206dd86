//! What becomes of a key once its work has ended, and how long a worker keeps trying the store.
//!
//! Work that has begun may have had an effect outside the database. So only the work's own error, or its reply
//! that nothing was done, frees the key. Trouble with the store never does, and neither does a cancellation.

use crate::idempotency::{Terms, releases_key};
use crate::time::{MILLISECOND, Micros, SECOND};

/// How far past its lease a worker may go on, where that holds up a caller or another worker.
const GRACE: Micros = 5 * SECOND;
const BEGIN_TRIES: u32 = 6;

named_enum! {
    /// How the work ended.
    Ending {
        /// It gave a result or a reply.
        Returned = 1 "returned",
        /// It gave one after catching an error that had already undone its transaction.
        RolledBack = 2 "rolled-back",
        /// It raised an error.
        Threw = 3 "threw",
        /// It was cancelled or cut short.
        Interrupted = 4 "interrupted",
    }
}

named_enum! {
    /// What to do with the key.
    Settlement {
        /// Complete the record, with the work's transaction if that is still open.
        Record = 1 "record",
        /// Roll back, and free the key as [`Terms::release`] says.
        Release = 2 "release",
        /// Roll back, and store what [`Terms::abandon`] gives.
        Abandon = 3 "abandon",
    }
}

impl Ending {
    /// `status` is that of the reply, over HTTP. `troubled` says that the store failed the work: its transaction
    /// could not begin, or was lost.
    pub fn settlement(self, terms: &Terms, status: Option<u16>, troubled: bool) -> Settlement {
        let own_error =
            if troubled || terms.at_most_once() { Settlement::Abandon } else { Settlement::Release };
        match (self, status) {
            (Self::Interrupted, _) => Settlement::Abandon,
            (Self::Threw, _) => own_error,
            // This is how a framework answers the store's error, even as a 503, and is no outcome of the work.
            (_, Some(500..)) if troubled => Settlement::Abandon,
            (_, Some(status)) if releases_key(status) => Settlement::Release,
            // A reply that reports a failure is still true without the transaction. A success is not.
            (Self::Returned, _) | (Self::RolledBack, Some(400..)) => Settlement::Record,
            (Self::RolledBack, _) => own_error,
        }
    }
}

/// The pause before trying again to write a record, after this many failures.
pub fn store_pause(failures: u32) -> Micros {
    ((5 * MILLISECOND) << failures.min(8)).min(SECOND / 2)
}

/// The pause before trying again to begin the work's transaction, or `None` to give up. Each try may wait for the
/// store's whole timeout, so with the defaults they span one lease.
pub fn begin_pause(failures: u32) -> Option<Micros> {
    (failures < BEGIN_TRIES).then(|| (25 * MILLISECOND) << failures)
}

/// How long a caller waits for the record, if the work ended this long after its claim. After that the caller is
/// told that it is not recorded, and the worker keeps trying by itself.
pub fn finishing_time(terms: &Terms, held_for: Micros) -> Micros {
    terms.lease().saturating_sub(held_for).max(GRACE)
}

/// How long a transaction may stay open, if it begins this long after the claim. Its locks would otherwise hold up
/// the worker that takes the key over. It is at most what PostgreSQL's timeouts and JavaScript's timers take.
pub fn transaction_time(terms: &Terms, held_for: Micros) -> Micros {
    (terms.longest_hold().saturating_sub(held_for) + GRACE).min(i32::MAX as Micros * MILLISECOND)
}
