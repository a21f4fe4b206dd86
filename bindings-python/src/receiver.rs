//! The receiving side: the record's decisions, and the limits that Node and Python share.
//!
//! A record crosses as its columns, with times in microseconds.

use pyo3::prelude::*;
use ritenta::Micros;
use ritenta::host::receiver::{self, Refusal};
use ritenta::host::{Dialect, settings};
use ritenta::idempotency::{self, Claim, Fingerprint, MAX_KEY_LENGTH, Owner, Record};

use crate::convert::{micros, node, policy_error, seconds, value_error, variant};

/// `fingerprint`, `owner`, `lease_until` and `expires_at`.
type Columns = (Fingerprint, Owner, Option<Micros>, Micros);
/// `lease_until` and `expires_at`.
type Times = (Option<Micros>, Micros);

const fn record((fingerprint, owner, lease_until, expires_at): Columns) -> Record {
    Record { fingerprint, owner, lease_until, expires_at }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Terms(idempotency::Terms);

#[pymethods]
impl Terms {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        settings::terms(&node(options)?, Dialect::Python, &[]).map(Self).map_err(policy_error)
    }

    fn lease(&self) -> f64 {
        seconds(self.0.lease())
    }

    /// The answer's name, the times to store for `run`, and the wait for `in-progress`.
    fn claim(
        &self,
        stored: Option<Columns>,
        fingerprint: Fingerprint,
        owner: Owner,
        now: Micros,
    ) -> (&'static str, Option<Times>, f64) {
        match self.0.claim(stored.map(record).as_ref(), fingerprint, owner, now) {
            Claim::Run(running) => ("run", Some((running.lease_until, running.expires_at)), 0.0),
            Claim::Replay => ("replay", None, 0.0),
            Claim::InProgress { retry_after, .. } => ("in-progress", None, seconds(retry_after)),
            Claim::Mismatch => ("mismatch", None, 0.0),
        }
    }

    /// The completed record's `expires_at`, or `None` if the lease is lost.
    fn complete(&self, stored: Columns, owner: Owner, now: Micros) -> Option<Micros> {
        self.0.complete(&record(stored), owner, now).map(|completed| completed.expires_at)
    }
}

/// The constants of the receiving side.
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
