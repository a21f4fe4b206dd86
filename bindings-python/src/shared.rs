//! One shared object: a budget, a breaker, a pacer, a hedger or a target's bench. Calls change it; this class builds
//! it, shows it, and gives its news for a fleet.

use pyo3::prelude::*;
use ritenta::host::{self, Dialect, settings};
use ritenta::limits::fleet::FleetLimiter;
use ritenta::limits::fleet::Replica;
use ritenta::limits::{self, Bench, Hedger, Limits, WaitQueue, Window};
use ritenta::{Breaker, Budget, Micros, Pacer};

use crate::convert::{micros, node, option_error, policy_error, seconds, value_error};
use crate::fleet::{FleetReply, stamp};
use crate::guarded::Guarded;

/// Each is boxed, so that none takes the room of the largest.
pub enum Object {
    Budget(Box<Budget>),
    Breaker(Box<Breaker>),
    Pacer(Box<Pacer>, Box<Limits<[Window]>>),
    Bench(Box<Bench>),
    Hedger(Box<Hedger>),
}

pub struct State {
    pub object: Object,
    replica: Option<Box<Replica>>,
    /// For a pacer, what wakes each call that waits for it.
    pub queue: WaitQueue<Py<PyAny>>,
}

impl State {
    pub fn lend_to<'a>(&'a mut self, FleetLimiter { local, replicas }: &mut FleetLimiter<'a>) {
        let replica = self.replica.as_deref_mut();
        match &mut self.object {
            Object::Budget(budget) => {
                local.budget = Some(budget);
                replicas.budget = replica;
            }
            Object::Breaker(breaker) => {
                local.breaker = Some(breaker);
                replicas.breaker = replica;
            }
            Object::Bench(bench) => {
                local.bench = Some(bench);
                replicas.bench = replica;
            }
            Object::Hedger(hedger) => local.hedger = Some(hedger),
            Object::Pacer(pacer, limits) => {
                local.pacer = Some(pacer);
                local.limits = Some(limits);
                replicas.pacer = replica;
            }
        }
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Shared(pub Guarded<State>);

impl Shared {
    fn of(object: Object) -> Self {
        Self(Guarded::new(State { object, replica: None, queue: WaitQueue::default() }))
    }

    fn with<T>(&self, now: f64, visit: impl FnOnce(&mut FleetLimiter<'_>, Micros) -> T) -> PyResult<T> {
        let (now, mut state) = (micros("now", now)?, self.0.lock());
        let mut limiter = FleetLimiter::default();
        state.lend_to(&mut limiter);
        Ok(visit(&mut limiter, now))
    }
}

#[pymethods]
impl Shared {
    #[new]
    fn new(role: &str, options: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (options, dialect) = (&node(options)?, Dialect::Python);
        let object = match role {
            "budget" => settings::budget(options, dialect).map(|budget| Object::Budget(budget.into())),
            "breaker" => settings::breaker(options, dialect).map(|breaker| Object::Breaker(breaker.into())),
            "hedger" => settings::hedger(options, dialect).map(|hedger| Object::Hedger(hedger.into())),
            "pacer" => settings::pacer(options, dialect)
                .map(|(pacer, limits)| Object::Pacer(pacer.into(), limits.boxed())),
            _ => return Err(value_error("no such role")),
        };
        object.map(Self::of).map_err(policy_error)
    }

    #[staticmethod]
    fn benches(names: Vec<String>) -> PyResult<Vec<Self>> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        Bench::check_names(&names).map_err(option_error)?;
        Ok(names.into_iter().map(|name| Self::of(Object::Bench(Bench::new(name).into()))).collect())
    }

    /// `client` tells the fleet's client from every other.
    fn join_fleet(&self, client: u64, key: &str) {
        self.0.lock().replica = Some(Replica::new(host::digest(key, &client.to_le_bytes())).into());
    }

    /// For the child of a fork, in which the parent's calls neither wait nor fly.
    fn forget_calls(&self) {
        let mut state = self.0.lock();
        if let Object::Pacer(pacer, limits) = &mut state.object {
            pacer.forget_queue();
            limits.forget_flights();
        }
        if let Some(replica) = &mut state.replica {
            **replica = replica.forked();
        }
        let waiters = std::mem::take(&mut state.queue);
        drop(state);
        drop(waiters);
    }

