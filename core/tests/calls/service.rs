//! The objects that the calls of one test share.

use ritenta::limits::fleet::FleetLimiter;
use ritenta::limits::{Bench, Hedger, Limiter, Limits, Objects};
use ritenta::{Breaker, Budget, Micros, Pacer};

/// A pacer, with its limits both as the core holds them and as they were stated.
#[derive(Clone, Default)]
pub struct Paced {
    pub pacer: Pacer,
    limits: Limits,
    pub concurrency: Option<u64>,
    pub stated: Vec<(&'static str, u64, Micros)>,
}

impl Paced {
    pub fn new(concurrency: Option<u64>, stated: Vec<(&'static str, u64, Micros)>) -> Self {
        let mut limits = Limits::default();
        concurrency.inspect(|attempts| limits.set_concurrency(*attempts).unwrap());
        stated.iter().for_each(|(name, most, span)| limits.add(name, *most, *span).unwrap());
        Self { pacer: Pacer::default(), limits, concurrency, stated }
    }
}

/// `pacer` is an index into the service's pacers.
#[derive(Clone)]
pub struct Target {
    pub bench: Bench,
    pub breaker: Option<Breaker>,
    pub pacer: Option<usize>,
}

#[derive(Clone, Default)]
pub struct Service {
    pub budget: Option<Budget>,
    pub breaker: Option<Breaker>,
    pub hedger: Option<Hedger>,
    pub pacer: Option<usize>,
    pub pacers: Vec<Paced>,
    pub targets: Vec<Target>,
}

impl Service {
    pub fn with_targets(count: usize) -> Self {
        let target =
            |index: usize| Target { bench: Bench::new(&index.to_string()), breaker: None, pacer: None };
        Self { targets: (0..count).map(target).collect(), ..Self::default() }
    }

    pub fn pacer_of(&self, target: usize) -> Option<usize> {
        self.targets.get(target).and_then(|target| target.pacer).or(self.pacer)
    }
}

impl Objects for Service {
    fn targets(&self) -> usize {
        self.targets.len()
    }

    fn lend<T>(&mut self, index: usize, visit: impl FnOnce(&mut FleetLimiter<'_>) -> T) -> T {
        let paced = self.pacer_of(index).map(|pacer| &mut self.pacers[pacer]);
        let (pacer, limits) = paced.map(|paced| (&mut paced.pacer, &mut paced.limits as _)).unzip();
        let target = self.targets.get_mut(index);
        let shares_pacer = target.as_ref().is_some_and(|target| target.pacer.is_none());
        let (bench, breaker) = target.map(|target| (&mut target.bench, target.breaker.as_mut())).unzip();
        let breaker = breaker.flatten();
        visit(&mut FleetLimiter::from(Limiter {
            own_breaker: breaker.is_some(),
            breaker: breaker.or(self.breaker.as_mut()),
            budget: self.budget.as_mut(),
            hedger: self.hedger.as_mut(),
            pacer,
            limits,
            bench,
            shares_pacer,
            ..Limiter::default()
        }))
    }
}
