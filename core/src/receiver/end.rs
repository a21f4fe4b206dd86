//! What becomes of a key once its work has ended.
//!
//! Work that has begun may have had an effect outside the database, and an error does not say that it had none.
//! So only the work's own `release` frees the key. Anything else is recorded, or leaves a claim whose lease is over.

use super::claim::Claim;
use super::lease::GRACE;
use super::machine::{Machine, Procedure};
use super::protocol::{Action, Answer, Fault, Outcome, Statement, Stored};
use super::table::Table;
use crate::idempotency::Owner;
use crate::time::{MILLISECOND, Micros, SECOND};

/// A result, or a reply.
#[derive(Clone, Debug, Default)]
pub struct WorkResult {
    /// What to keep of it.
    pub stored: Stored,
    /// The status, if it is a reply.
    pub status: Option<u16>,
}

/// How the work ended.
#[derive(Clone, Debug, Default)]
pub struct WorkEnd {
    /// What it gave, or `None` if it threw.
    pub result: Option<WorkResult>,
    /// It said that it did nothing.
    pub released: bool,
    /// It was cancelled, or a framework's timeout answered for it, so it may still be running.
    pub interrupted: bool,
    /// It has a transaction.
    pub in_transaction: bool,
    /// It asked for a transaction, and the store gave it none.
    pub store_failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Settlement {
    Record,
    Free,
    /// The outcome is unknown from now on, or the next request is a rerun.
    EndLease,
    /// Work that may run again must not overlap itself, or meet the same trouble at once, so its lease runs out.
    KeepLease,
}

struct End {
    claim: Claim,
    work: WorkEnd,
    /// What the caller gets if the result is not recorded.
    outcome: Outcome,
    /// When its transaction was opened.
    opened_at: Option<Micros>,
    state: State,
}

enum State {
    New,
    Probing,
    ExtendingInTransaction,
    Completing,
    Committing,
    /// The commit failed, or its answer was lost.
    ClosingInDoubt,
    Verifying,
    RollingBack(Settlement),
    Logging,
    Writing(LastWrite),
}

impl Machine {
    /// Settles a key. It ends in [`Outcome::Done`] if the work's own result or error is to go to the caller, and
    /// otherwise in a refusal. On a joined table, run it only for a result that the work did not release.
    pub fn end(claim: &Claim, work: WorkEnd) -> Self {
        Self::new(End {
            claim: claim.clone(),
            work,
            outcome: Outcome::NOT_RECORDED,
            opened_at: None,
            state: State::New,
        })
    }
}

impl Procedure for End {
    fn step(&mut self, table: &mut Table, answer: Answer, now: Micros) -> Action {
        let changed = answer.as_ref().map(|rows| rows.changed > 0).map_err(|fault| *fault);
        match (&mut self.state, changed) {
            (State::Writing(write), _) => write.step(table, answer, now),
            (State::New, _) if table.is_joined => {
                self.go(State::Committing, Action::Query(self.completion(table)))
            }
            (_, changed) if table.is_joined => {
                Action::Finish(if changed == Ok(true) { Outcome::Done } else { Outcome::NOT_RECORDED })
            }
            (State::New, _) => {
                table.ending.insert(self.claim.owner);
                self.opened_at = table.transactions.remove(&self.claim.owner).map(|open| open.since);
                if self.work.in_transaction {
                    return self.go(State::Probing, Action::Probe);
                }
                let settlement = self.settlement(true);
                self.settle(table, settlement, now)
            }
            (State::Probing, probed) => {
                self.work.store_failed |= probed.is_err_and(|fault| fault != Fault::Aborted);
                match self.settlement(probed.is_ok()) {
                    Settlement::Record if probed.is_ok() => match self.extension(table, now) {
                        Some(extension) => {
                            self.go(State::ExtendingInTransaction, Action::QueryInTransaction(extension))
                        }
                        None => self.complete_in_transaction(table),
                    },
                    settlement => self.roll_back(table, settlement, now),
                }
            }
            (State::ExtendingInTransaction, Ok(_)) => self.complete_in_transaction(table),
            (State::Completing, Ok(true)) => self.go(State::Committing, Action::Commit),
            // The key is another's now, so there is nothing of this claim left to settle.
            (State::Completing, Ok(false)) => self.roll_back(table, Settlement::KeepLease, now),
            (State::ExtendingInTransaction | State::Completing, Err(_)) => {
                self.roll_back(table, self.abandonment(), now)
            }
            (State::Committing, Ok(_)) => self.finish(table, Outcome::Done),
            (State::Committing, Err(_)) => self.go(State::ClosingInDoubt, Action::Rollback(None)),
            (State::ClosingInDoubt, _) => {
                self.go(State::Verifying, Action::Query(table.read(&self.claim.address)))
            }
            (State::Verifying, _) => match answer.ok().and_then(|rows| table.row(&rows).ok()?) {
                Some(row) if row.record.owner == self.claim.owner && row.record.lease_until.is_none() => {
                    self.finish(table, Outcome::Done)
                }
                _ => self.settle(table, self.abandonment(), now),
            },
            (&mut State::RollingBack(settlement), _) => self.settle(table, settlement, now),
            (State::Logging, _) => self.write(table, table.end_lease(&self.claim), None, now),
        }
    }

