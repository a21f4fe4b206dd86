//! The objects that the calls to one service share. Each is a handle, whose clones are the same object.

mod breaker;
mod budget;
mod hedger;
mod keys;
mod pacer;
mod targets;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ritenta::OptionError;
use ritenta::limits::fleet::FleetLimiter;
use ritenta::limits::{LimitedCall, Limiter, QueueKey};

pub use breaker::{Breaker, BreakerSnapshot};
pub use budget::{Budget, BudgetSnapshot};
pub use hedger::Hedger;
pub(crate) use pacer::Waiter;
pub use pacer::{Cost, LimitUsage, Pacer, PacerSnapshot};
pub use targets::{Target, Targets, TargetsSnapshot};

/// None of the caller's code runs under these locks, so what they guard is always whole.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Applies one of the core's setters.
fn change<T: Copy>(
    object: &Mutex<T>,
    set: impl FnOnce(T) -> Result<T, OptionError>,
) -> Result<(), OptionError> {
    let mut object = lock(object);
    set(*object).map(|changed| *object = changed)
}

/// A share that is negative or no number becomes one that every setter refuses by name.
fn millionths(share: f64) -> u64 {
    if share >= 0.0 { (share * 1e6).round() as u64 } else { u64::MAX }
}

/// The objects of one call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Objects<'a> {
    pub(crate) budget: Option<&'a Budget>,
    pub(crate) breaker: Option<&'a Breaker>,
    pub(crate) pacer: Option<&'a Pacer>,
    pub(crate) targets: Option<&'a Targets>,
    pub(crate) hedger: Option<&'a Hedger>,
    pub(crate) has_second_pacer: bool,
    /// The call's position in any pacer's queue.
    pub(crate) queue_key: QueueKey,
}

impl<'a> Objects<'a> {
    pub(crate) const fn is_empty(&self) -> bool {
        matches!(self, Self { budget: None, breaker: None, pacer: None, targets: None, hedger: None, .. })
    }

    /// Refuses an object that another would silence.
    pub(crate) fn check(&self) -> Result<(), OptionError> {
        LimitedCall::check_one_pacer(self.has_second_pacer)?;
        let targets = self.targets.map_or(&[][..], |targets| &targets.0);
        LimitedCall::check_beside_targets(
            self.pacer.is_some() && targets.iter().any(|target| target.pacer.is_some()),
            self.breaker.is_some() && targets.iter().any(|target| target.breaker.is_some()),
        )
    }

    fn target(&self, index: usize) -> Option<&'a Target> {
        self.targets?.0.get(index)
    }

    /// Puts the call behind all those of its priority that began before it.
    pub(crate) fn take_number(&mut self, priority: i32) {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        if self.pacer.is_some() || self.targets.is_some() {
            self.queue_key = QueueKey::new(priority, CALLS.fetch_add(1, Ordering::Relaxed));
        }
    }

    pub(crate) fn name_of(&self, target: usize) -> Option<Arc<str>> {
        self.target(target).map(|target| Arc::clone(&target.name))
    }

    pub(crate) fn pacer_of(&self, target: usize) -> Option<&'a Pacer> {
        self.target(target).and_then(|target| target.pacer.as_ref()).or(self.pacer)
    }

    pub(crate) fn breaker_of(&self, target: usize) -> Option<&'a Breaker> {
        self.target(target).and_then(|target| target.breaker.as_ref()).or(self.breaker)
    }

    fn indices(&self) -> Range<usize> {
        0..self.targets.map_or(1, |targets| targets.0.len())
    }

    /// Whether an attempt takes anything that it could hand back.
    pub(crate) const fn grant_permits(&self) -> bool {
        self.pacer.is_some() || self.breaker.is_some() || self.targets.is_some()
    }

    pub(crate) fn uses_pacer(&self, pacer: &Pacer) -> bool {
        self.indices().filter_map(|target| self.pacer_of(target)).any(|own| Arc::ptr_eq(&own.0, &pacer.0))
    }

    pub(crate) fn uses_breaker(&self, breaker: &Breaker) -> bool {
        self.indices().filter_map(|target| self.breaker_of(target)).any(|own| Arc::ptr_eq(&own.0, &breaker.0))
    }

    pub(crate) fn uses_targets(&self, targets: &Targets) -> bool {
        self.targets.is_some_and(|own| Arc::ptr_eq(&own.0, &targets.0))
    }
}

impl ritenta::limits::Objects for Objects<'_> {
    fn targets(&self) -> usize {
        self.targets.map_or(0, |targets| targets.0.len())
    }

    /// Every call takes at most one lock of each type, in this order, so none can deadlock.
    fn lend<T>(&mut self, index: usize, visit: impl FnOnce(&mut FleetLimiter<'_>) -> T) -> T {
        let target = self.target(index);
        let mut budget = self.budget.map(|budget| lock(&budget.0));
        let mut breaker = self.breaker_of(index).map(|breaker| lock(&breaker.0));
        let mut paced = self.pacer_of(index).map(|pacer| lock(&pacer.0));
        let mut bench = target.map(|target| lock(&target.bench));
        let mut hedger = self.hedger.map(|hedger| lock(&hedger.0));
        let position = paced.as_ref().map(|paced| paced.queue.position(self.queue_key));
        let (pacer, limits) =
            paced.as_deref_mut().map(|paced| (&mut paced.pacer, &mut paced.limits as _)).unzip();
        visit(&mut FleetLimiter::from(Limiter {
            budget: budget.as_deref_mut(),
            breaker: breaker.as_deref_mut(),
            pacer,
            limits,
            bench: bench.as_deref_mut(),
            hedger: hedger.as_deref_mut(),
            position,
            own_breaker: target.is_some_and(|target| target.breaker.is_some()),
            shares_pacer: target.is_some_and(|target| target.pacer.is_none()),
        }))
    }
}
