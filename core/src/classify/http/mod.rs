//! What an HTTP reply says about calling again.

pub(crate) mod allowance;
#[cfg(feature = "json")]
mod body;
mod curl;
mod date;
mod headers;
#[cfg(feature = "json")]
mod signs;

use allowance::LimitHeaders;

use crate::classify::codes;
use crate::facts::{Code, Finding, KeyState};
use crate::outcome::{Failure, Kind};
use crate::text::{after, listed, split_once, take_while, whole};
use crate::time::{FOREVER, MINUTE, Micros, SECOND};
use headers::Headers;

/// Whether a request may be sent again after a lost reply: by its method, or because it carries an
/// `Idempotency-Key` header. A key helps only where the server honours it.
pub fn is_idempotent(method: &str, has_key: bool) -> bool {
    has_key || listed("GET HEAD OPTIONS TRACE PUT DELETE QUERY", method.as_bytes())
}

impl Finding {
    /// Judges a response that a function returned. `None` means that it is the function's answer, and otherwise it is
    /// a failure, whose request must not be repeated if this is true. `method` is empty if it is not known. A batch's
    /// item has no such answers, since nobody looks at a result before it is checkpointed.
    #[doc(hidden)]
    pub fn judge_returned(&self, method: &str, is_in_batch: bool) -> Option<bool> {
        let kind = self.failure?.kind;
        let may_have_run = self.doubt || kind == Kind::Unknown;
        (kind != Kind::Permanent || is_in_batch).then(|| may_have_run && !is_idempotent(method, false))
    }
}

/// What the status alone means. An unlisted status counts as the first of its hundred.
///
/// RFC 9110 says that a 421 may be sent again by any method, and RFC 8470 that a 425 was not processed. Cloudflare's
/// 521 and 523 never reached the origin, and 529 is an overload. No source says as much of a 503, which proxies also
/// send after they have forwarded the request. Hono and tower-http send a 408 when the handler is still at work. A
/// client that has cancelled reads no reply, so a 499 that arrives was cancelled by the server's side.
const fn kind_of(status: u16) -> Option<Kind> {
    Some(match status {
        0..400 => return None,
        402 => Kind::Quota,
        408 | 499 => Kind::Unknown,
        421 | 425 | 521 | 523 | 529 => Kind::Refused,
        429 => Kind::Throttled,
        400..=499 | 501 | 505 | 525 | 526 => Kind::Permanent,
        _ => Kind::Unknown,
    })
}

/// What an error body added.
#[derive(Clone, Copy, Debug, Default)]
struct Findings {
    kind: Option<Kind>,
    /// A wait in a field of its own.
    stated: Option<Micros>,
    /// A wait in the message.
    mentioned: Option<Micros>,
    /// It blames the key, the account or the model.
    rejected: bool,
    /// This target cannot serve the request, as when it is too long, and another may.
    unfit: bool,
    /// A content filter refused the request.
    filtered: bool,
    /// One of Google's daily quotas is spent.
    daily: bool,
    /// A receiver has begun work for the request's key, and cannot give its outcome.
    unsettled: bool,
    code: Option<Code>,
}

/// Reads a reply piece by piece: the status, then each header, then the body of a failure. It keeps no text but
/// the error's short name.
///
/// ```
/// use ritenta::{Kind, Reply, SECOND};
///
/// let mut reply = Reply::new(503);
/// reply.header(b"Retry-After", b"7");
/// let failure = reply.failure(0).unwrap();
/// assert_eq!((failure.kind, failure.retry_after), (Kind::Refused, Some(7 * SECOND)));
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Reply {
    status: u16,
    headers: Headers,
    findings: Findings,
    /// An SDK dropped the headers, so the local clock stands in for `Date`.
    headless: bool,
}

impl Reply {
    /// The most of a body that is worth reading. A longer one is ignored.
    pub const BODY_LIMIT: usize = 64 * 1024;
    /// The longest that a driver should spend reading a body.
    pub const BODY_TIMEOUT: Micros = SECOND;

    /// Starts on a reply with this status. Give 0 where it is not known, as for an error inside a stream: a
    /// status line or the body may then supply it.
    pub fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// The status, or 0 if nothing has given one.
    pub const fn status(&self) -> u16 {
        self.status
    }

    /// Reads one header. Names are matched in any case, and one that is unknown or malformed is ignored.
    pub fn header(&mut self, name: &[u8], value: &[u8]) {
        self.headers.read(name.trim_ascii(), value.trim_ascii());
    }

    /// Reads one raw line of the head, as libcurl delivers them. A status line starts a new reply, so that a
    /// redirect or a `100 Continue` leaves nothing behind.
    pub fn header_line(&mut self, line: &[u8]) {
        if let Some((_, rest)) = after(line, "HTTP/").and_then(|rest| split_once(rest, b' ')) {
            let status =
                whole(take_while(rest, u8::is_ascii_digit).0).and_then(|status| status.try_into().ok());
            *self = Self::new(status.unwrap_or(0));
        } else if let Some((name, value)) = split_once(line, b':') {
            self.header(name, value);
        }
    }

    /// Whether the body could change the verdict or name the error. If not, leave it unread.
    pub const fn wants_body(&self) -> bool {
        matches!(self.status, 0 | 400..)
    }

    /// Reads the whole body. One that is cut off, too long, too deep or malformed adds nothing.
    #[cfg(feature = "json")]
    pub fn body(&mut self, body: &[u8]) {
        if self.wants_body() && body.len() <= Self::BODY_LIMIT {
            self.findings = body::read(self, body).unwrap_or_default();
        }
    }

