//! The call machine, with its policy and its shared objects. Each event is a method, and an action is a tuple that
//! starts with its name.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit, intern};
use ritenta::Micros;
use ritenta::batch::Setback;
use ritenta::call::{Action, Choice, Conclusion, Event, Idempotence, Inside, Role, Verdict};
use ritenta::host::settings;
use ritenta::limits::{LimitedCall, QueueKey};

use crate::batch::Batch;
use crate::convert::{micros, option_error, seconds, unix_now};
use crate::diagnosis::{Finding, Reply, kind_named};
use crate::fleet::{FleetReply, stamp};
use crate::guarded::Guarded;
use crate::objects::{Lender, Objects};
use crate::policy::Policy;
use crate::seed::random_seed;
use crate::shared::Cost;
use crate::status::Status;

/// It numbers the calls, so that those of one priority take turns in the order that they began.
static CALLS: AtomicU64 = AtomicU64::new(0);

struct State {
    machine: LimitedCall,
    queue_key: QueueKey,
    /// The target in whose pacer's queue the call is.
    queue: Option<usize>,
    seeded: bool,
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Call {
    policy: Py<Policy>,
    objects: Option<Py<Objects>>,
    state: Guarded<State>,
}

impl Call {
    pub fn setback(&self) -> Setback {
        Setback::of(&self.state.lock().machine.call)
    }

    fn step<T>(
        &self,
        py: Python<'_>,
        step: impl FnOnce(&mut LimitedCall, &ritenta::Policy, &mut Lender<'_>) -> T,
    ) -> PyResult<T> {
        let mut state = self.state.lock();
        let mut lender = Lender::new(self.objects.as_ref(), Some(state.queue_key));
        let answer = step(&mut state.machine, &self.policy.get().0, &mut lender);
        drop(state);
        lender.announce(py).map(|()| answer)
    }

    fn handle(&self, py: Python<'_>, event: Event<'_>, now: f64) -> PyResult<()> {
        let now = micros("now", now)?;
        self.step(py, |machine, policy, objects| machine.handle(policy, objects, event, now))
    }

    /// Takes the call out of this target's queue, and gives what it had there to be woken by.
    fn leave(&self, target: usize) -> Option<Py<PyAny>> {
        let (state, pacer) = (&mut *self.state.lock(), self.objects.as_ref()?.get().pacer_of(target)?);
        let waiter = pacer.0.lock().queue.leave(state.queue_key)?;
        state.queue = None;
        Some(waiter)
    }

    fn export<'py>(&self, py: Python<'py>, action: Action) -> PyResult<Bound<'py, PyTuple>> {
        match action {
            Action::Start { attempt, target, timeout, is_new_work } => {
                (intern!(py, "start"), attempt, target, timeout.map(seconds), is_new_work).into_pyobject(py)
            }
            Action::Abort { attempt } => ("abort", attempt).into_pyobject(py),
            Action::Notify { moment, wait } => {
                let (delay, source) = wait.unzip();
                let delay = delay.filter(|delay| *delay < Micros::MAX).map(seconds);
                (intern!(py, "notify"), moment.name(), delay, source.map(|source| source.name()))
                    .into_pyobject(py)
            }
            Action::Wake { target } => {
                self.leave(target);
                let pacer = self.objects.as_ref().and_then(|objects| objects.get().pacer_of(target));
                let first = pacer.and_then(|pacer| Some(pacer.0.lock().queue.first()?.clone_ref(py)));
                ("wake", first).into_pyobject(py)
            }
            Action::Tell { target } => ("tell", target).into_pyobject(py),
            Action::Ask { target, role, within } => {
                ("ask", target, role as u8, within.map(seconds)).into_pyobject(py)
            }
            Action::Sleep { delay, source, queue } => {
                (intern!(py, "sleep"), seconds(delay), queue, source.name()).into_pyobject(py)
            }
            Action::Hold => ("hold",).into_pyobject(py),
            Action::Await { timer } => (intern!(py, "await"), timer.map(seconds)).into_pyobject(py),
            Action::Deliver { idle_timeout, .. } => ("deliver", idle_timeout.map(seconds)).into_pyobject(py),
            Action::Finish(conclusion) => {
                let ending = match conclusion {
                    Conclusion::Succeeded(_) => intern!(py, "succeeded"),
                    Conclusion::GaveUp => intern!(py, "gave-up"),
                    Conclusion::Raise => intern!(py, "raise"),
                };
                (intern!(py, "finish"), ending).into_pyobject(py)
            }
        }
    }

