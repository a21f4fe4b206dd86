//! The receiver's machine. Its actions and outcomes cross as tuples whose first item names them.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyMemoryView};
use ritenta::Micros;
use ritenta::host::{Dialect, settings};
use ritenta::idempotency::{self, MAX_KEY_LENGTH, Owner};
use ritenta::receiver::{
    self, Action, Address, Answer, Database, Fault, Outcome, Payload, Refusal, Rows, Statement, Stored,
    UnknownOutcome, Value, WorkEnd, WorkResult,
};

use crate::convert::{micros, node, option_error, policy_error, seconds, value_error, variant};
use crate::guarded::Guarded;

/// A head, and a result or a body.
type Contents<'py> = (Option<String>, Option<Bound<'py, PyBytes>>);

fn stored((head, result): Contents<'_>) -> Stored {
    Stored { head, result: result.map(|result| result.as_bytes().into()) }
}

fn address((scope, key): (String, String)) -> PyResult<Address> {
    Address::new(&scope, &key).map_err(value_error)
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Terms(idempotency::Terms);

#[pymethods]
impl Terms {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        settings::terms(&node(options)?, Dialect::Python, &[]).map(Self).map_err(policy_error)
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Table(Guarded<receiver::Table>);

#[pymethods]
impl Table {
    #[new]
    fn new(database: &str, is_joined: bool) -> PyResult<Self> {
        let database = variant("the database", database, Database::ALL, Database::name)?;
        Ok(Self(Guarded::new(receiver::Table::new(database, is_joined))))
    }
}

/// The core's claim on a key.
#[pyclass(frozen, module = "ritenta._core")]
pub struct Lease(receiver::Claim);

#[pymethods]
impl Lease {
    /// The scope, the key as it was sent, the key for a provider, and whether this is a rerun.
    fn facts(&self) -> (&str, &str, String, bool) {
        let address = &self.0.address;
        (&address.scope, &address.key, address.provider_key(), self.0.rerun)
    }

    fn time_left(&self, now: f64) -> PyResult<Option<f64>> {
        Ok(self.0.time_left(micros("the time", now)?).map(seconds))
    }

    fn renew(&self) -> Receiver {
        receiver::Machine::renew(&self.0).into()
    }

    fn begin(&self) -> Receiver {
        receiver::Machine::begin(&self.0).into()
    }

    /// `contents` is `None` if the work raised.
    #[pyo3(signature = (contents, status, *, released, interrupted, in_transaction, store_failed))]
    fn end(
        &self,
        contents: Option<Contents<'_>>,
        status: Option<u16>,
        released: bool,
        interrupted: bool,
        in_transaction: bool,
        store_failed: bool,
    ) -> Receiver {
        let result = contents.map(|contents| WorkResult { stored: stored(contents), status });
        let work = WorkEnd { result, released, interrupted, in_transaction, store_failed };
        receiver::Machine::end(&self.0, work).into()
    }
}

/// One procedure of the receiver.
#[pyclass(frozen, module = "ritenta._core")]
pub struct Receiver(Guarded<receiver::Machine>);

impl From<receiver::Machine> for Receiver {
    fn from(machine: receiver::Machine) -> Self {
        Self(Guarded::new(machine))
    }
}

#[pymethods]
impl Receiver {
    #[classattr]
    const MAX_REQUEST: usize = receiver::MAX_REQUEST;
    #[classattr]
    const MAX_RESULT: usize = receiver::MAX_RESULT;
    #[classattr]
    const STORE_RETRY_AFTER: f64 = seconds(receiver::STORE_RETRY_AFTER);

    /// `http` is a request's method, target and content type.
    #[staticmethod]
    fn take(
        table: &Table,
        at: (String, String),
        body: &[u8],
        http: Option<(String, Vec<u8>, Vec<u8>)>,
        terms: &Terms,
        owner: Owner,
        wait: f64,
    ) -> PyResult<Self> {
        let payload = match http {
            Some((method, target, content_type)) => {
                Payload::request(&method, &target, &content_type, body.into())
            }
            None => Payload::plain(body.into()),
        };
        let (address, wait) = (address(at)?, micros("wait", wait)?);
        let machine = receiver::Machine::take(&table.0.lock(), address, payload, terms.0, owner, wait);
        machine.map(Self::from).map_err(|mut error| {
            error.option = "at_most_once";
            option_error(error)
        })
    }

    /// `after` is an entry's scope, key and time in milliseconds.
    #[staticmethod]
    fn list_unknown(after: Option<(String, String, u64)>, limit: Option<u64>) -> PyResult<Self> {
        let after =
            after.map(|(scope, key, since)| UnknownOutcome { address: Address { scope, key }, since });
        receiver::Machine::list_unknown(after, limit).map(Self::from).map_err(option_error)
    }

    #[staticmethod]
    fn settle(at: (String, String), contents: Option<Contents<'_>>) -> PyResult<Self> {
        receiver::Machine::settle(address(at)?, contents.map(stored)).map(Self::from).map_err(value_error)
    }

    #[staticmethod]
    fn recall(name: &str, key: &str) -> PyResult<Self> {
        receiver::Machine::recall(name, key).map(Self::from).map_err(option_error)
    }

    #[staticmethod]
    fn checkpoint(name: &str, key: &str, head: Option<String>, result: Option<&[u8]>) -> PyResult<Self> {
        let stored = Stored { head, result: result.map(Vec::from) };
        receiver::Machine::checkpoint(name, key, stored).map(Self::from).map_err(value_error)
    }

    #[staticmethod]
    fn purge() -> Self {
        receiver::Machine::purge().into()
    }

    fn succeeded(
        &self,
        py: Python<'_>,
        table: &Table,
        rows: Vec<Vec<Bound<'_, PyAny>>>,
        changed: u64,
        now: f64,
    ) -> PyResult<Py<PyAny>> {
        let rows = rows.iter().map(|row| row.iter().map(value).collect()).collect::<PyResult<_>>()?;
        self.step(py, table, Ok(Rows { rows, changed }), micros("the time", now)?)
    }

    fn failed(
        &self,
        py: Python<'_>,
        table: &Table,
        code: &str,
        message: &str,
        now: f64,
    ) -> PyResult<Py<PyAny>> {
        self.step(py, table, Err(Fault::of(code, message)), micros("the time", now)?)
    }
}

impl Receiver {
    fn step(&self, py: Python<'_>, table: &Table, answer: Answer, now: Micros) -> PyResult<Py<PyAny>> {
        let action = self.0.lock().step(&mut table.0.lock(), answer, now);
        match action {
            Action::Query(statement) => query(py, "query", statement),
            Action::QueryInTransaction(statement) => query(py, "query-in-transaction", statement),
            Action::Begin => ("begin",).into_py_any(py),
            Action::Probe => ("probe",).into_py_any(py),
            Action::Commit => ("commit",).into_py_any(py),
            Action::Rollback(next) => ending(py, "rollback", next),
            Action::Abort(next) => ending(py, "abort", next),
            Action::Sleep(delay) => ("sleep", seconds(delay)).into_py_any(py),
            Action::LogUnknown(Address { scope, key }) => ("log-unknown", scope, key).into_py_any(py),
            Action::Detach(ended) => ("detach", outcome(py, ended)?).into_py_any(py),
            Action::Finish(ended) => ("finish", outcome(py, ended)?).into_py_any(py),
        }
    }
}

fn value(column: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(if column.is_none() {
        Value::Null
    } else if column.is_instance_of::<PyInt>() {
        Value::Integer(column.extract()?)
    } else if let Ok(bytes) = column.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().into())
    } else if column.is_instance_of::<PyMemoryView>() {
        Value::Bytes(column.call_method0("tobytes")?.extract()?)
    } else {
        Value::Text(column.extract()?)
    })
}

