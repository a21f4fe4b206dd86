//! What goes wrong inside an answer: an error event, an early end, a chunk that does not parse, and a model's own slip.

use alloc::string::String;

use super::excerpt::parse;
use super::view::{View, any_field, text_in};
use crate::Reply;
use crate::facts::{Finding, Interruption};
use crate::json::Node;
use crate::outcome::{Failure, Kind};
use crate::text::{contains, listed};
use crate::time::Micros;

/// The finish reasons that say that the model wrote a call which nobody can read.
const SLIPS: &str = "MALFORMED_FUNCTION_CALL";
/// The errors that a provider of the AI SDK puts in a stream in place of a chunk that it cannot read.
const UNPARSED: &str = "AI_JSONParseError AI_TypeValidationError AI_InvalidResponseDataError";
/// How many characters of a server's message go into an error of ours.
const MESSAGE_LIMIT: usize = 300;

/// What a stream that ends too soon amounts to. The server had the request, so it may have had an effect.
pub fn ended_early() -> Finding {
    Failure::new(Kind::Unknown).into()
}

/// What an event that reports a failure amounts to, given as JSON.
pub fn reported_failure(event: &[u8], unix_now: Micros) -> Finding {
    let part = parse(event).unwrap_or(Node::Null);
    // The AI SDK gives the same part for its own timeouts as for its caller's abort, and only the reason differs.
    let reason = part.get("reason").text().as_bytes();
    if part.get("type").text() == "abort" && !reason.is_empty() && !contains(reason, "time") {
        return Finding { interruption: Some(Interruption::Abort), ..Finding::default() };
    }
    if is_slip(&&part) {
        return Finding::slip();
    }
    if names_unparsed(&&part) {
        return Failure::new(Kind::Permanent).into();
    }
    let mut reply = Reply::new(0);
    reply.body(event);
    reply.finding(unix_now).unwrap_or_else(ended_early)
}

/// The server's own words in such an event, or else its finish reason.
pub fn message_of(event: &[u8]) -> String {
    let words = parse(event).and_then(|part| {
        let part = part.first();
        let holders = [part, part.get("response"), part.get("interaction"), part.get("choices").first()];
        let said = holders.into_iter().find_map(|holder| {
            text_in(&holder.get("error"), "message").or_else(|| text_in(&holder, "error message reason"))
        });
        said.or_else(|| finish_reason(&part))
    });
    words.unwrap_or_else(|| String::from_utf8_lossy(event).into()).chars().take(MESSAGE_LIMIT).collect()
}

/// What an error that a stream threw amounts to, if it says only that a chunk did not parse. The server would send
/// such a chunk again.
pub fn unreadable(thrown: &Finding) -> Option<Finding> {
    let is_unusable = thrown.blameless && thrown.failure.is_none();
    is_unusable.then_some(Finding {
        failure: Some(Failure::new(Kind::Permanent)),
        blameless: false,
        ..*thrown
    })
}

/// The slip in a whole answer of the AI SDK's. `has_bad_json` says that JSON was asked for, and that its text is none.
pub fn slip_in_answer(answer: &impl View, has_bad_json: bool) -> Option<Finding> {
    let is_empty =
        answer.field("content").and_then(|content| content.items()).is_some_and(|parts| parts.is_empty());
    // JSON that a length limit or a filter cut off would be cut off again, and a call of a tool owes none.
    let reason = answer.field("finishReason").and_then(|reason| text_in(&reason, "unified"));
    let is_finished = reason.is_some_and(|reason| reason == "stop");
    ((is_empty && is_slip(answer)) || (is_finished && has_bad_json)).then(Finding::slip)
}

pub(super) fn is_unparsed(item: &impl View) -> bool {
    item.field("error").is_some_and(|error| names_unparsed(&error))
}

fn names_unparsed(error: &impl View) -> bool {
    text_in(error, "name").is_some_and(|name| listed(UNPARSED, name.as_bytes()))
}

pub(super) fn is_slip(event: &impl View) -> bool {
    finish_reason(event).is_some_and(|reason| listed(SLIPS, reason.as_bytes()))
}

/// The finish reason as the server gave it.
fn finish_reason(event: &impl View) -> Option<String> {
    match any_field(event, "candidates choices") {
        Some(answers) => text_in(answers.items()?.first()?, "finishReason finish_reason"),
        None => text_in(event, "rawFinishReason").or_else(|| text_in(&event.field("finishReason")?, "raw")),
    }
}
