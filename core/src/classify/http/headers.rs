//! The headers that say whether and when to retry. To add a vendor's, add a row to [`HEADERS`].

use core::ops::Range;

use super::allowance::{LimitHeaders, LimitReading};
use super::date::Date;
use crate::classify::codes;
use crate::outcome::Kind;
use crate::text::{decimal, is, listed, split_once, whole};
use crate::time::{DAY, MILLISECOND, Micros, SECOND, parse_duration};

/// Limits that a reply can report side by side, each with its own count and reset.
const DIMENSIONS: usize = 7;
/// The dimensions that refill evenly: requests, then three of tokens. The others are windows.
const REFILLING: Range<usize> = 1..5;

#[derive(Clone, Copy)]
enum Meaning {
    Date,
    RetryAfter,
    /// Outranks `Retry-After`, which the same servers round.
    RetryAfterMs,
    /// Milliseconds too, but anything else means "do not retry".
    Pushback,
    ShouldRetry,
    /// An adapter of ours added the `x-should-retry` beside it, for the SDK above it.
    Stopped,
    Replayed,
    /// The seconds that the reply has spent in a cache.
    Age,
    CacheStatus,
    /// Which of GitHub's limits the other headers describe.
    Resource,
    GrpcStatus,
    AwsError,
    /// The IETF header that holds both count and reset.
    RateLimit,
    Limit(usize),
    Remaining(usize),
    Reset(usize),
}

const HEADERS: &[(&str, Meaning)] = &[
    ("date", Meaning::Date),
    ("retry-after", Meaning::RetryAfter),
    ("retry-after-ms x-ms-retry-after-ms x-amz-retry-after", Meaning::RetryAfterMs),
    ("grpc-retry-pushback-ms", Meaning::Pushback),
    ("x-should-retry stripe-should-retry", Meaning::ShouldRetry),
    ("ritenta-stopped", Meaning::Stopped),
    ("idempotent-replayed idempotency-replayed", Meaning::Replayed),
    ("age", Meaning::Age),
    ("x-cache cf-cache-status x-vercel-cache x-cache-status cache-status", Meaning::CacheStatus),
    ("x-ratelimit-resource", Meaning::Resource),
    ("grpc-status", Meaning::GrpcStatus),
    ("x-amzn-errortype x-amzn-query-error", Meaning::AwsError),
    ("ratelimit", Meaning::RateLimit),
    ("ratelimit-limit x-ratelimit-limit x-rate-limit-limit", Meaning::Limit(0)),
    ("x-ratelimit-limit-requests anthropic-ratelimit-requests-limit", Meaning::Limit(1)),
    ("x-ratelimit-limit-tokens anthropic-ratelimit-tokens-limit", Meaning::Limit(2)),
    ("anthropic-ratelimit-input-tokens-limit", Meaning::Limit(3)),
    ("anthropic-ratelimit-output-tokens-limit", Meaning::Limit(4)),
    ("ratelimit-remaining x-ratelimit-remaining x-rate-limit-remaining", Meaning::Remaining(0)),
    ("ratelimit-reset x-ratelimit-reset x-rate-limit-reset", Meaning::Reset(0)),
    ("x-ratelimit-remaining-requests anthropic-ratelimit-requests-remaining", Meaning::Remaining(1)),
    (
        "x-ratelimit-reset-requests x-rate-limit-reset-requests anthropic-ratelimit-requests-reset",
        Meaning::Reset(1),
    ),
    ("x-ratelimit-remaining-tokens anthropic-ratelimit-tokens-remaining", Meaning::Remaining(2)),
    (
        "x-ratelimit-reset-tokens x-rate-limit-reset-tokens anthropic-ratelimit-tokens-reset",
        Meaning::Reset(2),
    ),
    ("anthropic-ratelimit-input-tokens-remaining", Meaning::Remaining(3)),
    ("anthropic-ratelimit-input-tokens-reset", Meaning::Reset(3)),
    ("anthropic-ratelimit-output-tokens-remaining", Meaning::Remaining(4)),
    ("anthropic-ratelimit-output-tokens-reset", Meaning::Reset(4)),
    ("x-user-limit-24hour-remaining", Meaning::Remaining(5)),
    ("x-user-limit-24hour-reset", Meaning::Reset(5)),
    ("x-app-limit-24hour-remaining", Meaning::Remaining(6)),
    ("x-app-limit-24hour-reset", Meaning::Reset(6)),
];

/// A time to come back, kept as it was written: the `Date` header may still be to come.
#[derive(Clone, Copy, Debug)]
enum When {
    After(Micros),
    Unix(Micros),
    On(Date),
}

