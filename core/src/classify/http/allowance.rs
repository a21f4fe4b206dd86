//! What the headers of a reply say of the server's limits.

use crate::time::Micros;

/// What one reply says of one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LimitReading {
    /// The whole limit, or 0 if the reply does not say.
    pub limit: u64,
    /// What is left of it.
    pub remaining: u64,
    /// The time until all of it is back.
    pub reset: Micros,
    /// Whether it comes back evenly, as in a token bucket, and not all at once.
    pub refills: bool,
}

/// What one reply says of the limits on requests and on tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitHeaders {
    /// The limit on requests.
    pub requests: Option<LimitReading>,
    /// The limit on tokens.
    pub tokens: Option<LimitReading>,
}

impl LimitHeaders {
    /// Whether a quarter of a limit is in use, or the reply does not say how large the limit is.
    pub(crate) fn is_running_low(&self) -> bool {
        let is_low = |reading: LimitReading| {
            reading.limit == 0 || reading.remaining <= reading.limit - reading.limit / 4
        };
        self.requests.is_some_and(is_low) || self.tokens.is_some_and(is_low)
    }
}
