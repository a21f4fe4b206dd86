//! The hedger.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::OptionError;

use super::{change, lock, millionths};
use crate::clock;

/// Gives a slow attempt a second one beside it. By default that is after the 95th percentile, for 5% of calls.
#[derive(Clone, Debug, Default)]
pub struct Hedger(pub(super) Arc<Mutex<ritenta::limits::Hedger>>);

impl Hedger {
    /// Hedges after a percentile of recent times such as `"p99"`, or after a duration such as `"2s"`.
    pub fn with_after(self, after: &str) -> Result<Self, OptionError> {
        change(&self.0, |hedger| hedger.with_after(after)).map(|()| self)
    }

    /// Hedges after a fixed time.
    pub fn with_delay(self, delay: Duration) -> Result<Self, OptionError> {
        change(&self.0, |hedger| hedger.with_delay(clock::micros(delay))).map(|()| self)
    }

    /// Sets the share of calls that may be hedged, above 0 and up to 1.
    pub fn with_ratio(self, ratio: f64) -> Result<Self, OptionError> {
        change(&self.0, |hedger| hedger.with_ratio(millionths(ratio))).map(|()| self)
    }

    /// How long an attempt runs before it is hedged, or `None` until enough attempts have been timed.
    pub fn delay(&self) -> Option<Duration> {
        lock(&self.0).delay().map(Duration::from_micros)
    }
}
