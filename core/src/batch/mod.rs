//! The batch machine: which item of a batch goes next, and when the batch pauses, probes and stops. It is for the
//! bindings, and is outside the compatibility promise.
//!
//! Each item is one [call](crate::call). It has one of the batch's slots until it would back off or give up, and is
//! then [held](crate::call::Action::Hold) until the batch gives its verdict. One failure cannot show whether the item
//! or the service is at fault, so the other items decide. Attempts are ordered by when they began.
//!
//! 1. The batch pauses when five first attempts in a row have failed since the newest success.
//! 2. It then probes with one untried item at a time, each further ahead. After a success, held items start over.
//! 3. It blames an item only once that has failed again after another item's success.
//! 4. With no untried item left it waits for two minutes at most, and gives each held item one last attempt.

mod evidence;
mod item;
mod judging;
mod machine;
mod pause;
mod protocol;
mod untried;

pub use machine::Batch;
pub use protocol::{Action, Outcome, Setback};
