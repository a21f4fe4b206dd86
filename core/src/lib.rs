//! Decides whether and when to retry. The crate reads no clock, does no I/O and never panics.
//!
//! A [`Policy`] holds the rules and a [`Run`] follows one operation under them. The caller supplies the
//! time, the seed and each [`Outcome`], and does the sleeping:
//!
//! ```
//! use ritenta::{Failure, Kind, Outcome, Policy, PolicyOption, Reason, Run, SECOND, Step};
//!
//! let policy = Policy::builder().set(PolicyOption::Delays, &[30 * SECOND, 120 * SECOND])?.build()?;
//! let mut run = Run::new(7);
//! let mut now = 0;
//! let reason = loop {
//!     match run.next(&policy, now) {
//!         Step::Attempt { .. } => {
//!             run.record(&policy, Outcome::Failure(Failure::new(Kind::Refused)), now)?;
//!         }
//!         Step::Wait { delay, .. } => now += delay,
//!         Step::Stop { reason, .. } => break Some(reason),
//!         Step::Done => break None,
//!     }
//! };
//! assert_eq!((reason, now), (Some(Reason::Attempts), 150 * SECOND));
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs, unreachable_pub)]
#![cfg_attr(
    not(test),
    deny(
        clippy::indexing_slicing,
        clippy::string_slice,
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic
    )
)]

#[cfg(feature = "json")]
extern crate alloc;

#[macro_use]
mod named;

#[cfg(feature = "host")]
#[doc(hidden)]
pub mod batch;
#[doc(hidden)]
pub mod call;
#[doc(hidden)]
pub mod classify;
mod digest;
#[cfg(feature = "json")]
mod documents;
mod error;
mod facts;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod host;
pub mod idempotency;
#[cfg(feature = "json")]
mod json;
#[doc(hidden)]
pub mod limits;
mod outcome;
mod permit;
mod policy;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod receiver;
mod run;
mod step;
#[cfg(feature = "json")]
#[doc(hidden)]
pub mod stream;
mod text;
mod time;

pub use classify::codes::Domain;
pub use classify::http::{Reply, is_idempotent};
#[cfg(feature = "json")]
pub use documents::Resumed;
pub use error::{OptionError, OutOfOrder};
#[cfg(feature = "json")]
pub use json::DocumentError;
pub use limits::{Breaker, BreakerState, Budget, Pacer, Shared};
pub use outcome::{Failure, Kind, Outcome};
pub use policy::{Bounds, Policy, PolicyBuilder, PolicyOption, Value};
pub use run::Run;
pub use step::{Reason, Report, Step, WaitSource};
pub use time::{MILLISECOND, Micros, SECOND};
