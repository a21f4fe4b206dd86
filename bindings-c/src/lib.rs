//! The C ABI. The doc comments become `include/ritenta.h`, whose preamble in `cbindgen.toml` states the
//! conventions and what each pointer must be.
#![cfg_attr(not(feature = "std"), no_std)]
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod constants;
mod crossing;
#[cfg(feature = "std")]
mod documents;
mod idempotency;
mod names;
#[cfg(feature = "std")]
mod platform;
mod policy;
mod reply;
mod run;
mod shared;
mod status;

// The header lists things in the order of these modules, so all that only a `ritenta_call` needs comes last.
mod action;
mod admitter;
mod call;
mod context;
mod event;
mod hedger;
mod limits;
#[cfg(feature = "std")]
mod scanner;
mod targets;

pub use constants::*;
#[cfg(feature = "std")]
pub use documents::RITENTA_SAVED_CAPACITY;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_version() -> *const core::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Nothing defines the symbol that this calls, so a program links only if it can reach no panic.
#[cfg(not(feature = "std"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn ritenta_panic_is_reachable() -> !;
    }
    ritenta_panic_is_reachable()
}
