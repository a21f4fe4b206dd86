//! The batch machine. An action is a tuple that starts with its name.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ritenta::WaitSource;
use ritenta::batch::{self, Action};

use crate::call::Call;
use crate::convert::{micros, option_error, seconds};
use crate::guarded::Guarded;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Batch(Guarded<batch::Batch>);

#[pymethods]
impl Batch {
    #[classattr]
    const PRIORITY: i32 = batch::Batch::PRIORITY;

    #[new]
    fn new(concurrency: Option<u64>, max_pause: Option<f64>) -> PyResult<Self> {
        let max_pause = max_pause.map(|pause| micros("max_pause", pause)).transpose()?;
        let batch = batch::Batch::new(concurrency, max_pause).map_err(|mut error| {
            if error.option == "maxPause" {
                error.option = "max_pause";
            }
            option_error(error)
        });
        Ok(Self(Guarded::new(batch?)))
    }

    #[staticmethod]
    fn rests_for(source: &str) -> bool {
        WaitSource::from_name(source).is_some_and(batch::Batch::rests_for)
    }

    fn add(&self, is_finished: bool, failed_before: bool) -> bool {
        self.0.lock().add(is_finished, failed_before)
    }

    fn end_source(&self) {
        self.0.lock().end_source();
    }

    fn rest(&self, number: u64, call: &Call, now: f64) -> PyResult<()> {
        let (setback, now) = (call.setback(), micros("now", now)?);
        self.0.lock().rest(number, setback, now);
        Ok(())
    }

    fn hold(&self, number: u64, call: &Call, now: f64) -> PyResult<()> {
        let (setback, now) = (call.setback(), micros("now", now)?);
        self.0.lock().hold(number, setback, now);
        Ok(())
    }

    fn wake(&self, number: u64) {
        self.0.lock().wake(number);
    }

    fn finish(&self, number: u64, has_succeeded: bool) {
        self.0.lock().finish(number, has_succeeded);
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
            Action::Tell(number, verdict) => ("tell", number, verdict.name()).into_pyobject(py),
            Action::Announce(number, wait) => ("announce", number, seconds(wait)).into_pyobject(py),
            Action::Stop(number) => ("stop", number).into_pyobject(py),
            Action::Wait(timer) => ("wait", timer.map(seconds)).into_pyobject(py),
        }
    }
}
