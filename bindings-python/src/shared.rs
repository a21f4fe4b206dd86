//! The shared objects. Calls change them; these classes only build and show them.

use pyo3::prelude::*;
use ritenta::call::{self, Limits};
use ritenta::host::{Dialect, settings};

use crate::convert::{micros, node, option_error, policy_error, seconds};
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
pub struct Pacer(pub Guarded<(ritenta::Pacer, Limits)>);

#[pymethods]
impl Pacer {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Guarded::new(settings::pacer(&node(options)?, Dialect::Python).map_err(policy_error)?)))
    }

    fn interval(&self, now: f64) -> PyResult<Option<f64>> {
        micros("now", now).map(|now| self.0.lock().0.interval(now).map(seconds))
    }

    fn waiting(&self) -> u32 {
        self.0.lock().0.waiting()
    }

    fn retry_after(&self, now: f64) -> PyResult<Option<f64>> {
        micros("now", now).map(|now| self.0.lock().0.retry_after(now).map(seconds))
    }

    /// For the child of a fork, in which the parent's calls neither wait nor fly.
    fn forget_calls(&self) {
        let (pacer, limits) = &mut *self.0.lock();
        pacer.forget_line();
        limits.forget_flights();
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Hedger(pub Guarded<call::Hedger>);

#[pymethods]
impl Hedger {
    #[new]
    fn new(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Guarded::new(settings::hedger(&node(options)?, Dialect::Python).map_err(policy_error)?)))
    }

    fn delay(&self) -> Option<f64> {
        self.0.lock().delay().map(seconds)
    }
}

/// What is remembered of one target.
#[pyclass(frozen, module = "ritenta._core")]
pub struct Bench(pub Guarded<call::Bench>);

#[pymethods]
impl Bench {
    #[staticmethod]
    fn for_each(names: Vec<String>) -> PyResult<Vec<Self>> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        call::Bench::check_names(&names).map_err(option_error)?;
        Ok(names.into_iter().map(|name| Self(Guarded::new(call::Bench::new(name)))).collect())
    }

    fn retry_after(&self, now: f64) -> PyResult<Option<f64>> {
        micros("now", now).map(|now| self.0.lock().retry_after(now).map(seconds))
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Cost(pub call::Cost);

#[pymethods]
impl Cost {
    /// `option` is used in the error.
    #[new]
    fn new(option: &str, amounts: &Bound<'_, PyAny>) -> PyResult<Self> {
        settings::cost(option, &node(amounts)?, Dialect::Python).map(Self).map_err(policy_error)
    }
}
