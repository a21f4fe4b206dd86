//! The pacer, what an attempt costs under its limits, and the calls that sleep in its line.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::OptionError;
use ritenta::call::Limits;
use tokio::sync::Notify;

use super::lock;
use crate::clock;

/// Spaces calls under the limits that it is told, and under a rate that it learns from 429s.
#[derive(Clone, Debug, Default)]
pub struct Pacer(pub(super) Arc<Mutex<Paced>>);

#[derive(Debug, Default)]
pub(super) struct Paced {
    pub(super) pacer: ritenta::Pacer,
    pub(super) limits: Limits,
    /// The calls in the line, by the order in which they came.
    sleepers: BTreeMap<u64, Arc<Notify>>,
}

impl Pacer {
    /// Allows at most `most` in any `span`. The name is `"requests"`, or one that a [`Cost`] uses.
    pub fn with_limit(self, name: &str, most: u64, span: Duration) -> Result<Self, OptionError> {
        self.change(|paced| paced.limits.add(name, most, clock::micros(span)))
    }

    /// Sets how many attempts may be in flight at once.
    pub fn with_concurrency(self, attempts: u32) -> Result<Self, OptionError> {
        self.change(|paced| paced.limits.set_concurrency(attempts.into()))
    }

    /// Sets the longest interval that it learns. The default is a minute.
    pub fn with_max_interval(self, interval: Duration) -> Result<Self, OptionError> {
        self.change(|paced| {
            paced.pacer.with_max_interval(clock::micros(interval)).map(|new| paced.pacer = new)
        })
    }

    /// Sets how long it keeps a rate that is not needed. The default is 5 minutes.
    pub fn with_forget_after(self, quiet: Duration) -> Result<Self, OptionError> {
        self.change(|paced| paced.pacer.with_forget_after(clock::micros(quiet)).map(|new| paced.pacer = new))
    }

    /// The time between attempts that it has learned, if any.
    pub fn interval(&self) -> Option<Duration> {
        lock(&self.0).pacer.interval(clock::now()).map(Duration::from_micros)
    }

    /// How many calls are waiting for their turn.
    pub fn waiting(&self) -> u32 {
        lock(&self.0).pacer.waiting()
    }

    /// What is left of the server's wait, if it asked for one.
    pub fn retry_after(&self) -> Option<Duration> {
        lock(&self.0).pacer.retry_after(clock::now()).map(Duration::from_micros)
    }

    fn change(self, set: impl FnOnce(&mut Paced) -> Result<(), OptionError>) -> Result<Self, OptionError> {
        set(&mut lock(&self.0))?;
        Ok(self)
    }

    /// Joins the back of the line, unless the call already has a place in it.
    pub(crate) fn keep_place(&self, place: &mut Option<Place>) {
        if place.as_ref().is_some_and(|place| Arc::ptr_eq(&place.pacer.0, &self.0)) {
            return;
        }
        *place = None;
        let (sleepers, bell) = (&mut lock(&self.0).sleepers, Arc::new(Notify::new()));
        let number = sleepers.last_key_value().map_or(0, |(last, _)| last + 1);
        sleepers.insert(number, Arc::clone(&bell));
        *place = Some(Place { pacer: self.clone(), number, bell });
    }

    pub(crate) fn wake_first(&self) {
        let first = lock(&self.0).sleepers.values().next().cloned();
        first.inspect(|bell| bell.notify_one());
    }
}

/// A call's place in a pacer's line, which it keeps from one sleep to the next.
pub(crate) struct Place {
    pacer: Pacer,
    number: u64,
    bell: Arc<Notify>,
}

impl Place {
    pub(crate) async fn woken(&self) {
        self.bell.notified().await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.pacer.0).sleepers.remove(&self.number);
    }
}

/// Up to four named amounts. An attempt costs one of `requests` unless this says otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost(pub(crate) ritenta::call::Cost);

impl Cost {
    /// A cost of one amount, such as 1,200 of `"tokens"`.
    pub fn of(name: &str, amount: u64) -> Result<Self, OptionError> {
        Self::default().with(name, amount)
    }

    /// Adds an amount, of at most 10^12.
    pub fn with(self, name: &str, amount: u64) -> Result<Self, OptionError> {
        self.0.with(name, amount).map(Self)
    }
}
