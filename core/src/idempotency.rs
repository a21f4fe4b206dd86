//! The receiving side: the record that lets a retried request take effect once.
//!
//! ```text
//!                  claim                      complete, within the lease
//!   no record ---------------> running ----------------------------------> completed
//!       ^                       |   ^  \                                       |
//!       +------- release -------+   +--/ claim, after the lease: a new owner   |
//!       +------------------------- retention ends -----------------------------+
//! ```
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

use crate::error::OptionError;
use crate::time::{DAY, MINUTE, Micros, SECOND, positive};

/// The longest key, in characters.
pub const MAX_KEY_LENGTH: usize = 255;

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
    pub fn may_release(&self, owner: Owner) -> bool {
        self.owner == owner && self.lease_until.is_some()
    }

    /// Whether the record counts as absent, and may be purged.
    pub const fn is_expired(&self, now: Micros) -> bool {
        now >= self.expires_at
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

/// How long a claim and a result last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    lease: Micros,
    retention: Micros,
}

impl Default for Terms {
    /// A lease of 60 s and a retention of 24 h.
    fn default() -> Self {
        Self { lease: MINUTE, retention: DAY }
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

    /// How long the work may take.
    pub const fn lease(&self) -> Micros {
        self.lease
    }

    /// How long a result is kept.
    pub const fn retention(&self) -> Micros {
        self.retention
    }

    /// Decides on a request, given the record stored under its key.
    pub fn claim(
        &self,
        stored: Option<&Record>,
        fingerprint: Fingerprint,
        owner: Owner,
        now: Micros,
    ) -> Claim {
        match stored.filter(|record| !record.is_expired(now)) {
            Some(record) if record.fingerprint != fingerprint => Claim::Mismatch,
            Some(Record { lease_until: None, .. }) => Claim::Replay,
            // Most work ends long before its lease, so the client is not sent away for all of it.
            Some(Record { lease_until: Some(until), .. }) if now < *until => {
                Claim::InProgress { retry_after: (until - now).min(SECOND) }
            }
            _ => Claim::Run(Record {
                fingerprint,
                owner,
                lease_until: Some(now.saturating_add(self.lease)),
                expires_at: now.saturating_add(self.lease.max(self.retention)),
            }),
        }
    }

    /// The record to store with the result, or `None` if this owner has lost its lease and must roll back.
    pub fn complete(&self, stored: &Record, owner: Owner, now: Micros) -> Option<Record> {
        let held = stored.owner == owner && stored.lease_until.is_some_and(|until| now < until);
        held.then_some(Record {
            lease_until: None,
            expires_at: now.saturating_add(self.retention),
            ..*stored
        })
    }
}

/// Whether a reply with this status says that nothing was done, so that its key is released and not stored.
pub const fn releases_key(status: u16) -> bool {
    matches!(status, 429 | 503)
}

/// Checks that a key can stand in a header and a store.
///
/// # Errors
/// Unless it is 1 to 255 printable ASCII characters.
pub fn check_key(key: &[u8]) -> Result<(), OptionError> {
    let valid =
        (1..=MAX_KEY_LENGTH).contains(&key.len()) && key.iter().all(|byte| matches!(byte, b' '..=b'~'));
    OptionError::unless(valid, BAD_KEY.option, BAD_KEY.fix)
}

const BAD_KEY: OptionError =
    OptionError { option: "the idempotency key", fix: "must be 1 to 255 printable ASCII characters" };

/// The key in an `Idempotency-Key` header, written into `buffer`. Quoted and bare keys are the same key.
///
/// # Errors
/// If the quoting is broken, or the key fails [`check_key`].
pub fn parse_key<'a>(header: &[u8], buffer: &'a mut [u8; MAX_KEY_LENGTH]) -> Result<&'a [u8], OptionError> {
    let broken =
        OptionError { fix: "has broken quoting: escape only \" and \\, and close the quotes", ..BAD_KEY };
    let (text, quoted) = match header.trim_ascii() {
        [b'"', inner @ .., b'"'] => (inner, true),
        [b'"', ..] => return Err(broken),
        bare => (bare, false),
    };
    let (mut bytes, mut length) = (text.iter(), 0);
    while let Some(byte) = bytes.next() {
        *buffer.get_mut(length).ok_or(BAD_KEY)? = match byte {
            b'\\' if quoted => *bytes.next().filter(|byte| matches!(byte, b'"' | b'\\')).ok_or(broken)?,
            b'"' if quoted => return Err(broken),
            _ => *byte,
        };
        length += 1;
    }
    let key = buffer.get(..length).ok_or(BAD_KEY)?;
    check_key(key).map(|()| key)
}
