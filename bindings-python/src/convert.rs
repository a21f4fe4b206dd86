//! Python's values and errors, to and from the core's.

use std::fmt::Display;
use std::time::{SystemTime, UNIX_EPOCH};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyMapping, PySequence, PyString};
use ritenta::host::Node;
use ritenta::{DocumentError, Kind, Micros, OptionError, Reason, Report, SECOND};

pyo3::import_exception!(ritenta._errors, PolicyError);

/// No option nests deeper than `classes.NAME.delays[0]`, and none has this many items. What lies beyond is cut
/// off, so that the core refuses a huge or circular value at once.
const MAX_DEPTH: u8 = 4;
const MAX_ITEMS: usize = 64;

pub const fn seconds(time: Micros) -> f64 {
    time as f64 / SECOND as f64
}

/// A duration or a reading of a clock. `name` is used in the error.
pub fn micros(name: &str, seconds: f64) -> PyResult<Micros> {
    if seconds >= 0.0 {
        Ok((seconds * SECOND as f64 + 0.5) as Micros)
    } else {
        Err(PyValueError::new_err(format!("{name} must be a number of seconds from zero up (got {seconds})")))
    }
}

pub fn unix_now() -> Micros {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as Micros)
}

pub fn policy_error(error: DocumentError) -> PyErr {
    PolicyError::new_err((error.to_string(), error.option().map(String::from)))
}

pub fn option_error(error: OptionError) -> PyErr {
    PolicyError::new_err((error.to_string(), error.option))
}

/// A report's reason, kind, attempts, time and server wait, and whether the call may have taken effect.
pub type ReportFields = (Option<&'static str>, Option<&'static str>, u32, f64, Option<f64>, bool);

pub fn report_fields(report: Report) -> ReportFields {
    (
        report.reason.map(Reason::name),
        report.kind.map(Kind::name),
        report.attempts,
        seconds(report.elapsed),
        report.retry_after.map(seconds),
        report.may_have_taken_effect,
    )
}

pub fn value_error(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// The variant of one of the core's enums, or an error that lists them all.
pub fn variant<T: Copy>(what: &str, given: &str, all: &[T], name: fn(T) -> &'static str) -> PyResult<T> {
    all.iter().copied().find(|each| name(*each) == given).ok_or_else(|| {
        let names: Vec<&str> = all.iter().copied().map(name).collect();
        value_error(format!("{what} must be one of {} (got {given:.40?})", names.join(", ")))
    })
}

pub fn node(value: &Bound<'_, PyAny>) -> PyResult<Node> {
    node_within(value, MAX_DEPTH)
}

fn node_within(value: &Bound<'_, PyAny>, depth: u8) -> PyResult<Node> {
    if value.is_none() {
        return Ok(Node::Null);
    }
    if let Ok(flag) = value.cast::<PyBool>() {
        return Ok(Node::Bool(flag.is_true()));
    }
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(Node::Text(text.to_string_lossy().into_owned()));
    }
    if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() {
        return Ok(Node::Number(value.extract().unwrap_or(f64::INFINITY)));
    }
    if let Some(depth) = depth.checked_sub(1) {
        if value.cast::<PyMapping>().is_ok() {
            let entries = value.try_iter()?.take(MAX_ITEMS).map(|key| {
                let key = key?;
                Ok((key.str()?.to_string_lossy().into_owned(), node_within(&value.get_item(key)?, depth)?))
            });
            return entries.collect::<PyResult<_>>().map(Node::Object);
        }
        if value.cast::<PySequence>().is_ok() && !value.is_instance_of::<PyBytes>() {
            let items = value.try_iter()?.take(MAX_ITEMS).map(|item| node_within(&item?, 0));
            return items.collect::<PyResult<_>>().map(Node::List);
        }
    }
    let number =
        if value.hasattr("total_seconds")? { value.call_method0("total_seconds")? } else { value.clone() };
    // The core takes no option as this text, so its refusal shows the type.
    Ok(number.extract().map_or(Node::Text(format!("<{}>", value.get_type().name()?)), Node::Number))
}
