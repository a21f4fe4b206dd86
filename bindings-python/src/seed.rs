//! Seeds for jitter.

use std::time::{SystemTime, UNIX_EPOCH};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::guarded::Guarded;

static LAST: Guarded<Option<u64>> = Guarded::new(None);

/// Only the first seed comes from the system, since that call costs more than the rest of a failure. Each later
/// one adds the time to the last, so forked workers that start from one value part ways.
pub fn random_seed() -> PyResult<u64> {
    /// Odd, so that the seeds of one process do not repeat even if the clock stands still.
    const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut last = LAST.lock();
    let base = last
        .map_or_else(getrandom::u64, Ok)
        .map_err(|error| PyOSError::new_err(format!("no randomness for a seed: {error}")))?;
    // `unix_now` is too coarse: workers that one outage hits can fail within a microsecond.
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    // Doubled, so that the whole step stays odd.
    let step = STRIDE.wrapping_add(u64::from(time.subsec_nanos()) << 1);
    Ok(*last.insert(base.wrapping_add(step)))
}
