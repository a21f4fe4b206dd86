//! The events of Gemini, OpenAI (chat and Responses), Anthropic, OpenRouter and the AI SDK. Tool calls and
//! reasoning are content, and so is any event that is not known here.

use alloc::string::String;
use alloc::vec::Vec;

use crate::json::Node;
use crate::text::listed;

named_enum! {
    /// What one event of a stream is.
    Signal {
        /// It carries nothing of the answer, so an attempt that fails after it can be repeated unseen.
        Preamble = 1 "preamble",
        /// It carries some of the answer.
        Content = 2 "content",
        /// It reports a failure.
        Error = 3 "error",
        /// It closes the answer.
        End = 4 "end",
    }
}

/// A value that is read only as far as the table needs: parsed JSON, or an object of a host language.
pub trait View: Sized {
    /// The field of this name, spelt as on the wire. `None` if it is absent or null, or this is no object.
    fn field(&self, name: &str) -> Option<Self>;
    /// The text, if it is one.
    fn text(&self) -> Option<String>;
    /// The items, if it is a list. The first 16 are enough.
    fn items(&self) -> Option<Vec<Self>>;
    /// The names of an object's fields. Any spelling will do that [`field`](Self::field) accepts.
    fn names(&self) -> Vec<String>;
}

impl View for &Node {
    fn field(&self, name: &str) -> Option<Self> {
        Some(self.get(name)).filter(|value| **value != Node::Null)
    }

    fn text(&self) -> Option<String> {
        if let Node::Text(text) = self { Some(text.clone()) } else { None }
    }

    fn items(&self) -> Option<Vec<Self>> {
        if let Node::List(items) = self { Some(items.iter().collect()) } else { None }
    }

