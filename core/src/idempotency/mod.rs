//! The receiving side: the record that lets a retried request take effect once.
//!
//! ```text
//!                  claim                   complete, until the key is taken
//!   no record ---------------> running ----------------------------------> completed
//!       ^                       |   ^  \                                       |
//!       +------- release -------+   +--/ renew; or claim, after the lease      |
//!       +------------------------- retention ends -----------------------------+
//! ```
//!
//! Under [`Terms::with_at_most_once`] no claim follows a lapsed lease: the outcome is unknown until someone
//! deletes the record, or its retention ends.
//!
//! The store is the caller's. It reads the record, asks here, and writes the answer back only if the record is
//! still the one that it read. Times are on one clock that every worker shares.
//!
//! ```
//! use ritenta::idempotency::{Claim, Terms};
//!
//! let (terms, payload) = (Terms::default(), [7; 32]);
//! let Claim::Run(running) = terms.claim(None, payload, [1; 16], 0) else { unreachable!() };
//! let completed = terms.complete(&running, [1; 16], 5).unwrap();
//! assert_eq!(terms.claim(Some(&completed), payload, [2; 16], 9), Claim::Replay);
//! assert_eq!(terms.claim(Some(&completed), [8; 32], [2; 16], 9), Claim::Mismatch);
//! ```

mod key;

pub use key::{MAX_KEY_LENGTH, check_key, parse_key};

use crate::error::OptionError;
use crate::time::{DAY, LONGEST, MINUTE, Micros, SECOND, positive};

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
    ///
    /// A claim that must never run again has a time past `expires_at`, by as much as its lease ends before it and
    /// a microsecond. So a worker of an earlier release, which knows no such claims, never sees it lapse.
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
        self.lease_end().is_some_and(|end| now >= end)
    }

    fn is_at_most_once(&self) -> bool {
        self.lease_until.is_some_and(|until| until > self.expires_at)
    }

    fn lease_end(&self) -> Option<Micros> {
        let until = self.lease_until?;
        Some(match until.checked_sub(self.expires_at) {
            Some(past @ 1..) => self.expires_at.saturating_sub(past - 1),
            _ => until,
        })
    }
}

/// What to do with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Store this record, then do the work.
    Run(Record),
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
}

/// What to do with a request: a [`Claim`], with what [`Terms::decide`] knows besides.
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

/// How long a claim and a result last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    lease: Micros,
    retention: Micros,
    renew_for: Option<Micros>,
    at_most_once: bool,
}

impl Default for Terms {
    /// A lease of 60 s and a retention of 24 h.
    fn default() -> Self {
        Self { lease: MINUTE, retention: DAY, renew_for: None, at_most_once: false }
    }
}

impl Terms {
    /// Sets how long the work may take before another worker can have the key.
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