impl When {
    fn parse(text: &[u8]) -> Option<Self> {
        // No server means a wait of 31 years, so such a number is a Unix time in seconds or milliseconds.
        const EPOCH_SECONDS: Micros = 1_000_000_000 * SECOND;
        const EPOCH_MILLISECONDS: Micros = 1_000 * EPOCH_SECONDS;
        Some(match decimal(text, SECOND) {
            Some(wait @ ..EPOCH_SECONDS) => Self::After(wait),
            Some(time @ ..EPOCH_MILLISECONDS) => Self::Unix(time),
            Some(_) => Self::Unix(decimal(text, MILLISECOND)?),
            None => parse_duration(text).map(Self::After).or_else(|| Date::parse(text).map(Self::On))?,
        })
    }

    fn wait(self, present: Micros) -> Micros {
        match self {
            Self::After(wait) => wait,
            Self::Unix(time) => time.saturating_sub(present),
            Self::On(date) => date.unix(present).saturating_sub(present),
        }
    }
}

/// One limit, as far as the reply reports it.
#[derive(Clone, Copy, Debug, Default)]
struct Dimension {
    /// Zero if it is not given.
    limit: u32,
    remaining: Option<u32>,
    reset: Option<When>,
}

/// A count in a header. Azure sends -1 for one that it does not know.
fn count(text: &[u8]) -> Option<u32> {
    decimal(text, 1).map(|count| count.try_into().unwrap_or(u32::MAX))
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Headers {
    pub(super) should_retry: Option<bool>,
    pub(super) is_ours: bool,
    pub(super) replayed: bool,
    /// Its limits are those of an earlier moment, and perhaps of another client.
    pub(super) is_cached: bool,
    /// Its limits apply to a small part of the service, so they must not hold the other calls.
    pub(super) is_side_limit: bool,
    pub(super) grpc_status: Option<u8>,
    /// What the name of an AWS error means.
    pub(super) named: Option<Kind>,
    /// An AWS error or a gRPC status blames the credentials.
    pub(super) rejected: bool,
    date: Option<Date>,
    milliseconds: Option<Micros>,
    /// The longest `Retry-After` that is a wait, and the latest that is a moment.
    retry_after: [Option<When>; 2],
    dimensions: [Dimension; DIMENSIONS],
    /// The item of `RateLimit` that has least left.
    item: Dimension,
}

impl Headers {
    pub(super) fn read(&mut self, name: &[u8], value: &[u8]) {
        let Some((_, meaning)) = HEADERS.iter().find(|(names, _)| listed(names, name)) else { return };
        let milliseconds = || items(value, b',').filter_map(|item| decimal(item, MILLISECOND)).max();
        match *meaning {
            Meaning::Date => self.date = Date::parse(value).or(self.date),
            Meaning::RetryAfter => self.read_retry_after(value),
            Meaning::Pushback if milliseconds().is_none() => self.should_retry = Some(false),
            Meaning::RetryAfterMs | Meaning::Pushback => {
                self.milliseconds = self.milliseconds.max(milliseconds())
            }
            Meaning::ShouldRetry if is(value, "false") => self.should_retry = Some(false),
            Meaning::ShouldRetry if is(value, "true") => self.should_retry = self.should_retry.or(Some(true)),
            Meaning::ShouldRetry => {}
            Meaning::Stopped => self.is_ours = true,
            Meaning::Age => self.is_cached |= whole(value).is_some_and(|age| age > 0),
            Meaning::CacheStatus => {
                let mut words = value.split(|byte| !byte.is_ascii_alphabetic());
                self.is_cached |= words.any(|word| listed("hit stale", word));
            }
            Meaning::Resource => self.is_side_limit = !is(value, "core"),
            Meaning::Replayed => self.replayed = is(value, "true"),
            Meaning::GrpcStatus => {
                self.grpc_status = whole(value).and_then(|code| code.try_into().ok());
                self.rejected |= self.grpc_status.is_some_and(|code| codes::is_grpc_rejection(code.into()));
            }
            Meaning::AwsError => {
                self.named = self.named.or(codes::aws(value));
                self.rejected |= codes::is_aws_rejection(value);
            }
            Meaning::RateLimit => {
                // The current draft has `"name";r=0;t=12` for each item. Draft 7 has `remaining=0, reset=12`.
                for item in items(value, b',') {
                    self.read_item(item, b';', "r", "t");
                }
                self.read_item(value, b',', "remaining", "reset");
            }
            Meaning::Limit(index) | Meaning::Remaining(index) | Meaning::Reset(index) => {
                match (meaning, self.dimensions.get_mut(index)) {
                    (Meaning::Limit(_), Some(dimension)) => dimension.limit = count(value).unwrap_or(0),
                    (Meaning::Remaining(_), Some(dimension)) => dimension.remaining = count(value),
                    (_, Some(dimension)) => dimension.reset = When::parse(value),
                    (_, None) => {}
                }
            }
        }
    }

    /// Clients join repeated headers with commas, and a date has a comma of its own. So each piece is tried
    /// alone, and together with the next.
    fn read_retry_after(&mut self, value: &[u8]) {
        let mut rest = value;
        while !rest.is_empty() {
            for length in [1, 2] {
                let end = rest.iter().enumerate().filter(|(_, byte)| **byte == b',').nth(length - 1);
                let piece = end.and_then(|(end, _)| rest.get(..end)).unwrap_or(rest);
                if let Some(when) = When::parse(piece.trim_ascii()) {
                    let [wait, moment] = &mut self.retry_after;
                    keep_later(if matches!(when, When::After(_)) { wait } else { moment }, when);
                }
            }
            rest = split_once(rest, b',').map_or(&[], |(_, rest)| rest);
        }
    }

    fn read_item(&mut self, text: &[u8], separator: u8, remaining: &str, reset: &str) {
        let field = |name: &str| {
            items(text, separator)
                .filter_map(|pair| split_once(pair, b'='))
                .find(|(key, _)| is(key, name))
                .map(|(_, value)| value)
        };
        let Some(left) = field(remaining).and_then(count) else { return };
        if self.item.remaining.is_none_or(|least| left < least) {
            self.item = Dimension {
                limit: field("limit").and_then(count).unwrap_or(0),
                remaining: Some(left),
                reset: None,
            };
        }
        if let Some(wait) =
            field(reset).and_then(|wait| decimal(wait, SECOND)).filter(|_| self.item.remaining == Some(left))
        {
            keep_later(&mut self.item.reset, When::After(wait));
        }
    }

    /// The wait that the server asked for in so many words.
    pub(super) fn asked(&self, unix_now: Micros) -> Option<Micros> {
        self.milliseconds.or_else(|| self.longest(&mut self.retry_after.into_iter().flatten(), unix_now))
    }

    /// The server's clock, if the reply gave it.
    pub(super) fn date(&self, unix_now: Micros) -> Option<Micros> {
        self.date.map(|date| date.unix(unix_now))
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.dimensions.iter().chain([&self.item]).any(|dimension| dimension.remaining == Some(0))
    }

    /// When every exhausted limit has room for a request. The others say nothing, since their headers come with
    /// every reply. If a limit is known to have refused the call and none shows zero, those with no count stand in.
    pub(super) fn reset(&self, is_limited: bool, unix_now: Micros) -> Option<Micros> {
        let [_, requests, ..] = &self.dimensions;
        let longest_with = |remaining: Option<u32>| {
            let all = self.dimensions.iter().chain([&self.item]).enumerate();
            let waits = all.filter(|(_, dimension)| dimension.remaining == remaining);
            let wait = |(index, dimension): (usize, &Dimension)| {
                let reset = self.longest(&mut dimension.reset.into_iter(), unix_now)?;
                // An empty bucket's reset says when it is full, and one request needs only its share of that.
                let refills = REFILLING.contains(&index) && remaining.is_some();
                Some(if refills { reset.div_ceil(requests.limit.max(1).into()) } else { reset })
            };
            waits.filter_map(wait).max()
        };
        longest_with(Some(0)).or_else(|| longest_with(None).filter(|_| is_limited))
    }

    /// OpenAI, Anthropic and Groq refill their limits evenly. GitHub's and the IETF's headers describe windows.
    pub(super) fn allowance(&self, unix_now: Micros) -> LimitHeaders {
        let level = |dimension: &Dimension, refills: bool| {
            let (limit, remaining) = (u64::from(dimension.limit), u64::from(dimension.remaining?));
            let reset = self.longest(&mut dimension.reset.into_iter(), unix_now)?.min(DAY);
            let is_sound = if limit == 0 { !refills } else { remaining <= limit };
            is_sound.then_some(LimitReading { limit, remaining, reset, refills })
        };
        let [window, requests, tokens, input, output, ..] = &self.dimensions;
        let windows = [level(window, false), level(&self.item, false)];
        // The limit on output takes the place of the others only when it is the one that is running out.
        let left = |level: &LimitReading| level.remaining * 1024 / level.limit.max(1);
        let usual = level(tokens, true).or(level(input, true));
        let output = level(output, true)
            .filter(|output| usual.is_none_or(|usual| left(output) < left(&usual).min(512)));
        LimitHeaders {
            requests: level(requests, true)
                .or(windows.into_iter().flatten().min_by_key(|level| level.remaining)),
            tokens: output.or(usual),
        }
    }

    /// Moments are measured on the server's clock where it gave one, since ours may differ.
    fn longest(&self, times: &mut dyn Iterator<Item = When>, unix_now: Micros) -> Option<Micros> {
        let present = self.date(unix_now).unwrap_or(unix_now);
        times.map(|when| when.wait(present)).max()
    }
}

fn items(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    text.split(move |byte| *byte == separator).map(<[u8]>::trim_ascii)
}

/// Both are waits or both are moments, so any recent present orders them.
fn keep_later(kept: &mut Option<When>, when: When) {
    const PRESENT: Micros = 1_700_000_000 * SECOND;
    if kept.is_none_or(|kept| when.wait(PRESENT) > kept.wait(PRESENT)) {
        *kept = Some(when);
    }
}
