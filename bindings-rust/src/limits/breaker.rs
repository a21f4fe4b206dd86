//! The breaker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::limits::Limiter;
use ritenta::{BreakerState, OptionError};

use super::keys::{Copies, Copyable};
use super::{change, lock};
use crate::clock;

/// Refuses calls during an outage, and lets one probe find out when it is over.
#[derive(Clone, Debug, Default)]
pub struct Breaker(pub(super) Arc<Mutex<ritenta::Breaker>>, Copies<Self>);

/// The state of a [`Breaker`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BreakerSnapshot {
    /// Whether it lets calls through.
    pub state: BreakerState,
    /// How many attempts in a row have failed.
    pub failures: u32,
    /// How long it will refuse calls at most.
    pub retry_after: Option<Duration>,
}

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

    /// An object with the same settings and its own state. One that is idle, and that nobody holds, is forgotten.
    #[must_use]
    pub fn of(&self, key: &str) -> Self {
        self.1.of(self, key)
    }

    /// Its state as plain data.
    pub fn snapshot(&self) -> BreakerSnapshot {
        let breaker = *lock(&self.0);
        let retry_after = breaker.retry_after(clock::now()).map(Duration::from_micros);
        BreakerSnapshot { state: breaker.state(), failures: breaker.failures(), retry_after }
    }

    /// Clears all that it has counted or learned.
    pub fn reset(&self) {
        Limiter { breaker: Some(&mut lock(&self.0)), ..Limiter::default() }.reset();
    }
}

impl Copyable for Breaker {
    fn copy(&self, _: &str) -> Self {
        let copy = Self(Arc::new(Mutex::new(*lock(&self.0))), Copies::default());
        copy.reset();
        copy
    }

    fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
            && self.1.are_unused()
            && Limiter { breaker: Some(&mut lock(&self.0)), ..Limiter::default() }.is_idle(clock::now())
    }
}
