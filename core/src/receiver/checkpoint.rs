//! A batch's checkpoint: reading what became of an item, and recording it.
//!
//! An unfinished item simply runs again, so it needs no claim, and a batch that was killed leaves no lease to wait for.

use alloc::format;

use super::claim::Address;
use super::http::MAX_RESULT;
use super::machine::{Machine, Procedure};
use super::protocol::{Action, Answer, Outcome, Stored};
use super::table::Table;
use crate::error::OptionError;
use crate::time::{DAY, Micros};

const RETENTION: Micros = 30 * DAY;

/// The prefix keeps a checkpoint apart from the scopes of `once`, and the digest lets any text be a key.
fn address(name: &str, key: &str) -> Result<Address, OptionError> {
    let is_valid = (1..=256).contains(&name.len()) && !name.contains('\0');
    OptionError::unless(is_valid, "checkpoint.name", "must be text of 1 to 256 bytes, with no NUL")?;
    let given = Address { scope: format!("ritenta checkpoint {name}"), key: key.into() };
    Ok(Address { key: given.provider_key(), ..given })
}

impl Machine {
    /// Reads an item's record. It ends in [`Outcome::Done`] if there is none, and otherwise in [`Outcome::Replay`],
    /// which has no result if the item failed.
    ///
    /// # Errors
    /// If the checkpoint's name could not be stored.
    pub fn recall(name: &str, key: &str) -> Result<Self, OptionError> {
        Ok(Self::new(Recall { address: address(name, key)?, is_sent: false }))
    }

    /// Records an item's result, or with none that it failed. It ends in [`Outcome::Done`] or a refusal.
    ///
    /// # Errors
    /// If the name or the result could not be stored.
    pub fn checkpoint(name: &str, key: &str, stored: Stored) -> Result<Self, OptionError> {
        let fits = stored.result.as_ref().is_none_or(|result| result.len() <= MAX_RESULT);
        OptionError::unless(fits, "the result", "must be at most 1 MiB long")?;
        Ok(Self::new(Record { address: address(name, key)?, stored, state: RecordState::New }))
    }
}

struct Recall {
    address: Address,
    is_sent: bool,
}

impl Procedure for Recall {
    fn step(&mut self, table: &mut Table, answer: Answer, _now: Micros) -> Action {
        if !core::mem::replace(&mut self.is_sent, true) {
            return Action::Query(table.read(&self.address));
        }
        Action::Finish(match answer.map_err(Outcome::from).and_then(|rows| table.row(&rows)) {
            Ok(Some(row)) if row.record.expires_at > row.now => Outcome::Replay(row.stored),
            Ok(_) => Outcome::Done,
            Err(refusal) => refusal,
        })
    }
}

struct Record {
    address: Address,
    stored: Stored,
    state: RecordState,
}

#[derive(PartialEq, Eq)]
enum RecordState {
    New,
    Purging,
    Writing,
}

impl Procedure for Record {
    fn step(&mut self, table: &mut Table, answer: Answer, _now: Micros) -> Action {
        if self.state == RecordState::Writing {
            return Action::Finish(answer.map_or_else(Outcome::from, |_| Outcome::Done));
        }
        if self.state == RecordState::New && table.is_purge_due() {
            self.state = RecordState::Purging;
            return Action::Query(table.purge());
        }
        self.state = RecordState::Writing;
        Action::Query(table.checkpoint(&self.address, &self.stored, RETENTION))
    }
}