fn query(py: Python<'_>, name: &str, Statement { sql, values }: Statement) -> PyResult<Py<PyAny>> {
    let values = values.into_iter().map(|value| match value {
        Value::Null => Ok(py.None()),
        Value::Integer(number) => number.into_py_any(py),
        Value::Text(text) => text.into_py_any(py),
        Value::Bytes(bytes) => bytes.into_py_any(py),
    });
    (name, sql, values.collect::<PyResult<Vec<_>>>()?).into_py_any(py)
}

fn ending(py: Python<'_>, name: &str, next: Option<Statement>) -> PyResult<Py<PyAny>> {
    next.map_or_else(|| (name,).into_py_any(py), |statement| query(py, name, statement))
}

fn outcome(py: Python<'_>, outcome: Outcome) -> PyResult<Py<PyAny>> {
    match outcome {
        Outcome::Done => ("done",).into_py_any(py),
        Outcome::Run(claim) => ("run", Lease(*claim)).into_py_any(py),
        Outcome::Replay(Stored { head, result }) => ("replay", head, result).into_py_any(py),
        Outcome::Refused { refusal, retry_after, detail } => {
            ("refused", refusal.name(), retry_after.map(seconds), detail).into_py_any(py)
        }
        Outcome::Changed(count) => ("changed", count).into_py_any(py),
        Outcome::Unknown(page) => {
            let entries = page.into_iter().map(|UnknownOutcome { address, since }| {
                let provider_key = address.provider_key();
                (address.scope, address.key, provider_key, since)
            });
            ("unknown", entries.collect::<Vec<_>>()).into_py_any(py)
        }
    }
}

#[pyfunction]
pub fn check_key(key: &[u8]) -> PyResult<()> {
    idempotency::check_key(key).map_err(value_error)
}

#[pyfunction]
pub fn parse_key(header: &[u8]) -> Option<String> {
    let mut buffer = [0; MAX_KEY_LENGTH];
    idempotency::parse_key(header, &mut buffer).ok().map(|key| String::from_utf8_lossy(key).into_owned())
}

/// The status and the title of the answer with this code.
#[pyfunction]
pub fn refusal(code: &str) -> PyResult<(u16, &'static str)> {
    variant("code", code, Refusal::ALL, Refusal::name).map(Refusal::answer)
}

#[pyfunction]
pub fn is_safe(method: &str) -> bool {
    receiver::is_safe(method)
}

#[pyfunction]
pub fn is_replayed_header(name: &str) -> bool {
    receiver::is_replayed_header(name)
}

#[pyfunction]
pub fn retry_after_seconds(wait: f64) -> PyResult<u64> {
    micros("the wait", wait).map(receiver::retry_after_seconds)
}
