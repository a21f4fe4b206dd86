//! The budget.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::OptionError;
use ritenta::limits::Limiter;

use super::keys::{Copies, Copyable};
use super::{change, lock, millionths};
use crate::clock;

/// Holds retries to a share of successes, so that an outage does not multiply the load.
#[derive(Clone, Debug, Default)]
pub struct Budget(pub(super) Arc<Mutex<ritenta::Budget>>, Copies<Self>);

/// The state of a [`Budget`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BudgetSnapshot {
    /// How many retries it can pay for now.
    pub tokens: u32,
    /// How long it will take to refill a token, if it has none.
    pub retry_after: Option<Duration>,
}

impl Budget {
    /// Sets the share of a retry that a success earns, from 0 to 1. The default is 0.1.
    pub fn with_ratio(self, ratio: f64) -> Result<Self, OptionError> {
        change(&self.0, |budget| budget.with_ratio(millionths(ratio))).map(|()| self)
    }

    /// Sets how many retries it holds. The default is 10.
    pub fn with_reserve(self, tokens: u32) -> Result<Self, OptionError> {
        change(&self.0, |budget| budget.with_reserve(tokens.into())).map(|()| self)
    }

    /// Sets how long it takes to fill with no successes. The default is 2 minutes.
    pub fn with_refill(self, refill: Duration) -> Result<Self, OptionError> {
        change(&self.0, |budget| budget.with_refill(clock::micros(refill))).map(|()| self)
    }

    /// How many retries it can pay for now.
    pub fn tokens(&self) -> u32 {
        lock(&self.0).tokens(clock::now())
    }

    /// How long it will take to refill a token, if it has none.
    pub fn retry_after(&self) -> Option<Duration> {
        lock(&self.0).retry_after(clock::now()).map(Duration::from_micros)
    }

    /// An object with the same settings and its own state. One that is idle, and that nobody holds, is forgotten.
    #[must_use]
    pub fn of(&self, key: &str) -> Self {
        self.1.of(self, key)
    }

    /// Its state as plain data.
    pub fn snapshot(&self) -> BudgetSnapshot {
        let (budget, now) = (*lock(&self.0), clock::now());
        BudgetSnapshot {
            tokens: budget.tokens(now),
            retry_after: budget.retry_after(now).map(Duration::from_micros),
        }
    }

    /// Clears all that it has counted or learned.
    pub fn reset(&self) {
        Limiter { budget: Some(&mut lock(&self.0)), ..Limiter::default() }.reset();
    }
}

impl Copyable for Budget {
    fn copy(&self, _: &str) -> Self {
        let copy = Self(Arc::new(Mutex::new(*lock(&self.0))), Copies::default());
        copy.reset();
        copy
    }

    fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
            && self.1.are_unused()
            && Limiter { budget: Some(&mut lock(&self.0)), ..Limiter::default() }.is_idle(clock::now())
    }
}
