//! The batch machine: which item of a batch goes next, and when the batch pauses, probes and stops. It is for the
//! bindings, and is outside the compatibility promise.
//!
//! Each item is one [call](crate::call). It holds one of the batch's slots, except while it backs off, and it asks the
//! batch before it gives up. One failure cannot show whether the item or the service is at fault, so the other items
//! decide:
//!
//! - If an attempt that began later succeeds, the fault was the item's, and it is listed as failed.
//! - If the first attempts of several items fail in a row, the service is down. The batch pauses and lets one item
//!   through at a time, and every item that it held starts over with all of its attempts and time.
//! - If nothing is left to run, the kind of the failure decides.

mod machine;
mod pause;
mod protocol;

pub use machine::Batch;
pub use protocol::{Action, Cause, Setback, Verdict};
