//! A run for callers who write their own loop, with its policy and its shared objects.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use ritenta::call::Finding;
use ritenta::limits::Objects as _;
use ritenta::limits::fleet::FleetLimiter;
use ritenta::{OutOfOrder, Outcome, Step, host};

use crate::call::Described;
use crate::convert::{ReportFields, micros, report_fields, seconds, unix_now, value_error};
use crate::guarded::Guarded;
use crate::objects::{Lender, Objects};
use crate::policy::Policy;
use crate::seed::random_seed;

/// A step's action, the attempt's number, its time, and the wait's source or the stop's reason.
type StepFields = (&'static str, u32, Option<f64>, Option<&'static str>);

#[pyclass(frozen, module = "ritenta._core")]
pub struct Run {
    policy: Py<Policy>,
    objects: Option<Py<Objects>>,
    run: Guarded<ritenta::Run>,
}

impl Run {
    fn step(
        &self,
        py: Python<'_>,
        step: impl Fn(&mut ritenta::Run, &ritenta::Policy, &mut FleetLimiter<'_>) -> Result<Step, OutOfOrder>,
    ) -> PyResult<StepFields> {
        let mut lender = Lender::new(self.objects.as_ref(), None);
        let given = lender.lend(0, |limiter| step(&mut self.run.lock(), &self.policy.get().0, limiter));
        lender.announce(py)?;
        Ok(match given.map_err(|_| PyRuntimeError::new_err(OutOfOrder::MESSAGE))? {
            Step::Attempt { number, timeout, .. } => ("attempt", number, timeout.map(seconds), None),
            Step::Wait { delay, source, .. } => ("wait", 0, Some(seconds(delay)), Some(source.name())),
            Step::Stop { reason, retry_after, .. } => {
                ("stop", 0, retry_after.map(seconds), Some(reason.name()))
            }
            Step::Done => ("done", 0, None, None),
        })
    }

    fn record(&self, py: Python<'_>, outcome: Outcome<'_>, now: f64) -> PyResult<StepFields> {
        let now = micros("now", now)?;
        self.step(py, |run, policy, limiter| run.record_limited(policy, limiter, outcome, now))
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(
        policy: Py<Policy>,
        objects: Option<Py<Objects>>,
        seed: Option<u64>,
        idempotent: bool,
    ) -> PyResult<Self> {
        let mut run = ritenta::Run::new(seed.map_or_else(random_seed, Ok)?);
        run.set_idempotent(idempotent);
        Ok(Self { policy, objects, run: Guarded::new(run) })
    }

    /// The run that a saved text holds, and its idempotency key.
    #[staticmethod]
    fn resume(
        policy: Py<Policy>,
        objects: Option<Py<Objects>>,
        text: &str,
        adopt: bool,
        now: f64,
        skipped: f64,
    ) -> PyResult<(Self, Option<String>)> {
        let open = if adopt { ritenta::Policy::adopt } else { ritenta::Policy::resume };
        let resumed =
            open(&policy.get().0, text, micros("now", now)?, wall_clock(skipped)?).map_err(value_error)?;
        Ok((Self { policy, objects, run: Guarded::new(resumed.run) }, resumed.key))
    }

    fn save(&self, key: &str, now: f64, skipped: f64) -> PyResult<String> {
        let now = micros("now", now)?;
        let saved = self.run.lock().save(&self.policy.get().0, Some(key), now, wall_clock(skipped)?);
        saved.map_err(value_error)
    }

    fn start_at(&self, now: f64) -> PyResult<()> {
        micros("now", now).map(|now| host::start_at(&mut self.run.lock(), now))
    }

    fn next(&self, py: Python<'_>, now: f64) -> PyResult<StepFields> {
        let now = micros("now", now)?;
        self.step(py, |run, policy, limiter| Ok(run.next_limited(policy, limiter, now)))
    }

    fn succeed(&self, py: Python<'_>, now: f64) -> PyResult<StepFields> {
        self.record(py, Outcome::Success, now)
    }

    fn cancel(&self, py: Python<'_>, now: f64) -> PyResult<StepFields> {
        self.record(py, Outcome::Cancelled, now)
    }

    fn fail(&self, py: Python<'_>, failure: Described, now: f64) -> PyResult<StepFields> {
        self.record(py, Outcome::Failure(Finding::default().summary(failure.choice()?)), now)
    }

    fn report(&self) -> ReportFields {
        report_fields(self.run.lock().report())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.objects)
    }
}

/// A run that is dropped half way gives back its token, its probe and its place.
impl Drop for Run {
    fn drop(&mut self) {
        Lender::new(self.objects.as_ref(), None).lend(0, |limiter| {
            // Nothing can read the run's clock here, and a cancellation is never out of order.
            let run = &mut self.run.lock();
            let now = host::last_reading(run);
            let _ = run.record_limited(&self.policy.get().0, limiter, Outcome::Cancelled, now);
        });
    }
}

/// The time since 1970, and the seconds that a test's clock has skipped.
fn wall_clock(skipped: f64) -> PyResult<ritenta::Micros> {
    Ok(unix_now().saturating_add(micros("now", skipped)?))
}
