//! The call machine, with its policy and its shared objects. Each event is a method, and an action is a tuple that
//! starts with its name.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};
use ritenta::Micros;
use ritenta::call::{self, Action, Choice, Conclusion, Event, Idempotence};

use crate::convert::{ReportFields, micros, report_fields, seconds, unix_now, value_error};
use crate::diagnosis::{Finding, Reply, kind_named};
use crate::fleet::Answer;
use crate::guarded::Guarded;
use crate::objects::{Lender, Objects};
use crate::policy::Policy;
use crate::seed::random_seed;
use crate::shared::Cost;

struct State {
    call: call::Call,
    /// The last reading of the clock.
    now: Micros,
    seeded: bool,
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Call {
    policy: Py<Policy>,
    objects: Option<Py<Objects>>,
    state: Guarded<State>,
}

impl Call {
    fn step<T>(
        &self,
        py: Python<'_>,
        step: impl FnOnce(&mut State, &ritenta::Policy, &mut Lender<'_>) -> T,
    ) -> PyResult<T> {
        let mut lender = Lender::new(self.objects.as_ref());
        let answer = step(&mut self.state.lock(), &self.policy.get().0, &mut lender);
        lender.announce(py).map(|()| answer)
    }

    fn handle(&self, py: Python<'_>, event: Event<'_>, now: f64) -> PyResult<()> {
        let now = micros("now", now)?;
        self.step(py, |state, policy, objects| {
            state.now = now;
            state.call.handle(policy, objects, event, now);
        })
    }

    /// A call that never fails needs no seed.
    fn fail(&self, py: Python<'_>, event: Event<'_>, now: f64) -> PyResult<()> {
        if !self.state.lock().seeded {
            let seed = random_seed()?;
            let mut state = self.state.lock();
            state.call.set_seed(seed);
            state.seeded = true;
        }
        self.handle(py, event, now)
    }
}

#[pymethods]
impl Call {
    #[new]
    fn new(
        policy: Py<Policy>,
        objects: Option<Py<Objects>>,
        cost: Option<&Cost>,
        seed: Option<u64>,
        declared: Option<bool>,
        now: f64,
    ) -> PyResult<Self> {
        let now = micros("now", now)?;
        let mut call = call::Call::new(seed.unwrap_or(0), now);
        call.set_idempotence(Idempotence::of_function(declared, false));
        if let Some(cost) = cost {
            call.set_cost(cost.0);
        }
        Ok(Self { policy, objects, state: Guarded::new(State { call, now, seeded: seed.is_some() }) })
    }

    fn use_key(&self, declared: Option<bool>) {
        self.state.lock().call.set_idempotence(Idempotence::of_function(declared, true));
    }

    fn set_request(&self, declared: Option<bool>, method: &str, has_key: bool) {
        let by_method = ritenta::is_idempotent(method, false);
        self.state.lock().call.set_idempotence(Idempotence::of_request(declared, by_method, has_key));
    }

    fn note_unsafe_inner(&self, declared: Option<bool>) {
        self.state.lock().call.note_unsafe_inner(declared);
    }

    fn forbids_repeat(&self, key_outlives_call: bool) -> bool {
        self.state.lock().call.forbids_repeat(key_outlives_call)
    }

    fn is_new_work(&self) -> bool {
        self.state.lock().call.is_new_work()
    }

    fn set_nested(&self) {
        self.state.lock().call.set_nested(true);
    }

    fn poll<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let action = self.step(py, |state, policy, objects| state.call.poll(policy, objects))?;
        let question = || self.step(py, |state, policy, objects| state.call.question(policy, objects));
        match action {
            Action::Start { attempt, target, timeout } => {
                ("start", attempt, target, timeout.map(seconds)).into_pyobject(py)
            }
            Action::Abort { attempt } => ("abort", attempt).into_pyobject(py),
            Action::Notify { moment, wait } => {
                let (delay, source) = wait.map(|(delay, source)| (seconds(delay), source.name())).unzip();
                ("notify", moment.name(), delay, source).into_pyobject(py)
            }
            Action::Wake { target } => ("wake", target).into_pyobject(py),
            Action::Tell { fleet } => ("tell", fleet, question()?).into_pyobject(py),
            Action::Ask { fleet } => ("ask", fleet, question()?).into_pyobject(py),
            Action::Sleep { delay, line, .. } => ("sleep", seconds(delay), line).into_pyobject(py),
            Action::Await { timer } => ("await", timer.map(seconds)).into_pyobject(py),
            Action::Deliver { idle_timeout, .. } => ("deliver", idle_timeout.map(seconds)).into_pyobject(py),
            Action::Finish(Conclusion::Succeeded(_)) => ("finish", "succeeded").into_pyobject(py),
            Action::Finish(Conclusion::GaveUp) => ("finish", "gave-up").into_pyobject(py),
            Action::Finish(Conclusion::Raise) => ("finish", "raise").into_pyobject(py),
        }
    }

