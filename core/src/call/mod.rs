//! The call machine: everything that is decided around the attempts of one call. It is for drivers, and is outside
//! the compatibility promise.
//!
//! [`Call`] is the machine. It borrows nothing, and asks an [`Admitter`] for each attempt. A driver runs it so:
//!
//! ```text
//! loop {
//!     match call.poll(now) {
//!         Start, Abort, Notify, Wake, Tell => do it, and do not wait
//!         Sleep, Await, Ask                => wait, then handle what happened
//!         Deliver                          => hand the stream over; when it ends, handle that and poll on
//!         Finish                           => return or raise
//!     }
//! }
//! ```

pub(crate) mod admitter;
#[cfg(feature = "host")]
pub mod advice;
mod attempts;
mod doubt;
mod driving;
mod flights;
mod held;
mod lineup;
mod machine;
mod protocol;
#[cfg(feature = "host")]
pub mod route;
mod status;

pub use crate::facts::{Choice, Code, Finding, Interruption, KeyState, ServiceResponse};
pub use crate::permit::Role;
pub use admitter::{Admit, Admitter, Answer, LimitName, Refusal, Release, Retry, Unlimited, Wait};
pub use doubt::Inside;
pub use machine::Call;
pub use protocol::{Action, Conclusion, Event, Idempotence, Moment, Verdict};
pub use status::{Repeat, Status};