    /// [`failure`](Self::failure), with all else that the call machine wants to know of it.
    #[doc(hidden)]
    pub fn finding(&self, unix_now: Micros) -> Option<Finding> {
        let failure = self.failure(unix_now)?;
        let named = Finding { key_state: self.key_state(), code: self.findings.code, ..failure.into() };
        if self.headers.replayed {
            // The work ran once, and another target would run it again.
            return Some(Finding { doubt: true, ..named });
        }
        let (is_permanent, found) = (failure.kind == Kind::Permanent, self.findings);
        let is_unfit = is_permanent && (self.status == 413 || found.unfit);
        let blameless = is_permanent && found.filtered;
        let blames_target = self.status == 401 || found.rejected || self.headers.rejected;
        // A 403 or a 404 may be about one file or one user, so it is held against no target.
        let is_denied = matches!(self.status, 403 | 404) || matches!(self.headers.grpc_status, Some(5 | 7));
        let is_unexplained = is_permanent && is_denied && !blames_target && !blameless;
        Some(Finding {
            rejected: is_permanent && blames_target && !blameless && !is_unfit,
            failover: is_unfit || is_unexplained || (self.status == 402 && failure.kind == Kind::Quota),
            blameless,
            unavailable: self.status == 503,
            local: failure.kind == Kind::Throttled
                && self.headers.is_side_limit
                && self.headers.is_exhausted(),
            ..named
        })
    }

    /// A stored 5xx says only that the work failed somewhere, perhaps after its effect.
    const fn key_state(&self) -> Option<KeyState> {
        match (self.findings.unsettled, self.headers.replayed, self.status) {
            (true, ..) | (_, true, 500..) => Some(KeyState::Unsettled),
            (_, true, _) => Some(KeyState::Settled),
            _ => None,
        }
    }

    /// Says that the reply comes from an SDK's error, which may have kept none of its headers.
    #[cfg(feature = "host")]
    #[doc(hidden)]
    pub const fn kept_by_sdk(self) -> Self {
        Self { headless: true, ..self }
    }

    /// Says that a client has dropped both the headers and the body. A rate limit has then most likely named a wait
    /// that we cannot see, so a cautious one stands in for it.
    #[doc(hidden)]
    pub const fn without_headers(mut self) -> Self {
        if self.status == 429 {
            self.findings.mentioned = Some(2 * SECOND);
        }
        self
    }

    /// Says that one of Google's daily quotas is spent, where that is known from something other than the body.
    #[cfg(feature = "host")]
    pub(crate) const fn daily_quota(&mut self) {
        self.findings.kind = Some(Kind::Quota);
        self.findings.daily = true;
    }

    /// The limits that the headers report, which a pacer takes from a reply that succeeded.
    #[doc(hidden)]
    pub fn allowance(&self, unix_now: Micros) -> Option<LimitHeaders> {
        let is_current = !self.headers.is_cached && !self.headers.is_side_limit;
        Some(self.headers.allowance(unix_now))
            .filter(|allowance| is_current && *allowance != LimitHeaders::default())
    }

    /// The failure that this reply is, or `None` for a status below 400. `unix_now` is the wall clock in
    /// microseconds since 1970. It measures a date only when the reply has no `Date` header.
    pub fn failure(&self, unix_now: Micros) -> Option<Failure<'static>> {
        let asked = self.headers.asked(unix_now);
        let kind = self.kind(asked.or(self.findings.stated).is_some())?;
        let wait = if kind == Kind::Permanent { asked } else { self.wait(kind, asked, unix_now) };
        Some(Failure::new(kind).with_retry_after(wait.map(|wait| wait.min(FOREVER))))
    }

    fn kind(&self, has_wait: bool) -> Option<Kind> {
        let by_grpc = || codes::grpc(self.headers.grpc_status?.into(), has_wait);
        let by_status = kind_of(self.status).or_else(by_grpc)?;
        Some(match (self.findings.kind.or(self.headers.named).unwrap_or(by_status), self.status) {
            // A stored reply will be the same next time.
            _ if self.headers.replayed => Kind::Permanent,
            (Kind::Quota, _) => Kind::Quota,
            _ if self.headers.should_retry == Some(false) && !self.headers.is_ours => Kind::Permanent,
            _ if self.findings.kind == Some(Kind::Permanent) => Kind::Permanent,
            // GitHub's limits arrive as 403.
            (Kind::Permanent, 403) if has_wait || self.headers.is_exhausted() => Kind::Throttled,
            // With a wait, 409 is an idempotency key still in use and 413 is a passing condition.
            (Kind::Permanent, 409 | 413) if has_wait => Kind::Refused,
            (Kind::Permanent, _) if self.headers.should_retry == Some(true) => Kind::Refused,
            // A server that says when to come back has turned the request away.
            (Kind::Unknown, 503) if has_wait => Kind::Refused,
            (kind, _) => kind,
        })
    }

    fn wait(&self, kind: Kind, asked: Option<Micros>, unix_now: Micros) -> Option<Micros> {
        let wait = match (asked.max(self.findings.stated), self.findings.mentioned) {
            // Gemini rounds its field down to whole seconds, and its message has the fraction.
            (Some(stated), Some(exact)) if stated == exact - exact % SECOND => Some(exact),
            (stated, mentioned) => stated.or(mentioned),
        };
        let wait = wait.or_else(|| self.headers.reset(self.status == 429, unix_now));
        // For a daily quota Gemini may point at the next minute, though the quota lasts until midnight.
        let misleads = kind == Kind::Quota && self.findings.daily && wait.is_none_or(|wait| wait <= MINUTE);
        let present = self.headers.date(unix_now).or(self.headless.then_some(unix_now));
        present.filter(|_| misleads).map(date::until_pacific_midnight).or(wait)
    }
}
