//! What an error body adds to its status. Fields outrank the message, which is read only where they are silent.

use alloc::string::ToString;
use alloc::vec::Vec;

use super::date::Date;
use super::signs::{
    DECLINED, EMPTY_OPENINGS, EXCESSES, FILTERED, LIMITED, LONG_PERIODS, MEASURES, MISSING, OVERLOADED,
    REJECTED, SPENT, STATUSES, Sign, TOO_LARGE, TRANSIENT, UNPARSED, UNSETTLED, WAITS, WAITS_MS,
};
use super::{Findings, Reply};
use crate::classify::codes;
use crate::facts::Code;
use crate::json::Node;
use crate::outcome::Kind;
use crate::text::{after, after_each, contains, decimal, listed, take_while, whole};
use crate::time::{DAY, MILLISECOND, MINUTE, Micros, SECOND, parse_duration};

const MAX_DEPTH: u8 = 32;
/// SDKs put a body into the `message` of another, sometimes twice over.
const MAX_WRAPPING: usize = 3;

/// Reads the body into the reply, whose status is filled in if it is 0.
pub(super) fn read(reply: &mut Reply, body: &[u8]) -> Option<Findings> {
    let Some(document) = parse(body) else { return from_xml(body) };
    let outer = Error::of(&document);
    let nested =
        core::iter::successors(outer.nested(), |inner| Error::of(inner).nested()).take(MAX_WRAPPING).last();
    let innermost = nested.as_ref().unwrap_or(&document);
    let error = Error::of(innermost);
    if reply.status == 0 {
        reply.status = error.status().or_else(|| outer.status())?;
    }
    // OpenRouter passes its limit's headers on inside the body.
    if let Node::Object(headers) = outer.0.get("metadata").get("headers") {
        for (name, value) in headers.iter() {
            reply.header(name.as_bytes(), value.text().as_bytes());
        }
    }
    let stated = error.stated_wait();
    if let Some(moment) = error.0.get("resets_at").whole().filter(|_| stated.is_none()) {
        reply.header(b"retry-after", moment.to_string().as_bytes());
    } else if let Some(rest) = after_each(error.message(), "resets at ").next().filter(|_| stated.is_none()) {
        let moment = take_while(rest, |byte| !byte.is_ascii_whitespace()).0;
        Date::parse(moment).inspect(|_| reply.header(b"retry-after", moment));
    }

    let (status, passes) = (reply.status, find_field(innermost, &transient_flag));
    // A gateway that failed on the way may have done part of the work, whatever the error that it quotes.
    let is_quoted = nested.is_some() && status >= 500 && status != 503;
    // GitHub asks for at least a minute where it gives no wait.
    let is_secondary_limit = matches!(status, 403 | 429) && error.says(&["secondary rate"]);
    let mentioned = mentioned_wait(error.message()).or_else(|| find_field(&document, &wait_field));
    Some(Findings {
        kind: error.kind(status, passes).filter(|_| !is_quoted),
        stated,
        mentioned: mentioned.or(is_secondary_limit.then_some(MINUTE)),
        rejected: error.shows(&REJECTED)
            || error.misses_model()
            || error.names().any(codes::is_aws_rejection),
        unfit: error.is_too_large() || error.is_named(UNPARSED),
        filtered: error.shows(&FILTERED)
            || error.is_named(UNPARSED)
            || !outer.0.get("metadata").get("flagged_input").text().is_empty(),
        daily: error.has_daily_limit() && !error.has_limit_of_zero(),
        unsettled: error.is_named(UNSETTLED),
        code: error.code(),
    })
}

/// The first field, at any depth, of which `read` makes something. A request that the body repeats is left out.
fn find_field<T>(node: &Node, read: &dyn Fn(&[u8], &Node) -> Option<T>) -> Option<T> {
    let Node::Object(fields) = node else {
        return node.items().iter().find_map(|item| find_field(item, read));
    };
    let mut fields = fields.iter().filter(|(name, _)| !listed("input request", name.as_bytes()));
    fields.find_map(|(name, value)| read(name.as_bytes(), value).or_else(|| find_field(value, read)))
}

