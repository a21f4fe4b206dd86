//! Judging a thrown error from its chain of causes.
//!
//! A binding pulls the fields out of each error in the chain. Its language's table turns them into a [`Clue`],
//! or a [`Reply`](crate::Reply) reads them where the error has a status. Only the error that was raised and its
//! causes can prove that nothing happened. An error that was handled before it can only add doubt.

use crate::facts::{Code, Finding, KeyState};
use crate::outcome::{Failure, Kind};
use crate::text::{contains, listed};
use crate::time::Micros;

/// How many errors of a chain a binding looks at.
pub const MAX_CAUSES: usize = 16;

/// Ritenta's own errors for work that has begun, and whose outcome is not known.
pub(super) const UNSETTLED: &str = "KeyInProgress LeaseLost OutcomeUnknown ResultNotStored";

/// What one error of the chain shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clue {
    /// It says what happened. The outermost such clue decides.
    Certain(Kind),
    /// It wraps many things, as `fetch failed` does, and any of them may have had an effect. A cause may say more.
    Vague,
    /// A certificate was rejected. Clients report that as a failure to connect, so this outranks one.
    BadCertificate,
    /// A programming error, unless a cause shows otherwise.
    Bug,
    /// A reply came, and did not parse or validate, or a filter had emptied it. A cause may say more.
    Unusable,
}

/// What only a message tells, with `|` between the phrases. The first row that has one of them decides.
pub(super) type Phrases = &'static [(Clue, &'static str)];

pub(super) fn by_phrase(table: Phrases, message: &str) -> Option<Clue> {
    let start = message.as_bytes().get(..1024).unwrap_or(message.as_bytes());
    let is_said = |phrases: &str| phrases.split('|').any(|phrase| contains(start, phrase));
    table.iter().find(|(_, phrases)| is_said(phrases)).map(|(clue, _)| *clue)
}

/// The clues of one chain, added from the outermost error inwards.
#[derive(Clone, Copy, Debug, Default)]
pub struct Diagnosis {
    clue: Option<Clue>,
    /// What a reply or a group showed, if no certain clue came before it.
    settled: Option<Finding>,
    /// What the chain may stand for, if it shows nothing itself.
    guess: Option<Failure<'static>>,
    wait: Option<Micros>,
    doubt: bool,
    /// A library may have tried before, under an idempotency key of its own.
    has_keyed_try: bool,
    only_reads: bool,
    key_state: Option<KeyState>,
    code: Option<Code>,
}

impl Diagnosis {
    fn is_open(&self) -> bool {
        self.settled.is_none() && !matches!(self.clue, Some(Clue::Certain(_) | Clue::BadCertificate))
    }

    /// Adds the next cause's clue, and the wait that it states in a field of its own.
    pub fn add(&mut self, clue: Option<Clue>, wait: Option<Micros>) {
        let replaces = match (self.clue, clue) {
            (_, None) | (Some(_), Some(Clue::Bug | Clue::Unusable)) => false,
            (Some(Clue::Certain(Kind::Refused)), Some(Clue::BadCertificate)) => true,
            _ => self.is_open(),
        };
        if replaces {
            self.clue = clue;
        }
        self.wait = self.wait.or(wait);
    }

    /// Adds a cause that carries a server's reply, which is as good as a certain clue.
    pub fn add_reply(&mut self, reply: Finding) {
        self.doubt |= reply.doubt;
        if self.is_open() {
            self.settled = Some(reply);
        }
    }

    /// Adds a cause that is a group of errors. The least certain decides, and the longest wait counts.
    pub fn add_group(&mut self, members: &[Finding]) {
        const RISING_DOUBT: [Kind; 5] =
            [Kind::Refused, Kind::Throttled, Kind::Quota, Kind::Permanent, Kind::Unknown];
        let rank = |member: &&Finding| {
            let kind = member.failure.map(|failure| failure.kind);
            RISING_DOUBT.iter().take_while(|each| Some(**each) != kind).count()
        };
        let Some(worst) = members.iter().max_by_key(rank) else { return };
        let wait = members.iter().filter_map(|member| member.failure?.retry_after).max();
        self.doubt |= members.iter().any(|member| member.doubt);
        match worst.failure {
            Some(failure) => {
                self.add_reply(Finding { failure: Some(failure.with_retry_after(wait)), ..*worst })
            }
            // The group's own cause cannot vouch for a member that nobody knows.
            None => self.doubt |= self.is_open(),
        }
    }

    /// Adds an error that was being handled when a cause was raised. If that call may have had an effect, so has
    /// the attempt.
    pub fn add_handled(&mut self, handled: Finding) {
        self.doubt |= handled.doubt || handled.failure.is_some_and(|failure| failure.kind == Kind::Unknown);
    }

    /// Adds an error whose handler raised the last cause without naming it. The new error usually stands for the old
    /// one, but the handler may have made another call in between.
    pub fn add_replaced(&mut self, replaced: Finding) {
        self.doubt |= replaced.doubt;
        self.guess = replaced.failure.filter(|failure| failure.kind.is_transient());
    }

    /// Says that an earlier request of the attempt may have been accepted.
    pub fn add_doubt(&mut self) {
        self.doubt = true;
    }

    /// Says the same of a library that sends all of its tries under one idempotency key. If an earlier one had been
    /// accepted, the server would not have turned the last one down for good.
    pub const fn add_keyed_try(&mut self) {
        self.has_keyed_try = true;
    }

    /// Adds the method of the request that a cause was raised for.
    pub fn add_method(&mut self, method: &str) {
        self.only_reads |= listed("GET HEAD", method.as_bytes());
    }

    /// Says that a cause is one of Ritenta's own errors for work that has begun, and whose outcome is not known.
    pub const fn add_unsettled(&mut self) {
        self.key_state = Some(KeyState::Unsettled);
    }

    /// Adds the name that a cause has for itself. The outermost counts, unless a reply has one.
    pub fn add_code(&mut self, code: &str) {
        self.code = self.code.or_else(|| Code::of(code.as_bytes()));
    }

    /// What the chain shows.
    pub fn finding(&self) -> Finding {
        let of = |kind| Finding::from(Failure::new(kind));
        let found = self.settled.unwrap_or_else(|| match (self.clue, self.guess) {
            (Some(Clue::Certain(kind)), _) => of(kind),
            (Some(Clue::Vague), _) => of(Kind::Unknown),
            (Some(Clue::BadCertificate), _) => Finding { rejected: true, ..of(Kind::Permanent) },
            (Some(Clue::Bug), _) => Finding { local: true, ..of(Kind::Permanent) },
            (Some(Clue::Unusable), _) => Finding { blameless: true, ..Finding::default() },
            (None, _) if self.wait.is_some() => of(Kind::Throttled),
            (None, Some(guess)) => Finding { doubt: true, ..guess.into() },
            (None, None) => Finding::default(),
        });
        let failure = found.failure.map(|each| each.with_retry_after(each.retry_after.or(self.wait)));
        let is_final = failure.is_some_and(|failure| failure.kind == Kind::Permanent);
        Finding {
            failure,
            doubt: found.doubt || self.doubt || (self.has_keyed_try && !is_final),
            key_state: self.key_state.or(found.key_state),
            only_reads: found.only_reads || self.only_reads,
            code: found.code.or(self.code),
            ..found
        }
    }
}
