//! The targets that a call can fail over to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::OptionError;
use ritenta::limits::{Bench, Limiter};

use super::keys::{Copies, Copyable};
use super::{Breaker, Pacer, lock};
use crate::clock;

/// A model, key or provider that can serve a call.
#[derive(Debug)]
pub struct Target {
    pub(super) name: Arc<str>,
    pub(super) pacer: Option<Pacer>,
    pub(super) breaker: Option<Breaker>,
    pub(super) bench: Mutex<Bench>,
}

impl Target {
    /// A target with no objects of its own. Events and reports show its name.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), pacer: None, breaker: None, bench: Mutex::new(Bench::new(name)) }
    }

    /// Its attempts use this pacer in place of the call's.
    #[must_use]
    pub fn with_pacer(self, pacer: &Pacer) -> Self {
        Self { pacer: Some(pacer.clone()), ..self }
    }

    /// Its attempts use this breaker in place of the call's.
    #[must_use]
    pub fn with_breaker(self, breaker: &Breaker) -> Self {
        Self { breaker: Some(breaker.clone()), ..self }
    }

    fn lend_bench<T>(&self, visit: impl FnOnce(&mut Limiter<'_>) -> T) -> T {
        visit(&mut Limiter { bench: Some(&mut lock(&self.bench)), ..Limiter::default() })
    }
}

impl From<&str> for Target {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// Targets in order of preference. It remembers which are down, throttled or spent, so keep one for the program.
#[derive(Clone, Debug)]
pub struct Targets(pub(super) Arc<[Target]>, Copies<Self>);

/// The state of a [`Targets`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TargetsSnapshot {
    /// The names of the targets that are benched, each with the time until it is next tried.
    pub benched: Vec<(Arc<str>, Duration)>,
}

impl Targets {
    /// Takes 1 to 32 names or [`Target`]s, each with a name of its own.
    pub fn new(targets: impl IntoIterator<Item = impl Into<Target>>) -> Result<Self, OptionError> {
        let targets: Arc<[Target]> = targets.into_iter().map(Into::into).collect();
        Bench::check_names(&targets.iter().map(|target| &*target.name).collect::<Vec<_>>())?;
        Ok(Self(targets, Copies::default()))
    }

    /// How much longer the target of this name is benched, if it is.
    pub fn retry_after(&self, name: &str) -> Option<Duration> {
        let target = self.0.iter().find(|target| *target.name == *name)?;
        lock(&target.bench).retry_after(clock::now()).map(Duration::from_micros)
    }

    /// An object with the same settings and its own state. One that is idle, and that nobody holds, is forgotten.
    #[must_use]
    pub fn of(&self, key: &str) -> Self {
        self.1.of(self, key)
    }

    /// Its state as plain data.
    pub fn snapshot(&self) -> TargetsSnapshot {
        let benched = |target: &Target| Some((Arc::clone(&target.name), self.retry_after(&target.name)?));
        TargetsSnapshot { benched: self.0.iter().filter_map(benched).collect() }
    }

    /// Clears all that it has counted or learned. The targets' own pacers and breakers stay as they are.
    pub fn reset(&self) {
        for target in self.0.iter() {
            target.lend_bench(|limiter| limiter.reset());
        }
    }
}

impl Copyable for Targets {
    fn copy(&self, key: &str) -> Self {
        let copy = |target: &Target| Target {
            pacer: target.pacer.as_ref().map(|pacer| pacer.of(key)),
            breaker: target.breaker.as_ref().map(|breaker| breaker.of(key)),
            ..Target::new(&target.name)
        };
        Self(self.0.iter().map(copy).collect(), Copies::default())
    }

    fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
            && self.1.are_unused()
            && self.0.iter().all(|target| target.lend_bench(|limiter| limiter.is_idle(clock::now())))
    }
}
