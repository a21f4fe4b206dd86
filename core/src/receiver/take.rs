//! Taking a key: the work is to run, or the caller gets an earlier result or a refusal.

use super::claim::{Address, Claim, Payload};
use super::duplicate::{self, Advice};
use super::end::LastWrite;
use super::http::Refusal;
use super::machine::{Machine, Procedure};
use super::protocol::{Action, Answer, Fault, Outcome};
use super::redirect;
use super::sql::Database;
use super::table::{Row, Table};
use crate::error::OptionError;
use crate::idempotency::{Decision, Owner, Record, Terms};
use crate::time::{MILLISECOND, Micros, SECOND};

/// How many of its writes may go unanswered before a caller is told that the store is down.
const MAX_LOST_WRITES: u32 = 3;

struct Take {
    claim: Claim,
    payload: Payload,
    /// How long to wait for another worker, and from the first step on, until when.
    wait: Micros,
    polls: u32,
    /// While this is above zero, the claim may be in the table though no answer said so.
    lost_writes: u32,
    state: State,
}

enum State {
    New,
    /// The answer does not matter, and a read comes next.
    BeforeRead,
    Reading,
    /// The key belongs to another request, which this one may have been redirected to.
    ReadingAside,
    /// Expired records are being purged, or a redirect is being set aside.
    BeforeWrite {
        over: Option<Record>,
    },
    Writing {
        is_takeover: bool,
    },
    MarkingUnknown,
    LoggingUnknown,
    /// The caller has been refused, and a claim that may have been written is being taken back.
    Withdrawing(LastWrite),
}

impl Machine {
    /// Takes a key. It ends in [`Outcome::Run`], [`Outcome::Replay`] or a refusal. `owner` is 16 random bytes, and
    /// `wait` is how long a plain call waits for another worker's result. An HTTP request has a wait of its own.
    ///
    /// # Errors
    /// If the terms promise what a joined table cannot keep.
    pub fn take(
        table: &Table,
        address: Address,
        payload: Payload,
        terms: Terms,
        owner: Owner,
        wait: Micros,
    ) -> Result<Self, OptionError> {
        OptionError::unless(
            !(table.is_joined && terms.at_most_once()),
            "atMostOnce",
            "must be set to false for an ORM's store, because a rollback erases every sign that the work began. \
             Set it if all of the work is in that transaction, and otherwise use a SQLite or PostgreSQL store",
        )?;
        let fingerprint = payload.fingerprints().next().unwrap_or_default();
        let wait = if payload.target.is_some() { duplicate::hold(&terms) } else { wait };
        let claim = Claim { address, rerun: false, terms, owner, fingerprint, since: 0 };
        Ok(Self::new(Take { claim, payload, wait, polls: 0, lost_writes: 0, state: State::New }))
    }
}

impl Procedure for Take {
    fn step(&mut self, table: &mut Table, answer: Answer, now: Micros) -> Action {
        match (&mut self.state, answer) {
            (State::Withdrawing(write), answer) => write.step(table, answer, now),
            (State::New, _) => {
                self.wait = now.saturating_add(self.wait);
                // Most keys are new, so writing first saves a round trip. A write to SQLite would make a duplicate
                // wait for the lock, though a transaction there can wait for it only if it has read nothing yet.
                let reads_first = table.database == Database::Sqlite && !table.is_joined;
                if reads_first { self.read(table) } else { self.purge_and_write(table, None, now) }
            }
            (State::LoggingUnknown, _) => Action::Finish(Outcome::refused(Refusal::OutcomeUnknown, None)),
            (State::BeforeWrite { over }, Ok(_)) => {
                let over = *over;
                self.write(table, over, now)
            }
            (State::Reading, Ok(rows)) => match table.row(&rows) {
                Ok(Some(row)) => self.decide(table, row, now),
                Ok(None) => self.purge_and_write(table, None, now),
                Err(outcome) => Action::Finish(outcome),
            },
            (State::ReadingAside, Ok(rows)) => Action::Finish(match table.row(&rows) {
                Ok(Some(row)) if !row.record.is_expired(row.now) => Outcome::Replay(row.stored),
                Ok(_) => Outcome::refused(Refusal::Mismatch, None),
                Err(outcome) => outcome,
            }),
            (State::Writing { .. }, Ok(rows)) if rows.changed > 0 => self.run(),
            (State::MarkingUnknown, Ok(rows)) if rows.changed > 0 => {
                self.state = State::LoggingUnknown;
                Action::LogUnknown(self.claim.address.clone())
            }
            (State::BeforeRead | State::Writing { .. } | State::MarkingUnknown, Ok(_)) => self.read(table),
            // SQLite's lock may well be with the record's own worker, which cannot renew inside its transaction.
            (
                State::Writing { is_takeover: true }
                | State::BeforeWrite { over: Some(_) }
                | State::MarkingUnknown,
                Err(Fault::Busy),
            ) => self.in_progress(SECOND, now),
            (State::Writing { .. }, Err(Fault::InDoubt)) if !table.is_joined => {
                self.lost_writes += 1;
                if self.lost_writes < MAX_LOST_WRITES {
                    self.read(table)
                } else {
                    self.give_up(table, Fault::InDoubt, now)
                }
            }
            (_, Err(fault)) => self.give_up(table, fault, now),
        }
    }
}

