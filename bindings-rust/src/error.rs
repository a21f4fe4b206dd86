//! What a call that stopped gives its caller.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use ritenta::{Kind, Reason};

use crate::verdict::as_error;

/// The state of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Why the call stopped, if it has.
    pub reason: Option<Reason>,
    /// The kind of the last failure.
    pub kind: Option<Kind>,
    /// The attempts made so far.
    pub attempts: u32,
    /// The time since the call started.
    pub elapsed: Duration,
    /// When to come back, if the server or a shared object said.
    pub retry_after: Option<Duration>,
    /// The name of the last attempt's target.
    pub target: Option<Arc<str>>,
    /// The name of the pacer's limit that makes the call wait, or that refused it.
    pub limit: Option<Arc<str>>,
}

impl Report {
    pub(crate) fn new(report: ritenta::Report, target: Option<Arc<str>>, limit: Option<&str>) -> Self {
        Self {
            reason: report.reason,
            kind: report.kind,
            attempts: report.attempts,
            elapsed: Duration::from_micros(report.elapsed),
            retry_after: report.retry_after.map(Duration::from_micros),
            target,
            limit: limit.map(Arc::from),
        }
    }
}

/// A call stopped without a result. It holds the report, and the last error that the work returned.
#[derive(Debug)]
pub struct Error<E> {
    report: Report,
    last: Option<E>,
    /// The source, if the last attempt timed out. An earlier refusal would wrongly prove that nothing happened.
    timeout: Option<io::Error>,
}

impl<E> Error<E> {
    pub(crate) fn new(report: Report, last: Option<E>, timed_out: bool) -> Self {
        Self { report, last, timeout: timed_out.then(|| io::ErrorKind::TimedOut.into()) }
    }

    /// Why the call stopped, and when to come back.
    pub const fn report(&self) -> &Report {
        &self.report
    }

    /// Whether the last attempt ran out of time. [`last`](Self::last) is then an earlier attempt's error.
    pub const fn timed_out(&self) -> bool {
        self.timeout.is_some()
    }

    /// The last error. There is none if no attempt was made, if all timed out, or if `until` turned a result down.
    pub const fn last(&self) -> Option<&E> {
        self.last.as_ref()
    }

    /// Takes the [`last`](Self::last) error.
    pub fn into_last(self) -> Option<E> {
        self.last
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { reason, attempts, .. } = self.report;
        write!(out, "the run stopped ({})", reason.map_or("", Reason::name))?;
        match (&self.last, self.timed_out()) {
            (Some(last), true) => {
                write!(out, ": attempt {attempts} timed out, after an earlier error: {last}")
            }
            (None, true) => write!(out, ": attempt {attempts} timed out"),
            (Some(last), false) => write!(out, " at attempt {attempts}: {last}"),
            (None, false) if attempts == 0 => write!(out, " before its first attempt"),
            (None, false) => write!(out, ": until turned down the result of attempt {attempts}"),
        }
    }
}

impl<E: fmt::Display + fmt::Debug + 'static> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.timeout {
            Some(timeout) => Some(timeout),
            None => as_error(self.last.as_ref()?),
        }
    }
}
