//! What an error body adds to its status. To add a provider, add its names to the tables. Fields outrank the
//! message, which is read only where they are silent.

use alloc::string::ToString;

use super::{Findings, Reply};
use crate::classify::codes;
use crate::json::Node;
use crate::outcome::Kind;
use crate::text::{after, after_each, contains, decimal, listed, take_while, whole};
use crate::time::{MINUTE, Micros, SECOND, parse_duration};

const MAX_DEPTH: u8 = 32;
/// SDKs put a body into the `message` of another, sometimes twice over.
const MAX_WRAPPING: usize = 3;

/// Names that mean an allowance is spent. 1113 is Z.ai's empty balance.
const SPENT: &str = "insufficient_quota credit_balance_exhausted organization_spend_limit_exceeded \
    project_spend_limit_exceeded api_key_spend_limit_exceeded organization_usage_limit_exceeded billing_not_active \
    billing_hard_limit_reached billing_error enforced_spend_limit_reached quota_exceeded payment_required \
    usage_limit_reached exceeded_current_quota_error QUOTA_EXHAUSTED INSUFFICIENT_G1_CREDITS_BALANCE \
    dailyLimitExceeded 1113";
/// The same in the message of an error that has no type.
const SPENT_PHRASES: &[&str] = &[
    "per day",
    "per-day",
    "per month",
    "spending cap",
    "credits are depleted",
    "daily limit",
    "daily quota",
    "monthly quota",
];
/// An empty account, in the message of a 402 or a 429 of any type.
const EMPTY_PHRASES: &[&str] = &["insufficient balance", "insufficient credits", "credit balance is too low"];
/// The same in a 400. Any shop may speak of a balance there, so these are whole openings of Anthropic's messages.
const EMPTY_OPENINGS: &[&str] = &["Your credit balance is too low", "You have reached your specified"];

/// Names with which a 503 says that the request was turned away before any work.
const OVERLOADED: &str = "overloaded_error server_is_overloaded engine_overloaded service_unavailable* slow_down \
    MODEL_CAPACITY_EXHAUSTED idempotency_store_unavailable";
/// The same in a message. Google's `UNAVAILABLE` alone is not enough: `google/rpc/code.proto` warns that it is
/// not always safe to retry.
const OVERLOADED_PHRASES: &[&str] = &["overloaded", "high demand"];

/// Names and messages with which a 400 blames the key, the account or the model.
const REJECTED: &str = "API_KEY_* invalid_api_key model_not_found model_decommissioned";
const REJECTED_PHRASES: &[&str] =
    &["API key not valid", "API key expired", "Incorrect API key", "location is not supported"];

/// The status that goes with an error's name, for one that arrives inside a stream. The first row that has one
/// of the error's names decides.
const STATUSES: &[(u16, &str)] = &[
    (429, SPENT),
    (429, "rate_limit* too_many_requests slow_down RESOURCE_EXHAUSTED"),
    (503, OVERLOADED),
    (503, "UNAVAILABLE provider_overloaded provider_unavailable"),
    (500, "api_error server_error internal INTERNAL_* internal_server_error"),
    (504, "timeout timeout_error deadline_exceeded vector_store_timeout"),
    (401, "authentication* UNAUTHENTICATED invalid_api_key"),
    (403, "permission_*"),
    (404, "not_found* model_not_found"),
    (400, "invalid_* failed_precondition request_too_large context_length_exceeded content_policy_violation"),
];

