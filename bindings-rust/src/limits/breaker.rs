//! The breaker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::{BreakerState, OptionError};

use super::{change, lock};
use crate::clock;

/// Refuses calls during an outage, and lets one probe find out when it is over.
#[derive(Clone, Debug, Default)]
pub struct Breaker(pub(super) Arc<Mutex<ritenta::Breaker>>);

impl Breaker {
    /// Opens after exactly this many failures in a row. By default it goes by the recent rate of failures.
    pub fn with_threshold(self, failures: u32) -> Result<Self, OptionError> {
        change(&self.0, |breaker| breaker.with_threshold(failures.into())).map(|()| self)
    }

    /// Sets how long it stays open before a probe. The default is 30 seconds.
    pub fn with_cooldown(self, cooldown: Duration) -> Result<Self, OptionError> {
        change(&self.0, |breaker| breaker.with_cooldown(clock::micros(cooldown))).map(|()| self)
    }

    /// Sets how long a probe may stay unanswered. The default is 30 seconds.
    pub fn with_probe_timeout(self, timeout: Duration) -> Result<Self, OptionError> {
        change(&self.0, |breaker| breaker.with_probe_timeout(clock::micros(timeout))).map(|()| self)
    }

    /// Whether it lets calls through.
    pub fn state(&self) -> BreakerState {
        lock(&self.0).state()
    }

    /// How many attempts in a row have failed.
    pub fn failures(&self) -> u32 {
        lock(&self.0).failures()
    }

    /// How long it will refuse calls at most, if it does.
    pub fn retry_after(&self) -> Option<Duration> {
        lock(&self.0).retry_after(clock::now()).map(Duration::from_micros)
    }
}
