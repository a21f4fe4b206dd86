//! The names and the wording by which an error body is known. To add a provider, add its names here. Names are
//! separated by spaces, and one that ends in `*` is a prefix.

/// The names that an error may have, and the phrases that its message may hold, to say one thing.
pub(super) struct Sign {
    pub(super) names: &'static str,
    pub(super) phrases: &'static [&'static str],
}

/// An allowance is spent. 1113 is Z.ai's empty balance.
pub(super) const SPENT: Sign = Sign {
    names: "insufficient_quota credit_* organization_spend_limit_exceeded project_spend_limit_exceeded \
        api_key_spend_limit_exceeded organization_usage_limit_exceeded billing_not_active billing_hard_limit_reached \
        billing_error enforced_spend_limit_reached quota_exceeded payment_required usage_limit_reached \
        exceeded_current_quota_error QUOTA_EXHAUSTED INSUFFICIENT_G1_CREDITS_BALANCE dailyLimitExceeded 1113",
    phrases: &[
        "insufficient balance",
        "insufficient credit",
        "credit balance",
        "credit limit",
        "credits are depleted",
        "available credits",
        "any credits",
        "enough credits",
        "out of credits",
        "no credits",
        "spending cap",
        "spending limit",
        "spend limit",
        "usage limit",
        "budget has been exceeded",
        "TotalRequests Limit",
    ],
};
/// A total for a day or a month. Some limits of that name refill evenly, and their errors then say how soon.
pub(super) const LONG_PERIODS: &[&str] =
    &["per day", "per-day", "per month", "per-month", "/ month", "daily", "monthly"];
/// An empty account in a 400. Any shop may speak of a balance there, so these are whole openings of Anthropic's.
pub(super) const EMPTY_OPENINGS: &[&str] =
    &["Your credit balance is too low", "You have reached your specified"];

/// A payment that the request asked for has failed, which is no fault of the caller's own account.
pub(super) const DECLINED: Sign =
    Sign { names: "card_* payment_declined insufficient_funds", phrases: &["declined"] };

/// A rate limit, under a status other than 429.
pub(super) const LIMITED: Sign = Sign {
    names: "rateLimitExceeded userRateLimitExceeded RATE_LIMIT_EXCEEDED REQUEST_LIMIT_EXCEEDED",
    phrases: &[
        "secondary rate",
        "rate limit exceeded",
        "request limit reached",
        "too many requests",
        "too many calls",
    ],
};

/// The request was turned away before any work. Google's `UNAVAILABLE` alone is not enough: `google/rpc/code.proto`
/// warns that it is not always safe to retry.
pub(super) const OVERLOADED: Sign = Sign {
    names: "overloaded_error server_is_overloaded engine_overloaded service_unavailable* slow_down capacity_exceeded \
        MODEL_CAPACITY_EXHAUSTED idempotency_store_unavailable",
    phrases: &["overloaded", "high demand"],
};

/// A receiver has begun work for the request's key, and cannot give its outcome. Stripe has the first name too.
pub(super) const UNSETTLED: &str = "idempotency_key_in_use idempotency_not_recorded idempotency_outcome_unknown idempotency_result_not_stored";

/// The error blames the key, the account or the model.
pub(super) const REJECTED: Sign = Sign {
    names: "API_KEY_* invalid_api_key model_not_found model_decommissioned CONSUMER_SUSPENDED SERVICE_DISABLED",
    phrases: &[
        "model not found",
        "invalid API key",
        "API key was reported",
        "API key not valid",
        "API key expired",
        "Incorrect API key",
        "location is not supported",
    ],
};

/// What a message says of a model that it has just named, if that model is missing.
pub(super) const MISSING: &[&str] = &[
    "not found",
    "does not exist",
    "is invalid",
    "no longer available",
    "been deprecated",
    "been decommissioned",
];

/// A message that has a word of each list says that the request is too large.
pub(super) const MEASURES: &[&str] = &["token", "prompt", "context", "input"];
pub(super) const EXCESSES: &[&str] = &["exceed", "too long", "too large", "too many"];

/// The prompt is too long or too large for this model, or for this account's use of it.
pub(super) const TOO_LARGE: Sign = Sign {
    names: "context_length_exceeded model_context_window_exceeded request_too_large string_above_max_length",
    phrases: &[
        "context length",
        "context window",
        "context limit",
        "context size",
        "long context request",
        "prompt is too long",
        "input is too long",
        "maximum number of tokens allowed",
        "reduce the length of the messages",
        "payload size exceeds",
    ],
};

/// The model's answer did not parse.
pub(super) const UNPARSED: &str = "json_validate_failed tool_use_failed output_parse_failed";

/// A filter or a moderator refused this request.
pub(super) const FILTERED: Sign = Sign {
    names: "content_filter* content_policy_violation ResponsibleAIPolicyViolation moderation_blocked invalid_prompt \
        safety image_safety recitation prohibited_content blocklist spii",
    phrases: &[
        "content management policy",
        "content filtering policy",
        "content policy",
        "safety system",
        "requires moderation",
        "was flagged",
    ],
};

/// The status that goes with an error's name, for one that arrives inside a stream. The first row that has one
/// of the error's names decides.
pub(super) const STATUSES: &[(u16, &str)] = &[
    (429, SPENT.names),
    (429, "rate_limit* too_many_requests slow_down RESOURCE_EXHAUSTED ThrottlingException"),
    (503, OVERLOADED.names),
    (503, "UNAVAILABLE provider_overloaded provider_unavailable ServiceUnavailableException"),
    (500, "api_error server_error internal INTERNAL_* InternalServerException ModelStreamErrorException"),
    (504, "timeout timeout_error deadline_exceeded vector_store_timeout ModelTimeoutException"),
    (401, "authentication* UNAUTHENTICATED invalid_api_key"),
    (403, "permission_*"),
    (404, "not_found* model_not_found"),
    (400, "invalid_* failed_precondition ValidationException"),
    (400, TOO_LARGE.names),
    (400, FILTERED.names),
    (400, UNPARSED),
];

/// The fields, at any depth, that hold a wait in seconds, a wait in milliseconds, and a promise that the failure passes.
pub(super) const WAITS: &str = "retry_after retry-after retryAfter retry_after_seconds retryAfterSeconds \
    retry_after_secs retry_in retryIn retry_delay retryDelay resets_in_seconds";
pub(super) const WAITS_MS: &str =
    "retry_after_ms retry-after-ms retryAfterMs retry_after_millis retryDelayMs";
pub(super) const TRANSIENT: &str =
    "transient is_transient isTransient retryable is_retryable isRetryable retriable";