fn wait_field(name: &[u8], value: &Node) -> Option<Micros> {
    let (_, unit) =
        [(WAITS, SECOND), (WAITS_MS, MILLISECOND)].into_iter().find(|(names, _)| listed(names, name))?;
    let text = value.text().as_bytes();
    // A larger number is a moment, and not a wait.
    value
        .scaled(unit)
        .or_else(|| decimal(text, unit))
        .or_else(|| parse_duration(text))
        .filter(|wait| *wait < 365 * DAY)
}

fn transient_flag(name: &[u8], value: &Node) -> Option<bool> {
    if let Node::Bool(passes) = value { listed(TRANSIENT, name).then_some(*passes) } else { None }
}

/// An SDK's message may have words before the JSON.
fn parse(text: &[u8]) -> Option<Node> {
    Node::parse(take_while(text, |byte| !matches!(byte, b'{' | b'[')).1, MAX_DEPTH).ok()
}

/// S3 and the query protocol of AWS name their error in XML.
fn from_xml(body: &[u8]) -> Option<Findings> {
    let name = take_while(after_each(body, "<Code>").next()?, |byte| *byte != b'<').0;
    let (kind, rejected) = (codes::aws(name), codes::is_aws_rejection(name));
    Some(Findings { kind, rejected, code: Code::of(name), ..Findings::default() })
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

    /// AWS has both spellings, Hugging Face and xAI have only text as their `error`, RFC 9457 has `detail`,
    /// and Telegram `description`.
    fn message(self) -> &'a [u8] {
        let texts =
            ["message", "Message", "error", "detail", "description"].map(|field| self.0.get(field).text());
        texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default().as_bytes()
    }

    /// Google has a list of details (`errors` in its older APIs), and Anthropic a single object.
    fn details(self) -> impl Iterator<Item = &'a Node> {
        let details = self.0.get("details");
        details.items().iter().chain(self.0.get("errors").items()).chain([details])
    }

    fn names(self) -> impl Iterator<Item = &'a [u8]> {
        let own = ["code", "type", "status", "__type", "Code", "errorCode"].map(|field| self.0.get(field));
        let inner = self.details().flat_map(|detail| [detail.get("reason"), detail.get("error_code")]);
        let all = own.into_iter().chain([self.0.get("metadata").get("error_type")]).chain(inner);
        // An event of Bedrock has one field, which is named after the error.
        let only_field = match self.0 {
            Node::Object(fields) if fields.len() == 1 => fields.first().map(|(name, _)| name.as_bytes()),
            _ => None,
        };
        all.map(|name| name.text().as_bytes()).chain(only_field.filter(|name| name.ends_with(b"Exception")))
    }

    /// The most telling of its names. Google's reason says more than its status, and a number repeats the reply's.
    fn code(self) -> Option<Code> {
        let reasons =
            self.0.get("details").items().iter().map(|detail| detail.get("reason").text().as_bytes());
        let names = reasons.chain(self.names()).filter(|name| whole(name).is_none() && *name != b"error");
        // AWS puts a namespace before the name.
        names.filter_map(|name| name.rsplit(|byte| *byte == b'#').next()).find_map(Code::of)
    }

    fn is_named(self, list: &str) -> bool {
        self.names().any(|name| listed(list, name))
    }

    fn says(self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| contains(self.message(), phrase))
    }

    fn shows(self, sign: &Sign) -> bool {
        self.is_named(sign.names) || self.says(sign.phrases)
    }

    /// The body of another server, which this error holds as text. OpenRouter keeps a provider's under `raw`.
    fn nested(self) -> Option<Node> {
        let texts = [self.message(), self.0.get("metadata").get("raw").text().as_bytes()];
        let is_error =
            |inner: &Node| inner.first().get("error").is_object() || !Error::of(inner).message().is_empty();
        texts.into_iter().filter_map(parse).find(is_error)
    }

    fn status(self) -> Option<u16> {
        let number = |field: &Node| field.whole().or_else(|| whole(field.text().as_bytes()));
        let numbered = number(self.0.get("code")).filter(|code| (400..600).contains(code));
        let by_name = || STATUSES.iter().find(|(_, names)| self.is_named(names)).map(|(status, _)| *status);
        let by_phrase = || self.says(TOO_LARGE.phrases).then_some(400);
        numbered.map(|code| code as u16).or_else(by_name).or_else(by_phrase)
    }

    /// `passes` is the body's own word on whether the failure is temporary.
    fn kind(self, status: u16, passes: Option<bool>) -> Option<Kind> {
        let opens_with = |opening: &&str| after(self.message(), opening).is_some();
        Some(match status {
            400 if self.is_named("billing_*") || EMPTY_OPENINGS.iter().any(opens_with) => Kind::Quota,
            402 if self.shows(&DECLINED) => Kind::Permanent,
            403 | 429 if self.is_named(SPENT.names) && (self.says(SPENT.phrases) || !self.is_brief()) => {
                Kind::Quota
            }
            413 | 429 if self.is_over_whole_limit() || self.says(&["long context request"]) => {
                Kind::Permanent
            }
            429 if self.is_spent() => Kind::Quota,
            403 if self.says(SPENT.phrases) || (self.says(&["limit", "quota"]) && self.is_spent()) => {
                Kind::Quota
            }
            403 if self.shows(&LIMITED) => Kind::Throttled,
            400 if passes == Some(true) && self.shows(&LIMITED) => Kind::Throttled,
            409 if self.is_named("idempotency_key_in_use ABORTED") => Kind::Refused,
            500.. if passes == Some(false) && self.0.get("cloudflare_error").is(true) => Kind::Permanent,
            498 | 503 if self.shows(&OVERLOADED) => Kind::Refused,
            // The flag says that another try may work, and not that this one did nothing.
            400 | 403 | 409 | 422 | 424 if passes == Some(true) => {
                self.names().find_map(codes::aws).unwrap_or(Kind::Unknown)
            }
            _ => return self.names().find_map(codes::aws),
        })
    }

    fn is_too_large(self) -> bool {
        self.shows(&TOO_LARGE) || self.is_over_whole_limit() || (self.says(MEASURES) && self.says(EXCESSES))
    }

    /// Whether a model is the subject of the message, and is missing. Many other errors mention the model in passing.
    fn misses_model(self) -> bool {
        let mut words = self.message().split(u8::is_ascii_whitespace);
        let Some(subject) = words.by_ref().take(3).find(|word| after(word, "model").is_some()) else {
            return false;
        };
        let is_name = |word: &[u8]| {
            listed("id identifier name", word) || word.iter().any(|byte| b"/-'`\"0123456789".contains(byte))
        };
        if !is_name(subject) && !words.next().is_some_and(is_name) {
            return false;
        }
        let predicate = words.take(4).collect::<Vec<_>>().join(&b' ');
        // Anthropic's whole message is "model: NAME".
        let is_bare = predicate.is_empty() && self.is_named("not_found*");
        is_bare || MISSING.iter().any(|phrase| contains(&predicate, phrase))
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

    /// Whether the message speaks of a limit for a minute or a second.
    fn is_brief(self) -> bool {
        self.says(&["per min", "per-min", "per second", " RPM", " QPS"])
    }

    fn is_spent(self) -> bool {
        if self.has_limit_of_zero() {
            return true;
        }
        if self.of_limits("quotaId", "quota_limit").any(|name| !name.is_empty()) {
            return self.has_daily_limit();
        }
        // OpenAI and Groq name a spent allowance by its type. Their daily limits refill, and they say how soon.
        let refills = !self.0.get("type").text().is_empty() && mentioned_wait(self.message()).is_some();
        !refills && !self.is_brief() && (self.says(SPENT.phrases) || self.says(LONG_PERIODS))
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
