//! How a call fails.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::OptionError;

/// RITENTA_OK, or one of RITENTA_ERROR_*.
pub type ritenta_status = u32;

pub const RITENTA_OK: ritenta_status = 0;
pub const RITENTA_ERROR_NULL: ritenta_status = 1;
pub const RITENTA_ERROR_UNINITIALIZED: ritenta_status = 2;
pub const RITENTA_ERROR_NUMBER: ritenta_status = 3;
pub const RITENTA_ERROR_TEXT: ritenta_status = 4;
pub const RITENTA_ERROR_INVALID: ritenta_status = 5;
pub const RITENTA_ERROR_ORDER: ritenta_status = 6;
pub const RITENTA_ERROR_CAPACITY: ritenta_status = 7;
pub const RITENTA_ERROR_UNLISTED: ritenta_status = 8;
pub const RITENTA_ERROR_LEASE: ritenta_status = 9;
pub const RITENTA_ERROR_RANDOM: ritenta_status = 10;
pub const RITENTA_ERROR_IGNORED: ritenta_status = 11;

/// Why a call failed, in UTF-8 with a NUL at its end. It is written only when the call fails.
#[repr(C)]
pub struct ritenta_error {
    pub message: [c_char; 512],
}

const fn text(status: ritenta_status) -> &'static str {
    match status {
        RITENTA_OK => "success\0",
        RITENTA_ERROR_NULL => "a pointer that is needed is NULL\0",
        RITENTA_ERROR_UNINITIALIZED => "a struct was not initialized by its own init or build function\0",
        RITENTA_ERROR_NUMBER => "a number is out of range, or is not one of the constants for its place\0",
        RITENTA_ERROR_TEXT => "a text is not UTF-8\0",
        RITENTA_ERROR_INVALID => "a setting or document was refused; its ritenta_error says why\0",
        RITENTA_ERROR_ORDER => {
            "no attempt is under way: call next, and record once for each attempt it gives\0"
        }
        RITENTA_ERROR_CAPACITY => "the buffer is too small\0",
        RITENTA_ERROR_UNLISTED => "the code is not in the table of its domain\0",
        RITENTA_ERROR_LEASE => "this owner no longer holds the key\0",
        RITENTA_ERROR_RANDOM => "the system gave no random bytes\0",
        RITENTA_ERROR_IGNORED => {
            "a target's own pacer or breaker would hide the call's; give each target its own, or only the call\0"
        }
        _ => "not a status of this version of Ritenta\0",
    }
}

/// What a status means. The text is static and never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_status_text(status: ritenta_status) -> *const c_char {
    text(status).as_ptr().cast()
}

/// A failed call that has more to say than its status.
pub(crate) enum Fault {
    Status(ritenta_status),
    Option(OptionError),
    #[cfg(feature = "std")]
    Document(ritenta::DocumentError),
}

impl From<ritenta_status> for Fault {
    fn from(status: ritenta_status) -> Self {
        Self::Status(status)
    }
}

impl From<OptionError> for Fault {
    fn from(error: OptionError) -> Self {
        Self::Option(error)
    }
}

#[inline]
pub(crate) fn status(call: impl FnOnce() -> Result<(), ritenta_status>) -> ritenta_status {
    call().err().unwrap_or(RITENTA_OK)
}

/// [`status`] for a function that takes an optional `ritenta_error`.
pub(crate) fn explained(
    error: Option<&mut MaybeUninit<ritenta_error>>,
    call: impl FnOnce() -> Result<(), Fault>,
) -> ritenta_status {
    call().err().map_or(RITENTA_OK, |fault| explain(error, fault))
}

fn explain(error: Option<&mut MaybeUninit<ritenta_error>>, fault: Fault) -> ritenta_status {
    let write = |pieces: &[&str]| {
        if let Some(error) = error {
            let [room @ .., _] = &mut error.write(ritenta_error { message: [0; 512] }).message;
            let bytes = pieces.iter().flat_map(|piece| piece.bytes());
            for (slot, byte) in room.iter_mut().zip(bytes) {
                *slot = byte as c_char;
            }
        }
    };
    match fault {
        Fault::Status(status) => {
            write(&[text(status)]);
            return status;
        }
        Fault::Option(refusal) => write(&[refusal.option, " ", refusal.fix]),
        #[cfg(feature = "std")]
        Fault::Document(refusal) => {
            let message = refusal.to_string();
            let whole = (0..512).rev().find_map(|end| message.get(..end));
            write(&[whole.unwrap_or_default()]);
        }
    }
    RITENTA_ERROR_INVALID
}
