//! An SDK that retries above an HTTP adapter. Its tries must add to the adapter's attempts, and not multiply them.

use crate::step::Reason;
use crate::text::{after, contains, whole};
use crate::time::{MINUTE, Micros};

/// How long an adapter remembers a request that it gave up on. The SDKs wait for a minute at most between two tries.
pub const MEMORY: Micros = MINUTE;

/// What a request shows of the SDK that sent it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// Nothing shows an SDK that retries.
    Plain,
    /// It is an SDK's first try.
    First,
    /// It is a later try, which gets one attempt.
    Again,
    /// Its SDK retries by default and leaves no mark, so it is a later try if an equal request has just failed.
    Unmarked,
}

impl Sender {
    /// `count` is the request's `x-stainless-retry-count`, in which the SDKs of OpenAI and Anthropic number their
    /// tries, or an empty text.
    pub fn of(count: &str, user_agent: &str, url: &str) -> Self {
        let is_from = |name| user_agent.split(' ').any(|product| after(product.as_bytes(), name).is_some());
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

/// Whether the SDK's own tries would undo what the user asked for by stopping. After the other reasons it may survive
/// what we did not, as it would have without us.
pub const fn is_final(reason: Reason) -> bool {
    matches!(reason, Reason::Deadline | Reason::Quota | Reason::RetryAfter | Reason::Breaker | Reason::Budget)
}
