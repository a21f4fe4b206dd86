//! The C ABI. The doc comments become the headers in `include/ritenta`, and `include/ritenta.h` states the
//! conventions and what each pointer must be.
#![cfg_attr(not(feature = "std"), no_std)]
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod action;
mod admitter;
mod call;
mod context;
mod crossing;
#[cfg(feature = "std")]
mod documents;
#[cfg(feature = "std")]
mod errno;
mod event;
mod hedger;
mod idempotency;
mod layers;
mod limits;
mod names;
#[cfg(feature = "std")]
mod platform;
mod policy;
mod reply;
mod run;
#[cfg(feature = "std")]
mod scanner;
mod shared;
mod status;
mod targets;

#[cfg(feature = "std")]
pub use documents::RITENTA_SAVED_CAPACITY;

/// Nothing defines the symbol that this calls, so a program links only if it can reach no panic.
#[cfg(not(feature = "std"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn ritenta_panic_is_reachable() -> !;
    }
    ritenta_panic_is_reachable()
}
