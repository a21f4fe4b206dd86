//! Building and reading a policy.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use ritenta::PolicyOption;
use ritenta::host::{self, Dialect, Node, Shape, settings};

use crate::convert::{micros, node, policy_error, seconds, value_error};
use crate::seed::random_seed;

type Seconds = Option<f64>;

#[pyclass(frozen, module = "ritenta._core")]
pub struct Policy(pub ritenta::Policy);

#[pymethods]
impl Policy {
    /// `others` are the binding's own options, offered when a key is unknown.
    #[staticmethod]
    fn from_options(options: &Bound<'_, PyAny>, others: &str) -> PyResult<Self> {
        let others: Vec<&str> = others.split_whitespace().collect();
        settings::policy(&node(options)?, Dialect::Python, &others).map(Self).map_err(policy_error)
    }

    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        ritenta::Policy::from_json(text).map(Self).map_err(policy_error)
    }

    #[staticmethod]
    fn covering(outage: &Bound<'_, PyAny>, options: &Bound<'_, PyAny>) -> PyResult<Self> {
        settings::covering(&node(outage)?, &node(options)?, Dialect::Python).map(Self).map_err(policy_error)
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn replace(&self, options: &Bound<'_, PyAny>, others: &str) -> PyResult<Self> {
        let others: Vec<&str> = others.split_whitespace().collect();
        settings::replace(&self.0, &node(options)?, Dialect::Python, &others).map(Self).map_err(policy_error)
    }

    fn options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        options_in(py, &host::parse(&self.0.to_json()).map_err(policy_error)?)
    }

    fn capped(&self, max_attempts: Option<u32>, max_wait: Seconds) -> PyResult<Self> {
        let max_wait = max_wait.map(|wait| micros("max_wait", wait)).transpose()?;
        Ok(Self(host::capped(&self.0, max_attempts, max_wait)))
    }

    fn one_attempt(&self) -> Self {
        Self(host::one_attempt(&self.0))
    }

    fn schedule(&self, seed: Option<u64>, limit: Option<usize>) -> PyResult<Vec<f64>> {
        let waits =
            host::schedule(&self.0, seed.map_or_else(random_seed, Ok)?, limit).map_err(value_error)?;
        Ok(waits.into_iter().map(seconds).collect())
    }

    fn bounds(&self) -> (Option<u32>, Seconds, Seconds, Seconds) {
        let ritenta::Bounds { attempts, min_wait, max_wait, max_elapsed, .. } = self.0.bounds();
        (attempts, min_wait.map(seconds), max_wait.map(seconds), max_elapsed.map(seconds))
    }

    fn fingerprint(&self) -> u64 {
        host::fingerprint(&self.0)
    }

    fn first_timeout(&self) -> Seconds {
        self.0.first_timeout().map(seconds)
    }
}

/// The options of a policy document, as Python spells them and with durations in seconds.
fn options_in<'py>(py: Python<'py>, document: &Node) -> PyResult<Bound<'py, PyDict>> {
    let time = |value| settings::duration("", value, Dialect::Json).map(seconds).map_err(policy_error);
    let options = PyDict::new(py);
    let Node::Object(fields) = document else { return Ok(options) };
    for (name, given) in fields {
        let shape = PolicyOption::from_name(name).map(|option| host::row(option).shape);
        let value = match (given, shape) {
            (Node::Text(_), Some(Shape::Wait | Shape::Limit)) => time(given)?.into_bound_py_any(py)?,
            (Node::Text(text), _) => text.into_bound_py_any(py)?,
            (Node::Number(count), Some(Shape::Attempts)) => (*count as u64).into_bound_py_any(py)?,
            (Node::Number(number), _) => number.into_bound_py_any(py)?,
            (Node::List(waits), _) => {
                waits.iter().map(time).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?
            }
            (Node::Object(classes), _) => {
                let named = PyDict::new(py);
                for (name, class) in classes {
                    named.set_item(name, options_in(py, class)?)?;
                }
                named.into_any()
            }
            _ => continue,
        };
        options.set_item(Dialect::Python.spell(name), value)?;
    }
    Ok(options)
}

/// A duration in any of its forms, as seconds. `name` is used in the error.
#[pyfunction]
pub fn duration(name: &str, value: &Bound<'_, PyAny>) -> PyResult<f64> {
    settings::duration(name, &node(value)?, Dialect::Python).map(seconds).map_err(policy_error)
}
