//! Judging a thrown error from its chain of causes.
//!
//! A binding pulls the fields out of each error in the chain. Its language's table turns them into a [`Clue`],
//! or a [`Reply`](crate::Reply) reads them where the error has a status.

use crate::facts::Finding;
use crate::outcome::{Failure, Kind};

/// How many errors of a chain a binding looks at.
pub const MAX_CAUSES: usize = 16;

/// What one error of the chain shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clue {
    /// It says what happened. The outermost such clue decides.
    Certain(Failure<'static>),
    /// It carries an HTTP reply, which is as certain.
    Replied(Finding),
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

impl Diagnosis {
    /// Adds the next cause's clue.
    pub fn add(&mut self, clue: Clue) {
        let replaces = match (self.0, clue) {
            (Some(Clue::Certain(known)), Clue::BadCertificate) => known.kind == Kind::Refused,
            (Some(Clue::Certain(_) | Clue::Replied(_) | Clue::BadCertificate), _) | (Some(_), Clue::Bug) => {
                false
            }
            _ => true,
        };
        if replaces {
            self.0 = Some(clue);
        }
    }

    /// What the chain shows.
    pub fn finding(&self) -> Finding {
        match self.0 {
            None => Finding::default(),
            Some(Clue::Replied(finding)) => finding,
            Some(Clue::Certain(failure)) => failure.into(),
            Some(Clue::Vague(kind)) => Failure::new(kind).into(),
            Some(Clue::BadCertificate) => Finding { rejected: true, ..Failure::new(Kind::Permanent).into() },
            Some(Clue::Bug) => Finding { local: true, ..Failure::new(Kind::Permanent).into() },
        }
    }
}
