//! A call's state at its last event.

use pyo3::prelude::*;
use ritenta::{Kind, Reason};

use crate::convert::seconds;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Status(pub ritenta::call::Status);

#[pymethods]
impl Status {
    #[getter]
    fn reason(&self) -> Option<&'static str> {
        self.0.report.reason.map(Reason::name)
    }

    #[getter]
    fn kind(&self) -> Option<&'static str> {
        self.0.report.kind.map(Kind::name)
    }

    #[getter]
    const fn attempts(&self) -> u32 {
        self.0.report.attempts
    }

    #[getter]
    fn elapsed(&self) -> f64 {
        seconds(self.0.report.elapsed)
    }

    #[getter]
    fn retry_after(&self) -> Option<f64> {
        self.0.report.retry_after.map(seconds)
    }

    #[getter]
    const fn may_have_taken_effect(&self) -> bool {
        self.0.report.may_have_taken_effect
    }

    #[getter]
    const fn target(&self) -> Option<usize> {
        self.0.target
    }

    #[getter]
    fn code(&self) -> Option<&str> {
        self.0.code.as_ref().map(|code| code.text())
    }

    #[getter]
    fn limit(&self) -> Option<&str> {
        self.0.limit.text()
    }

    #[getter]
    fn span(&self) -> Option<f64> {
        self.0.limit.span().map(seconds)
    }

    #[getter]
    const fn repeat(&self) -> &'static str {
        self.0.repeat.name()
    }

    #[getter]
    const fn gave_up_retrying(&self) -> bool {
        self.0.gave_up_retrying
    }

    /// Why the call stopped, in words.
    fn explanation(&self) -> String {
        self.0.to_string()
    }
}
