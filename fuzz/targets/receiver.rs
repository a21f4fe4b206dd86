//! The receiver's procedures against a store that answers anything. Each statement has as many values as it asks
//! for, only a result is ever recorded, and only the work itself frees its key.
#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use ritenta::idempotency::Terms;
use ritenta::receiver::{
    Action, Address, Answer, Database, Fault, Machine, Outcome, Payload, Rows, Stored, Table, Value, WorkEnd,
    WorkResult,
};

const OWNER: [u8; 16] = [1; 16];
const CODES: [&str; 7] = ["08001", "40001", "42P01", "42501", "25P02", "57014", ""];

#[derive(Arbitrary, Debug)]
enum Reply {
    Changed(bool),
    Record {
        format: u8,
        is_own: bool,
        lease_until: Option<i64>,
        expires_at: i64,
        now: i64,
        flags: (bool, bool),
    },
    Rows(Vec<Vec<Result<i64, String>>>),
    Failed(u8, bool),
}

#[derive(Arbitrary, Debug)]
struct Input {
    is_postgres: bool,
    is_joined: bool,
    at_most_once: bool,
    lease: u32,
    wait: u16,
    request: (String, Vec<u8>, Vec<u8>, Vec<u8>),
    result: Option<Option<u16>>,
    flags: [bool; 4],
    replies: Vec<(u32, Reply)>,
}

/// `fingerprint` is the one that the machine last sent, so that a record can be of the same request.
fn answer(reply: Reply, fingerprint: &Value) -> Answer {
    let flag = |flag: bool| Value::Integer(flag.into());
    let rows = match reply {
        Reply::Changed(changed) => return Ok(Rows { rows: Vec::new(), changed: changed.into() }),
        Reply::Failed(code, is_busy) => {
            let message = if is_busy { "database is locked" } else { "" };
            return Err(Fault::of(CODES[usize::from(code) % CODES.len()], message));
        }
        Reply::Rows(rows) => {
            let value = |column: Result<i64, String>| column.map_or_else(Value::Text, Value::Integer);
            rows.into_iter().map(|row| row.into_iter().map(value).collect()).collect()
        }
        Reply::Record { format, is_own, lease_until, expires_at, now, flags } => vec![vec![
            Value::Integer(now),
            if format % 4 == 0 { Value::Null } else { Value::Integer((format % 4).into()) },
            fingerprint.clone(),
            Value::Bytes(if is_own { OWNER } else { [2; 16] }.into()),
            lease_until.map_or(Value::Null, Value::Integer),
            Value::Integer(expires_at),
            flag(flags.0),
            Value::Null,
            Value::Null,
            flag(flags.1),
        ]],
    };
    Ok(Rows { rows, changed: 0 })
}

struct Store {
    table: Table,
    replies: std::vec::IntoIter<(u32, Reply)>,
    fingerprint: Value,
    now: u64,
}

impl Store {
    /// Gives the actions up to the end of the procedure, or of the replies.
    fn drive(&mut self, mut machine: Machine) -> Vec<Action> {
        let mut actions = vec![machine.step(&mut self.table, Ok(Rows::default()), self.now)];
        while let Some(action) = actions.last().filter(|action| !matches!(action, Action::Finish(_))) {
            if let Action::Query(statement) | Action::QueryInTransaction(statement) = action {
                assert_eq!(statement.sql.matches('?').count(), statement.values.len());
                let is_fingerprint =
                    |value: &&Value| matches!(value, Value::Bytes(bytes) if bytes.len() == 32);
                self.fingerprint =
                    statement.values.iter().find(is_fingerprint).unwrap_or(&self.fingerprint).clone();
            }
            let Some((passed, reply)) = self.replies.next() else { break };
            self.now += u64::from(passed);
            actions.push(machine.step(&mut self.table, answer(reply, &self.fingerprint), self.now));
        }
        actions
    }
}

fn has(actions: &[Action], start: &str) -> bool {
    actions
        .iter()
        .any(|action| matches!(action, Action::Query(statement) if statement.sql.starts_with(start)))
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let database = if input.is_postgres { Database::Postgres } else { Database::Sqlite };
    let (table, replies) = (Table::new(database, input.is_joined), input.replies.into_iter());
    let mut store = Store { table, replies, fingerprint: Value::Bytes(vec![0; 32]), now: 0 };
    let Ok(terms) = Terms::default().with_at_most_once(input.at_most_once).with_lease(input.lease.into())
    else {
        return;
    };
    let (address, (method, target, content_type, body)) = (Address::new("ann", "k").unwrap(), input.request);
    let payload = Payload::request(&method, &target, &content_type, body);
    let Ok(take) = Machine::take(&store.table, address.clone(), payload, terms, OWNER, input.wait.into())
    else {
        return assert!(input.is_joined && input.at_most_once);
    };
    if let Some(Action::Finish(Outcome::Run(claim))) = store.drive(take).last() {
        let [released, interrupted, in_transaction, store_failed] = input.flags;
        if in_transaction {
            store.drive(Machine::begin(claim));
        }
        let result = input.result.map(|status| WorkResult { stored: Stored::default(), status });
        let work = WorkEnd { result, released, interrupted, in_transaction, store_failed };
        let actions = store.drive(Machine::end(claim, work));
        assert!(released || !has(&actions, "DELETE"));
        let is_recorded = actions.contains(&Action::Commit) || has(&actions, "INSERT");
        assert!(input.is_joined || !is_recorded || (input.result.is_some() && !released && !interrupted));
        store.drive(Machine::renew(claim));
    }
    store.drive(Machine::settle(address, None).unwrap());
    store.drive(Machine::list_unknown(None, Some(2)).unwrap());
});
