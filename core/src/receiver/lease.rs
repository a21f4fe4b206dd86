//! Keeping a key while its work runs: renewing the lease, and opening the transaction that stands in for it.

use super::claim::Claim;
use super::machine::{Machine, Procedure};
use super::protocol::{Action, Answer, Fault, Outcome};
use super::sql::Database;
use super::table::{Table, Transaction};
use crate::time::{MILLISECOND, Micros, SECOND};

/// How far past its lease a worker may go on, where that holds up a caller or another worker.
pub(super) const GRACE: Micros = 5 * SECOND;
/// The work may already have had an effect, so opening its transaction is tried for longer than a claim is.
const BEGIN_TRIES: u32 = 6;

impl Machine {
    /// Renews a claim for as long as its terms allow. Drive it in the background, where its statements must not
    /// wait for a connection that work may hold. The result may wait for one, so drop this machine only once
    /// [`Machine::end`] has given its outcome.
    pub fn renew(claim: &Claim) -> Self {
        Self::new(Renewal { claim: claim.clone(), renewed_at: claim.since, state: RenewalState::Renewing })
    }

    /// Opens the work's transaction. It ends in [`Outcome::Done`] or a refusal.
    pub fn begin(claim: &Claim) -> Self {
        Self::new(Begin { claim: claim.clone(), failures: 0, state: BeginState::Waiting })
    }
}

struct Renewal {
    claim: Claim,
    renewed_at: Micros,
    state: RenewalState,
}

enum RenewalState {
    Sleeping,
    Probing {
        lease: Micros,
    },
    Renewing,
    /// The claim may be renewed no more, and its work has not ended.
    Overdue,
    Aborting,
}

/// How long a transaction outlasts the last sign that its worker may keep it.
fn idle_limit(claim: &Claim) -> Micros {
    // PostgreSQL's timeouts take no more than this.
    (claim.terms.lease() + GRACE).min(i32::MAX as Micros * MILLISECOND)
}

impl Procedure for Renewal {
    fn step(&mut self, table: &mut Table, answer: Answer, now: Micros) -> Action {
        let Claim { terms, owner, since, .. } = self.claim;
        match (&self.state, answer) {
            (RenewalState::Sleeping, _) => {
                let Some(lease) = terms.lease_after(now.saturating_sub(since)) else {
                    table.rely_on_lease(&owner);
                    return self.watch_overdue(table, now);
                };
                self.renewed_at = now;
                self.state = RenewalState::Probing { lease };
                Action::Probe
            }
            // With no transaction to hold the key, the record itself must show that its worker lives.
            (&RenewalState::Probing { lease }, Err(_)) => {
                table.rely_on_lease(&owner);
                self.state = RenewalState::Renewing;
                Action::Query(table.renew(&self.claim, lease))
            }
            (RenewalState::Probing { .. } | RenewalState::Renewing, _) => {
                let interval = terms.renew_every().unwrap_or(terms.lease());
                self.state = RenewalState::Sleeping;
                Action::Sleep(self.renewed_at.saturating_add(interval).saturating_sub(now))
            }
            (RenewalState::Overdue, _) => self.watch_overdue(table, now),
            (RenewalState::Aborting, _) => Action::Finish(Outcome::Done),
        }
    }
}

impl Renewal {
    /// Work that hangs would keep its connection and its locks for good, so its transaction is ended for it. The
    /// work may also open one later.
    fn watch_overdue(&mut self, table: &mut Table, now: Micros) -> Action {
        self.state = RenewalState::Overdue;
        let limit = idle_limit(&self.claim);
        let Some(&open) = table.transactions.get(&self.claim.owner) else { return Action::Sleep(limit) };
        let ends_at = open.since.max(self.renewed_at).saturating_add(limit);
        if now < ends_at {
            return Action::Sleep(ends_at - now);
        }
        self.state = RenewalState::Aborting;
        table.transactions.remove(&self.claim.owner);
        Action::Abort(table.extend_leases(&self.claim, now.saturating_sub(open.since)))
    }
}

struct Begin {
    claim: Claim,
    failures: u32,
    state: BeginState,
}

enum BeginState {
    Waiting,
    Opening,
    Locking,
    RollingBack,
}

impl Procedure for Begin {
    fn step(&mut self, table: &mut Table, answer: Answer, now: Micros) -> Action {
        let is_locked = answer
            .as_ref()
            .is_ok_and(|found| found.rows.first().and_then(|row| row.first()?.integer()) == Some(1));
        let (state, action) = match (&self.state, answer) {
            (BeginState::Waiting, _) => (BeginState::Opening, Action::Begin),
            (BeginState::Opening, Ok(_)) if table.database == Database::Postgres => (
                BeginState::Locking,
                Action::QueryInTransaction(table.hold(&self.claim, idle_limit(&self.claim))),
            ),
            (BeginState::Opening, Ok(_)) => return self.opened(table, now),
            (BeginState::Locking, _) if is_locked => return self.opened(table, now),
            (BeginState::Opening | BeginState::Locking, _) => {
                (BeginState::RollingBack, Action::Rollback(None))
            }
            (BeginState::RollingBack, _) => {
                self.failures += 1;
                if self.failures >= BEGIN_TRIES {
                    return Action::Finish(Fault::Unreachable.into());
                }
                (BeginState::Waiting, Action::Sleep((25 * MILLISECOND) << self.failures))
            }
        };
        self.state = state;
        action
    }
}

impl Begin {
    fn opened(&self, table: &mut Table, now: Micros) -> Action {
        let holds_key = self.claim.time_left(now) != Some(0);
        table.transactions.insert(self.claim.owner, Transaction { since: now, holds_key });
        Action::Finish(Outcome::Done)
    }
}
