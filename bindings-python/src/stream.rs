//! Following a stream, as an SDK's items or as bytes.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyString};
use ritenta::host::Dialect;
use ritenta::stream::{self, Handover, Head, ReadLimits, Signal, View};

use crate::convert::{micros, seconds, unix_now, variant};
use crate::diagnosis::Finding;
use crate::guarded::Guarded;
use crate::policy::Policy;

/// An item of a stream, or a part of one: a dictionary, or an object whose attributes are in snake case.
struct Item<'py>(Bound<'py, PyAny>);

impl<'py> Item<'py> {
    /// The dictionaries that hold its fields. Pydantic keeps those that a model does not declare apart. Reading
    /// these runs no property, and spares a missing field the cost of an exception.
    fn tables(&self) -> impl Iterator<Item = Bound<'py, PyDict>> {
        let py = self.0.py();
        let table = |name| self.0.getattr_opt(name).ok()??.cast_into::<PyDict>().ok();
        let own = self.0.cast::<PyDict>().ok().cloned();
        let names = [intern!(py, "__dict__"), intern!(py, "__pydantic_extra__")];
        let looked_up = if own.is_some() { 0 } else { names.len() };
        own.into_iter().chain(names.into_iter().take(looked_up).filter_map(table))
    }
}

impl View for Item<'_> {
    fn field(&self, name: &str) -> Option<Self> {
        let spellings = [name, &Dialect::Python.spell(name)];
        let value = self
            .tables()
            .find_map(|table| spellings.iter().find_map(|name| table.get_item(name).ok().flatten()))?;
        (!value.is_none()).then_some(Self(value))
    }

    fn text(&self) -> Option<String> {
        Some(self.0.cast::<PyString>().ok()?.to_string_lossy().into_owned())
    }

    fn items(&self) -> Option<Vec<Self>> {
        Some(self.0.cast::<PyList>().ok()?.iter().take(16).map(Self).collect())
    }

    fn names(&self) -> Vec<String> {
        self.tables().flat_map(|table| table.keys()).filter_map(|name| Self(name).text()).collect()
    }

    fn flag(&self) -> Option<bool> {
        Some(self.0.cast::<PyBool>().ok()?.is_true())
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Progress(Guarded<stream::Progress>);

#[pymethods]
impl Progress {
    #[new]
    fn new(check_end: bool) -> Self {
        Self(Guarded::new(stream::Progress::new(check_end)))
    }

    /// Reads one item, and says whether it is sound. The first that reports a failure is not.
    fn item(&self, item: Bound<'_, PyAny>, is_content: Option<bool>) -> bool {
        // Reading an item can run Python code, so it is done on a copy and with nothing locked.
        let mut progress = *self.0.lock();
        let signal = progress.item(&Item(item), is_content);
        *self.0.lock() = progress;
        signal != Signal::Error
    }

    fn is_committed(&self) -> bool {
        self.0.lock().is_committed()
    }

    /// Gives the name of the stream's `Ending`.
    fn finish(&self) -> &'static str {
        self.0.lock().finish().name()
    }

    /// The server's own words in an event that reports a failure.
    #[staticmethod]
    fn message_of(event: &[u8]) -> String {
        stream::message_of(event)
    }
}

#[pyclass(frozen, module = "ritenta._core")]
pub struct Scanner(Guarded<stream::Scanner>);

#[pymethods]
impl Scanner {
    #[new]
    fn new(content_type: &str, has_length: bool, is_encoded: bool, check_end: bool) -> Self {
        Self(Guarded::new(stream::Scanner::new(Head { content_type, has_length, is_encoded }, check_end)))
    }

    #[staticmethod]
    fn has_answer(status: u16) -> bool {
        stream::has_answer(status)
    }

    #[staticmethod]
    fn handover_at_headers(content_type: &str, has_length: bool, asks_for_stream: bool) -> &'static str {
        Head { content_type, has_length, is_encoded: false }.handover(asks_for_stream).name()
    }

    /// The seconds that one read may take, that all may take together, and that a stream may lie unread.
    #[staticmethod]
    fn read_limits(policy: &Policy, handover: &str, elapsed: f64) -> PyResult<(f64, f64, f64)> {
        let handover = variant("handover", handover, Handover::ALL, Handover::name)?;
        let ReadLimits { silence, total, unread } =
            ReadLimits::of(&policy.0, handover, micros("elapsed", elapsed)?);
        Ok((silence.map_or(f64::INFINITY, seconds), total.map_or(f64::INFINITY, seconds), seconds(unread)))
    }

    fn handover(&self) -> &'static str {
        self.0.lock().handover().name()
    }

    fn failure(&self) -> Option<Finding> {
        self.0.lock().failure(unix_now()).map(Finding)
    }

    /// This and `finish` say whether the stream is still sound.
    fn feed(&self, bytes: &[u8]) -> bool {
        self.0.lock().feed(bytes) != Signal::Error
    }

    fn finish(&self) -> bool {
        self.0.lock().finish() != Signal::Error
    }

    fn is_committed(&self) -> bool {
        self.0.lock().is_committed()
    }

    /// No SDK for Python reads on after it has reported an error.
    fn ending(&self) -> &'static str {
        self.0.lock().ending(false).name()
    }

    fn error_body(&self) -> Option<Vec<u8>> {
        self.0.lock().error_body()
    }
}
