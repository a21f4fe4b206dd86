//! The error bodies of Gemini (both formats), OpenAI, Anthropic, Stripe, GitHub and Cloudflare. To add a
//! provider, add its names to the tables. Fields outrank the message, which is read only where they are silent.

use super::Findings;
use crate::json::Node;
use crate::outcome::Kind;
use crate::text::{after_each, contains, decimal, listed, take_while};
use crate::time::{MINUTE, Micros, SECOND, parse_duration};

const MAX_DEPTH: u8 = 32;
/// SDKs put a body into the `message` of another, sometimes twice over.
const MAX_WRAPPING: usize = 3;

/// Values of `code`, `type`, `reason` or `error_code` that mean an allowance is spent.
const SPENT: &str = "insufficient_quota credit_balance_exhausted organization_spend_limit_exceeded \
    project_spend_limit_exceeded api_key_spend_limit_exceeded organization_usage_limit_exceeded billing_not_active \
    billing_hard_limit_reached billing_error enforced_spend_limit_reached quota_exceeded payment_required \
    QUOTA_EXHAUSTED INSUFFICIENT_G1_CREDITS_BALANCE dailyLimitExceeded";

/// The same in a message.
const SPENT_PHRASES: [&str; 4] = ["per day", "spending cap", "credits are depleted", "daily limit"];

/// The status that goes with an error's name, for one that arrives inside a stream.
const STATUSES: [(u16, &str); 5] = [
    (429, "rate_limit_error rate_limit_exceeded too_many_requests slow_down RESOURCE_EXHAUSTED"),
    (503, "overloaded_error server_is_overloaded service_unavailable UNAVAILABLE"),
    (500, "api_error server_error INTERNAL"),
    (504, "timeout_error deadline_exceeded"),
    (
        400,
        "invalid_request* authentication* permission_* not_found* model_not_found INVALID_ARGUMENT failed_precondition",
    ),
];

/// `status` is filled in if it is 0.
pub(super) fn read(status: &mut u16, body: &[u8]) -> Option<Findings> {
    let mut document = parse(body)?;
    for _ in 0..MAX_WRAPPING {
        match parse(error_of(&document).get("message").text().as_bytes()) {
            Some(inner) if inner.first().get("error").is_object() => document = inner,
            _ => break,
        }
    }
    let error = error_of(&document);
    let message = error.get("message").text().as_bytes();
    let named = |list: &str| {
        let own = ["code", "type", "status"].into_iter().map(|field| error.get(field));
        let inner = details(error).flat_map(|detail| [detail.get("reason"), detail.get("error_code")]);
        own.chain(inner).any(|name| listed(list, name.text().as_bytes()))
    };
    if *status == 0 {
        let numbered =
            error.get("code").whole().filter(|code| (400..600).contains(code)).map(|code| code as u16);
        let by_name = STATUSES.iter().find(|(_, names)| named(names)).map(|(status, _)| *status);
        *status = numbered.or(named(SPENT).then_some(429)).or(by_name)?;
    }

    let mut findings =
        Findings { kind: None, stated: stated_wait(error), mentioned: mentioned_wait(message) };
    findings.kind = match *status {
        402 | 403 | 429 if named(SPENT) => Some(Kind::Quota),
        402 | 429 if is_spent(error, message) => Some(Kind::Quota),
        403 | 429 if contains(message, "secondary rate") => {
            findings.mentioned = findings.mentioned.or(Some(MINUTE));
            Some(Kind::Throttled)
        }
        403 if named("rateLimitExceeded userRateLimitExceeded RATE_LIMIT_EXCEEDED") => Some(Kind::Throttled),
        409 if named("idempotency_key_in_use") => Some(Kind::Refused),
        500.. if error.get("cloudflare_error").is(true) && error.get("retryable").is(false) => {
            Some(Kind::Permanent)
        }
        _ => None,
    };
    Some(findings)
}

/// An SDK's message may have words before the JSON.
fn parse(text: &[u8]) -> Option<Node> {
    Node::parse(take_while(text, |byte| !matches!(byte, b'{' | b'[')).1, MAX_DEPTH).ok()
}

/// Streaming calls wrap the body in an array, and SDKs often keep only what was under `error`.
fn error_of(document: &Node) -> &Node {
    let body = document.first();
    Some(body.get("error")).filter(|error| error.is_object()).unwrap_or(body)
}

/// Google has a list of details (`errors` in its older APIs), and Anthropic a single object.
fn details(error: &Node) -> impl Iterator<Item = &Node> {
    error.get("details").items().iter().chain(error.get("errors").items()).chain([error.get("details")])
}

fn is_spent(error: &Node, message: &[u8]) -> bool {
    let violations = || details(error).flat_map(|detail| detail.get("violations").items());
    let limits = || {
        let others = details(error).map(|detail| detail.get("metadata").get("quota_limit"));
        violations()
            .map(|violation| violation.get("quotaId"))
            .chain(others)
            .map(|name| name.text().as_bytes())
    };
    // A limit of zero shows only in the message, beside violations that look like any others.
    let zero = |rest: &[u8]| !matches!(rest, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]);
    if after_each(message, "limit: 0").any(zero)
        || violations().any(|each| each.get("quotaValue").text() == "0")
    {
        return true;
    }
    if limits().any(|name| !name.is_empty()) {
        return limits().any(|name| contains(name, "PerDay") || contains(name, "Daily"));
    }
    // OpenAI and Anthropic give each error a type, and would have named a spent allowance.
    error.get("type").text().is_empty() && SPENT_PHRASES.iter().any(|phrase| contains(message, phrase))
}

fn stated_wait(error: &Node) -> Option<Micros> {
    let google =
        details(error).filter_map(|detail| parse_duration(detail.get("retryDelay").text().as_bytes())).max();
    google.or(error.get("retry_after").scaled(SECOND))
}

fn mentioned_wait(message: &[u8]) -> Option<Micros> {
    let rest = after_each(message, "retry in ").chain(after_each(message, "try again in ")).next()?;
    let mut words = rest.split(u8::is_ascii_whitespace);
    let first = words.next()?.len();
    // "20 seconds" takes two words.
    let length = match decimal(rest.get(..first)?, 1) {
        Some(_) => first + 1 + words.next()?.len(),
        None => first,
    };
    let end = rest.get(..length)?.iter().rposition(u8::is_ascii_alphabetic)?;
    parse_duration(rest.get(..=end)?)
}
