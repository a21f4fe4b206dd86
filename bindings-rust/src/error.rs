//! What a call that stopped gives its caller.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use ritenta::call::{Call, Status};
use ritenta::{Kind, OptionError, Reason};

use crate::verdict::as_error;

/// The state of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Why the call stopped, if it has.
    pub reason: Option<Reason>,
    /// The kind of the last failure. It is unknown if a call that has a key, or is not idempotent, stopped in doubt.
    pub kind: Option<Kind>,
    /// Whether some attempt may have been carried out, and nothing has settled that since.
    pub may_have_taken_effect: bool,
    /// The service's or the system's short name for the last error, such as `API_KEY_INVALID` or `ECONNRESET`.
    pub code: Option<Arc<str>>,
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
    /// The length of that limit, which tells a spent day from a spent minute.
    pub span: Option<Duration>,
}

impl Report {
    pub(crate) fn new(status: &Status, target: Option<Arc<str>>) -> Self {
        let report = status.report;
        Self {
            reason: report.reason,
            kind: report.kind,
            may_have_taken_effect: report.may_have_taken_effect,
            code: status.code.map(|code| code.text().into()),
            attempts: report.attempts,
            elapsed: Duration::from_micros(report.elapsed),
            retry_after: report.retry_after.map(Duration::from_micros),
            target,
            limit: status.limit.text().map(Arc::from),
            span: status.limit.span().map(Duration::from_micros),
        }
    }
}

/// A call stopped without a result. It holds the report, and the last error that the work returned.
#[derive(Debug)]
pub struct Error<E> {
    report: Box<Report>,
    /// Why the call stopped, in words.
    explanation: String,
    last: Option<E>,
    /// The source, if the last attempt timed out. An earlier refusal would wrongly prove that nothing happened.
    timeout: Option<io::Error>,
}

impl<E> Error<E> {
    pub(crate) fn new(report: Report, explanation: String, last: Option<E>, timed_out: bool) -> Self {
        Self {
            report: Box::new(report),
            explanation,
            last,
            timeout: timed_out.then(|| io::ErrorKind::TimedOut.into()),
        }
    }

    /// For a call whose options are refused before it begins.
    pub(crate) fn of_option(error: OptionError) -> Self {
        let report = Report::new(&Call::new(0, 0).status(), None);
        Self::new(Report { reason: Some(Reason::Permanent), ..report }, error.to_string(), None, false)
    }

    #[cfg(feature = "reqwest")]
    pub(crate) fn map<F>(self, change: impl FnOnce(E) -> F) -> Error<F> {
        let Self { report, explanation, last, timeout } = self;
        Error { report, explanation, last: last.map(change), timeout }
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
        out.write_str(&self.explanation)?;
        match (&self.last, self.timed_out()) {
            (Some(last), true) => write!(out, ". Its last attempt timed out, after an earlier error: {last}"),
            (None, true) => write!(out, ". Its last attempt timed out"),
            (Some(last), false) => write!(out, ". Its last error: {last}"),
            (None, false) if self.report.attempts == 0 => Ok(()),
            (None, false) => write!(out, ". Its last result was turned down by until"),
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