/// Reads the body into the reply, whose status is filled in if it is 0.
pub(super) fn read(reply: &mut Reply, body: &[u8]) -> Option<Findings> {
    let Some(mut document) = parse(body) else { return from_xml(body) };
    for _ in 0..MAX_WRAPPING {
        match parse(Error::of(&document).message()) {
            Some(inner) if inner.first().get("error").is_object() => document = inner,
            _ => break,
        }
    }
    let error = Error::of(&document);
    if reply.status == 0 {
        reply.status = error.status()?;
    }
    // OpenRouter passes its limit's headers on inside the body.
    if let Node::Object(headers) = error.0.get("metadata").get("headers") {
        headers.iter().for_each(|(name, value)| reply.header(name.as_bytes(), value.text().as_bytes()));
    }
    let stated = error.stated_wait();
    if let Some(moment) = error.0.get("resets_at").whole().filter(|_| stated.is_none()) {
        reply.header(b"retry-after", moment.to_string().as_bytes());
    }

    let is_secondary_limit = matches!(reply.status, 403 | 429) && error.says(&["secondary rate"]);
    Some(Findings {
        kind: error.kind(reply.status),
        stated,
        // GitHub asks for at least a minute where it gives no wait.
        mentioned: mentioned_wait(error.message()).or(is_secondary_limit.then_some(MINUTE)),
        rejected: error.is_named(REJECTED)
            || error.says(REJECTED_PHRASES)
            || error.names().any(codes::is_aws_rejection),
        daily: error.has_daily_limit() && !error.has_limit_of_zero(),
    })
}

/// An SDK's message may have words before the JSON.
fn parse(text: &[u8]) -> Option<Node> {
    Node::parse(take_while(text, |byte| !matches!(byte, b'{' | b'[')).1, MAX_DEPTH).ok()
}

/// S3 and the query protocol of AWS name their error in XML.
fn from_xml(body: &[u8]) -> Option<Findings> {
    let name = take_while(after_each(body, "<Code>").next()?, |byte| *byte != b'<').0;
    Some(Findings { kind: codes::aws(name), rejected: codes::is_aws_rejection(name), ..Findings::default() })
}

/// The object of a body that describes the error.
#[derive(Clone, Copy)]
struct Error<'a>(&'a Node);

impl<'a> Error<'a> {
    /// Gemini's streaming calls put it last in an array, OpenAI's `response.failed` puts it in the response, and
    /// SDKs often keep only what was under `error`.
    fn of(document: &'a Node) -> Self {
        let body = document.items().last().unwrap_or(document);
        let holders = [body, body.get("response"), body.get("choices").first()];
        Self(
            holders
                .into_iter()
                .map(|holder| holder.get("error"))
                .find(|error| error.is_object())
                .unwrap_or(body),
        )
    }