    /// Lets [`renew`](Self::renew) extend the lease, until this long after the claim.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_renew_for(self, renew_for: Micros) -> Result<Self, OptionError> {
        Ok(Self { renew_for: Some(positive("renewFor", renew_for)?), ..self })
    }

    /// Sets whether a key whose work began and was not recorded is kept from ever running again.
    #[must_use]
    pub const fn with_at_most_once(self, at_most_once: bool) -> Self {
        Self { at_most_once, ..self }
    }

    /// Whether a key whose work began and was not recorded never runs again.
    pub const fn at_most_once(&self) -> bool {
        self.at_most_once
    }

    /// How long after its claim a worker can keep the key from others.
    pub fn longest_hold(&self) -> Micros {
        self.lease.max(self.renew_for.unwrap_or(0))
    }

    /// How often to renew, so that one renewal can fail and the next still be in time. `None` if there is no need.
    pub fn renew_every(&self) -> Option<Micros> {
        (self.longest_hold() > self.lease).then_some(self.lease.div_ceil(3))
    }

    /// How long the work may take.
    pub const fn lease(&self) -> Micros {
        self.lease
    }

    /// How long a result is kept.
    pub const fn retention(&self) -> Micros {
        self.retention
    }

    /// Decides on a request, given the record stored under its key. An unknown outcome stays in progress here:
    /// [`decide`](Self::decide) tells the two apart.
    pub fn claim(
        &self,
        stored: Option<&Record>,
        fingerprint: Fingerprint,
        owner: Owner,
        now: Micros,
    ) -> Claim {
        match self.decide(stored, fingerprint, owner, now) {
            Decision::Run { record, .. } => Claim::Run(record),
            Decision::Replay => Claim::Replay,
            Decision::InProgress { retry_after } => Claim::InProgress { retry_after },
            Decision::Mismatch => Claim::Mismatch,
            Decision::OutcomeUnknown => Claim::InProgress { retry_after: SECOND },
        }
    }

    /// Decides on a request, given the record stored under its key.
    ///
    /// ```
    /// use ritenta::SECOND;
    /// use ritenta::idempotency::{Decision, Terms};
    ///
    /// let terms = Terms::default().with_at_most_once(true);
    /// let Decision::Run { record, .. } = terms.decide(None, [7; 32], [1; 16], 0) else { unreachable!() };
    /// // The worker dies, and its lease of a minute ends.
    /// assert_eq!(terms.decide(Some(&record), [7; 32], [2; 16], 60 * SECOND), Decision::OutcomeUnknown);
    /// ```
    pub fn decide(
        &self,
        stored: Option<&Record>,
        fingerprint: Fingerprint,
        owner: Owner,
        now: Micros,
    ) -> Decision {
        let unleased = Record { fingerprint, owner, lease_until: None, expires_at: now };
        let record = self.leased(unleased, now, now.saturating_add(self.lease));
        let Some(earlier) = stored.filter(|earlier| !earlier.is_expired(now)) else {
            return Decision::Run { record, rerun: stored.is_some_and(|old| old.lease_until.is_some()) };
        };
        match earlier.lease_end() {
            _ if earlier.fingerprint != fingerprint => Decision::Mismatch,
            None => Decision::Replay,
            // Most work ends long before its lease, so the client is not sent away for all of it.
            Some(end) if now < end => Decision::InProgress { retry_after: (end - now).min(SECOND) },
            Some(_) if self.at_most_once || earlier.is_at_most_once() => Decision::OutcomeUnknown,
            Some(_) => Decision::Run { record, rerun: true },
        }
    }

    /// The record with a longer lease, to store while the work runs. `None` if this owner has lost the key, or if
    /// the lease already reaches as far past `claimed_at` as it may.
    pub fn renew(&self, stored: &Record, owner: Owner, claimed_at: Micros, now: Micros) -> Option<Record> {
        let end = now.saturating_add(self.lease).min(claimed_at.saturating_add(self.longest_hold()));
        (stored.owner == owner && end > stored.lease_end()?).then(|| self.leased(*stored, now, end))
    }

    /// The record to store with the result, or `None` if another worker has taken the key, and this one must roll
    /// back. A lease that has lapsed is no bar, since refusing would only make a retry repeat the work.
    pub fn complete(&self, stored: &Record, owner: Owner, now: Micros) -> Option<Record> {
        stored.may_release(owner).then_some(Record {
            lease_until: None,
            expires_at: now.saturating_add(self.retention),
            ..*stored
        })
    }

    /// The record to store when the work has ended with no result and may have had an effect. Under at-most-once
    /// terms its outcome is unknown from now on. `None` if the record stays as it is, held until its lease ends.
    pub fn abandon(&self, stored: &Record, owner: Owner, now: Micros) -> Option<Record> {
        (self.at_most_once && stored.may_release(owner)).then(|| self.leased(*stored, now, now))
    }

    /// The record to store in place of deleting a claim whose work did nothing, or `None` to delete it. That work
    /// cannot speak for an earlier worker, so a rerun leaves a lapsed claim, and the next worker's is a rerun too.
    pub fn release(&self, claim: &Record, rerun: bool, now: Micros) -> Option<Record> {
        (rerun && !self.at_most_once).then_some(Record { lease_until: Some(now), ..*claim })
    }

    /// The record with a lease that ends at `end`.
    fn leased(&self, record: Record, now: Micros, end: Micros) -> Record {
        if !self.at_most_once {
            let expires_at = end.max(now.saturating_add(self.retention));
            return Record { lease_until: Some(end), expires_at, ..record };
        }
        // An unknown outcome is remembered for a whole retention. The cap keeps both times exact in JavaScript.
        let expires_at = end.saturating_add(self.retention).min(now.saturating_add(LONGEST));
        let lease_until = expires_at.saturating_add(expires_at.saturating_sub(end) + 1);
        Record { lease_until: Some(lease_until), expires_at, ..record }
    }
}

/// Whether a reply with this status says that nothing was done, so that its key is released and not stored.
pub const fn releases_key(status: u16) -> bool {
    matches!(status, 429 | 503)
}
