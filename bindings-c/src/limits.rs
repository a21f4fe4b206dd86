//! The limits that a pacer is told, and what an attempt costs under them.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::limits::{Cost, Limits};

use crate::crossing::{Opaque, init, items, open_mut, text};
use crate::status::{Fault, RITENTA_ERROR_NUMBER, explained, ritenta_error, ritenta_status, status};

/// Limits: how many attempts may be in flight at once. By default there is no such limit.
pub const RITENTA_SETTING_CONCURRENCY: u32 = 601;

/// The known limits of one pacer: those that you state, and those that replies report. Only a ritenta_call
/// obeys them.
#[repr(C)]
pub struct ritenta_limits {
    opaque: [MaybeUninit<u64>; 896],
}

impl Opaque for ritenta_limits {
    type Value = Limits;
    const TAG: [u8; 8] = *b"\xf7Rlimits";
}

/// One part of a cost, such as 1200 of "tokens". An attempt costs one of "requests" unless a part says otherwise.
#[repr(C)]
pub struct ritenta_cost {
    pub name: *const c_char,
    pub name_length: usize,
    pub amount: u64,
}

/// # Safety
/// As for [`items`], and the same for the name of each part.
pub(crate) unsafe fn read_cost(parts: *const ritenta_cost, count: usize) -> Result<Cost, Fault> {
    unsafe { items(parts, count) }?.iter().try_fold(Cost::default(), |cost, part| {
        Ok(cost.with(unsafe { text(part.name, part.name_length) }?, part.amount)?)
    })
}

/// Starts with no limit.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_limits_init(limits: Option<&mut ritenta_limits>) -> ritenta_status {
    status(|| init(limits, Limits::default()))
}

/// Allows at most `most` in any `span`. The name is "requests", or one that costs use. It takes up to 8 limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_limits_add(
    limits: Option<&mut ritenta_limits>,
    name: *const c_char,
    name_length: usize,
    most: u64,
    span: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || Ok(open_mut(limits)?.add(unsafe { text(name, name_length) }?, most, span)?))
}

/// ritenta_limits_add for a limit that is written as text, such as "15/m" or "100/10s".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_limits_add_text(
    limits: Option<&mut ritenta_limits>,
    name: *const c_char,
    name_length: usize,
    limit: *const c_char,
    length: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let (name, limit) = unsafe { (text(name, name_length)?, text(limit, length)?) };
        Ok(open_mut(limits)?.add_text(name, limit)?)
    })
}

/// Changes RITENTA_SETTING_CONCURRENCY.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_limits_set(
    limits: Option<&mut ritenta_limits>,
    setting: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || match setting {
        RITENTA_SETTING_CONCURRENCY => Ok(open_mut(limits)?.set_concurrency(value)?),
        _ => Err(RITENTA_ERROR_NUMBER.into()),
    })
}
