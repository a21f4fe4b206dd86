//! HTTP replies, in the types of the `http` crate.

#[cfg(feature = "reqwest")]
mod middleware;
#[cfg(feature = "reqwest")]
mod peek;
#[cfg(feature = "reqwest")]
mod redirects;
#[cfg(feature = "reqwest")]
mod transport;

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::time::UNIX_EPOCH;

use http::{HeaderMap, StatusCode};
use ritenta::call::Finding;
use ritenta::{Micros, Reply};

use crate::{Attempt, clock};
#[cfg(feature = "reqwest")]
pub use middleware::RetryMiddleware;

/// A reply with an error status. Return it from the work, and its status, headers and body decide what follows.
#[derive(Clone, Debug)]
pub struct HttpError {
    status: StatusCode,
    finding: Finding,
}

impl HttpError {
    /// Fails for a status of 400 or above. The body tells a spent quota from a rate limit, and may be left empty.
    pub fn check(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Result<(), Self> {
        let mut reply = read_head(status, headers);
        reply.body(body);
        reply.finding(unix_now()).map_or(Ok(()), |finding| Err(Self { status, finding }))
    }

    /// [`check`](Self::check) for a response of reqwest. Use it in place of `error_for_status`, which drops the headers
    /// and the body, and with them the server's wait.
    #[cfg(feature = "reqwest")]
    pub async fn check_response(response: reqwest::Response) -> Result<reqwest::Response, Self> {
        if !read_head(response.status(), response.headers()).wants_body() {
            return Self::check(response.status(), response.headers(), &[]).map(|()| response);
        }
        let (response, body, _) = peek::peek(response, Reply::BODY_LIMIT).await;
        Self::check(response.status(), response.headers(), &body).map(|()| response)
    }

    /// The reply's status.
    pub const fn status(&self) -> StatusCode {
        self.status
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the server answered {}", self.status)
    }
}

impl Error for HttpError {}

impl Attempt {
    /// Shows the pacer the rate limits that a reply's headers report.
    pub fn report_limits(&self, headers: &HeaderMap) {
        if let Some(reported) = read_head(StatusCode::OK, headers).allowance(unix_now()) {
            self.note(crate::attempt::Note::Reported(reported));
        }
    }
}

fn read_head(status: StatusCode, headers: &HeaderMap) -> Reply {
    let mut reply = Reply::new(status.as_u16());
    for (name, value) in headers.iter() {
        reply.header(name.as_ref(), value.as_ref());
    }
    reply
}

fn unix_now() -> Micros {
    UNIX_EPOCH.elapsed().map_or(0, clock::micros)
}

pub(crate) fn as_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = transport::as_error(error) {
        return Some(error);
    }
    Some(error.downcast_ref::<HttpError>()?)
}

pub(crate) fn examine(error: &(dyn Error + 'static)) -> Option<Finding> {
    #[cfg(feature = "reqwest")]
    if let Some(finding) = transport::examine(error) {
        return Some(finding);
    }
    error.downcast_ref::<HttpError>().map(|error| error.finding)
}
