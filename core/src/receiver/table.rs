//! One store's table: its statements with their values, its rows, and what a process remembers about it.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::vec::Vec;

use super::claim::{Address, Claim};
use super::http::MAX_RESULT;
use super::protocol::{Outcome, Rows, Statement, Stored, UnknownOutcome, Value};
use super::sql::{Database, Sections};
use crate::idempotency::{Fingerprint, Owner, Record, UNKNOWN_RETENTION};
use crate::time::{MILLISECOND, Micros};

/// The format of the rows that `statements.sql` writes.
const FORMAT: u64 = 2;
/// The most expired records that one purge deletes.
const PURGE_BATCH: u64 = 500;
/// A store purges one batch on its first claim and after each this many, so it deletes faster than it adds.
const PURGE_EVERY: u64 = 100;
/// A shorter transaction in SQLite holds up no renewal for long enough to be worth a write to every claim.
const LONG_LOCK: Micros = 20 * MILLISECOND;
/// The owner of a record that no worker may change any more.
const NOBODY: Owner = [0; 16];

type Values = Vec<(&'static str, Value)>;

/// What all the machines of one store share.
#[derive(Debug)]
pub struct Table {
    pub(super) database: Database,
    /// Its statements run in a transaction of an ORM, which commits the claim, the work and the result together.
    pub(super) is_joined: bool,
    /// The transactions that this process has opened for work which has not ended.
    pub(super) transactions: BTreeMap<Owner, Transaction>,
    /// The owners in this process whose last write is on its way. They hold their keys even if their leases lapse.
    pub(super) ending: BTreeSet<Owner>,
    sections: Sections,
    claims: u64,
}

/// The transaction of one claim's work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transaction {
    /// When it was opened, on the driver's clock.
    pub since: Micros,
    /// It stands in for the lease, until it breaks or the claim may be renewed no more.
    pub holds_key: bool,
}

/// A stored record, as it was at `now`.
#[derive(Debug)]
pub(super) struct Row {
    pub record: Record,
    pub now: Micros,
    pub at_most_once: bool,
    /// Its worker is known to be at work, whatever its lease says.
    pub is_alive: bool,
    /// It is a claim of format 1, which must be upgraded before it can be understood.
    pub is_outdated: bool,
    pub stored: Stored,
}

impl Table {
    /// A table in this kind of database. `is_joined` says that its statements run in an ORM's transaction.
    pub fn new(database: Database, is_joined: bool) -> Self {
        Self {
            database,
            is_joined,
            transactions: BTreeMap::new(),
            ending: BTreeSet::new(),
            sections: Sections::of(database),
            claims: 0,
        }
    }

    /// Counts a claim, and says whether a purge is to go before it.
    pub(super) const fn is_purge_due(&mut self) -> bool {
        self.claims += 1;
        self.claims % PURGE_EVERY == 1
    }

    /// Reads the answer to [`Self::read`].
    pub(super) fn row(&self, answer: &Rows) -> Result<Option<Row>, Outcome> {
        let damaged =
            || Outcome::unavailable(Some("the record is damaged: a column has the wrong type or length"));
        let Some(
            [now, format, fingerprint, owner, lease_until, expires_at, at_most_once, head, result, alive],
        ) = answer.rows.first().map(Vec::as_slice)
        else {
            return Err(damaged());
        };
        let Some(format) = format.integer() else { return Ok(None) };
        if format > FORMAT {
            return Err(Outcome::unavailable(Some(
                "the record has a newer format, which needs a newer Ritenta",
            )));
        }
        let read = || {
            let record = Record {
                fingerprint: fingerprint.bytes()?.try_into().ok()?,
                owner: owner.bytes()?.try_into().ok()?,
                lease_until: if *lease_until == Value::Null { None } else { Some(lease_until.integer()?) },
                expires_at: expires_at.integer()?,
            };
            let now = now.integer()?;
            Some(Row {
                record,
                now,
                at_most_once: at_most_once.integer()? == 1,
                is_alive: record.lease_until.is_some() && self.is_alive(owner, alive),
                is_outdated: format < FORMAT && record.lease_until.is_some(),
                stored: Stored { head: head.text(), result: result.bytes().map(Vec::from) },
            })
        };
        read().map(Some).ok_or_else(damaged)
    }

    pub(super) fn is_alive(&self, owner: &Value, in_transaction: &Value) -> bool {
        let is_alive_here = |owner: &[u8]| {
            self.ending.contains(owner) || self.transactions.get(owner).is_some_and(|open| open.holds_key)
        };
        in_transaction.integer() == Some(1) || owner.bytes().is_some_and(is_alive_here)
    }

    /// Notes that this owner's transaction, if it has one, no longer stands in for its lease.
    pub(super) fn rely_on_lease(&mut self, owner: &Owner) {
        if let Some(open) = self.transactions.get_mut(owner) {
            open.holds_key = false;
        }
    }

    fn at(&self, name: &str, Address { scope, key }: &Address, mut values: Values) -> Statement {
        values.extend([("scope", Value::Text(scope.clone())), ("key", Value::Text(key.clone()))]);
        values.push(("nobody", NOBODY.into()));
        self.sections.statement(name, &values)
    }