impl Take {
    fn read(&mut self, table: &Table) -> Action {
        self.state = State::Reading;
        let margin = duplicate::least_lease_left(&self.claim.terms);
        Action::Query(table.read_with_margin(&self.claim.address, margin))
    }

    fn decide(&mut self, table: &mut Table, row: Row, now: Micros) -> Action {
        if row.is_outdated {
            self.state = State::BeforeRead;
            return Action::Query(table.upgrade_claims());
        }
        // The claim was written, though the store's answer was lost.
        if row.record.may_release(self.claim.owner) {
            return self.run();
        }
        if self.payload.target.as_ref().is_some_and(|target| redirect::points_to(&row.stored, target)) {
            let aside = redirect::aside(&self.claim.address, &row.record.fingerprint);
            self.state = State::BeforeWrite { over: Some(row.record) };
            return Action::Query(table.set_aside(&self.claim.address, &row.record, aside));
        }
        let Claim { terms, owner, fingerprint, .. } = self.claim;
        let stored = row.record.fingerprint;
        let is_same = stored == fingerprint || self.payload.fingerprints().skip(1).any(|each| each == stored);
        let terms = terms.with_at_most_once(terms.at_most_once() || row.at_most_once);
        match terms.decide(Some(&row.record), if is_same { stored } else { fingerprint }, owner, row.now) {
            Decision::Replay => Action::Finish(Outcome::Replay(row.stored)),
            Decision::Mismatch if self.payload.target.is_some() => {
                self.state = State::ReadingAside;
                Action::Query(table.read(&redirect::aside(&self.claim.address, &fingerprint)))
            }
            Decision::Mismatch => Action::Finish(Outcome::refused(Refusal::Mismatch, None)),
            Decision::InProgress { .. } if self.payload.target.is_some() => self.hold(&row, now),
            Decision::InProgress { retry_after } => self.in_progress(retry_after, now),
            _ if row.is_alive => self.in_progress(SECOND, now),
            Decision::Run { rerun, .. } => {
                self.claim.rerun = rerun;
                self.purge_and_write(table, Some(row.record), now)
            }
            // The write puts the key on the operator's list, and in SQLite it waits for a worker's open transaction.
            Decision::OutcomeUnknown => {
                self.state = State::MarkingUnknown;
                Action::Query(table.mark_unknown(&self.claim, &row.record))
            }
        }
    }

    fn purge_and_write(&mut self, table: &mut Table, over: Option<Record>, now: Micros) -> Action {
        if !table.is_purge_due() {
            return self.write(table, over, now);
        }
        self.state = State::BeforeWrite { over };
        Action::Query(table.purge())
    }

    fn write(&mut self, table: &Table, over: Option<Record>, now: Micros) -> Action {
        self.claim.since = now;
        self.state = State::Writing { is_takeover: over.is_some_and(|old| old.lease_until.is_some()) };
        Action::Query(table.claim(&self.claim, over.as_ref()))
    }

    fn run(&self) -> Action {
        Action::Finish(Outcome::Run(self.claim.clone().into()))
    }

    fn hold(&mut self, row: &Row, now: Micros) -> Action {
        let lease_left = row.record.lease_until.unwrap_or(0).saturating_sub(row.now);
        match duplicate::advise(&self.claim.terms, lease_left, row.is_alive) {
            Advice::Hold(retry_after) => self.in_progress(retry_after, now),
            Advice::SendAway(retry_after) => {
                Action::Finish(Outcome::refused(Refusal::InProgress, Some(retry_after)))
            }
        }
    }

    fn in_progress(&mut self, retry_after: Micros, now: Micros) -> Action {
        if now >= self.wait {
            return Action::Finish(Outcome::refused(Refusal::InProgress, Some(retry_after)));
        }
        let pause = ((25 * MILLISECOND) << self.polls.min(6)).min(SECOND);
        self.polls = self.polls.saturating_add(1);
        self.state = State::BeforeRead;
        Action::Sleep(pause.min(self.wait - now))
    }

    /// No work has run, so a claim that was left in the table would become an unknown outcome for no reason.
    fn give_up(&mut self, table: &mut Table, fault: Fault, now: Micros) -> Action {
        if self.lost_writes == 0 {
            return Action::Finish(fault.into());
        }
        let statement = table.free(&self.claim);
        self.state = State::Withdrawing(LastWrite::detached(table, &self.claim, statement, now));
        Action::Detach(fault.into())
    }
}
