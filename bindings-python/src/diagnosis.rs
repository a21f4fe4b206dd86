//! Judging errors and replies from the fields that Python pulls out of them.

use pyo3::prelude::*;
use ritenta::call;
use ritenta::host::diagnosis::{self, Clue};
use ritenta::host::python::{self, Facts};
use ritenta::{Domain, Failure, Kind};

use crate::convert::{micros, seconds, unix_now, variant};
use crate::guarded::Guarded;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Family(python::Family);

#[pymethods]
impl Family {
    #[new]
    fn new(classes: Vec<(String, String)>) -> Self {
        Self(python::Family::of(classes.iter().map(|(module, name)| (module.as_str(), name.as_str()))))
    }

    #[getter]
    fn domain(&self) -> Option<&'static str> {
        self.0.domain.map(Domain::name)
    }

    #[getter]
    fn invents_status(&self) -> bool {
        self.0.invents_status
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Reply(pub Guarded<ritenta::Reply>);

#[pymethods]
impl Reply {
    #[new]
    fn new(status: u16) -> Self {
        Self(Guarded::new(ritenta::Reply::new(status)))
    }

    fn header(&self, name: &[u8], value: &[u8]) {
        self.0.lock().header(name, value);
    }

    fn wants_body(&self) -> bool {
        self.0.lock().wants_body()
    }

    fn body(&self, body: &[u8]) {
        self.0.lock().body(body);
    }

    /// `None` if the reply is no failure.
    fn finding(&self) -> Option<Finding> {
        self.0.lock().finding(unix_now()).map(Finding)
    }
}

/// What an error or a failed reply shows, before the caller has a say.
#[pyclass(frozen, module = "ritenta._core")]
pub struct Finding(pub call::Finding);

#[pymethods]
impl Finding {
    #[new]
    fn new() -> Self {
        Self(call::Finding::default())
    }

    #[staticmethod]
    fn not_yet() -> Self {
        Self(Failure::new(Kind::Refused).into())
    }

    #[staticmethod]
    fn timed_out() -> Self {
        Self(Failure::new(Kind::Unknown).into())
    }

    /// The same, where an earlier request of the attempt may have been accepted.
    fn with_doubt(&self) -> Self {
        Self(call::Finding { doubt: true, ..self.0 })
    }

    fn is_transient(&self) -> bool {
        self.0.is_transient()
    }

    fn wants_choice(&self) -> bool {
        self.0.wants_choice()
    }

    /// The kind and the server's wait, or `None` if nothing was recognised.
    fn classification(&self) -> Option<(&'static str, Option<f64>)> {
        self.0.classification().map(|failure| (failure.kind.name(), failure.retry_after.map(seconds)))
    }
}

/// The clues of one chain of errors. Each method that learns more gives a new one.
#[pyclass(frozen, module = "ritenta._core")]
#[derive(Default)]
pub struct Diagnosis(diagnosis::Diagnosis);

impl Diagnosis {
    fn with(&self, clue: Option<Clue>) -> Self {
        let mut clues = self.0;
        clue.into_iter().for_each(|clue| clues.add(clue));
        Self(clues)
    }
}

#[pymethods]
impl Diagnosis {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn with_error(
        &self,
        family: &Family,
        code: &str,
        message: &str,
        raised_in: &str,
        retry_after: Option<f64>,
    ) -> Self {
        let retry_after = retry_after.and_then(|wait| micros("retry_after", wait).ok());
        self.with(family.0.clue(Facts { code, message, raised_in, retry_after }))
    }

    fn with_reply(&self, reply: &Finding) -> Self {
        self.with(Some(Clue::Replied(reply.0)))
    }

    fn finding(&self) -> Finding {
        Finding(self.0.finding())
    }
}

#[pyfunction]
pub fn check_kind(kind: &str) -> PyResult<()> {
    kind_named(kind).map(drop)
}

pub fn kind_named(kind: &str) -> PyResult<Kind> {
    variant("kind", kind, Kind::ALL, Kind::name)
}

#[pyfunction]
pub fn classify_code(domain: &str, code: &str) -> PyResult<Option<&'static str>> {
    Ok(variant("domain", domain, Domain::ALL, Domain::name)?.classify(code).map(Kind::name))
}

#[pyfunction]
pub fn is_idempotent(method: &str, has_key: bool) -> bool {
    ritenta::is_idempotent(method, has_key)
}
