//! The receiving side: the record that lets a retried request take effect once.
//!
//! ```text
//!                decide                    complete, until the key is taken
//!   no record ------------> running ---------------------------------------> completed
//!       ^                    |  |  ^ renew
//!       +----- release ------+  |
//!                               +-- fail, or the lease ends --> outcome unknown
//! ```
//!
//! An unknown outcome lasts until someone completes or deletes the record, or it expires. Without
//! [`Terms::at_most_once`], the next request takes such a key over instead, as a rerun.
//!
//! The store is the caller's. It reads the record, asks here, and writes the answer back only if the record is
//! still the one that it read. Times are on one clock that every worker shares.
//!
//! ```
//! use ritenta::idempotency::{Decision, Terms};
//!
//! let (terms, payload) = (Terms::default(), [7; 32]);
//! let Decision::Run { record, .. } = terms.decide(None, payload, [1; 16], 0) else { unreachable!() };
//! let completed = terms.complete(&record, [1; 16], 5).unwrap();
//! assert_eq!(terms.decide(Some(&completed), payload, [2; 16], 9), Decision::Replay);
//! assert_eq!(terms.decide(Some(&completed), [8; 32], [2; 16], 9), Decision::Mismatch);
//! ```

mod key;

pub use key::{MAX_KEY_LENGTH, check_key, parse_key};

use crate::error::OptionError;
use crate::time::{DAY, MINUTE, Micros, SECOND, positive};

const DEFAULT_LEASE: Micros = 15 * SECOND;
/// An unknown outcome waits for a person, so it is kept for at least this long.
pub(crate) const UNKNOWN_RETENTION: Micros = 30 * DAY;
/// Most work ends within this time, so until then a duplicate is asked to come back soon.
const QUICK_WORK: Micros = 3 * SECOND / 2;

/// The SHA-256 of what a request asks for.
pub type Fingerprint = [u8; 32];
/// Random bytes that tell one claim from every other.
pub type Owner = [u8; 16];

/// What the store keeps for one key, beside the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// The request that first used the key.
    pub fingerprint: Fingerprint,
    /// The latest claim.
    pub owner: Owner,
    /// When that claim lapses. `None` once the work is completed.
    pub lease_until: Option<Micros>,
    /// When the key is forgotten.
    pub expires_at: Micros,
}

impl Record {
    /// Whether this owner may release the key, by deleting the record. A lapsed lease may, until it is taken.
    /// Release a key only if the work itself said that nothing was done.
    pub fn may_release(&self, owner: Owner) -> bool {
        self.owner == owner && self.lease_until.is_some()
    }

    /// Whether the record counts as absent, and may be purged.
    pub const fn is_expired(&self, now: Micros) -> bool {
        now >= self.expires_at
    }

    /// Whether the work began, was not recorded, and has no lease left.
    pub fn has_lapsed(&self, now: Micros) -> bool {
        self.lease_until.is_some_and(|end| now >= end)
    }
}

/// What to do with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Store the record, then do the work.
    #[non_exhaustive]
    Run {
        /// The claim.
        record: Record,
        /// An earlier worker held the key, and may have done some of the work.
        rerun: bool,
    },
    /// Answer with the stored result.
    Replay,
    /// Another worker holds the key.
    #[non_exhaustive]
    InProgress {
        /// When to ask again.
        retry_after: Micros,
    },
    /// The key belongs to a different request.
    Mismatch,
    /// The work began and was not recorded, and must not run again.
    OutcomeUnknown,
}

/// How long a claim and a result last, and whether unrecorded work may run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    lease: Micros,
    retention: Micros,
    renew_for: Option<Micros>,
    at_most_once: bool,
}

impl Default for Terms {
    /// At most once, with a lease of 15 s that may be renewed without end, and a retention of 24 h.
    fn default() -> Self {
        Self { lease: DEFAULT_LEASE, retention: DAY, renew_for: None, at_most_once: true }
    }
}

