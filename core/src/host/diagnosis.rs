//! Judging a thrown error from its chain of causes, and weighing that against the caller's `on`.
//!
//! A binding pulls the fields out of each error in the chain. Its language's table turns them into a [`Clue`],
//! or a [`Reply`](crate::Reply) reads them where the error has a status.

use crate::outcome::{Failure, Kind};

/// How many errors of a chain a binding looks at.
pub const MAX_CAUSES: usize = 16;

/// What one error of the chain shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clue {
    /// It says what happened. The outermost such clue decides.
    Certain(Failure<'static>),
    /// It wraps many things, as `fetch failed` does. A cause may say more.
    Vague(Kind),
    /// A certificate was rejected. Clients report that as a failure to connect, so this outranks one.
    BadCertificate,
    /// A programming error, unless a cause shows otherwise.
    Bug,
}

/// The clues of one chain, added from the outermost error inwards.
#[derive(Clone, Copy, Debug, Default)]
pub struct Diagnosis(Option<Clue>);

/// What the caller's `on` said of an error.
#[derive(Clone, Copy, Debug)]
pub enum Choice<'a> {
    /// There is no `on`: retry all but what is known to be futile.
    Absent,
    /// Retry only what is known to pass.
    Transient,
    /// Retry it.
    Retry,
    /// Do not retry it.
    Stop,
    /// It gave a failure of its own. A kind or a wait that it left out comes from the error.
    Described {
        /// The failure's kind.
        kind: Option<Kind>,
        /// The server's wait.
        retry_after: Option<crate::Micros>,
        /// The failure's class.
        class: Option<&'a str>,
    },
}

impl Diagnosis {
    /// Adds the next cause's clue.
    pub fn add(&mut self, clue: Clue) {
        let replaces = match (self.0, clue) {
            (Some(Clue::Certain(known)), Clue::BadCertificate) => known.kind == Kind::Refused,
            (Some(Clue::Certain(_) | Clue::BadCertificate), _) | (Some(_), Clue::Bug) => false,
            _ => true,
        };
        if replaces {
            self.0 = Some(clue);
        }
    }

    /// The failure that the chain shows, or `None` if nothing in it is recognised.
    pub fn failure(&self) -> Option<Failure<'static>> {
        Some(match self.0? {
            Clue::Certain(failure) => failure,
            Clue::Vague(kind) => Failure::new(kind),
            Clue::BadCertificate | Clue::Bug => Failure::new(Kind::Permanent),
        })
    }

    /// The failure to record. An explicit choice decides whether to retry. It cannot prove that a call had no
    /// effect, and a server's wait found on the error is kept either way.
    pub fn weigh<'a>(&self, choice: Choice<'a>) -> Failure<'a> {
        let found = self.failure();
        let kind = found.map(|failure| failure.kind);
        let retried = kind.filter(|kind| kind.is_transient()).unwrap_or(match kind {
            Some(Kind::Quota) => Kind::Throttled,
            _ => Kind::Unknown,
        });
        let wait = found.and_then(|failure| failure.retry_after);
        let (kind, wait, class) = match choice {
            Choice::Absent => (kind.unwrap_or(Kind::Unknown), wait, None),
            Choice::Transient => (kind.unwrap_or(Kind::Permanent), wait, None),
            Choice::Retry => (retried, wait, None),
            Choice::Stop => (kind.filter(|kind| !kind.is_transient()).unwrap_or(Kind::Permanent), wait, None),
            Choice::Described { kind, retry_after, class } => {
                (kind.unwrap_or(retried), retry_after.or(wait), class)
            }
        };
        Failure::new(kind).with_retry_after(wait).with_class(class)
    }
}

/// The failure of a result that `until` turned down. The call worked, so asking again is what the caller wants
/// even of an operation that is not idempotent.
pub const NOT_YET: Failure<'static> = Failure::new(Kind::Refused);

/// The failure of an attempt that ran out of time.
pub const TIMED_OUT: Failure<'static> = Failure::new(Kind::Unknown);
