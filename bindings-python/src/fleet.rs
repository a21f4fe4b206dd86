//! What a fleet's client needs from the core.

use pyo3::prelude::*;
use ritenta::limits::fleet;

use crate::convert::{micros, option_error, seconds};
use crate::guarded::Guarded;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Answer(pub fleet::Answer);

#[pymethods]
impl Answer {
    #[staticmethod]
    fn parse(text: &str) -> Option<Self> {
        fleet::Answer::parse(text).map(Self)
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Link {
    #[pyo3(get)]
    key: String,
    state: Guarded<fleet::Link>,
}

#[pymethods]
impl Link {
    #[classattr]
    const SCRIPT: &str = fleet::SCRIPT;
    #[classattr]
    const TIMEOUT: f64 = seconds(fleet::Link::TIMEOUT);

    #[new]
    fn new(name: &str) -> PyResult<Self> {
        fleet::check_name(name).map_err(option_error)?;
        Ok(Self { key: format!("{}{name}", fleet::KEY_PREFIX), state: Guarded::default() })
    }

    fn may_send(&self, now: f64) -> PyResult<bool> {
        micros("now", now).map(|now| self.state.lock().may_send(now))
    }

    /// Gives the event to log, if the store has just been lost or found.
    fn record(&self, answered: bool, now: f64) -> PyResult<Option<&'static str>> {
        micros("now", now).map(|now| self.state.lock().record(answered, now).map(fleet::LinkChange::name))
    }
}
