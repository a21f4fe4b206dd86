//! What an error shows by itself, and what the caller's `on` says of it.

use std::any::Any;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use ritenta::call::{Choice, Code, Finding};
use ritenta::{Domain, Failure, Kind};

use crate::clock;

/// A chain of sources can be a circle.
const MOST_SOURCES: usize = 16;

/// What [`on`](crate::Retry::on) says of an error. The default leaves the decision to what the error shows.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// It stands in for what the error shows.
    pub(crate) found: Option<Finding>,
    choice: Choice<'static>,
}

impl Default for Verdict {
    fn default() -> Self {
        Self { found: None, choice: Choice::Absent }
    }
}

/// For [`on`](crate::Retry::on): retries only the errors that are known to be temporary.
pub fn transient<E>(_: &E) -> Verdict {
    Verdict::default().only_if_transient()
}

impl Verdict {
    /// Judges an error by the first in its chain of sources that is known. An `io::Error` and a boxed error are
    /// judged so without being asked. Use this for a type of your own that wraps them.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        Self { found: Some(examine(error)), ..Self::default() }
    }

    /// Judges a code of a database or a transport, such as `"40001"` of [`Domain::Postgres`].
    pub fn of_code(domain: Domain, code: &str) -> Self {
        Self {
            found: Some(
                by_code(domain, code)
                    .unwrap_or(Finding { code: Code::of(code.as_bytes()), ..Finding::default() }),
            ),
            ..Self::default()
        }
    }

    /// Retries the error only if it is known to be temporary.
    #[must_use]
    pub const fn only_if_transient(self) -> Self {
        Self { choice: Choice::Transient, ..self }
    }

    /// Retries the error, no sooner than the server asked.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        self.describe(None, Some(wait), None)
    }

    /// Says that this target cannot serve this request, so that the call moves on to another and blames nobody.
    #[must_use]
    pub fn failover(self) -> Self {
        let mut verdict = self.describe(None, None, None);
        if let Choice::Described { failover, .. } = &mut verdict.choice {
            *failover = Some(true);
        }
        verdict
    }

    /// Retries the error under one of the policy's classes.
    #[must_use]
    pub fn class(self, class: &'static str) -> Self {
        self.describe(None, None, Some(class))
    }

    fn describe(
        self,
        new_kind: Option<Kind>,
        wait: Option<Duration>,
        new_class: Option<&'static str>,
    ) -> Self {
        let (kind, retry_after, class, failover) = match self.choice {
            Choice::Described { kind, retry_after, class, failover } => (kind, retry_after, class, failover),
            _ => (None, None, None, None),
        };
        let retry_after = wait.map(clock::micros).or(retry_after);
        Self {
            choice: Choice::Described {
                kind: new_kind.or(kind),
                retry_after,
                class: new_class.or(class),
                failover,
            },
            ..self
        }
    }

    pub(crate) fn finding(&self, error: &dyn Any) -> Finding {
        self.found.or_else(|| as_error(error).map(examine)).unwrap_or_default()
    }

    pub(crate) const fn choice(&self) -> Choice<'static> {
        self.choice
    }
}

/// Whether to retry. `true` does not make it safe to repeat work that is not idempotent.
impl From<bool> for Verdict {
    fn from(retries: bool) -> Self {
        Self { found: None, choice: if retries { Choice::Retry } else { Choice::Stop } }
    }
}

/// A failure of this kind, whatever the error shows.
impl From<Kind> for Verdict {
    fn from(kind: Kind) -> Self {
        Self::default().describe(Some(kind), None, None)
    }
}

/// The work's error can be of any type, so the types that are known here are picked out by name.
pub(crate) fn as_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    if let Some(boxed) = error.downcast_ref::<Box<dyn Error + Send + Sync>>() {
        return Some(&**boxed);
    }
    if let Some(boxed) = error.downcast_ref::<Box<dyn Error>>() {
        return Some(&**boxed);
    }
    #[cfg(feature = "http")]
    if let Some(error) = crate::http::as_error(error) {
        return Some(error);
    }
    Some(error.downcast_ref::<io::Error>()?)
}

fn examine(error: &(dyn Error + 'static)) -> Finding {
    let known = |error: &(dyn Error + 'static)| {
        #[cfg(feature = "http")]
        if let Some(finding) = crate::http::examine(error) {
            return Some(finding);
        }
        of_system(error)
    };
    chain(error).find_map(known).unwrap_or_default()
}

/// What an `io::Error` shows.
pub(crate) fn of_system(error: &(dyn Error + 'static)) -> Option<Finding> {
    by_code(Domain::System, system_name(error.downcast_ref()?)?)
}

/// An error and its sources. An `io::Error` leaves the error that it wraps out of its own sources.
pub(crate) fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    let next = |error: &&'a (dyn Error + 'static)| match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), next).take(MOST_SOURCES)
}

fn by_code(domain: Domain, code: &str) -> Option<Finding> {
    domain.classify(code).map(|kind| Finding { code: Code::of(code.as_bytes()), ..Failure::new(kind).into() })
}

/// The name by which the core's table knows this error.
fn system_name(error: &io::Error) -> Option<&'static str> {
    Some(match error.kind() {
        ErrorKind::ConnectionRefused => "ECONNREFUSED",
        ErrorKind::AddrInUse => "EADDRINUSE",
        ErrorKind::AddrNotAvailable => "EADDRNOTAVAIL",
        ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof | ErrorKind::NotConnected => "ECONNRESET",
        ErrorKind::ConnectionAborted => "ECONNABORTED",
        ErrorKind::BrokenPipe => "EPIPE",
        ErrorKind::TimedOut => "ETIMEDOUT",
        ErrorKind::NetworkDown => "ENETDOWN",
        ErrorKind::NetworkUnreachable => "ENETUNREACH",
        ErrorKind::HostUnreachable => "EHOSTUNREACH",
        // The standard library has no kind for a failure of `getaddrinfo`.
        _ if error.to_string().starts_with("failed to lookup address information") => "EAI_AGAIN",
        _ => return None,
    })
}
