//! The names that every language gives to kinds, reasons and the like, for logs.

use core::ffi::{CStr, c_char};

use ritenta::{BreakerState, Kind, Reason, WaitSource};

fn name(name: Option<&'static CStr>) -> *const c_char {
    name.unwrap_or(c"").as_ptr()
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The name of one of RITENTA_KIND_*, such as "throttled". Names are static, and empty for any other number.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_kind_name(kind: u32) -> *const c_char {
    name(Kind::from_number(kind).map(Kind::c_name))
}

/// The name of one of RITENTA_REASON_*.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_reason_name(reason: u32) -> *const c_char {
    name(Reason::from_number(reason).map(Reason::c_name))
}

/// The name of one of RITENTA_SOURCE_*.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_source_name(source: u32) -> *const c_char {
    name(WaitSource::from_number(source).map(WaitSource::c_name))
}

/// The name of one of RITENTA_BREAKER_*.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_breaker_state_name(state: u32) -> *const c_char {
    name(BreakerState::from_number(state).map(BreakerState::c_name))
}
