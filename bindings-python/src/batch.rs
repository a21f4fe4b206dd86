//! The batch machine. An action is a tuple that starts with its name.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ritenta::Micros;
use ritenta::batch::{self, Action, Outcome};

use crate::call::Call;
use crate::convert::{micros, option_error, seconds};
use crate::guarded::Guarded;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Batch(Guarded<batch::Batch>);

impl Batch {
    pub fn max_pause(&self) -> Micros {
        self.0.lock().max_pause()
    }
}

#[pymethods]
impl Batch {
    #[classattr]
    const PRIORITY: i32 = batch::Batch::PRIORITY;

    #[classattr]
    const TOO_MANY_FAILURES: &'static str = batch::Batch::TOO_MANY_FAILURES;

    #[new]
    fn new(concurrency: Option<u64>, max_pause: Option<f64>, max_failures: Option<u64>) -> PyResult<Self> {
        let max_pause = max_pause.map(|pause| micros("max_pause", pause)).transpose()?;
        let batch = batch::Batch::new(concurrency, max_pause, max_failures).map_err(|mut error| {
            if error.option == "maxPause" {
                error.option = "max_pause";
            }
            option_error(error)
        });
        Ok(Self(Guarded::new(batch?)))
    }

    fn add(&self, is_finished: bool, failed_before: bool) -> bool {
        self.0.lock().add(is_finished, failed_before)
    }

    fn end_source(&self) {
        self.0.lock().end_source();
    }

    fn begin(&self, number: u64) {
        self.0.lock().begin(number);
    }

    fn hedge(&self, number: u64) -> u8 {
        self.0.lock().hedge(number) as u8
    }

    fn hold(&self, number: u64, call: &Call, now: f64) -> PyResult<()> {
        let (setback, now) = (call.setback(), micros("now", now)?);
        self.0.lock().hold(number, setback, now);
        Ok(())
    }

    fn finish(&self, number: u64, outcome: &str) {
        self.0.lock().finish(number, Outcome::from_name(outcome).unwrap_or(Outcome::Failed));
    }

    fn slept(&self, until: f64, now: f64) -> PyResult<()> {
        let (until, now) = (micros("until", until)?, micros("now", now)?);
        self.0.lock().slept(until, now);
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.0.lock().is_busy()
    }

    fn stop(&self) {
        self.0.lock().stop();
    }

    fn take(&self) -> bool {
        self.0.lock().take()
    }

    fn is_done(&self) -> bool {
        self.0.lock().is_done()
    }

    fn poll<'py>(&self, py: Python<'py>, now: f64) -> PyResult<Bound<'py, PyTuple>> {
        let now = micros("now", now)?;
        let action = self.0.lock().poll(now);
        match action {
            Action::Read => ("read",).into_pyobject(py),
            Action::Start(number) => ("start", number).into_pyobject(py),
            Action::Tell(number, verdict) => ("tell", number, verdict as u8).into_pyobject(py),
            Action::Announce(number, wait) => ("announce", number, seconds(wait)).into_pyobject(py),
            Action::Stop(number) => ("stop", number).into_pyobject(py),
            Action::TooManyFailures(number) => ("too-many-failures", number).into_pyobject(py),
            Action::Wait(timer) => ("wait", timer.map(seconds)).into_pyobject(py),
        }
    }
}