    /// A statement of this claim that leaves it this much lease.
    fn of(&self, name: &str, claim: &Claim, lease: Micros, mut values: Values) -> Statement {
        values.extend([
            ("owner", claim.owner.into()),
            ("fingerprint", claim.fingerprint.into()),
            ("lease", lease.into()),
            ("lifetime", claim.terms.lifetime(lease).into()),
            ("at_most_once", u64::from(claim.terms.at_most_once()).into()),
        ]);
        self.at(name, &claim.address, values)
    }

    pub(super) fn is_prepared(&self) -> Statement {
        self.sections.statement("is_prepared", &[])
    }

    pub(super) fn upgrade_claims(&self) -> Statement {
        self.sections.statement("upgrade_claims", &[("lifetime", UNKNOWN_RETENTION.into())])
    }

    pub(super) fn upgrade_marked_claims(&self) -> Statement {
        self.sections.statement("upgrade_marked_claims", &[("lifetime", UNKNOWN_RETENTION.into())])
    }

    pub(super) fn purge(&self) -> Statement {
        self.sections.statement("purge", &[("limit", PURGE_BATCH.into())])
    }

    pub(super) fn read(&self, address: &Address) -> Statement {
        self.read_with_margin(address, 0)
    }

    /// Also finds out whether a worker is in a transaction if no more than `margin` is left of its lease.
    pub(super) fn read_with_margin(&self, address: &Address, margin: Micros) -> Statement {
        self.at("read", address, Vec::from([("margin", margin.into())]))
    }

    /// Writes a claim where there was no record, or over the one that was read.
    pub(super) fn claim(&self, claim: &Claim, over: Option<&Record>) -> Statement {
        let (name, values) = over.map_or(("claim", Vec::new()), |old| ("take_over", unchanged(old)));
        self.of(name, claim, claim.terms.lease(), values)
    }

    /// Copies a completed record to another key of its scope.
    pub(super) fn set_aside(&self, address: &Address, old: &Record, aside: Address) -> Statement {
        let mut values = unchanged(old);
        values.push(("aside", Value::Text(aside.key)));
        self.at("set_aside", address, values)
    }

    pub(super) fn mark_unknown(&self, claim: &Claim, old: &Record) -> Statement {
        self.of("mark_unknown", claim, 0, unchanged(old))
    }

    pub(super) fn hold(&self, claim: &Claim, idle_limit: Micros) -> Statement {
        let idle_limit = Value::Text(format!("{}", idle_limit.div_ceil(MILLISECOND)));
        self.sections.statement("hold", &[("owner", claim.owner.into()), ("idle_limit", idle_limit)])
    }

    pub(super) fn renew(&self, claim: &Claim, lease: Micros) -> Statement {
        self.of("renew", claim, lease, Vec::new())
    }

    /// Gives every other claim the time for which this one's transaction has had SQLite's write lock, if that is
    /// needed.
    pub(super) fn extend_leases(&self, claim: &Claim, locked_for: Micros) -> Option<Statement> {
        let is_needed = self.database == Database::Sqlite && locked_for >= LONG_LOCK;
        is_needed.then(|| self.of("extend_leases", claim, 0, Vec::from([("locked_for", locked_for.into())])))
    }

    pub(super) fn complete(&self, claim: &Claim, stored: &Stored) -> Statement {
        let mut values = contents(stored);
        values.extend([("owner", claim.owner.into()), ("fingerprint", claim.fingerprint.into())]);
        values.push(("lifetime", claim.terms.retention().into()));
        self.at("complete", &claim.address, values)
    }

    pub(super) fn end_lease(&self, claim: &Claim) -> Statement {
        self.of("end_lease", claim, 0, Vec::new())
    }

    /// Gives up a claim whose work did nothing.
    pub(super) fn free(&self, claim: &Claim) -> Statement {
        let name = if claim.terms.keeps_released(claim.rerun) { "end_lease" } else { "free" };
        self.of(name, claim, 0, Vec::new())
    }

    pub(super) fn list_unknown(&self, after: &UnknownOutcome, limit: usize) -> Statement {
        let values = [
            ("since", after.since.into()),
            ("since_micros", after.since.saturating_mul(MILLISECOND).into()),
            ("limit", (limit as u64).into()),
        ];
        self.at("list_unknown", &after.address, values.into())
    }

    pub(super) fn resolve(
        &self,
        address: &Address,
        old: &Record,
        stored: &Stored,
        until: Micros,
    ) -> Statement {
        self.at(
            "resolve",
            address,
            [unchanged(old), contents(stored), [("expires_at", until.into())].into()].concat(),
        )
    }

    pub(super) fn checkpoint(&self, address: &Address, stored: &Stored, lifetime: Micros) -> Statement {
        let values = [("fingerprint", Fingerprint::default().into()), ("lifetime", lifetime.into())];
        self.at("checkpoint", address, [contents(stored), values.into()].concat())
    }

    pub(super) fn release(&self, address: &Address, old: &Record) -> Statement {
        self.at("release", address, unchanged(old))
    }
}

fn unchanged(old: &Record) -> Values {
    let lease_until = old.lease_until.map_or(Value::Integer(-1), Value::from);
    Vec::from([("old_owner", old.owner.into()), ("old_lease_until", lease_until)])
}

fn contents(Stored { head, result }: &Stored) -> Values {
    let result = result.as_ref().filter(|result| result.len() <= MAX_RESULT);
    Vec::from([
        ("head", head.clone().map_or(Value::Null, Value::Text)),
        ("result", result.cloned().map_or(Value::Null, Value::Bytes)),
    ])
}
