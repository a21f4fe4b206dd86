//! The shared objects of a call, and lending them to the core.

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use ritenta::BreakerState;
use ritenta::limits::fleet::FleetLimiter;
use ritenta::limits::{self, Limiter, QueueKey};

use crate::convert::option_error;
use crate::shared::Shared;

/// What an attempt on one target uses. A call with no targets has one lane, with no bench.
#[derive(FromPyObject)]
struct Lane {
    bench: Option<Py<Shared>>,
    breaker: Option<Py<Shared>>,
    pacer: Option<Py<Shared>>,
    /// It is called with the breaker's new state and the one before.
    on_change: Option<Py<PyAny>>,
    own_breaker: bool,
    shares_pacer: bool,
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Objects {
    budget: Option<Py<Shared>>,
    hedger: Option<Py<Shared>>,
    lanes: Vec<Lane>,
}

#[pymethods]
impl Objects {
    #[new]
    const fn new(budget: Option<Py<Shared>>, hedger: Option<Py<Shared>>, lanes: Vec<Lane>) -> Self {
        Self { budget, hedger, lanes }
    }

    #[staticmethod]
    fn check_beside_targets(has_both_pacers: bool, has_both_breakers: bool) -> PyResult<()> {
        limits::LimitedCall::check_beside_targets(has_both_pacers, has_both_breakers).map_err(option_error)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.lanes.iter().try_for_each(|lane| visit.call(&lane.on_change))
    }
}

impl Objects {
    pub fn pacer_of(&self, target: usize) -> Option<&Shared> {
        self.lanes.get(target)?.pacer.as_ref().map(Py::get)
    }
}

/// The objects during one step. It notes each change of a breaker, whose hook must wait until nothing is locked.
pub struct Lender<'a> {
    objects: Option<&'a Objects>,
    /// Absent for a run, whose pacer keeps the queue for it.
    queue_key: Option<QueueKey>,
    changes: Vec<(&'a Py<PyAny>, BreakerState, BreakerState)>,
}

impl<'a> Lender<'a> {
    pub fn new(objects: Option<&'a Py<Objects>>, queue_key: Option<QueueKey>) -> Self {
        Self { objects: objects.map(Py::get), queue_key, changes: Vec::new() }
    }

    pub fn announce(self, py: Python<'_>) -> PyResult<()> {
        for (hook, state, previous) in self.changes {
            hook.call1(py, (state.name(), previous.name()))?;
        }
        Ok(())
    }
}

impl limits::Objects for Lender<'_> {
    fn targets(&self) -> usize {
        self.objects.map_or(0, |objects| objects.lanes.iter().filter(|lane| lane.bench.is_some()).count())
    }

    fn lend<T>(&mut self, target: usize, visit: impl FnOnce(&mut FleetLimiter<'_>) -> T) -> T {
        let Some((objects, lane)) = self.objects.and_then(|all| Some((all, all.lanes.get(target)?))) else {
            return visit(&mut FleetLimiter::default());
        };
        let all = [
            lane.pacer.as_ref(),
            lane.breaker.as_ref(),
            lane.bench.as_ref(),
            objects.budget.as_ref(),
            objects.hedger.as_ref(),
        ];
        let mut locked = all.map(|shared| shared.map(|shared| shared.get().0.lock()));
        let mut limiter = FleetLimiter::from(Limiter {
            own_breaker: lane.own_breaker,
            shares_pacer: lane.shares_pacer,
            position: locked[0].as_ref().zip(self.queue_key).map(|(pacer, key)| pacer.queue.position(key)),
            ..Limiter::default()
        });
        for state in locked.iter_mut().flatten() {
            state.lend_to(&mut limiter);
        }
        let state_of =
            |limiter: &FleetLimiter<'_>| limiter.local.breaker.as_ref().map(|breaker| breaker.state());
        let before = state_of(&limiter);
        let answer = visit(&mut limiter);
        if let (Some(hook), Some(state), Some(before)) = (&lane.on_change, state_of(&limiter), before)
            && state != before
        {
            self.changes.push((hook, state, before));
        }
        answer
    }
}
