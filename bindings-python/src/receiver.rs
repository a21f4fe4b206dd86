//! The receiving side: the record's decisions, and the limits that Node and Python share.
//!
//! A record crosses as its columns, with times in microseconds.

use pyo3::prelude::*;
use ritenta::Micros;
use ritenta::host::receiver::{self, Ending, Refusal};
use ritenta::host::{Dialect, settings};
use ritenta::idempotency::{self, Decision, Fingerprint, MAX_KEY_LENGTH, Owner, Record};

use crate::convert::{micros, node, policy_error, seconds, value_error, variant};

/// `fingerprint`, `owner`, `lease_until` and `expires_at`.
type Columns = (Fingerprint, Owner, Option<Micros>, Micros);
/// `lease_until` and `expires_at`.
type Times = (Option<Micros>, Micros);

const fn record((fingerprint, owner, lease_until, expires_at): Columns) -> Record {
    Record { fingerprint, owner, lease_until, expires_at }
}

const fn times(record: Record) -> Times {
    (record.lease_until, record.expires_at)
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Terms(idempotency::Terms);

#[pymethods]
impl Terms {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        settings::terms(&node(options)?, Dialect::Python, &[]).map(Self).map_err(policy_error)
    }

    fn at_most_once(&self) -> bool {
        self.0.at_most_once()
    }

    fn longest_hold(&self) -> f64 {
        seconds(self.0.longest_hold())
    }

    fn renew_every(&self) -> Option<f64> {
        self.0.renew_every().map(seconds)
    }

    fn finishing_time(&self, held_for: f64) -> PyResult<f64> {
        Ok(seconds(receiver::finishing_time(&self.0, micros("the time", held_for)?)))
    }

    fn transaction_time(&self, held_for: f64) -> PyResult<f64> {
        Ok(seconds(receiver::transaction_time(&self.0, micros("the time", held_for)?)))
    }

    /// The answer's name, the times to store for `run` and `rerun`, and the wait for `in-progress`.
    fn claim(
        &self,
        stored: Option<Columns>,
        fingerprint: Fingerprint,
        owner: Owner,
        now: Micros,
    ) -> (&'static str, Option<Times>, f64) {
        match self.0.decide(stored.map(record).as_ref(), fingerprint, owner, now) {
            Decision::Run { record, rerun, .. } => {
                (if rerun { "rerun" } else { "run" }, Some(times(record)), 0.0)
            }
            Decision::Replay => ("replay", None, 0.0),
            Decision::InProgress { retry_after, .. } => ("in-progress", None, seconds(retry_after)),
            Decision::Mismatch => ("mismatch", None, 0.0),
            _ => ("unknown", None, 0.0),
        }
    }

    fn renew(&self, stored: Columns, owner: Owner, claimed_at: Micros, now: Micros) -> Option<Times> {
        self.0.renew(&record(stored), owner, claimed_at, now).map(times)
    }

    fn abandon(&self, stored: Columns, owner: Owner, now: Micros) -> Option<Times> {
        self.0.abandon(&record(stored), owner, now).map(times)
    }

    fn release(&self, claim: Columns, rerun: bool, now: Micros) -> Option<Times> {
        self.0.release(&record(claim), rerun, now).map(times)
    }

    fn settlement(&self, ending: &str, status: Option<u16>, troubled: bool) -> PyResult<&'static str> {
        let ending = variant("ending", ending, Ending::ALL, Ending::name)?;
        Ok(ending.settlement(&self.0, status, troubled).name())
    }

    /// The completed record's `expires_at`, or `None` if the key is lost.
    fn complete(&self, stored: Columns, owner: Owner, now: Micros) -> Option<Micros> {
        self.0.complete(&record(stored), owner, now).map(|completed| completed.expires_at)
    }
}

/// The constants of the receiving side, and the rules that need no terms.
#[pyclass(frozen, module = "ritenta._core")]
pub struct Receiver;

#[pymethods]
impl Receiver {
    #[classattr]
    const FORMAT: u32 = receiver::FORMAT;
    #[classattr]
    const SQLITE_SCHEMA: &'static str = receiver::SQLITE_SCHEMA;
    #[classattr]
    const POSTGRES_SCHEMA: &'static str = receiver::POSTGRES_SCHEMA;
    #[classattr]
    const MAX_SCOPE: usize = receiver::MAX_SCOPE;
    #[classattr]
    const MAX_REQUEST: usize = receiver::MAX_REQUEST;
    #[classattr]
    const MAX_RESULT: usize = receiver::MAX_RESULT;
    #[classattr]
    const PURGE_BATCH: u32 = receiver::PURGE_BATCH;
    #[classattr]
    const PURGE_EVERY: u32 = receiver::PURGE_EVERY;
    #[classattr]
    const STORE_RETRY_AFTER: f64 = seconds(receiver::STORE_RETRY_AFTER);

    #[staticmethod]
    fn has_lapsed(stored: Columns, now: Micros) -> bool {
        record(stored).has_lapsed(now)
    }

    #[staticmethod]
    fn store_pause(failures: u32) -> f64 {
        seconds(receiver::store_pause(failures))
    }

    #[staticmethod]
    fn begin_pause(failures: u32) -> Option<f64> {
        receiver::begin_pause(failures).map(seconds)
    }

    #[staticmethod]
    fn request_lines(method: &str, target: &[u8]) -> Vec<Vec<u8>> {
        receiver::request_lines(method, target)
    }

    #[staticmethod]
    fn form_without_boundary(content_type: &[u8], body: &[u8]) -> Option<Vec<u8>> {
        receiver::form_without_boundary(content_type, body)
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
pub fn releases_key(status: u16) -> bool {
    idempotency::releases_key(status)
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