    /// A sleep or a timer is over, or another call has cut it short.
    fn slept(&self, py: Python<'_>, was_woken: bool, now: f64) -> PyResult<()> {
        self.handle(py, if was_woken { Event::Woken } else { Event::Slept }, now)
    }

    fn succeeded(&self, py: Python<'_>, attempt: u32, now: f64) -> PyResult<()> {
        self.handle(py, Event::Succeeded { attempt }, now)
    }

    fn content(&self, py: Python<'_>, attempt: u32, now: f64) -> PyResult<()> {
        self.handle(py, Event::Content { attempt }, now)
    }

    fn not_yet(&self, py: Python<'_>, attempt: u32, now: f64) -> PyResult<()> {
        self.fail(py, Event::NotYet { attempt }, now)
    }

    fn timed_out(&self, py: Python<'_>, attempt: u32, now: f64) -> PyResult<()> {
        self.fail(py, Event::TimedOut { attempt }, now)
    }

    fn failed(
        &self,
        py: Python<'_>,
        attempt: u32,
        finding: &Finding,
        choice: &str,
        now: f64,
    ) -> PyResult<()> {
        let choice = match choice {
            "transient" => Choice::Transient,
            "retry" => Choice::Retry,
            "stop" => Choice::Stop,
            "forbid" => Choice::Forbid,
            _ => return Err(value_error("no such choice")),
        };
        self.fail(py, Event::Failed { attempt, finding: finding.0, choice }, now)
    }

    fn failed_as(
        &self,
        py: Python<'_>,
        attempt: u32,
        finding: &Finding,
        described: Described,
        now: f64,
    ) -> PyResult<()> {
        self.fail(py, Event::Failed { attempt, finding: finding.0, choice: described.choice()? }, now)
    }

    fn settled(&self, py: Python<'_>, attempt: u32, cost: &Cost, now: f64) -> PyResult<()> {
        self.handle(py, Event::Settled { attempt, cost: cost.0 }, now)
    }

    fn reported(&self, py: Python<'_>, attempt: u32, reply: &Reply, now: f64) -> PyResult<()> {
        let allowance = reply.0.lock().allowance(unix_now());
        allowance.map_or(Ok(()), |allowance| self.handle(py, Event::Reported { attempt, allowance }, now))
    }

    fn answered(&self, py: Python<'_>, answer: Option<&Answer>, now: f64) -> PyResult<()> {
        self.handle(py, Event::Answered(answer.map(|answer| answer.0)), now)
    }

    fn cancelled(&self, py: Python<'_>, timed_out: bool, now: f64) -> PyResult<()> {
        self.handle(py, Event::Cancelled { timed_out }, now)
    }

    fn report(&self) -> ReportFields {
        report_fields(self.state.lock().call.report())
    }

    fn target(&self) -> Option<usize> {
        self.state.lock().call.target()
    }

    fn gave_up_retrying(&self) -> bool {
        self.state.lock().call.gave_up_retrying()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.objects)
    }
}

/// A call that is dropped half way, as with a response that nobody closes, gives back what it holds.
impl Drop for Call {
    fn drop(&mut self) {
        if self.objects.is_some() {
            let State { call, now, .. } = &mut *self.state.lock();
            let mut objects = Lender::new(self.objects.as_ref());
            call.handle(&self.policy.get().0, &mut objects, Event::Cancelled { timed_out: false }, *now);
        }
    }
}

/// A `ritenta.Failure`.
#[derive(FromPyObject)]
pub struct Described {
    kind: Option<String>,
    retry_after: Option<f64>,
    class_: Option<String>,
    failover: Option<bool>,
}

impl Described {
    pub fn choice(&self) -> PyResult<Choice<'_>> {
        Ok(Choice::Described {
            kind: self.kind.as_deref().map(kind_named).transpose()?,
            retry_after: self.retry_after.map(|wait| micros("retry_after", wait)).transpose()?,
            class: self.class_.as_deref(),
            failover: self.failover,
        })
    }
}
