//! An operator's procedures: listing unknown outcomes, settling one, and purging.

use alloc::vec::Vec;

use super::claim::Address;
use super::http::MAX_RESULT;
use super::machine::{Machine, Procedure};
use super::protocol::{Action, Answer, Outcome, Stored, UnknownOutcome};
use super::table::Table;
use crate::error::OptionError;
use crate::time::{DAY, Micros};

const DEFAULT_PAGE: u64 = 100;

impl Machine {
    /// Lists the unknown outcomes that follow `after`, oldest first. It ends in [`Outcome::Unknown`] or a refusal.
    ///
    /// # Errors
    /// If the limit is not from 1 to 1,000.
    pub fn list_unknown(after: Option<UnknownOutcome>, limit: Option<u64>) -> Result<Self, OptionError> {
        let limit = limit.unwrap_or(DEFAULT_PAGE);
        OptionError::unless((1..=1000).contains(&limit), "limit", "must be a whole number from 1 to 1000")?;
        let after = after.unwrap_or(UnknownOutcome { address: Address::default(), since: 0 });
        Ok(Self::new(List { after, wanted: limit as usize, page: Vec::new(), steps: 0 }))
    }

    /// Records this for a key whose outcome is unknown, or with `None` frees the key. It ends in
    /// [`Outcome::Changed`], with 0 if the key is absent, completed or still held.
    ///
    /// # Errors
    /// If the result is too large to store.
    pub fn settle(address: Address, stored: Option<Stored>) -> Result<Self, OptionError> {
        let fits =
            stored.iter().all(|stored| stored.result.as_ref().is_some_and(|it| it.len() <= MAX_RESULT));
        OptionError::unless(fits, "the result", "must be at most 1 MiB long")?;
        Ok(Self::new(Settle { address, stored, state: SettleState::BeforeRead }))
    }

    /// Deletes one batch of expired records. It ends in [`Outcome::Changed`] or a refusal.
    pub fn purge() -> Self {
        Self::new(Purge { is_sent: false })
    }
}

struct List {
    after: UnknownOutcome,
    wanted: usize,
    page: Vec<UnknownOutcome>,
    steps: u32,
}

impl Procedure for List {
    fn step(&mut self, table: &mut Table, answer: Answer, _now: Micros) -> Action {
        let rows = match answer {
            Ok(found) => found.rows,
            Err(fault) => return Action::Finish(fault.into()),
        };
        self.steps = self.steps.saturating_add(1);
        // In SQLite this write also waits for an open transaction, whose lease may only seem to have lapsed.
        if self.steps == 1 {
            return Action::Query(table.upgrade_marked_claims());
        }
        let (asked_for, mut read) = (self.wanted - self.page.len(), 0);
        for row in rows.iter().take(asked_for) {
            let [scope, key, since, owner, in_transaction] = row.as_slice() else { continue };
            let (Some(scope), Some(key), Some(since)) = (scope.text(), key.text(), since.integer()) else {
                continue;
            };
            self.after = UnknownOutcome { address: Address { scope, key }, since };
            read += 1;
            if !table.is_alive(owner, in_transaction) {
                self.page.push(self.after.clone());
            }
        }
        if self.page.len() == self.wanted || (self.steps > 2 && read < asked_for) {
            return Action::Finish(Outcome::Unknown(core::mem::take(&mut self.page)));
        }
        Action::Query(table.list_unknown(&self.after, self.wanted - self.page.len()))
    }
}

struct Settle {
    address: Address,
    stored: Option<Stored>,
    state: SettleState,
}

enum SettleState {
    BeforeRead,
    Reading,
    Writing,
}

impl Procedure for Settle {
    fn step(&mut self, table: &mut Table, answer: Answer, _now: Micros) -> Action {
        let (state, statement) = match (&self.state, answer) {
            (_, Err(fault)) => return Action::Finish(fault.into()),
            (SettleState::Writing, Ok(rows)) => return Action::Finish(Outcome::Changed(rows.changed)),
            (SettleState::BeforeRead, _) => (SettleState::Reading, table.read(&self.address)),
            (SettleState::Reading, Ok(rows)) => match (table.row(&rows), &self.stored) {
                (Err(outcome), _) => return Action::Finish(outcome),
                (Ok(Some(row)), _) if row.is_outdated => (SettleState::BeforeRead, table.upgrade_claims()),
                (Ok(Some(row)), stored) if row.record.has_lapsed(row.now) && !row.is_alive => {
                    // The terms of the claim are not stored, and its own expiry is at least its retention away.
                    let until = row.record.expires_at.max(row.now.saturating_add(DAY));
                    let statement = match stored {
                        Some(stored) => table.resolve(&self.address, &row.record, stored, until),
                        None => table.release(&self.address, &row.record),
                    };
                    (SettleState::Writing, statement)
                }
                _ => return Action::Finish(Outcome::Changed(0)),
            },
        };
        self.state = state;
        Action::Query(statement)
    }
}

struct Purge {
    is_sent: bool,
}

impl Procedure for Purge {
    fn step(&mut self, table: &mut Table, answer: Answer, _now: Micros) -> Action {
        if core::mem::replace(&mut self.is_sent, true) {
            return Action::Finish(answer.map_or_else(Outcome::from, |rows| Outcome::Changed(rows.changed)));
        }
        Action::Query(table.purge())
    }
}