    fn follows_a_claim(&self) -> bool {
        true
    }
}

impl End {
    /// Decides what becomes of the key, and notes what the caller then gets. `is_intact` is false if the work's
    /// transaction can no longer commit.
    fn settlement(&mut self, is_intact: bool) -> Settlement {
        let WorkEnd { released, interrupted, store_failed, .. } = self.work;
        let (threw, status) =
            (self.work.result.is_none(), self.work.result.as_ref().and_then(|given| given.status));
        let (settlement, passes) = match status {
            _ if interrupted => (self.abandonment(), threw && !store_failed),
            _ if released => (Settlement::Free, true),
            // A framework answers the store's error with a 500 or a 503, and that is no outcome of the work.
            _ if store_failed && (threw || status >= Some(500)) => (self.abandonment(), false),
            _ if threw => (Settlement::EndLease, true),
            Some(status) if self.claim.terms.releases_key(status) => (Settlement::EndLease, true),
            // A reply that reports a failure is still true without the transaction. A success is not.
            _ if is_intact || status >= Some(400) => (Settlement::Record, false),
            _ if store_failed => (self.abandonment(), false),
            _ => (Settlement::EndLease, false),
        };
        if passes {
            self.outcome = Outcome::Done;
        }
        settlement
    }

    const fn abandonment(&self) -> Settlement {
        if self.claim.terms.at_most_once() { Settlement::EndLease } else { Settlement::KeepLease }
    }

    /// Carries out a settlement, once the work has no transaction.
    fn settle(&mut self, table: &mut Table, settlement: Settlement, now: Micros) -> Action {
        match settlement {
            Settlement::Record => {
                let patience = self.claim.terms.lease().max(GRACE);
                self.write(table, self.completion(table), Some(patience), now)
            }
            Settlement::Free => self.write(table, table.free(&self.claim), None, now),
            Settlement::EndLease if self.claim.terms.at_most_once() => {
                self.go(State::Logging, Action::LogUnknown(self.claim.address.clone()))
            }
            Settlement::EndLease => self.write(table, table.end_lease(&self.claim), None, now),
            Settlement::KeepLease => self.finish(table, self.outcome.clone()),
        }
    }

    fn extension(&self, table: &Table, now: Micros) -> Option<Statement> {
        table.extend_leases(&self.claim, now.saturating_sub(self.opened_at?))
    }

    fn roll_back(&mut self, table: &Table, settlement: Settlement, now: Micros) -> Action {
        self.go(State::RollingBack(settlement), Action::Rollback(self.extension(table, now)))
    }

    fn complete_in_transaction(&mut self, table: &Table) -> Action {
        self.go(State::Completing, Action::QueryInTransaction(self.completion(table)))
    }

    fn completion(&self, table: &Table) -> Statement {
        table.complete(
            &self.claim,
            self.work.result.as_ref().map_or(&Stored::default(), |given| &given.stored),
        )
    }

    /// `patience` is given for the result, whose caller waits that long for it to be recorded.
    fn write(
        &mut self,
        table: &mut Table,
        statement: Statement,
        patience: Option<Micros>,
        now: Micros,
    ) -> Action {
        let write = LastWrite {
            caller: Some((self.outcome.clone(), now.saturating_add(patience.unwrap_or(0)))),
            is_result: patience.is_some(),
            is_sent: true,
            ..LastWrite::detached(table, &self.claim, statement.clone(), now)
        };
        self.go(State::Writing(write), Action::Query(statement))
    }

    fn go(&mut self, state: State, action: Action) -> Action {
        self.state = state;
        action
    }

    fn finish(&self, table: &mut Table, outcome: Outcome) -> Action {
        table.ending.remove(&self.claim.owner);
        Action::Finish(outcome)
    }
}

/// A claim's last write, which is tried until the store takes it, for as long as the claim could be kept.
pub(super) struct LastWrite {
    statement: Statement,
    owner: Owner,
    /// What the waiting caller gets if no result is recorded, and when it stops waiting.
    caller: Option<(Outcome, Micros)>,
    is_result: bool,
    is_sent: bool,
    failures: u32,
    ends_at: Micros,
}

impl LastWrite {
    /// A write that no caller waits for.
    pub(super) fn detached(table: &mut Table, claim: &Claim, statement: Statement, now: Micros) -> Self {
        table.ending.insert(claim.owner);
        let ends_at = now.saturating_add(claim.terms.lifetime(claim.terms.lease()));
        Self {
            statement,
            owner: claim.owner,
            caller: None,
            is_result: false,
            is_sent: false,
            failures: 0,
            ends_at,
        }
    }

    pub(super) fn step(&mut self, table: &mut Table, answer: Answer, now: Micros) -> Action {
        self.is_sent = !self.is_sent;
        if self.is_sent {
            return Action::Query(self.statement.clone());
        }
        if answer.is_ok() || now >= self.ends_at {
            table.ending.remove(&self.owner);
            let is_recorded = self.is_result && answer.is_ok_and(|rows| rows.changed > 0);
            let unrecorded = self.caller.take().filter(|_| !is_recorded);
            return Action::Finish(unrecorded.map_or(Outcome::Done, |(outcome, _)| outcome));
        }
        self.failures = self.failures.saturating_add(1);
        match self.caller.take_if(|(_, leaves_at)| now >= *leaves_at) {
            Some((outcome, _)) => Action::Detach(outcome),
            None => Action::Sleep(((5 * MILLISECOND) << self.failures.min(8)).min(SECOND / 2)),
        }
    }
}
