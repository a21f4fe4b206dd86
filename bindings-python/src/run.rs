//! A run, with its policy and its shared objects.
//!
//! A method that moves the run gives the wait that follows, or `None`; `step` has the rest. So a retry costs
//! two calls and builds no object but a float.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use ritenta::call::Choice;
use ritenta::{Micros, OutOfOrder, Outcome, Shared, Step, host};

use crate::convert::{micros, seconds, unix_now, value_error};
use crate::diagnosis::{Finding, kind_named};
use crate::guarded::Guarded;
use crate::policy::Policy;
use crate::seed::random_seed;
use crate::shared::{Breaker, Budget, Pacer};

type Seconds = Option<f64>;
type Name = Option<&'static str>;

/// The shared objects, and what to call with the breaker's new and old state when it changes.
#[derive(FromPyObject)]
pub struct Protection(Option<Py<Budget>>, Option<Py<Breaker>>, Option<Py<Pacer>>, Option<Py<PyAny>>);

struct State {
    run: ritenta::Run,
    /// The last answer.
    step: Option<Step>,
    seeded: bool,
}

impl State {
    fn seed(&mut self) -> PyResult<()> {
        if !self.seeded {
            self.run.set_seed(random_seed()?);
            self.seeded = true;
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Run {
    policy: Py<Policy>,
    protection: Option<Box<Protection>>,
    state: Guarded<State>,
    idempotent: bool,
}

impl Run {
    fn build(policy: Py<Policy>, protection: Option<Protection>, run: ritenta::Run, seeded: bool) -> Self {
        let state = Guarded::new(State { run, step: None, seeded });
        Self { policy, protection: protection.map(Box::new), state, idempotent: true }
    }

    /// Makes one call on the state machine. Gives its answer, and the breaker's state after and before.
    fn apply(
        &self,
        call: impl FnOnce(&mut ritenta::Run, &ritenta::Policy, &mut Shared<'_>) -> Result<Step, OutOfOrder>,
    ) -> Result<(Step, Name, Name), OutOfOrder> {
        let held = self.protection.as_deref();
        let mut budget = held.and_then(|held| held.0.as_ref()).map(|budget| budget.get().0.lock());
        let mut breaker = held.and_then(|held| held.1.as_ref()).map(|breaker| breaker.get().0.lock());
        let mut pacer = held.and_then(|held| held.2.as_ref()).map(|pacer| pacer.get().0.lock());
        let before = breaker.as_ref().map(|breaker| breaker.state().name());

        let mut shared = Shared::default();
        shared.budget = budget.as_deref_mut();
        shared.breaker = breaker.as_deref_mut();
        shared.pacer = pacer.as_deref_mut();
        let mut state = self.state.lock();
        let step = call(&mut state.run, &self.policy.get().0, &mut shared)?;
        state.step = Some(step);
        Ok((step, breaker.map(|breaker| breaker.state().name()), before))
    }

    fn drive(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut ritenta::Run, &ritenta::Policy, &mut Shared<'_>) -> Result<Step, OutOfOrder>,
    ) -> PyResult<Seconds> {
        let (step, after, before) =
            self.apply(call).map_err(|_| PyRuntimeError::new_err(OutOfOrder::MESSAGE))?;
        if let Some(Protection(.., Some(on_change))) = self.protection.as_deref()
            && after != before
        {
            on_change.call1(py, (after, before))?;
        }
        Ok(if let Step::Wait { delay, .. } = step { Some(seconds(delay)) } else { None })
    }

    fn weigh<'a>(&self, finding: &Finding, choice: Choice<'a>) -> ritenta::Failure<'a> {
        let failure = finding.0.summary(choice);
        if finding.0.doubt && !self.idempotent { failure.after_redirect() } else { failure }
    }

    fn record(&self, py: Python<'_>, outcome: Outcome<'_>, now: f64) -> PyResult<Seconds> {
        let now = micros("now", now)?;
        if matches!(outcome, Outcome::Failure(_)) {
            self.state.lock().seed()?;
        }
        self.drive(py, |run, policy, shared| run.record_with(policy, shared, outcome, now))
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(policy: Py<Policy>, protection: Option<Protection>, seed: Option<u64>, idempotent: bool) -> Self {
        let mut run = ritenta::Run::new(seed.unwrap_or(0));
        run.set_idempotent(idempotent);
        let mut built = Self::build(policy, protection, run, seed.is_some());
        built.idempotent = idempotent;
        built
    }

    /// The run that a saved text holds, and its idempotency key.
    #[staticmethod]
    fn resume(
        policy: Py<Policy>,
        protection: Option<Protection>,
        text: &str,
        now: f64,
    ) -> PyResult<(Self, Option<String>)> {
        let resumed = policy.get().0.resume(text, micros("now", now)?, unix_now()).map_err(value_error)?;
        Ok((Self::build(policy, protection, resumed.run, true), resumed.key))
    }

    fn save(&self, key: &str, now: f64) -> PyResult<String> {
        let now = micros("now", now)?;
        let mut state = self.state.lock();
        state.seed()?;
        state.run.save(&self.policy.get().0, Some(key), now, unix_now()).map_err(value_error)
    }

    fn start_at(&self, now: f64) -> PyResult<()> {
        micros("now", now).map(|now| host::start_at(&mut self.state.lock().run, now))
    }

    fn set_nested(&self) {
        self.state.lock().run.set_nested(true);
    }

    fn next(&self, py: Python<'_>, now: f64) -> PyResult<Seconds> {
        let now = micros("now", now)?;
        self.drive(py, |run, policy, shared| Ok(run.next_with(policy, shared, now)))
    }

    /// `next`, after a sleep that has finished.
    fn wake(&self, py: Python<'_>, now: f64) -> PyResult<Seconds> {
        let now = micros("now", now)?;
        self.drive(py, |run, policy, shared| {
            run.slept(now);
            Ok(run.next_with(policy, shared, now))
        })
    }

    fn succeed(&self, py: Python<'_>, now: f64) -> PyResult<Seconds> {
        self.record(py, Outcome::Success, now)
    }

    fn cancel(&self, py: Python<'_>, now: f64) -> PyResult<Seconds> {
        self.record(py, Outcome::Cancelled, now)
    }

    /// Records a failure. `retry` is the caller's choice, or `None` to leave it to the diagnosis.
    fn fail(&self, py: Python<'_>, finding: &Finding, retry: Option<bool>, now: f64) -> PyResult<Seconds> {
        let choice =
            retry.map_or(Choice::Transient, |retry| if retry { Choice::Retry } else { Choice::Stop });
        self.record(py, Outcome::Failure(self.weigh(finding, choice)), now)
    }

    /// Records a failure that the caller described.
    fn fail_as(
        &self,
        py: Python<'_>,
        finding: &Finding,
        kind: Option<&str>,
        retry_after: Seconds,
        class_: Option<&str>,
        now: f64,
    ) -> PyResult<Seconds> {
        let kind = kind.map(kind_named).transpose()?;
        let retry_after = retry_after.map(|wait| micros("retry_after", wait)).transpose()?;
        let failure = self.weigh(finding, Choice::Described { kind, retry_after, class: class_ });
        self.record(py, Outcome::Failure(failure), now)
    }

    /// Whether the last answer was a stop, or done.
    fn is_over(&self) -> bool {
        matches!(self.state.lock().step, Some(Step::Stop { .. } | Step::Done))
    }

    /// The last answer: its action, the attempt's number, its time, and the wait's source or the stop's reason.
    fn step(&self) -> (&'static str, u32, Seconds, Name) {
        match self.state.lock().step {
            Some(Step::Attempt { number, timeout, .. }) => ("attempt", number, timeout.map(seconds), None),
            Some(Step::Wait { delay, source, .. }) => ("wait", 0, Some(seconds(delay)), Some(source.name())),
            Some(Step::Stop { reason, retry_after, .. }) => {
                ("stop", 0, retry_after.map(seconds), Some(reason.name()))
            }
            Some(Step::Done) | None => ("done", 0, None, None),
        }
    }

    fn report(&self) -> (Name, Name, u32, f64, Seconds) {
        let ritenta::Report { reason, kind, attempts, elapsed, retry_after, .. } =
            self.state.lock().run.report();
        let names = (reason.map(|reason| reason.name()), kind.map(|kind| kind.name()));
        (names.0, names.1, attempts, seconds(elapsed), retry_after.map(seconds))
    }

    fn gave_up_retrying(&self) -> bool {
        use ritenta::Reason::{Cancelled, Permanent, Quota, Unsafe};
        !matches!(self.state.lock().run.report().reason, None | Some(Cancelled | Permanent | Quota | Unsafe))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.protection.as_ref().and_then(|held| held.3.as_ref()))
    }
}

/// A run that is dropped half way gives back its token, its probe and its place in line.
impl Drop for Run {
    fn drop(&mut self) {
        // Giving back reads no clock, and a cancellation is never out of order.
        const ANY_TIME: Micros = 0;
        if self.protection.is_some() {
            let _ = self
                .apply(|run, policy, shared| run.record_with(policy, shared, Outcome::Cancelled, ANY_TIME));
        }
    }
}
