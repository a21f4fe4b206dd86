//! The budget, the breaker and the pacer. Runs change them; these classes only build and show them.

use pyo3::prelude::*;
use ritenta::host::{Dialect, settings};

use crate::convert::{micros, node, policy_error, seconds};
use crate::guarded::Guarded;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Budget(pub Guarded<ritenta::Budget>);

#[pymethods]
impl Budget {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Guarded::new(settings::budget(&node(options)?, Dialect::Python).map_err(policy_error)?)))
    }

    fn tokens(&self, now: f64) -> PyResult<u32> {
        micros("now", now).map(|now| self.0.lock().tokens(now))
    }

    fn retry_after(&self, now: f64) -> PyResult<Option<f64>> {
        micros("now", now).map(|now| self.0.lock().retry_after(now).map(seconds))
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Breaker(pub Guarded<ritenta::Breaker>);

#[pymethods]
impl Breaker {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Guarded::new(settings::breaker(&node(options)?, Dialect::Python).map_err(policy_error)?)))
    }

    fn state(&self) -> &'static str {
        self.0.lock().state().name()
    }

    fn failures(&self) -> u32 {
        self.0.lock().failures()
    }

    fn retry_after(&self, now: f64) -> PyResult<Option<f64>> {
        micros("now", now).map(|now| self.0.lock().retry_after(now).map(seconds))
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Pacer(pub Guarded<ritenta::Pacer>);

#[pymethods]
impl Pacer {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Guarded::new(settings::pacer(&node(options)?, Dialect::Python).map_err(policy_error)?.0)))
    }

    fn interval(&self, now: f64) -> PyResult<Option<f64>> {
        micros("now", now).map(|now| self.0.lock().interval(now).map(seconds))
    }

    fn waiting(&self) -> u32 {
        self.0.lock().waiting()
    }

    fn retry_after(&self, now: f64) -> PyResult<Option<f64>> {
        micros("now", now).map(|now| self.0.lock().retry_after(now).map(seconds))
    }
}
