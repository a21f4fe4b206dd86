//! The limits of a receiver over HTTP, and the answers that it gives for itself.

use crate::time::{Micros, SECOND};

/// The longest request body that is accepted, in bytes.
pub const MAX_REQUEST: usize = 1024 * 1024;
/// The longest result or reply body that is stored, in bytes.
pub const MAX_RESULT: usize = 1024 * 1024;
/// The wait to ask for when the store is down or a result was not recorded.
pub const STORE_RETRY_AFTER: Micros = SECOND;

named_enum! {
    /// Why a receiver answers for itself. The name is the `code` of its `application/problem+json` body.
    Refusal {
        /// The request has no key.
        MissingKey = 1 "idempotency_key_missing",
        /// The key is too long or malformed.
        BadKey = 2 "idempotency_key_invalid",
        /// The request body is past [`MAX_REQUEST`].
        RequestTooLarge = 3 "request_too_large",
        /// Another worker holds the key.
        InProgress = 4 "idempotency_key_in_use",
        /// The key was used for a different request.
        Mismatch = 5 "idempotency_key_mismatch",
        /// The store could not be reached before the work ran.
        StoreUnavailable = 6 "idempotency_store_unavailable",
        /// The work was done, but its reply was past [`MAX_RESULT`] and was not kept.
        ResultNotStored = 7 "idempotency_result_not_stored",
        /// The work ran, but its record could not be completed.
        NotRecorded = 8 "idempotency_not_recorded",
        /// The work began and was not recorded, so it does not run again.
        OutcomeUnknown = 9 "idempotency_outcome_unknown",
        /// The request has a key, and the application did not say whose it is.
        MissingScope = 10 "idempotency_scope_missing",
    }
}

impl Refusal {
    /// The HTTP status, and the problem's `title`.
    pub const fn answer(self) -> (u16, &'static str) {
        match self {
            Self::MissingKey => (400, "This request needs an Idempotency-Key header."),
            Self::BadKey => {
                (400, "An idempotency key is 1 to 255 printable ASCII characters, bare or in quotes.")
            }
            Self::RequestTooLarge => (413, "The request body is over the limit of 1 MiB."),
            Self::MissingScope => {
                (400, "The server cannot tell whose idempotency key this is, so nothing was done.")
            }
            Self::InProgress => (409, "A request with this idempotency key is still in progress."),
            Self::Mismatch => (422, "This idempotency key was used for a different request."),
            Self::StoreUnavailable => (503, "The idempotency store is unavailable, so nothing was done."),
            Self::ResultNotStored => {
                (410, "This request was carried out, but its result could not be stored.")
            }
            Self::NotRecorded => {
                (500, "The outcome was not recorded. Send the request again with the same key.")
            }
            // Clients retry a 409 or a 500 by its status alone, and none retries a 410.
            Self::OutcomeUnknown => {
                (410, "This request may have been carried out, and will not be carried out again.")
            }
        }
    }
}

/// Whether requests with this method pass by the receiver untouched, since they have no effect to repeat.
pub fn is_safe(method: &str) -> bool {
    crate::text::listed("GET HEAD OPTIONS TRACE QUERY", method.as_bytes())
}

/// Whether a reply header is stored for replay. These belong to one connection, moment or browser.
pub fn is_replayed_header(name: &str) -> bool {
    !crate::text::listed(
        "connection keep-alive transfer-encoding content-length date set-cookie",
        name.as_bytes(),
    )
}

/// A wait as the value of `Retry-After`.
pub const fn retry_after_seconds(wait: Micros) -> u64 {
    wait.div_ceil(SECOND)
}
