//! The call machine: everything that is decided around the attempts of one call. It is for drivers, and is outside
//! the compatibility promise.
//!
//! [`Call`] is the machine. It borrows nothing, and asks for each attempt by the protocol of [`limits`](crate::limits).
//! [`LimitedCall`] answers it from the shared objects, and is what a driver runs:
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

#[cfg(feature = "host")]
pub mod advice;
mod doubt;
mod limited;
mod lineup;
mod machine;
mod own_loop;
mod protocol;
#[cfg(feature = "host")]
pub mod route;
mod words;

pub use crate::facts::{Choice, Code, Finding, Interruption, KeyState, ServiceResponse};
pub use doubt::Inside;
pub use limited::LimitedCall;
pub use machine::{Call, Output};
pub use protocol::{Action, Conclusion, Event, Idempotence, Moment, Verdict};
pub use words::Explanation;
