//! The shared objects of one process, as a driver keeps and lends them.

use ritenta::call::Role;
use ritenta::limits::fleet::{FleetLimiter, Link, Replica, Replicas, Stamp};
use ritenta::limits::{Bench, Limiter, Limits, Objects, QueueKey, WaitQueue};
use ritenta::{Breaker, Budget, Micros, Pacer};

#[derive(Clone, Default)]
pub struct Process {
    pub budget: Option<Budget>,
    pub breaker: Option<Breaker>,
    pub pacer: Option<(Pacer, Limits)>,
    pub benches: Vec<Bench>,
    /// Whether the bench, the breaker, the budget and the pacer belong to the fleet.
    pub shared: [bool; 4],
}

impl Process {
    /// So many processes, whose objects are these and share one fleet.
    pub fn fleet_of(&self, count: usize) -> Vec<Self> {
        vec![Self { shared: [true; 4], ..self.clone() }; count]
    }
}

/// A process that has been started.
pub struct Instance {
    id: u64,
    pub objects: Process,
    /// If it stands for the copies of a process's objects for one key, that process and that key.
    pub copy_of: Option<(usize, usize)>,
    pub link: Link,
    pub queue: WaitQueue<usize>,
    /// Those of the breaker, the budget and the pacer, and then one for each bench.
    replicas: Vec<Replica>,
}

impl Instance {
    pub fn new(objects: Process, id: u64) -> Self {
        let replicas = vec![Replica::new(1); 3 + objects.benches.len()];
        Self { id, objects, copy_of: None, link: Link::default(), queue: WaitQueue::default(), replicas }
    }

    pub const fn stamp(&self, now: Micros) -> Stamp {
        Stamp { now, unix_now: now, random: self.id << 40 | (now / 1_000_000) << 2 }
    }

    /// The objects of an attempt on this target, or only the one with a role.
    pub fn limiter(&mut self, target: usize, only: Option<Role>) -> FleetLimiter<'_> {
        let Process { budget, breaker, pacer, benches, shared } = &mut self.objects;
        let (has, shares_pacer) = (|role| only.is_none_or(|only| only == role), benches.len() > 1);
        let [of_breaker, of_budget, of_pacer, of_benches @ ..] = &mut self.replicas[..] else {
            unreachable!()
        };
        let is_shared = |role: Role| has(role) && shared[role as usize];
        let replicas = Replicas {
            bench: of_benches.get_mut(target).filter(|_| is_shared(Role::Bench)),
            breaker: (breaker.is_some() && is_shared(Role::Breaker)).then_some(of_breaker),
            budget: (budget.is_some() && is_shared(Role::Budget)).then_some(of_budget),
            pacer: (pacer.is_some() && is_shared(Role::Pacer)).then_some(of_pacer),
        };
        let (pacer, limits) =
            pacer.as_mut().filter(|_| has(Role::Pacer)).map(|(pacer, limits)| (pacer, limits as _)).unzip();
        let local = Limiter {
            budget: budget.as_mut().filter(|_| has(Role::Budget)),
            breaker: breaker.as_mut().filter(|_| has(Role::Breaker)),
            bench: benches.get_mut(target).filter(|_| has(Role::Bench)),
            pacer,
            limits,
            shares_pacer,
            ..Limiter::default()
        };
        FleetLimiter { local, replicas }
    }
}

/// An instance's objects, as one of its calls sees them.
pub struct Lender<'a>(pub &'a mut Instance, pub QueueKey);

impl Objects for Lender<'_> {
    fn targets(&self) -> usize {
        self.0.objects.benches.len()
    }

    fn lend<T>(&mut self, target: usize, visit: impl FnOnce(&mut FleetLimiter<'_>) -> T) -> T {
        let position = Some(self.0.queue.position(self.1));
        let mut limiter = self.0.limiter(target, None);
        limiter.local.position = position;
        visit(&mut limiter)
    }
}