    fn names(&self) -> Vec<String> {
        if let Node::Object(fields) = self {
            fields.iter().map(|(name, _)| name.clone()).collect()
        } else {
            Vec::new()
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) signal: Signal,
    /// The event shows that the stream is of a format that has a closing event.
    pub(super) must_close: bool,
    pub(super) closes: bool,
}

impl Reading {
    pub(super) const fn of(signal: Signal) -> Self {
        Self { signal, must_close: false, closes: matches!(signal, Signal::End) }
    }
}

#[derive(Clone, Copy)]
enum Rule {
    Is(Signal),
    /// The preamble with which a known format starts.
    Opens,
    /// Content if this field holds anything but its bookkeeping.
    Adds(&'static str),
}

/// By the event's `type`. The AI SDK's parts are the ones with hyphens.
const TYPES: &[(Rule, &str)] = &[
    (
        Rule::Opens,
        "message_start response.created response.queued response.in_progress start-step stream-start",
    ),
    (
        Rule::Is(Signal::Preamble),
        "ping keepalive message_delta content_block_stop start response-metadata raw text-start text-end \
         reasoning-start reasoning-end finish-step",
    ),
    (Rule::Adds("content_block"), "content_block_start"),
    (Rule::Adds("item"), "response.output_item.added"),
    (Rule::Adds("part"), "response.content_part.added response.reasoning_summary_part.added"),
    (Rule::Is(Signal::Error), "error response.failed response.error"),
    (Rule::Is(Signal::End), "message_stop response.completed response.incomplete finish"),
];

/// Fields that say what a part of the answer is, and hold none of it.
const BOOKKEEPING: &str = "type id role status index phase thought";
/// The AI SDK's finish reasons for a stream that did not end by itself.
const UNFINISHED: &str = "interrupted error unknown";

/// The words of which an error or a closing event has at least one, as a whole JSON string.
pub(super) const fn is_telling(word: &[u8]) -> bool {
    matches!(
        word,
        b"error"
            | b"response.failed"
            | b"response.error"
            | b"message_stop"
            | b"response.completed"
            | b"response.incomplete"
            | b"finish"
            | b"finish_reason"
            | b"finishReason"
            | b"blockReason"
    )
}

/// Once a stream `is_committed`, preamble and content need not be told apart.
pub(super) fn read(event: &impl View, is_committed: bool) -> Reading {
    let kind = text_in(event, "type").or_else(|| text_in(event, "event_type"));
    if let Some(rule) = kind.as_deref().and_then(rule_for) {
        return typed(event, rule);
    }
    let explains =
        |error: &_| ["message", "code", "status"].iter().any(|name| View::field(error, name).is_some());
    if event.field("error").as_ref().is_some_and(explains) {
        return Reading::of(Signal::Error);
    }
    if let Some(choices) = event.field("choices").and_then(|choices| choices.items()) {
        let adds =
            |choice: &_| holds_answer(View::field(choice, "delta")) || is_filled(View::field(choice, "text"));
        let is_chat =
            choices.iter().all(|choice| choice.field("delta").or_else(|| choice.field("text")).is_some());
        if is_chat || choices.iter().any(|choice| choice.field("finish_reason").is_some()) {
            return chunk(&choices, "finish_reason", is_committed || choices.iter().any(adds));
        }
    }
    gemini(event, is_committed).unwrap_or(Reading::of(Signal::Content))
}

/// What an event is by its type alone, for one that is too long to be parsed.
pub(super) fn by_type(kind: &str) -> Option<Reading> {
    rule_for(kind).map(|rule| match rule {
        Rule::Adds(_) => Reading::of(Signal::Content),
        rule => typed(&&Node::Null, rule),
    })
}

fn rule_for(kind: &str) -> Option<Rule> {
    TYPES.iter().find(|(_, types)| listed(types, kind.as_bytes())).map(|(rule, _)| *rule)
}

fn typed(event: &impl View, rule: Rule) -> Reading {
    match rule {
        Rule::Opens => Reading { must_close: true, ..Reading::of(Signal::Preamble) },
        Rule::Adds(name) if holds_answer(event.field(name)) => Reading::of(Signal::Content),
        Rule::Adds(_) => Reading::of(Signal::Preamble),
        Rule::Is(Signal::End) if is_unfinished(event) => {
            Reading { must_close: true, ..Reading::of(Signal::Preamble) }
        }
        Rule::Is(signal) => Reading::of(signal),
    }
}

/// A provider's own stream gives the reason as `{ unified, raw }`, and `streamText` as two fields. Version 6 shows a
/// stream that broke off as "other", and leaves the server's own word for it empty.
fn is_unfinished(event: &impl View) -> bool {
    let Some(given) = event.field("finishReason") else { return false };
    let lacks = |holder, raw: &str| {
        View::names(holder).iter().any(|name| name == raw) && text_in(holder, raw).is_none()
    };
    match given.text().or_else(|| text_in(&given, "unified")).as_deref() {
        Some("other") => lacks(event, "rawFinishReason") || lacks(&given, "raw"),
        reason => reason.is_some_and(|reason| listed(UNFINISHED, reason.as_bytes())),
    }
}

fn gemini(event: &impl View, is_committed: bool) -> Option<Reading> {
    if event.field("promptFeedback").is_some_and(|feedback| feedback.field("blockReason").is_some()) {
        return Some(Reading::of(Signal::End));
    }
    let candidates = event.field("candidates").and_then(|candidates| candidates.items()).unwrap_or_default();
    let is_gemini =
        candidates.iter().any(|each| each.field("content").or_else(|| each.field("finishReason")).is_some())
            || ["usageMetadata", "modelVersion", "sdkHttpResponse"]
                .iter()
                .any(|name| event.field(name).is_some());
    let parts = candidates.iter().filter_map(|candidate| candidate.field("content")?.field("parts")?.items());
    is_gemini.then(|| {
        chunk(
            &candidates,
            "finishReason",
            is_committed || parts.flatten().any(|part| holds_answer(Some(part))),
        )
    })
}

/// An event of chat or Gemini, whose last piece of content may close the answer too.
fn chunk(answers: &[impl View], reason: &str, has_content: bool) -> Reading {
    let reasons: Vec<String> = answers.iter().filter_map(|answer| text_in(answer, reason)).collect();
    let closes = reasons.iter().any(|reason| !reason.is_empty());
    let signal = match (closes, has_content) {
        _ if reasons.iter().any(|reason| reason == "error") => Signal::Error,
        (_, true) => Signal::Content,
        (true, false) => Signal::End,
        (false, false) => Signal::Preamble,
    };
    Reading { signal, must_close: true, closes }
}

fn holds_answer(part: Option<impl View>) -> bool {
    let is_answer =
        |part: &_, name: &String| !listed(BOOKKEEPING, name.as_bytes()) && is_filled(View::field(part, name));
    part.is_some_and(|part| part.names().iter().any(|name| is_answer(&part, name)))
}

fn is_filled(value: Option<impl View>) -> bool {
    value.is_some_and(|value| {
        value.text().is_none_or(|text| !text.is_empty())
            && value.items().is_none_or(|items| !items.is_empty())
    })
}

fn text_in(holder: &impl View, name: &str) -> Option<String> {
    holder.field(name)?.text()
}
