//! An SDK that retries above an HTTP adapter. Its tries must add to the adapter's attempts, and not multiply them.

use crate::step::Reason;
use crate::text::{after, contains, whole};
use crate::time::{MINUTE, Micros};

/// How long an adapter remembers a request that it gave up on. The SDKs wait for a minute at most between two tries.
pub const MEMORY: Micros = MINUTE;

named_enum! {
    /// What a request shows of the SDK that sent it.
    Sender {
        /// Nothing shows an SDK that retries.
        Plain = 0 "plain",
        /// It is an SDK's first try.
        First = 1 "first",
        /// It is a later try, which gets one attempt.
        Again = 2 "again",
        /// Its SDK retries by default and leaves no mark, so it is a later try if an equal request has just failed.
        Unmarked = 3 "unmarked",
    }
}

impl Sender {
    /// `count` is the request's `x-stainless-retry-count`, in which the SDKs of OpenAI and Anthropic number their
    /// tries, or an empty text.
    pub fn of(count: &str, user_agent: &str, url: &str) -> Self {
        let is_from = |name| has_product(user_agent, name);
        match whole(count.as_bytes()) {
            Some(0) => Self::First,
            Some(_) => Self::Again,
            None if ["ai-sdk/", "ai-sdk-", "speakeasy-sdk/", "Stripe/"].into_iter().any(is_from) => {
                Self::Unmarked
            }
            None if is_from("google-genai-sdk/") && contains(url.as_bytes(), "/interactions") => {
                Self::Unmarked
            }
            None => Self::Plain,
        }
    }
}

fn has_product(user_agent: &str, name: &str) -> bool {
    user_agent.split(' ').any(|product| after(product.as_bytes(), name).is_some())
}

/// Whether this SDK reports each error event of a stream and then reads on. The others throw, or say nothing.
pub fn reports_errors(user_agent: &str) -> bool {
    has_product(user_agent, "ai-sdk/") || has_product(user_agent, "ai-sdk-")
}

named_enum! {
    /// What becomes of an SDK's later tries of a request that an adapter has given up on.
    LaterTries {
        /// Each gets one attempt, so the SDK may survive what we did not, as it would have without us.
        Sent = 1 "sent",
        /// They would undo what the user asked for by stopping, so those that the SDK marks as such are not sent.
        Ended = 2 "ended",
        /// They could repeat an effect, so no equal request is sent, whether or not it is marked.
        Forbidden = 3 "forbidden",
    }
}

impl LaterTries {
    /// `None` if there is nothing to remember. `is_guarded` says that the user has asked for no repeats, by
    /// `idempotent: false` or by a generated key, and that a repeat could now take effect a second time.
    pub const fn after(reason: Reason, is_guarded: bool) -> Option<Self> {
        use Reason::{Breaker, Budget, Cancelled, Deadline, Permanent, Quota, RetryAfter};
        match reason {
            _ if is_guarded => Some(Self::Forbidden),
            Cancelled | Permanent => None,
            Deadline | Quota | RetryAfter | Breaker | Budget => Some(Self::Ended),
            _ => Some(Self::Sent),
        }
    }

    /// Whether a request that equals the remembered one is kept back.
    pub const fn stops(self, sender: Sender) -> bool {
        matches!(
            (self, sender),
            (Self::Ended | Self::Forbidden, Sender::Again) | (Self::Forbidden, Sender::Unmarked)
        )
    }
}
