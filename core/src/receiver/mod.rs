//! The receiver's protocol on a SQL store, as a machine that does no I/O. Nothing here is promised to other crates.
//!
//! A [`Machine`] carries out one procedure. Its driver calls [`Machine::step`], performs the [`Action`], and calls
//! again with what came of it, until the action is [`Action::Finish`]. A key's life is these procedures:
//!
//! ```text
//!   take --Run--> the work runs ----------------> end
//!                   | renew, in the background
//!                   | begin, if the work asks for a transaction
//! ```
//!
//! An operator's procedures list unknown outcomes and settle them. Every write holds only if the record is still
//! the one that was read, or still this claim's, so no lock spans two statements and a paused worker blocks nobody.
//! The rules of one record are in [`crate::idempotency`], and the statements in `schema/statements.sql`.

mod checkpoint;
mod claim;
mod duplicate;
mod end;
mod fingerprint;
mod http;
mod lease;
mod machine;
mod operator;
mod protocol;
mod redirect;
mod sql;
mod table;
mod take;

pub use claim::{Address, Claim, MAX_SCOPE, Payload};
pub use end::{WorkEnd, WorkResult};
pub use http::{
    MAX_REQUEST, MAX_RESULT, Refusal, STORE_RETRY_AFTER, is_replayed_header, is_safe, retry_after_seconds,
};
pub use machine::Machine;
pub use protocol::{Action, Answer, Fault, Outcome, Rows, Statement, Stored, UnknownOutcome, Value};
pub use sql::Database;
pub use table::Table;
