//! What a fleet's client needs from the core.

use pyo3::prelude::*;
use ritenta::host::{Dialect, settings};
use ritenta::limits::fleet;

use crate::convert::{micros, node, option_error, policy_error, seconds, unix_now};
use crate::guarded::Guarded;
use crate::seed::random_seed;

pub fn stamp(now: f64) -> PyResult<fleet::Stamp> {
    Ok(fleet::Stamp { now: micros("now", now)?, unix_now: unix_now(), random: random_seed()? })
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct FleetReply(pub fleet::Reply);

#[pymethods]
impl FleetReply {
    #[staticmethod]
    fn parse(text: &str) -> Option<Self> {
        fleet::Reply::parse(text).map(Self)
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Link(Guarded<fleet::Link>);

#[pymethods]
impl Link {
    #[classattr]
    const SCRIPT: &str = fleet::SCRIPT;
    #[classattr]
    const TIMEOUT: f64 = seconds(fleet::Link::TIMEOUT);
    #[classattr]
    const MOST_QUESTIONS: usize = fleet::Link::MOST_QUESTIONS;

    #[new]
    fn new() -> Self {
        Self(Guarded::default())
    }

    /// Gives a fleet's key and its timeout.
    #[staticmethod]
    fn settings(name: &str, timeout: &Bound<'_, PyAny>) -> PyResult<(String, f64)> {
        fleet::check_name(name).map_err(option_error)?;
        let timeout = settings::fleet_timeout(&node(timeout)?, Dialect::Python).map_err(policy_error)?;
        Ok((format!("{}{name}", fleet::KEY_PREFIX), seconds(timeout)))
    }

    #[staticmethod]
    fn key_of(parent: &str, key: &str) -> String {
        fleet::key_of(parent, key)
    }

    /// Gives the time to wait for the reply.
    fn may_send(&self, timeout: f64, now: f64) -> PyResult<Option<f64>> {
        let (timeout, now) = (micros("timeout", timeout)?, micros("now", now)?);
        Ok(self.0.lock().may_send(timeout, now).map(seconds))
    }

    fn is_worth_waiting(&self, sent: f64, timeout: f64, now: f64) -> PyResult<bool> {
        let (sent, timeout, now) = (micros("sent", sent)?, micros("timeout", timeout)?, micros("now", now)?);
        Ok(self.0.lock().is_worth_waiting(sent, timeout, now))
    }

    /// Gives the event to log, if the store has just been lost or found.
    fn record(&self, answered: bool, sent: f64, now: f64) -> PyResult<Option<&'static str>> {
        let (sent, now) = (micros("sent", sent)?, micros("now", now)?);
        Ok(self.0.lock().record(answered, sent, now).map(fleet::LinkChange::name))
    }
}