    fn first_waiter(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        Some(self.0.lock().queue.first()?.clone_ref(py))
    }

    fn retry_after(&self, now: f64) -> PyResult<Option<f64>> {
        let now = micros("now", now)?;
        let wait = match &self.0.lock().object {
            Object::Budget(budget) => budget.retry_after(now),
            Object::Breaker(breaker) => breaker.retry_after(now),
            Object::Pacer(pacer, _) => pacer.retry_after(now),
            Object::Bench(bench) => bench.retry_after(now),
            Object::Hedger(_) => None,
        };
        Ok(wait.map(seconds))
    }

    /// A budget's tokens, a breaker's failures, or the calls that wait for a pacer.
    fn count(&self, now: f64) -> PyResult<u32> {
        let (now, state) = (micros("now", now)?, self.0.lock());
        Ok(match &state.object {
            Object::Budget(budget) => budget.tokens(now),
            Object::Breaker(breaker) => breaker.failures(),
            Object::Pacer(pacer, _) => pacer.waiting() + state.queue.waiting(),
            _ => 0,
        })
    }

    /// A pacer's interval, or a hedger's delay.
    fn interval(&self, now: f64) -> PyResult<Option<f64>> {
        self.with(now, |limiter, now| {
            let delay = limiter.local.hedger.as_ref().and_then(|hedger| hedger.delay());
            delay.or(limiter.local.pacer.as_ref().and_then(|pacer| pacer.interval(now))).map(seconds)
        })
    }

    pub fn state(&self) -> Option<&'static str> {
        if let Object::Breaker(breaker) = &self.0.lock().object { Some(breaker.state().name()) } else { None }
    }

    fn in_flight(&self, now: f64) -> PyResult<u32> {
        self.with(now, |limiter, now| limiter.in_flight(now))
    }

    fn usage(&self, now: f64) -> PyResult<Vec<(String, u64, f64, u64)>> {
        let row = |usage: limits::Usage| {
            (usage.name.text().unwrap_or_default().into(), usage.limit, seconds(usage.span), usage.used)
        };
        self.with(now, |limiter, now| limiter.usage(now).map(row).collect())
    }

    fn reset(&self) -> PyResult<()> {
        self.with(0.0, |limiter, _| limiter.reset())
    }

    fn is_idle(&self, now: f64) -> PyResult<bool> {
        self.with(now, |limiter, now| limiter.is_idle(now))
    }

    fn next_message(&self, now: f64) -> PyResult<Option<f64>> {
        self.with(now, |limiter, now| limiter.next_message(now).map(seconds))
    }

    fn message(&self, reset: bool, now: f64) -> PyResult<String> {
        let stamp = stamp(now)?;
        self.with(now, |limiter, _| limiter.message(reset, &stamp))
    }

    fn count_peers(&self, now: f64) -> PyResult<u32> {
        self.with(now, |limiter, now| limiter.count_peers(now))
    }

    fn set_peers(&self, count: u32) -> PyResult<()> {
        self.with(0.0, |limiter, _| limiter.set_peers(count))
    }

    fn postpone_message(&self, now: f64) -> PyResult<()> {
        self.with(now, |limiter, now| limiter.postpone_message(now))
    }

    fn absorb(&self, reply: &FleetReply, took: f64, now: f64) -> PyResult<()> {
        let took = micros("took", took)?;
        self.with(now, |limiter, now| limiter.absorb(&reply.0, took, now))
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Cost(pub limits::Cost);

#[pymethods]
impl Cost {
    /// `option` is used in the error.
    #[new]
    fn new(option: &str, amounts: &Bound<'_, PyAny>) -> PyResult<Self> {
        settings::cost(option, &node(amounts)?, Dialect::Python).map(Self).map_err(policy_error)
    }
}

#[pyfunction]
pub fn priority(value: f64) -> PyResult<i32> {
    settings::priority(value).map_err(option_error)
}
