//! What the machine and its driver say to each other.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use super::claim::{Address, Claim};
use super::http::{Refusal, STORE_RETRY_AFTER};
use crate::time::Micros;

/// A value that is bound to a statement, or read from a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// An integer. A driver may also give one as text.
    Integer(i64),
    /// Text.
    Text(String),
    /// A blob.
    Bytes(Vec<u8>),
}

/// One statement. It gives rows only if it starts with `SELECT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The text, with a `?` for each value. It never holds a user's text.
    pub sql: String,
    /// The values, in order.
    pub values: Vec<Value>,
}

/// What the driver is to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Run a statement that commits by itself, or in the ORM's transaction if the table is joined to one.
    Query(Statement),
    /// Run a statement in the work's transaction.
    QueryInTransaction(Statement),
    /// Open the work's transaction.
    Begin,
    /// Touch the work's transaction. This fails if there is none, or if it can no longer commit.
    Probe,
    /// Commit the work's transaction.
    Commit,
    /// Roll the work's transaction back, if there is one. Then run the statement, if there is one, ahead of any
    /// that is waiting. Its answer is not wanted.
    Rollback(Option<Statement>),
    /// End the transaction of work that is still running, and free its place among the store's connections. All
    /// later use of it must fail, so that the work can write nothing outside it. The statement is as in
    /// [`Self::Rollback`].
    Abort(Option<Statement>),
    /// Wait.
    Sleep(Micros),
    /// Tell the operator that this key's outcome is unknown.
    LogUnknown(Address),
    /// Give the caller this outcome now, and drive the machine on in the background.
    Detach(Outcome),
    /// The procedure is over.
    Finish(Outcome),
}

/// What came of an action. The first step, and any action but a query, has an empty `Ok`.
pub type Answer = Result<Rows, Fault>;

/// What a statement gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    /// The rows of a `SELECT`, each with its columns in order.
    pub rows: Vec<Vec<Value>>,
    /// How many rows any other statement changed.
    pub changed: u64,
}

/// Why an action failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// There was no connection, so nothing was sent.
    Unreachable,
    /// Another transaction kept SQLite's write lock.
    Busy,
    /// The statement lost to a concurrent one, and may be run again.
    Conflict,
    /// The table is absent, or is of an older format.
    Unprepared,
    /// The column that was to be added is there already.
    AlreadyPrepared,
    /// The database's role may not do this.
    Denied,
    /// The table needs preparing, and the role may not do that.
    CannotPrepare,
    /// One of the work's own statements has undone its transaction.
    Aborted,
    /// Anything else. The statement may have been carried out.
    InDoubt,
}

impl Fault {
    /// Reads an error by its SQLSTATE, or by SQLite's message. A driver gives `08001` if it got no connection, and
    /// `25P02` for a SQLite transaction that has rolled itself back.
    pub fn of(code: &str, message: &str) -> Self {
        let says = |texts: &[&str]| texts.iter().any(|text| message.contains(text));
        match code {
            _ if says(&["database is locked"]) => Self::Busy,
            "08001" => Self::Unreachable,
            "40001" | "40P01" => Self::Conflict,
            "42P01" | "42703" => Self::Unprepared,
            "42501" => Self::Denied,
            "25P02" => Self::Aborted,
            _ if says(&["no such table", "no such column", "has no column named"]) => Self::Unprepared,
            _ if says(&["duplicate column name"]) => Self::AlreadyPrepared,
            _ => Self::InDoubt,
        }
    }
}

/// What completed work left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    /// The status and the headers of a reply, as JSON.
    pub head: Option<String>,
    /// The reply's body, or a result as JSON. `None` if it could not be kept.
    pub result: Option<Vec<u8>>,
}

/// A key whose work began and was not recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownOutcome {
    /// Its scope and key.
    pub address: Address,
    /// When it became unknown, in milliseconds since 1970.
    pub since: u64,
}

/// How a procedure ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It did what it was for. At the end of the work, the work's own result or error goes to the caller.
    Done,
    /// The key is taken, and the work is to run.
    Run(Box<Claim>),
    /// The work was done earlier.
    Replay(Stored),
    /// The caller gets this in place of a result. The driver's last error is its cause.
    Refused {
        /// Why.
        refusal: Refusal,
        /// When it is worth asking again.
        retry_after: Option<Micros>,
        /// What the operator must know, if no error of the driver says it.
        detail: Option<&'static str>,
    },
    /// How many records were changed.
    Changed(u64),
    /// A page of unknown outcomes.
    Unknown(Vec<UnknownOutcome>),
}

impl Outcome {
    pub(super) const NOT_RECORDED: Self = Self::refused(Refusal::NotRecorded, Some(STORE_RETRY_AFTER));

    pub(super) const fn refused(refusal: Refusal, retry_after: Option<Micros>) -> Self {
        Self::Refused { refusal, retry_after, detail: None }
    }

    pub(super) const fn unavailable(detail: Option<&'static str>) -> Self {
        Self::Refused { refusal: Refusal::StoreUnavailable, retry_after: Some(STORE_RETRY_AFTER), detail }
    }
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        Self::unavailable((fault == Fault::CannotPrepare).then_some(
            "this role may not create or upgrade the table ritenta_idempotency, so run the installed \
             package's ritenta/schema/postgres.sql once as a role that may",
        ))
    }
}
