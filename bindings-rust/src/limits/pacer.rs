//! The pacer, what an attempt costs under its limits, and the calls that sleep in its queue.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::OptionError;
use ritenta::limits::{Limiter, Limits, QueueKey, WaitQueue};
use tokio::sync::Notify;

use super::keys::{Copies, Copyable};
use super::lock;
use crate::clock;

/// Spaces calls under the limits that it is told, and under a rate that it learns from 429s.
#[derive(Clone, Debug, Default)]
pub struct Pacer(pub(super) Arc<Mutex<Paced>>, Copies<Self>);

/// The state of a [`Pacer`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PacerSnapshot {
    /// The time between attempts that it has learned.
    pub interval: Option<Duration>,
    /// How many calls are waiting for their turn.
    pub waiting: u32,
    /// What is left of the server's wait.
    pub retry_after: Option<Duration>,
    /// How many attempts are in flight.
    pub in_flight: u32,
    /// Each limit that it was told.
    pub limits: Vec<LimitUsage>,
}

/// One of a pacer's limits, and how much of it is spent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitUsage {
    /// What it counts.
    pub name: String,
    /// The most that it allows in any span.
    pub limit: u64,
    /// That span.
    pub span: Duration,
    /// How much of it is spent now.
    pub used: u64,
}

#[derive(Debug, Default)]
pub(super) struct Paced {
    pub(super) pacer: ritenta::Pacer,
    pub(super) limits: Limits,
    pub(super) queue: WaitQueue<Arc<Notify>>,
}

impl Paced {
    fn limiter(&mut self) -> Limiter<'_> {
        Limiter { pacer: Some(&mut self.pacer), limits: Some(&mut self.limits), ..Limiter::default() }
    }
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
        lock(&self.0).queue.waiting()
    }

    /// What is left of the server's wait, if it asked for one.
    pub fn retry_after(&self) -> Option<Duration> {
        lock(&self.0).pacer.retry_after(clock::now()).map(Duration::from_micros)
    }

    /// An object with the same settings and its own state. One that is idle, and that nobody holds, is forgotten.
    #[must_use]
    pub fn of(&self, key: &str) -> Self {
        self.1.of(self, key)
    }

    /// Its state as plain data.
    pub fn snapshot(&self) -> PacerSnapshot {
        let (paced, now) = (&mut *lock(&self.0), clock::now());
        let (pacer, waiting, limiter) = (paced.pacer, paced.queue.waiting(), paced.limiter());
        let limits = limiter.usage(now).map(|usage| LimitUsage {
            name: usage.name.text().unwrap_or_default().into(),
            limit: usage.limit,
            span: Duration::from_micros(usage.span),
            used: usage.used,
        });
        PacerSnapshot {
            interval: pacer.interval(now).map(Duration::from_micros),
            waiting,
            retry_after: pacer.retry_after(now).map(Duration::from_micros),
            in_flight: limiter.in_flight(),
            limits: limits.collect(),
        }
    }

    /// Clears all that it has counted or learned. Attempts in flight keep their places.
    pub fn reset(&self) {
        lock(&self.0).limiter().reset();
        self.wake_first();
    }

    fn change(self, set: impl FnOnce(&mut Paced) -> Result<(), OptionError>) -> Result<Self, OptionError> {
        set(&mut lock(&self.0))?;
        Ok(self)
    }

    pub(crate) fn join(&self, key: QueueKey) -> Waiter {
        let (queue, bell) = (&mut lock(&self.0).queue, Arc::new(Notify::new()));
        queue.join(key, || Arc::clone(&bell));
        // The queue may have moved since the call was told to wait, while there was nobody in it to wake.
        if queue.position(key).ahead == 0 {
            bell.notify_one();
        }
        Waiter { pacer: self.clone(), key, bell }
    }

    pub(crate) fn wake_first(&self) {
        let first = lock(&self.0).queue.first().cloned();
        first.inspect(|bell| bell.notify_one());
    }
}

impl Copyable for Pacer {
    fn copy(&self, _: &str) -> Self {
        let Paced { pacer, limits, .. } = *lock(&self.0);
        let mut paced = Paced { pacer, limits, queue: WaitQueue::default() };
        paced.limiter().reset();
        if let Some(limits) = paced.limiter().limits {
            limits.forget_flights();
        }
        Self(Arc::new(Mutex::new(paced)), Copies::default())
    }

    fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
            && self.1.are_unused()
            && lock(&self.0).limiter().is_idle(clock::now())
    }
}

/// A call in a pacer's queue, where it stays from one sleep to the next.
pub(crate) struct Waiter {
    pacer: Pacer,
    key: QueueKey,
    bell: Arc<Notify>,
}

impl Waiter {
    pub(crate) fn waits_for(&self, pacer: &Pacer) -> bool {
        Arc::ptr_eq(&self.pacer.0, &pacer.0)
    }

    pub(crate) async fn woken(&self) {
        self.bell.notified().await;
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        lock(&self.pacer.0).queue.leave(self.key);
    }
}

/// Up to four named amounts. An attempt costs one of `requests` unless this says otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost(pub(crate) ritenta::limits::Cost);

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
