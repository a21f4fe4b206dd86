//! The machine: one procedure, under a layer that prepares the table and repeats a statement that lost a conflict.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::protocol::{Action, Answer, Fault, Statement};
use super::sql::Database;
use super::table::Table;
use crate::time::Micros;

/// Each conflict means that another statement got through, so a run of this many is a fault of another kind.
const MAX_CONFLICTS: u32 = 50;

/// The states of one job, such as taking a key.
pub(super) trait Procedure: Send {
    fn step(&mut self, table: &mut Table, answer: Answer, now: Micros) -> Action;

    /// Whether an earlier procedure on this connection has already used the table.
    fn follows_a_claim(&self) -> bool {
        false
    }
}

/// One procedure of the receiver. The module's page says how to drive it.
pub struct Machine {
    procedure: Box<dyn Procedure>,
    /// The statements that are yet to be answered, the next one last. The first is the procedure's own, and any
    /// others prepare the table for it.
    pending: Vec<Statement>,
    preparation: Preparation,
    conflicts: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Preparation {
    Untried,
    /// An error would abort an ORM's transaction on PostgreSQL, so there the machine asks before it uses the table.
    Asking,
    Tried,
}

impl Machine {
    pub(super) fn new(procedure: impl Procedure + 'static) -> Self {
        Self {
            procedure: Box::new(procedure),
            pending: Vec::new(),
            preparation: Preparation::Untried,
            conflicts: 0,
        }
    }

    /// Takes what came of the last action, and gives the next. `now` reads any one monotonic clock.
    pub fn step(&mut self, table: &mut Table, answer: Answer, now: Micros) -> Action {
        let answer = if self.pending.is_empty() { Some(answer) } else { self.hear(table, answer) };
        if let Some(answer) = answer {
            self.pending.clear();
            self.conflicts = 0;
            match self.procedure.step(table, answer, now) {
                Action::Query(statement) => self.pending.push(statement),
                other => return other,
            }
            let must_ask = table.is_joined && table.database == Database::Postgres;
            if must_ask && self.preparation == Preparation::Untried && !self.procedure.follows_a_claim() {
                self.preparation = Preparation::Asking;
                self.pending.push(table.is_prepared());
            }
        }
        self.pending.last().cloned().map_or(Action::Sleep(0), Action::Query)
    }

    /// Gives the answer for the procedure, or nothing if a pending statement is to run first.
    fn hear(&mut self, table: &Table, answer: Answer) -> Option<Answer> {
        let is_preparing = self.pending.len() > 1;
        match answer {
            Err(Fault::Conflict) if !table.is_joined && self.conflicts < MAX_CONFLICTS => self.conflicts += 1,
            Ok(found) if self.preparation == Preparation::Asking => {
                self.pending.pop();
                self.preparation = Preparation::Tried;
                if found.rows.iter().flatten().all(|count| count.integer() == Some(0)) {
                    self.prepare(table);
                }
            }
            Ok(_) | Err(Fault::AlreadyPrepared) if is_preparing => drop(self.pending.pop()),
            Err(Fault::Denied) if is_preparing => return Some(Err(Fault::CannotPrepare)),
            Err(_) if is_preparing => return Some(Err(Fault::Unreachable)),
            Err(Fault::Unprepared) if self.preparation == Preparation::Untried => {
                self.preparation = Preparation::Tried;
                self.prepare(table);
            }
            answer => return Some(answer),
        }
        None
    }

    fn prepare(&mut self, table: &Table) {
        self.pending.push(table.upgrade_claims());
        self.pending.extend(table.database.schema().into_iter().rev());
    }
}
