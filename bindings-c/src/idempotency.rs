//! The record of an idempotency key. The store is the caller's.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::idempotency::{self, Decision, Owner, Record, Terms};

use crate::crossing::{Opaque, bytes, given, init, open, open_mut, or_none, unless_none, write_text};
use crate::status::{
    RITENTA_ERROR_LEASE, RITENTA_ERROR_NUMBER, explained, ritenta_error, ritenta_status, status,
};

/// Terms: how long a claim lasts without a renewal, and so how soon a worker's death is noticed. Default: 15 s.
pub const RITENTA_SETTING_LEASE: u32 = 401;
/// Terms: how long a result is kept. Default: 24 h.
pub const RITENTA_SETTING_RETENTION: u32 = 402;
/// Terms: how long after its claim ritenta_record_renew may extend a lease. Default: without end.
pub const RITENTA_SETTING_RENEW_FOR: u32 = 403;
/// Terms: 1 if a key whose work began and was not recorded must never run again by itself. Default: 1.
pub const RITENTA_SETTING_AT_MOST_ONCE: u32 = 404;

/// Store the claim's record, then do the work.
pub const RITENTA_CLAIM_RUN: u32 = 1;
/// Answer with the stored result.
pub const RITENTA_CLAIM_REPLAY: u32 = 2;
/// Another worker holds the key.
pub const RITENTA_CLAIM_IN_PROGRESS: u32 = 3;
/// The key belongs to a different request.
pub const RITENTA_CLAIM_MISMATCH: u32 = 4;
/// The work began and was not recorded, and must not run again. Completing or deleting the record settles it.
pub const RITENTA_CLAIM_OUTCOME_UNKNOWN: u32 = 5;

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
    /// Run: 1 if an earlier worker held the key, and may have done some of the work. Otherwise 0.
    pub rerun: u32,
}

/// Prepares the default terms.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_terms_init(terms: Option<&mut ritenta_terms>) -> ritenta_status {
    status(|| init(terms, Terms::default()))
}

/// Changes one of the settings of terms, such as RITENTA_SETTING_LEASE.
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
            RITENTA_SETTING_RENEW_FOR => terms.with_renew_for(value)?,
            RITENTA_SETTING_AT_MOST_ONCE if value <= 1 => terms.with_at_most_once(value == 1),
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
        let (stored, terms) = (stored.map(Record::from), open(terms)?);
        let action = |action| ritenta_claim {
            action,
            retry_after: or_none(None),
            record: ritenta_record::default(),
            rerun: 0,
        };
        let decided = match terms.decide(stored.as_ref(), given(fingerprint)?.bytes, given(owner)?.bytes, now)
        {
            Decision::Run { record, rerun, .. } => {
                ritenta_claim { record: record.into(), rerun: rerun.into(), ..action(RITENTA_CLAIM_RUN) }
            }
            Decision::Replay => action(RITENTA_CLAIM_REPLAY),
            Decision::InProgress { retry_after, .. } => {
                ritenta_claim { retry_after, ..action(RITENTA_CLAIM_IN_PROGRESS) }
            }
            Decision::Mismatch => action(RITENTA_CLAIM_MISMATCH),
            _ => action(RITENTA_CLAIM_OUTCOME_UNKNOWN),
        };
        given(claim)?.write(decided);
        Ok(())
    })
}

/// Replaces the stored record with what `change` makes of it.
fn rewrite(
    stored: Option<&mut ritenta_record>,
    terms: Option<&ritenta_terms>,
    owner: Option<&ritenta_owner>,
    change: impl FnOnce(&Terms, &Record, Owner) -> Option<Record>,
) -> ritenta_status {
    status(|| {
        let stored = given(stored)?;
        let changed = change(open(terms)?, &Record::from(&*stored), given(owner)?.bytes);
        *stored = changed.ok_or(RITENTA_ERROR_LEASE)?.into();
        Ok(())
    })
}

/// Turns the stored record into the one to store with the result. RITENTA_ERROR_LEASE means that another worker has
/// taken the key: roll the work back.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_complete(
    stored: Option<&mut ritenta_record>,
    terms: Option<&ritenta_terms>,
    owner: Option<&ritenta_owner>,
    now: u64,
) -> ritenta_status {
    rewrite(stored, terms, owner, |terms, record, owner| terms.complete(record, owner, now))
}

/// Turns the stored record into the one to store when the work has ended with an error. Its lease is then over, so
/// its outcome is unknown, or without at-most-once terms the next claim is a rerun.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_fail(
    stored: Option<&mut ritenta_record>,
    terms: Option<&ritenta_terms>,
    owner: Option<&ritenta_owner>,
    now: u64,
) -> ritenta_status {
    rewrite(stored, terms, owner, |terms, record, owner| terms.fail(record, owner, now))
}

/// Extends the lease of the stored record, which was claimed at `claimed_at`. Call it three times in each lease.
/// RITENTA_ERROR_LEASE means that the key is lost, or that the lease already reaches RITENTA_SETTING_RENEW_FOR.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_renew(
    stored: Option<&mut ritenta_record>,
    terms: Option<&ritenta_terms>,
    owner: Option<&ritenta_owner>,
    claimed_at: u64,
    now: u64,
) -> ritenta_status {
    rewrite(stored, terms, owner, |terms, record, owner| terms.renew(record, owner, claimed_at, now))
}

/// Turns the stored record into the one to store when the work was cut short and may still be running.
/// Under at-most-once terms its outcome is then unknown. Under others it stays held until its lease ends.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_abandon(
    stored: Option<&mut ritenta_record>,
    terms: Option<&ritenta_terms>,
    owner: Option<&ritenta_owner>,
    now: u64,
) -> ritenta_status {
    rewrite(stored, terms, owner, |terms, record, owner| {
        record.may_release(owner).then(|| terms.abandon(record, owner, now).unwrap_or(*record))
    })
}

/// RITENTA_OK if this owner may release the key by deleting the record, and otherwise RITENTA_ERROR_LEASE.
/// Release a key only if the work did nothing. That says nothing of an earlier worker, so end a `rerun` of work that
/// may be repeated with ritenta_record_fail.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_record_release(
    stored: Option<&ritenta_record>,
    owner: Option<&ritenta_owner>,
) -> ritenta_status {
    status(|| {
        Record::from(given(stored)?).may_release(given(owner)?.bytes).then_some(()).ok_or(RITENTA_ERROR_LEASE)
    })
}

/// 1 if a reply with this status is to be treated as an error of the work, and not recorded. Otherwise 0. Under
/// at-most-once terms every reply is recorded.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_releases_key(terms: Option<&ritenta_terms>, http_status: u32) -> u32 {
    open(terms)
        .is_ok_and(|terms| http_status.try_into().is_ok_and(|status| terms.releases_key(status)))
        .into()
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
