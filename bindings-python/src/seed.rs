//! Seeds for jitter.

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

/// Each seed comes from the system, so forked workers never share a schedule.
pub fn random_seed() -> PyResult<u64> {
    getrandom::u64().map_err(|error| PyOSError::new_err(format!("no randomness for a seed: {error}")))
}
