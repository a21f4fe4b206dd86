//! The shared objects of a call, and lending them to the core.

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use ritenta::BreakerState;
use ritenta::call::{self, Guards};
use ritenta::limits::fleet::Fleets;

use crate::shared::{Bench, Breaker, Budget, Hedger, Pacer};

/// What an attempt on one target uses. A call with no targets has one lane, with no bench.
#[derive(FromPyObject)]
struct Lane {
    bench: Option<Py<Bench>>,
    breaker: Option<Py<Breaker>>,
    pacer: Option<Py<Pacer>>,
    /// It is called with the breaker's new state and the one before.
    on_change: Option<Py<PyAny>>,
    own_breaker: bool,
    shares_pacer: bool,
    /// The fleets of the bench, the breaker, the budget and the pacer.
    fleets: (u8, u8, u8, u8),
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Objects {
    budget: Option<Py<Budget>>,
    hedger: Option<Py<Hedger>>,
    lanes: Vec<Lane>,
}

#[pymethods]
impl Objects {
    #[new]
    const fn new(budget: Option<Py<Budget>>, hedger: Option<Py<Hedger>>, lanes: Vec<Lane>) -> Self {
        Self { budget, hedger, lanes }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.lanes.iter().try_for_each(|lane| visit.call(&lane.on_change))
    }
}

/// The objects during one step. It notes each change of a breaker, whose hook must wait until nothing is locked.
pub struct Lender<'a> {
    objects: Option<&'a Objects>,
    changes: Vec<(&'a Py<PyAny>, BreakerState, BreakerState)>,
}

impl<'a> Lender<'a> {
    pub fn new(objects: Option<&'a Py<Objects>>) -> Self {
        Self { objects: objects.map(Py::get), changes: Vec::new() }
    }

    pub fn announce(self, py: Python<'_>) -> PyResult<()> {
        for (hook, state, previous) in self.changes {
            hook.call1(py, (state.name(), previous.name()))?;
        }
        Ok(())
    }
}

impl call::Objects for Lender<'_> {
    fn targets(&self) -> usize {
        self.objects.map_or(0, |objects| objects.lanes.iter().filter(|lane| lane.bench.is_some()).count())
    }

    fn lend<T>(&mut self, target: usize, visit: impl FnOnce(&mut Guards<'_>) -> T) -> T {
        let Some((objects, lane)) = self.objects.and_then(|all| Some((all, all.lanes.get(target)?))) else {
            return visit(&mut Guards::default());
        };
        let mut budget = objects.budget.as_ref().map(|budget| budget.get().0.lock());
        let mut hedger = objects.hedger.as_ref().map(|hedger| hedger.get().0.lock());
        let mut bench = lane.bench.as_ref().map(|bench| bench.get().0.lock());
        let mut breaker = lane.breaker.as_ref().map(|breaker| breaker.get().0.lock());
        let mut paced = lane.pacer.as_ref().map(|pacer| pacer.get().0.lock());
        let (pacer, limits) = paced.as_deref_mut().map(|(pacer, limits)| (pacer, limits)).unzip();
        let before = breaker.as_ref().map(|breaker| breaker.state());

        let answer = visit(&mut Guards {
            budget: budget.as_deref_mut(),
            breaker: breaker.as_deref_mut(),
            pacer,
            limits,
            bench: bench.as_deref_mut(),
            hedger: hedger.as_deref_mut(),
            own_breaker: lane.own_breaker,
            shares_pacer: lane.shares_pacer,
            fleets: Fleets {
                bench: lane.fleets.0,
                breaker: lane.fleets.1,
                budget: lane.fleets.2,
                pacer: lane.fleets.3,
            },
        });
        if let (Some(hook), Some(breaker), Some(before)) = (&lane.on_change, breaker, before)
            && breaker.state() != before
        {
            self.changes.push((hook, breaker.state(), before));
        }
        answer
    }
}
