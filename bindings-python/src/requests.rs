//! What a request shows: whether it may be repeated, whether it equals another, and which SDK sent it.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use ritenta::Reason;
use ritenta::classify::sdk::{LaterTries, Sender};
use ritenta::host::RequestDigest;

#[pyfunction]
pub fn is_idempotent(method: &str, has_key: bool) -> bool {
    ritenta::is_idempotent(method, has_key)
}

/// A number that is the same for equal requests. `body` gives its pieces.
#[pyfunction]
pub fn request_digest(
    method: &str,
    url: &str,
    headers: Vec<(PyBackedBytes, PyBackedBytes)>,
    body: &Bound<'_, PyAny>,
) -> PyResult<u128> {
    let mut digest = RequestDigest::new(method, url, headers.iter().map(|(name, value)| (&**name, &**value)));
    for piece in body.try_iter()? {
        digest.add(&piece?.extract::<PyBackedBytes>()?);
    }
    Ok(digest.finish())
}

/// Gives the name of the `Sender`.
#[pyfunction]
pub fn sender_of(count: &str, user_agent: &str, url: &str) -> &'static str {
    Sender::of(count, user_agent, url).name()
}

/// Gives the name of the `LaterTries`, if there is anything to remember.
#[pyfunction]
pub fn later_tries(reason: &str, is_guarded: bool) -> Option<&'static str> {
    LaterTries::after(Reason::from_name(reason)?, is_guarded).map(LaterTries::name)
}

#[pyfunction]
pub fn stops_try(later_tries: &str, sender: &str) -> bool {
    let both = LaterTries::from_name(later_tries).zip(Sender::from_name(sender));
    both.is_some_and(|(later_tries, sender)| later_tries.stops(sender))
}