    /// AWS has both spellings, Hugging Face and xAI have only text as their `error`, and RFC 9457 has `detail`.
    fn message(self) -> &'a [u8] {
        let texts = ["message", "Message", "error", "detail"].map(|field| self.0.get(field).text());
        texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default().as_bytes()
    }

    /// Google has a list of details (`errors` in its older APIs), and Anthropic a single object.
    fn details(self) -> impl Iterator<Item = &'a Node> {
        let details = self.0.get("details");
        details.items().iter().chain(self.0.get("errors").items()).chain([details])
    }

    fn names(self) -> impl Iterator<Item = &'a [u8]> {
        let own = ["code", "type", "status", "__type", "Code"].map(|field| self.0.get(field));
        let inner = self.details().flat_map(|detail| [detail.get("reason"), detail.get("error_code")]);
        let all = own.into_iter().chain([self.0.get("metadata").get("error_type")]).chain(inner);
        all.map(|name| name.text().as_bytes())
    }

    fn is_named(self, list: &str) -> bool {
        self.names().any(|name| listed(list, name))
    }

    fn says(self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| contains(self.message(), phrase))
    }

    fn status(self) -> Option<u16> {
        let number = |field: &Node| field.whole().or_else(|| whole(field.text().as_bytes()));
        let numbered = number(self.0.get("code")).filter(|code| (400..600).contains(code));
        let by_name = || STATUSES.iter().find(|(_, names)| self.is_named(names)).map(|(status, _)| *status);
        numbered.map(|code| code as u16).or_else(by_name)
    }

    fn kind(self, status: u16) -> Option<Kind> {
        let opens_with = |opening: &&str| after(self.message(), opening).is_some();
        Some(match status {
            400 if self.is_named("billing_*") || EMPTY_OPENINGS.iter().any(opens_with) => Kind::Quota,
            402 | 403 | 429 if self.is_named(SPENT) => Kind::Quota,
            413 | 429 if self.is_over_whole_limit() => Kind::Permanent,
            402 | 429 if self.is_spent() => Kind::Quota,
            403 if self.says(&["secondary rate"]) => Kind::Throttled,
            403 if self.is_named("rateLimitExceeded userRateLimitExceeded RATE_LIMIT_EXCEEDED") => {
                Kind::Throttled
            }
            409 if self.is_named("idempotency_key_in_use ABORTED") => Kind::Refused,
            500.. if self.0.get("cloudflare_error").is(true) && self.0.get("retryable").is(false) => {
                Kind::Permanent
            }
            503 if self.is_named(OVERLOADED) || self.says(OVERLOADED_PHRASES) => Kind::Refused,
            _ => return self.names().find_map(codes::aws),
        })
    }

    /// OpenAI and Groq say "Limit 30000, Requested 30601" of a request that no wait will let through.
    fn is_over_whole_limit(self) -> bool {
        let number = |word| {
            after_each(self.message(), word).find_map(|rest| whole(take_while(rest, u8::is_ascii_digit).0))
        };
        number("Limit ").zip(number("Requested ")).is_some_and(|(limit, requested)| requested > limit)
    }

    fn violations(self) -> impl Iterator<Item = &'a Node> {
        self.details().flat_map(|detail| detail.get("violations").items())
    }

    /// A field of Google's `QuotaFailure`, and its twin in `ErrorInfo`.
    fn of_limits(self, field: &'static str, twin: &'static str) -> impl Iterator<Item = &'a str> {
        let twins = self.details().map(move |detail| detail.get("metadata").get(twin));
        self.violations().map(move |violation| violation.get(field)).chain(twins).map(Node::text)
    }

    fn has_daily_limit(self) -> bool {
        let is_daily = |name: &str| contains(name.as_bytes(), "PerDay") || contains(name.as_bytes(), "Daily");
        self.of_limits("quotaId", "quota_limit").any(is_daily)
    }

    /// Gemini often shows it only in the message, beside violations that look like any others.
    fn has_limit_of_zero(self) -> bool {
        let ends = |rest: &[u8]| !matches!(rest, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]);
        after_each(self.message(), "limit: 0").any(ends)
            || self.of_limits("quotaValue", "quota_limit_value").any(|value| value == "0")
    }

    fn is_spent(self) -> bool {
        if self.has_limit_of_zero() || self.says(EMPTY_PHRASES) {
            return true;
        }
        if self.of_limits("quotaId", "quota_limit").any(|name| !name.is_empty()) {
            return self.has_daily_limit();
        }
        // OpenAI and Anthropic give each error a type, and would have named a spent allowance.
        self.0.get("type").text().is_empty() && self.says(SPENT_PHRASES)
    }

    fn stated_wait(self) -> Option<Micros> {
        let delays =
            |detail: &'a Node| [detail.get("retryDelay"), detail.get("metadata").get("quotaResetDelay")];
        let google =
            self.details().flat_map(delays).filter_map(|delay| parse_duration(delay.text().as_bytes()));
        let in_seconds = |field| self.0.get(field).scaled(SECOND);
        google.max().or_else(|| ["retry_after", "resets_in_seconds"].into_iter().find_map(in_seconds))
    }
}

fn mentioned_wait(message: &[u8]) -> Option<Micros> {
    let openings = ["retry in ", "try again in ", "retry after ", "try again after ", "reset after "];
    openings.into_iter().flat_map(|opening| after_each(message, opening)).find_map(leading_duration)
}

fn leading_duration(text: &[u8]) -> Option<Micros> {
    let mut words = text.split(u8::is_ascii_whitespace);
    let first = words.next()?.len();
    // "20 seconds" takes two words.
    let length = match decimal(text.get(..first)?, 1) {
        Some(_) => first + 1 + words.next()?.len(),
        None => first,
    };
    let end = text.get(..length)?.iter().rposition(u8::is_ascii_alphabetic)?;
    parse_duration(text.get(..=end)?)
}