impl Terms {
    /// Sets how long a claim lasts without a renewal, and so how soon a worker's death is noticed.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_lease(self, lease: Micros) -> Result<Self, OptionError> {
        Ok(Self { lease: positive("lease", lease)?, ..self })
    }

    /// Sets how long a result is kept after the work completes.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_retention(self, retention: Micros) -> Result<Self, OptionError> {
        Ok(Self { retention: positive("retention", retention)?, ..self })
    }

    /// Stops [`renew`](Self::renew) from extending the lease past this long after the claim.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_renew_for(self, renew_for: Micros) -> Result<Self, OptionError> {
        Ok(Self { renew_for: Some(positive("renewFor", renew_for)?), ..self })
    }

    /// Sets whether work that began and was not recorded is kept from running again. Turn it off only for work
    /// that is safe to repeat.
    #[must_use]
    pub const fn with_at_most_once(self, at_most_once: bool) -> Self {
        Self { at_most_once, ..self }
    }

    /// Whether a key whose work began and was not recorded never runs again by itself.
    pub const fn at_most_once(&self) -> bool {
        self.at_most_once
    }

    /// How long after its claim a worker can keep the key from others. It is `Micros::MAX` if there is no bound.
    pub fn longest_hold(&self) -> Micros {
        self.lease.max(self.renew_for.unwrap_or(Micros::MAX))
    }

    /// How often to renew, so that one renewal can fail and the next still be in time. `None` if there is no need.
    pub fn renew_every(&self) -> Option<Micros> {
        (self.longest_hold() > self.lease).then_some(self.lease.div_ceil(3))
    }

    /// How long a claim lasts without a renewal.
    pub const fn lease(&self) -> Micros {
        self.lease
    }

    /// How long a result is kept.
    pub const fn retention(&self) -> Micros {
        self.retention
    }

    /// Whether a reply with this status is left unrecorded, so that the work runs again. Treat such a reply as
    /// [`fail`](Self::fail) does an error. Under at-most-once terms every reply is recorded.
    pub const fn releases_key(&self, status: u16) -> bool {
        !self.at_most_once && matches!(status, 429 | 503)
    }

    /// Decides on a request, given the record stored under its key.
    ///
    /// ```
    /// use ritenta::SECOND;
    /// use ritenta::idempotency::{Decision, Terms};
    ///
    /// let terms = Terms::default();
    /// let Decision::Run { record, .. } = terms.decide(None, [7; 32], [1; 16], 0) else { unreachable!() };
    /// // The worker dies, and its lease ends.
    /// assert_eq!(terms.decide(Some(&record), [7; 32], [2; 16], 15 * SECOND), Decision::OutcomeUnknown);
    /// ```
    pub fn decide(
        &self,
        stored: Option<&Record>,
        fingerprint: Fingerprint,
        owner: Owner,
        now: Micros,
    ) -> Decision {
        let record =
            self.leased(Record { fingerprint, owner, lease_until: None, expires_at: now }, now, self.lease);
        let Some(earlier) = stored.filter(|earlier| !earlier.is_expired(now)) else {
            return Decision::Run { record, rerun: stored.is_some_and(|old| old.lease_until.is_some()) };
        };
        match earlier.lease_until {
            _ if earlier.fingerprint != fingerprint => Decision::Mismatch,
            None => Decision::Replay,
            Some(end) if now < end => Decision::InProgress { retry_after: self.retry_after(end - now) },
            Some(_) if self.at_most_once => Decision::OutcomeUnknown,
            Some(_) => Decision::Run { record, rerun: true },
        }
    }

    /// The record with a longer lease, to store while the work runs. `None` if this owner has lost the key, or if
    /// the lease already reaches as far past `claimed_at` as it may.
    pub fn renew(&self, stored: &Record, owner: Owner, claimed_at: Micros, now: Micros) -> Option<Record> {
        let lease = self.lease_after(now.saturating_sub(claimed_at))?;
        let is_longer = now.saturating_add(lease) > stored.lease_until?;
        (stored.owner == owner && is_longer).then(|| self.leased(*stored, now, lease))
    }

    /// The record to store with the result, or `None` if another worker has taken the key, and this one must roll
    /// back. A lease that has lapsed is no bar, since the result settles what was unknown.
    pub fn complete(&self, stored: &Record, owner: Owner, now: Micros) -> Option<Record> {
        stored.may_release(owner).then_some(Record {
            lease_until: None,
            expires_at: now.saturating_add(self.retention),
            ..*stored
        })
    }

    /// The record to store when the work has ended with an error, or `None` if the key is lost. Its lease is over,
    /// so its outcome is unknown, or without at-most-once terms the next request is a rerun.
    pub fn fail(&self, stored: &Record, owner: Owner, now: Micros) -> Option<Record> {
        stored.may_release(owner).then(|| self.leased(*stored, now, 0))
    }

    /// The record to store when the work was cut short and may still be running. Under at-most-once terms its
    /// outcome is unknown from now on. `None` if the record stays as it is, held until its lease ends.
    pub fn abandon(&self, stored: &Record, owner: Owner, now: Micros) -> Option<Record> {
        self.fail(stored, owner, now).filter(|_| self.at_most_once)
    }

    /// The record to store in place of deleting a claim whose work did nothing, or `None` to delete it. That work
    /// cannot speak for an earlier worker, so a rerun leaves a lapsed claim, and the next worker's is a rerun too.
    pub fn release(&self, claim: &Record, rerun: bool, now: Micros) -> Option<Record> {
        self.keeps_released(rerun).then(|| self.leased(*claim, now, 0))
    }

    pub(crate) const fn keeps_released(&self, rerun: bool) -> bool {
        rerun && !self.at_most_once
    }

    /// The lease that a renewal gives to a claim of this age, or `None` if it may have no more.
    pub(crate) fn lease_after(&self, held_for: Micros) -> Option<Micros> {
        Some(self.lease.min(self.longest_hold().saturating_sub(held_for))).filter(|lease| *lease > 0)
    }

    /// How long a claim is kept from now, if this much of its lease is left.
    pub(crate) fn lifetime(&self, lease: Micros) -> Micros {
        lease + if self.at_most_once { self.retention.max(UNKNOWN_RETENTION) } else { self.retention }
    }

    /// A client has only a few attempts, and must still have one when a dead worker's lease ends. So once the work
    /// has proved not to be quick, the wait is the rest of the lease, up to what a client will sit out.
    fn retry_after(&self, lease_left: Micros) -> Micros {
        let since_renewal = self.lease.saturating_sub(lease_left);
        lease_left.min(if since_renewal < QUICK_WORK { SECOND } else { MINUTE })
    }

    fn leased(&self, record: Record, now: Micros, lease: Micros) -> Record {
        let (lease_until, expires_at) = (now.saturating_add(lease), now.saturating_add(self.lifetime(lease)));
        Record { lease_until: Some(lease_until), expires_at, ..record }
    }
}
