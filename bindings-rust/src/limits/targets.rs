//! The targets that a call can fail over to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::OptionError;
use ritenta::limits::Bench;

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
}

impl From<&str> for Target {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// Targets in order of preference. It remembers which are down, throttled or spent, so keep one for the program.
#[derive(Clone, Debug)]
pub struct Targets(pub(super) Arc<[Target]>);

impl Targets {
    /// Takes 1 to 32 names or [`Target`]s, each with a name of its own.
    pub fn new(targets: impl IntoIterator<Item = impl Into<Target>>) -> Result<Self, OptionError> {
        let targets: Arc<[Target]> = targets.into_iter().map(Into::into).collect();
        Bench::check_names(&targets.iter().map(|target| &*target.name).collect::<Vec<_>>())?;
        Ok(Self(targets))
    }

    /// How much longer the target of this name is benched, if it is.
    pub fn retry_after(&self, name: &str) -> Option<Duration> {
        let target = self.0.iter().find(|target| *target.name == *name)?;
        lock(&target.bench).retry_after(clock::now()).map(Duration::from_micros)
    }
}
