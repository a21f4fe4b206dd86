//! Policy documents and saved runs.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::Policy;

use crate::crossing::{given, init, open, text, write_text};
use crate::policy::ritenta_policy;
use crate::run::ritenta_run;
use crate::status::{Fault, explained, ritenta_error, ritenta_status, status};

/// Room for any saved run and its NUL.
pub const RITENTA_SAVED_CAPACITY: u32 = 4097;

/// Reads a policy document of up to 64 KiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_policy_from_json(
    policy: Option<&mut ritenta_policy>,
    json: *const c_char,
    length: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        Ok(init(policy, Policy::from_json(unsafe { text(json, length) }?).map_err(Fault::Document)?)?)
    })
}

/// Writes the options that were given, as a policy document.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_policy_to_json(
    policy: Option<&ritenta_policy>,
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> ritenta_status {
    status(|| unsafe { write_text(open(policy)?.to_json().as_bytes(), buffer, capacity, length) })
}

/// Writes the run as text for ritenta_run_resume, with its idempotency key unless that is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_run_save(
    run: Option<&ritenta_run>,
    policy: Option<&ritenta_policy>,
    key: *const c_char,
    key_length: usize,
    now: u64,
    unix_now: u64,
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let key = Some(unsafe { text(key, key_length) }?).filter(|key| !key.is_empty());
        let saved = open(run)?.save(open(policy)?, key, now, unix_now).map_err(Fault::Document)?;
        Ok(unsafe { write_text(saved.as_bytes(), buffer, capacity, length) }?)
    })
}

/// Prepares a run from one that was saved, in any process or language. The time away counts. `key` gets its
/// idempotency key, which is empty if it had none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_run_resume(
    run: Option<&mut ritenta_run>,
    policy: Option<&ritenta_policy>,
    saved: *const c_char,
    saved_length: usize,
    now: u64,
    unix_now: u64,
    key: *mut c_char,
    capacity: usize,
    key_length: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let (run, saved) = (given(run)?, unsafe { text(saved, saved_length) }?);
        let resumed = open(policy)?.resume(saved, now, unix_now).map_err(Fault::Document)?;
        unsafe { write_text(resumed.key.unwrap_or_default().as_bytes(), key, capacity, key_length) }?;
        Ok(init(Some(run), resumed.run)?)
    })
}
