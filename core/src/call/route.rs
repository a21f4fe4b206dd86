//! What a route answers its own client once a call to an upstream service has stopped.

use crate::facts::Finding;
use crate::json::Node;
use crate::outcome::Kind;
use crate::step::Reason;
use crate::time::{MILLISECOND, SECOND};

/// The status, a title for it, and the seconds for `Retry-After` if the time to come back is known.
///
/// `finding` is what the last error shows. `stop` has whichever of these are known: the report's `reason`, `kind`,
/// `retryAfter` (in milliseconds), `limit` and `span`, the `upstream` status, whether the last error says that it
/// `timedOut`, and whether the call `forbidsRepeat`.
pub fn answer(stop: &Node, finding: &Finding) -> (u16, &'static str, Option<u64>) {
    let reason = Reason::from_name(stop.get("reason").text());
    // A 402 whose body is no longer at hand looks like a spent quota, though the call read that it was a decline.
    let is_misread = |kind: &Kind| *kind == Kind::Quota && reason == Some(Reason::Permanent);
    let kind = finding
        .failure
        .map(|failure| failure.kind)
        .filter(|kind| !is_misread(kind))
        .or(Kind::from_name(stop.get("kind").text()));
    let wait = stop.get("retryAfter").scaled(MILLISECOND).or_else(|| finding.failure?.retry_after);
    let upstream = stop.get("upstream").whole();
    let shows_upstream = reason.is_some() || kind.is_some() || upstream.is_some();
    if finding.is_bug() || !shows_upstream {
        return (500, "This server failed.", None);
    }
    let is_own_limit = stop.get("span").scaled(1).is_some() || stop.get("limit").text() == "concurrency";
    let status = match (reason, kind, upstream) {
        // The cost is more than the limit ever allows, so a client must not come back with the same request.
        (Some(Reason::Permanent), ..) if is_own_limit => 413,
        _ if is_own_limit => 429,
        (Some(Reason::Quota), ..) | (_, Some(Kind::Throttled | Kind::Quota), _) => 429,
        (Some(Reason::Breaker), ..) | (_, _, Some(503 | 529)) => 503,
        (_, _, Some(504 | 524)) => 504,
        _ if stop.get("timedOut").is(true) => 504,
        // With no failure at all, it was the pacer that had no turn in time.
        (Some(Reason::Deadline | Reason::RetryAfter), None, _) if wait.is_some() => 429,
        _ if !stop.get("limit").text().is_empty() => 429,
        (Some(Reason::Budget), ..) | (_, Some(Kind::Refused), _) => 503,
        (Some(Reason::Deadline | Reason::Expired), _, None) => 504,
        _ => 502,
    };
    // Clients take 429 and 503 as a promise that nothing happened, and send the request again.
    let is_in_doubt = match stop.get("forbidsRepeat") {
        Node::Bool(forbids) => *forbids,
        _ => matches!(kind, None | Some(Kind::Unknown)),
    };
    let (status, wait) = match status {
        504 if is_in_doubt => (504, None),
        _ if is_in_doubt => (502, None),
        _ => (status, wait),
    };
    let title = match status {
        413 => "The request is larger than this server's own limit allows.",
        429 if is_own_limit => "This server's own limit has been reached.",
        429 => "The upstream service's limit has been reached.",
        503 => "The upstream service is unavailable.",
        504 => "The upstream service did not answer in time.",
        _ => "The upstream service failed.",
    };
    (status, title, wait.map(|wait| wait.div_ceil(SECOND)))
}
