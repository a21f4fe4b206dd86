//! Judging errors and replies from the fields that Python pulls out of them.

use pyo3::prelude::*;
use pyo3::types::PyString;
use ritenta::call;
use ritenta::classify::diagnosis;
use ritenta::classify::protocols;
use ritenta::classify::python::{self, Facts};
use ritenta::{Domain, Failure, Kind};

use crate::convert::{micros, node, seconds, unix_now, variant};
use crate::guarded::Guarded;

/// What the type of an exception shows.
#[pyclass(frozen, module = "ritenta._core")]
pub struct Family {
    core: python::Family,
    #[pyo3(get)]
    protocol: Option<Py<PyString>>,
    #[pyo3(get)]
    invents_status: bool,
    #[pyo3(get)]
    is_builtin: bool,
    #[pyo3(get)]
    is_group: bool,
}

#[pymethods]
impl Family {
    #[new]
    fn new(py: Python<'_>, classes: Vec<(String, String)>) -> Self {
        let core = python::Family::of(classes.iter().map(|(module, name)| (module.as_str(), name.as_str())));
        Self {
            core,
            protocol: core.protocol.map(|protocol| PyString::intern(py, protocol.name()).unbind()),
            invents_status: core.invents_status,
            is_builtin: classes.first().is_some_and(|(module, _)| module == "builtins"),
            is_group: classes.iter().any(|(_, name)| name == "BaseExceptionGroup"),
        }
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

    fn kept_by_sdk(&self) {
        let mut reply = self.0.lock();
        *reply = reply.kept_by_sdk();
    }

    /// `None` if the reply is no failure.
    fn finding(&self) -> Option<Finding> {
        self.0.lock().finding(unix_now()).map(Finding)
    }

    /// The same for a gRPC status, whose trailers were read as the headers.
    fn grpc_finding(&self, code: u64, details: &[u8]) -> Option<Finding> {
        protocols::grpc(*self.0.lock(), code, details, unix_now()).map(Finding)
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

    /// What an event of a stream that reports a failure amounts to, given as JSON.
    #[staticmethod]
    fn reported(event: &[u8]) -> Self {
        Self(ritenta::stream::reported_failure(event, unix_now()))
    }

    /// The same, where an earlier request of the attempt may have been accepted.
    fn with_doubt(&self) -> Self {
        Self(call::Finding { doubt: true, ..self.0 })
    }

    fn judge_returned(&self, method: &str, is_in_batch: bool) -> Option<bool> {
        self.0.judge_returned(method, is_in_batch)
    }

    /// The status, the title and the seconds of `Retry-After` that a route answers with, after this failure.
    fn answer(&self, stop: &Bound<'_, PyAny>) -> PyResult<(u16, &'static str, Option<u64>)> {
        Ok(call::route::answer(&node(stop)?, &self.0))
    }

    fn is_transient(&self) -> bool {
        self.0.is_transient()
    }

    fn wants_choice(&self) -> bool {
        self.0.wants_choice()
    }

    /// The kind, the server's wait and whether to fail over, or `None` if nothing was recognised.
    fn classification(&self) -> Option<(&'static str, Option<f64>, bool)> {
        self.0
            .classification()
            .map(|failure| (failure.kind.name(), failure.retry_after.map(seconds), self.0.failover))
    }
}

/// The clues of one chain of errors.
#[pyclass(frozen, module = "ritenta._core")]
pub struct Diagnosis(Guarded<diagnosis::Diagnosis>);

#[pymethods]
impl Diagnosis {
    #[new]
    fn new() -> Self {
        Self(Guarded::new(diagnosis::Diagnosis::default()))
    }

    fn add_error(
        &self,
        family: &Family,
        code: &str,
        message: &Bound<'_, PyString>,
        raised_in: &str,
        wait: Option<f64>,
    ) {
        let message = &message.to_string_lossy();
        let wait = wait.and_then(|wait| micros("retry_after", wait).ok());
        family.core.add_to(&mut self.0.lock(), Facts { code, message, raised_in }, wait);
    }

    fn add_reply(&self, reply: &Finding) {
        self.0.lock().add_reply(reply.0);
    }

    fn add_group(&self, members: Vec<PyRef<'_, Finding>>) {
        self.0.lock().add_group(&members.iter().map(|member| member.0).collect::<Vec<_>>());
    }

    fn add_handled(&self, handled: &Finding) {
        self.0.lock().add_handled(handled.0);
    }

    fn add_replaced(&self, replaced: &Finding) {
        self.0.lock().add_replaced(replaced.0);
    }

    fn add_method(&self, method: &str) {
        self.0.lock().add_method(method);
    }

    fn add_doubt(&self) {
        self.0.lock().add_doubt();
    }

    fn add_keyed_try(&self) {
        self.0.lock().add_keyed_try();
    }

    fn finding(&self) -> Finding {
        Finding(self.0.lock().finding())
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