    /// A call that never fails needs no seed.
    fn fail(&self, py: Python<'_>, event: Event<'_>, now: f64) -> PyResult<()> {
        if !self.state.lock().seeded {
            let seed = random_seed()?;
            let mut state = self.state.lock();
            state.machine.call.set_seed(seed);
            state.seeded = true;
        }
        self.handle(py, event, now)
    }
}

#[pymethods]
impl Call {
    #[classattr]
    const SEND_A_KEY: &'static str = ritenta::call::Status::SEND_A_KEY;

    #[new]
    fn new(
        policy: Py<Policy>,
        objects: Option<Py<Objects>>,
        cost: Option<&Cost>,
        seed: Option<u64>,
        declared: Option<bool>,
        priority: i32,
        now: f64,
    ) -> PyResult<Self> {
        let mut machine = LimitedCall::new(seed.unwrap_or(0), micros("now", now)?);
        machine.call.set_idempotence(Idempotence::of_function(declared, false));
        machine.admission.priority = priority;
        if let Some(cost) = cost {
            machine.admission.cost = cost.0;
        }
        let queue_key = QueueKey::new(priority, CALLS.fetch_add(1, Ordering::Relaxed));
        let state = State { machine, queue_key, queue: None, seeded: seed.is_some() };
        Ok(Self { policy, objects, state: Guarded::new(state) })
    }

    /// Takes over the position and the cost of a call around this one, at the same pacer.
    fn inherit(&self, outer: &Self, is_first: bool, has_own_priority: bool) {
        let (outer_key, inheritance) = {
            let outer = outer.state.lock();
            (outer.queue_key, outer.machine.inheritance(is_first))
        };
        let State { machine, queue_key, .. } = &mut *self.state.lock();
        *queue_key = queue_key.inside(outer_key, has_own_priority);
        machine.admission.priority = queue_key.priority.0;
        machine.inherit(&inheritance);
    }

    /// Says whether the attempt held anything of the object with this role.
    fn hand_back(&self, py: Python<'_>, attempt: u32, role: u32, now: f64) -> PyResult<bool> {
        let (role, now) = (Role::from_number(role), micros("now", now)?);
        self.step(py, |machine, _, objects| {
            role.is_some_and(|role| machine.hand_back(objects, attempt, role, now))
        })
    }

    fn join_batch(&self, batch: &Batch) {
        self.state.lock().machine.call.join_batch(batch.max_pause());
    }

    fn released(&self, py: Python<'_>, verdict: u32, now: f64) -> PyResult<()> {
        self.handle(py, Event::Released(Verdict::from_number(verdict).unwrap_or(Verdict::GiveUp)), now)
    }

    /// Gives the refusal of a cost that leaves out a limit.
    fn unpriced(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.step(py, |machine, _, objects| machine.unpriced(objects).map(settings::unpriced))
    }

    /// Says whether the call is new to the queue and first in it. The queue may then have moved since the call was
    /// told to wait, while there was nobody in it to wake.
    fn join(&self, target: usize, waiter: Py<PyAny>) -> bool {
        let (state, mut waiter) = (&mut *self.state.lock(), Some(waiter));
        let pacer = self.objects.as_ref().and_then(|objects| objects.get().pacer_of(target));
        let (Some(pacer), key) = (pacer, state.queue_key) else { return false };
        state.queue = Some(target);
        let queue = &mut pacer.0.lock().queue;
        queue.join(key, || waiter.take().expect("a call joins once")) && queue.position(key).ahead == 0
    }

    fn use_key(&self, declared: Option<bool>) {
        self.state.lock().machine.call.set_idempotence(Idempotence::of_function(declared, true));
    }

    fn set_request(&self, declared: Option<bool>, method: &str, has_key: bool) {
        let by_method = ritenta::is_idempotent(method, false);
        self.state.lock().machine.call.set_idempotence(Idempotence::of_request(declared, by_method, has_key));
    }

    fn set_inside(
        &self,
        has_effect: bool,
        forbids_repeat: bool,
        has_doubtful_key: bool,
        declared: Option<bool>,
    ) {
        self.state
            .lock()
            .machine
            .call
            .set_inside(Inside { has_effect, forbids_repeat, has_doubtful_key }, declared);
    }

    fn inherit_doubt(&self) {
        self.state.lock().machine.call.inherit_doubt();
    }

