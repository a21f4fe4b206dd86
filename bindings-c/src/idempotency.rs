//! The record of an idempotency key. The store is the caller's.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::idempotency::{self, Claim, Record, Terms};

use crate::crossing::{Opaque, bytes, given, init, open, open_mut, or_none, unless_none, write_text};
use crate::status::{
    RITENTA_ERROR_LEASE, RITENTA_ERROR_NUMBER, explained, ritenta_error, ritenta_status, status,
};

/// Terms: how long the work may take before another worker can have the key. Default: 60 s.
pub const RITENTA_SETTING_LEASE: u32 = 401;
/// Terms: how long a result is kept. Default: 24 h.
pub const RITENTA_SETTING_RETENTION: u32 = 402;

/// Store the claim's record, then do the work.
pub const RITENTA_CLAIM_RUN: u32 = 1;
/// Answer with the stored result.
pub const RITENTA_CLAIM_REPLAY: u32 = 2;
/// Another worker holds the key.
pub const RITENTA_CLAIM_IN_PROGRESS: u32 = 3;
/// The key belongs to a different request.
pub const RITENTA_CLAIM_MISMATCH: u32 = 4;

/// Room for any idempotency key and its NUL.
pub const RITENTA_KEY_CAPACITY: u32 = 256;
const _: () = assert!(RITENTA_KEY_CAPACITY as usize == idempotency::MAX_KEY_LENGTH + 1);

/// How long a claim and a result last.
#[repr(C)]
pub struct ritenta_terms {
    opaque: [MaybeUninit<u64>; 8],
}

impl Opaque for ritenta_terms {
    type Value = Terms;
    const TAG: [u8; 8] = *b"\xf7R-terms";
}

/// The SHA-256 of what a request asks for.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ritenta_fingerprint {
    pub bytes: [u8; 32],
}

/// Random bytes that tell one claim from every other.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ritenta_owner {
    pub bytes: [u8; 16],
}

/// What your store keeps for one key, beside the result. Its times are on a clock that all workers share.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ritenta_record {
    /// The request that first used the key.
    pub fingerprint: ritenta_fingerprint,
    /// The latest claim.
    pub owner: ritenta_owner,
    /// When that claim lapses, or RITENTA_NONE once the work is completed.
    pub lease_until: u64,
    /// From this time on the record counts as absent, and may be purged.
    pub expires_at: u64,
}

impl From<&ritenta_record> for Record {
    fn from(&ritenta_record { fingerprint, owner, lease_until, expires_at }: &ritenta_record) -> Self {
        Self {
            fingerprint: fingerprint.bytes,
            owner: owner.bytes,
            lease_until: unless_none(lease_until),
            expires_at,
        }
    }
}

impl From<Record> for ritenta_record {
    fn from(Record { fingerprint, owner, lease_until, expires_at }: Record) -> Self {
        let (fingerprint, owner) =
            (ritenta_fingerprint { bytes: fingerprint }, ritenta_owner { bytes: owner });
        Self { fingerprint, owner, lease_until: or_none(lease_until), expires_at }
    }
}

/// What to do with a request.
#[repr(C)]
pub struct ritenta_claim {
    /// One of RITENTA_CLAIM_*.
    pub action: u32,
    /// In progress: when to ask again. Otherwise RITENTA_NONE.
    pub retry_after: u64,
    /// Run: the record to store, but only if the stored one is still the one that you read.
    pub record: ritenta_record,
    reserved: [u64; 4],
}

/// Prepares the default terms.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_terms_init(terms: Option<&mut ritenta_terms>) -> ritenta_status {
    status(|| init(terms, Terms::default()))
}

/// Changes RITENTA_SETTING_LEASE or RITENTA_SETTING_RETENTION.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_terms_set(
    terms: Option<&mut ritenta_terms>,
    setting: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let terms = open_mut(terms)?;
        *terms = match setting {
            RITENTA_SETTING_LEASE => terms.with_lease(value)?,
            RITENTA_SETTING_RETENTION => terms.with_retention(value)?,
            _ => return Err(RITENTA_ERROR_NUMBER.into()),
        };
        Ok(())
    })
}

/// Decides on a request. `stored` is the record under its key, or NULL if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_claim(
    stored: Option<&ritenta_record>,
    terms: Option<&ritenta_terms>,
    fingerprint: Option<&ritenta_fingerprint>,
    owner: Option<&ritenta_owner>,
    now: u64,
    claim: Option<&mut MaybeUninit<ritenta_claim>>,
) -> ritenta_status {
    status(|| {
        let stored = stored.map(Record::from);
        let (action, wait, record) =
            match open(terms)?.claim(stored.as_ref(), given(fingerprint)?.bytes, given(owner)?.bytes, now) {
                Claim::Run(record) => (RITENTA_CLAIM_RUN, None, Some(record.into())),
                Claim::Replay => (RITENTA_CLAIM_REPLAY, None, None),
                Claim::InProgress { retry_after, .. } => (RITENTA_CLAIM_IN_PROGRESS, Some(retry_after), None),
                Claim::Mismatch => (RITENTA_CLAIM_MISMATCH, None, None),
            };
        let (retry_after, record) = (or_none(wait), record.unwrap_or_default());
        given(claim)?.write(ritenta_claim { action, retry_after, record, reserved: [0; 4] });
        Ok(())
    })
}

/// Turns the stored record into the one to store with the result. On RITENTA_ERROR_LEASE, roll the work back.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_complete(
    stored: Option<&mut ritenta_record>,
    terms: Option<&ritenta_terms>,
    owner: Option<&ritenta_owner>,
    now: u64,
) -> ritenta_status {
    status(|| {
        let stored = given(stored)?;
        let completed = open(terms)?.complete(&Record::from(&*stored), given(owner)?.bytes, now);
        *stored = completed.ok_or(RITENTA_ERROR_LEASE)?.into();
        Ok(())
    })
}

/// RITENTA_OK if this owner may release the key by deleting the record, and otherwise RITENTA_ERROR_LEASE.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_release(
    stored: Option<&ritenta_record>,
    owner: Option<&ritenta_owner>,
) -> ritenta_status {
    status(|| {
        Record::from(given(stored)?).may_release(given(owner)?.bytes).then_some(()).ok_or(RITENTA_ERROR_LEASE)
    })
}

/// 1 if a reply with this status says that nothing was done, so that its key is released. Otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_releases_key(http_status: u32) -> u32 {
    http_status.try_into().is_ok_and(idempotency::releases_key).into()
}

/// Writes the key in the value of an Idempotency-Key header. Quoted and bare keys are the same key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_parse_key(
    header: *const c_char,
    header_length: usize,
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let mut key = [0; idempotency::MAX_KEY_LENGTH];
        let key = idempotency::parse_key(unsafe { bytes(header, header_length) }?, &mut key)?;
        Ok(unsafe { write_text(key, buffer, capacity, length) }?)
    })
}
