//! Building and reading a policy.

use pyo3::prelude::*;
use ritenta::host::{self, Dialect, settings};

use crate::convert::{node, policy_error, seconds, value_error};
use crate::seed::random_seed;

type Seconds = Option<f64>;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Policy(pub ritenta::Policy);

#[pymethods]
impl Policy {
    /// `others` are the binding's own options, offered when a key is unknown.
    #[staticmethod]
    fn from_options(options: &Bound<'_, PyAny>, others: &str) -> PyResult<Self> {
        let others: Vec<&str> = others.split_whitespace().collect();
        settings::policy(&node(options)?, Dialect::Python, &others).map(Self).map_err(policy_error)
    }

    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        ritenta::Policy::from_json(text).map(Self).map_err(policy_error)
    }

    #[staticmethod]
    fn covering(outage: &Bound<'_, PyAny>, options: &Bound<'_, PyAny>) -> PyResult<Self> {
        settings::covering(&node(outage)?, &node(options)?, Dialect::Python).map(Self).map_err(policy_error)
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn one_attempt(&self) -> Self {
        Self(host::one_attempt(&self.0))
    }

    fn schedule(&self, seed: Option<u64>, limit: Option<usize>) -> PyResult<Vec<f64>> {
        let waits =
            host::schedule(&self.0, seed.map_or_else(random_seed, Ok)?, limit).map_err(value_error)?;
        Ok(waits.into_iter().map(seconds).collect())
    }

    fn bounds(&self) -> (Option<u32>, Seconds, Seconds, Seconds) {
        let ritenta::Bounds { attempts, min_wait, max_wait, max_elapsed, .. } = self.0.bounds();
        (attempts, min_wait.map(seconds), max_wait.map(seconds), max_elapsed.map(seconds))
    }

    fn fingerprint(&self) -> u64 {
        host::fingerprint(&self.0)
    }

    fn first_timeout(&self) -> Seconds {
        host::first_timeout(&self.0).map(seconds)
    }
}

/// A duration in any of its forms, as seconds. `name` is used in the error.
#[pyfunction]
pub fn duration(name: &str, value: &Bound<'_, PyAny>) -> PyResult<f64> {
    settings::duration(name, &node(value)?, Dialect::Python).map(seconds).map_err(policy_error)
}