    fn note_accepted(&self) {
        self.state.lock().machine.call.note_accepted();
    }

    fn withhold(&self, py: Python<'_>, now: f64) -> PyResult<()> {
        self.handle(py, Event::Withheld, now)
    }

    fn set_nested(&self) {
        self.state.lock().machine.call.set_nested(true);
    }

    /// Without a time, none has passed since the last event.
    #[pyo3(signature = (now=None))]
    fn poll<'py>(&self, py: Python<'py>, now: Option<f64>) -> PyResult<Bound<'py, PyTuple>> {
        let now = now.map(|now| micros("now", now)).transpose()?;
        let action = self.step(py, |machine, policy, objects| {
            let now = now.unwrap_or(machine.call.last_reading());
            machine.poll(policy, objects, now)
        })?;
        self.export(py, action)
    }

    fn pending_action<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let action = self.state.lock().machine.admission.next_action();
        action.map(|action| self.export(py, action)).transpose()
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

    fn not_yet(&self, py: Python<'_>, attempt: u32, described: Option<Described>, now: f64) -> PyResult<()> {
        let choice = described.as_ref().map_or(Ok(Choice::Absent), Described::choice)?;
        self.fail(py, Event::NotYet { attempt, choice }, now)
    }

    fn timed_out(&self, py: Python<'_>, attempt: u32, now: f64) -> PyResult<()> {
        self.fail(py, Event::TimedOut { attempt }, now)
    }

    /// The verdict is the name of a choice, or a `Failure`.
    fn failed(
        &self,
        py: Python<'_>,
        attempt: u32,
        finding: &Finding,
        verdict: &Bound<'_, PyAny>,
        now: f64,
    ) -> PyResult<()> {
        let described;
        let choice = match verdict.extract() {
            Ok("transient") => Choice::Transient,
            Ok("retry") => Choice::Retry,
            Ok("stop") => Choice::Stop,
            Ok("forbid") => Choice::Forbid,
            _ => {
                described = verdict.extract::<Described>()?;
                described.choice()?
            }
        };
        self.fail(py, Event::Failed { attempt, finding: finding.0, choice }, now)
    }

    fn settled(&self, py: Python<'_>, attempt: u32, cost: &Cost, now: f64) -> PyResult<()> {
        let now = micros("now", now)?;
        self.step(py, |machine, _, objects| machine.settle(objects, attempt, &cost.0, now))
    }

    fn reported(&self, py: Python<'_>, attempt: u32, reply: &Reply, now: f64) -> PyResult<()> {
        let Some(headers) = reply.0.lock().allowance(unix_now()) else { return Ok(()) };
        let now = micros("now", now)?;
        self.step(py, |machine, _, objects| machine.report_limits(objects, attempt, headers, now))
    }

    /// Gives nothing if the call no longer asks.
    fn question(&self, py: Python<'_>, now: f64) -> PyResult<Option<String>> {
        let stamp = stamp(now)?;
        self.step(py, |machine, _, objects| machine.question(objects, &stamp))
    }

    fn only_take(&self, py: Python<'_>, max_wait: f64) -> PyResult<()> {
        let max_wait = micros("max_wait", max_wait)?;
        self.step(py, |machine, _, objects| machine.only_take(objects, max_wait))?.map_err(option_error)
    }

    fn replied(&self, py: Python<'_>, reply: Option<&FleetReply>, now: f64) -> PyResult<()> {
        let now = micros("now", now)?;
        self.step(py, |machine, _, objects| machine.replied(objects, reply.map(|reply| &reply.0), now))
    }

    fn cancelled(&self, py: Python<'_>, timed_out: bool, now: f64) -> PyResult<()> {
        self.handle(py, Event::Cancelled { timed_out }, now)
    }

    fn status(&self) -> Status {
        Status(self.state.lock().machine.call.status())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.objects)
    }
}

/// A call that is dropped half way, as with a response that nobody closes, gives back what it holds.
impl Drop for Call {
    fn drop(&mut self) {
        if self.objects.is_some() {
            let queue = self.state.lock().queue;
            if let Some(target) = queue {
                self.leave(target);
            }
            let State { machine, queue_key, .. } = &mut *self.state.lock();
            let (mut objects, now) =
                (Lender::new(self.objects.as_ref(), Some(*queue_key)), machine.call.last_reading());
            machine.handle(&self.policy.get().0, &mut objects, Event::Cancelled { timed_out: false }, now);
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
