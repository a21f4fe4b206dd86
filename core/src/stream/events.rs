//! What one event of a stream is. The burden of proof is on us: an event is content unless it certainly belongs to a
//! format that is known here, or holds nothing but an error. Tool calls and reasoning are content too.

use alloc::string::String;

use super::errors::is_slip;
use super::view::{View, any_field, holds_only, is_filled, text_in};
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

/// The formats that always send a closing event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    AiSdk,
    Anthropic,
    Bedrock,
    Chat,
    Gemini,
    Interactions,
    Ollama,
    Responses,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub(super) signal: Signal,
    /// The format that the stream certainly has, after this event.
    pub(super) format: Option<Format>,
    /// The event begins an answer, or another step of one.
    pub(super) opens: bool,
    /// The stream may end after this event.
    pub(super) closes: bool,
}

impl Reading {
    pub(super) const fn of(signal: Signal, format: Option<Format>) -> Self {
        Self { signal, format, opens: false, closes: matches!(signal, Signal::End) }
    }
}

#[derive(Clone, Copy)]
enum Rule {
    Is(Signal),
    /// The preamble with which the format starts.
    Opens,
    /// Content if this field holds anything but its bookkeeping.
    Adds(&'static str),
    /// Its finish reason or its status says how the answer ended. It is this signal if that was well.
    Reports(Signal),
}

use Rule::{Adds, Is, Opens, Reports};
use Signal::{Content, End, Error, Preamble};

/// The events that have a type, by format. The first row that has the type decides, and the text before the rows
/// names the fields that prove an event to be of the format when the stream has not yet shown it.
type Typed = (Format, &'static str, &'static [(Rule, &'static str)]);

const TYPED: &[Typed] = &[
    (
        Format::Anthropic,
        "",
        &[
            (Opens, "message_start"),
            (Is(Preamble), "message_delta content_block_stop"),
            (Adds("content_block"), "content_block_start"),
            (Is(End), "message_stop"),
            // The stream helpers of Anthropic's SDKs add all but the first.
            (Is(Content), "content_block_delta text input_json citation thinking signature"),
        ],
    ),
    (
        Format::Responses,
        "response sequence_number sequenceNumber",
        &[
            (Opens, "response.created response.queued response.in_progress"),
            (Adds("item"), "response.output_item.added"),
            (Adds("part"), "response.content_part.added response.reasoning_summary_part.added"),
            (Is(Error), "response.failed response.error"),
            (Reports(End), "response.completed response.incomplete response.cancelled response.done"),
            (Is(Content), "response.*"),
        ],
    ),
    (
        Format::Interactions,
        "interaction interaction_id",
        &[
            (Opens, "interaction.created interaction.start"),
            (Reports(Preamble), "interaction.status_update"),
            (Adds("step"), "step.start"),
            (Adds("content"), "content.start"),
            (Is(Preamble), "step.stop content.stop"),
            (Reports(End), "interaction.completed interaction.complete interaction.cancelled"),
            (Is(Content), "step.delta content.delta"),
        ],
    ),
    (
        Format::AiSdk,
        "warnings",
        &[
            (Opens, "start-step stream-start"),
            (Is(Preamble), "start response-metadata raw text-start text-end reasoning-start reasoning-end"),
            // It holds only metadata, and Anthropic's provider opens each answer with one.
            (Is(Preamble), "custom"),
            (Reports(Preamble), "finish-step"),
            (Reports(End), "finish"),
            (Is(Error), "abort"),
            (Is(Content), "text-* reasoning* tool-* source file"),
        ],
    ),
];

const KEEP_ALIVES: &str = "ping keepalive";
/// Fields that say what a part of the answer is, and hold none of it.
const BOOKKEEPING: &str = "type id role status index phase thought";
/// All that an event may hold beside its error, and still be nothing but an error.
const ERROR_FIELDS: &str = "error type event_type object code status message details param sequence_number \
    event_id request_id user_id error_type error_description";
/// The events with which Bedrock reports a failure.
const BEDROCK_ERRORS: &str = "throttlingException internalServerException modelStreamErrorException \
    modelTimeoutException serviceUnavailableException validationException";
/// Finish reasons and statuses that say that the server failed. The last is DeepSeek's.
const SERVER_FAILED: &str =
    "error failed network_error server_error internal_error insufficient_system_resource";

/// The words of which an error or a closing event has at least one, as a whole JSON string.
pub(super) const fn is_telling(word: &[u8]) -> bool {
    matches!(
        word,
        b"error"
            | b"abort"
            | b"response"
            | b"response.failed"
            | b"response.error"
            | b"response.completed"
            | b"response.incomplete"
            | b"response.done"
            | b"interaction"
            | b"interaction.status_update"
            | b"interaction.completed"
            | b"message_stop"
            | b"messageStop"
            | b"finish"
            | b"finish_reason"
            | b"finishReason"
            | b"blockReason"
            | b"usage"
            | b"done"
    )
}

/// `known` is the format that the stream has shown so far. Once it `has_content`, preamble and content need not be
/// told apart.
pub(super) fn read(event: &impl View, known: Option<Format>, has_content: bool) -> Reading {
    let reading = read_by_format(event, known, has_content);
    let has_slipped = reading.signal == End && !has_content && is_slip(event);
    if has_slipped { Reading::of(Error, reading.format) } else { reading }
}

fn read_by_format(event: &impl View, known: Option<Format>, has_content: bool) -> Reading {
    let kind = text_in(event, "type event_type");
    if let Some(reading) = kind.as_deref().and_then(|kind| typed(event, kind, known)) {
        return reading;
    }
    if reports_error(event, kind.as_deref(), known, has_content) {
        return Reading::of(Error, known);
    }
    let reading = chat(event, has_content).or_else(|| gemini(event, known, has_content));
    let reading = reading.or_else(|| ollama(event)).or_else(|| bedrock(event, known));
    reading.or_else(|| langchain(event)).unwrap_or_else(|| {
        // An object of another shape shows that the stream is not purely of the format that it seemed to be.
        Reading::of(Content, known.filter(|_| event.names().is_empty()))
    })
}

/// Whether the value holds an error and nothing else.
pub(super) fn is_only_error(event: &impl View) -> bool {
    let explains = |error: &_| {
        text_in(event, "error").is_some() || any_field(error, "message code status type").is_some()
    };
    event.field("error").as_ref().is_some_and(explains)
        && text_in(event, "type event_type").is_none_or(|kind| kind.ends_with("error"))
        // A status such as "failed" belongs to a job that the body describes, and not to the request.
        && text_in(event, "status").is_none_or(|status| status == "error")
        && holds_only(event, ERROR_FIELDS)
}

fn reports_error(event: &impl View, kind: Option<&str>, known: Option<Format>, has_content: bool) -> bool {
    match kind {
        Some("error") if known.is_some() => true,
        // The flat error of OpenAI's Responses, and the AI SDK's abort, can come before the event that opens the stream.
        Some("error") if event.field("error").is_none() => {
            !has_content
                && any_field(event, "code sequence_number").is_some()
                && holds_only(event, ERROR_FIELDS)
        }
        Some("abort") => !has_content && holds_only(event, "type reason"),
        _ => is_only_error(event),
    }
}

fn row_for(kind: &str) -> Option<(Format, &'static str, Rule)> {
    TYPED.iter().find_map(|(format, proof, rows)| {
        let (rule, _) = rows.iter().find(|(_, types)| listed(types, kind.as_bytes()))?;
        Some((*format, *proof, *rule))
    })
}

fn typed(event: &impl View, kind: &str, known: Option<Format>) -> Option<Reading> {
    let is_bare = || holds_only(event, "type event_type");
    let Some((format, proof, rule)) = row_for(kind) else {
        let is_keep_alive = listed(KEEP_ALIVES, kind.as_bytes()) && (known.is_some() || is_bare());
        return is_keep_alive.then_some(Reading::of(Preamble, known));
    };
    let is_proven = || match format {
        Format::Anthropic => event
            .field("message")
            .and_then(|message| text_in(&message, "type"))
            .is_some_and(|kind| kind == "message"),
        _ => any_field(event, proof).is_some(),
    };
    if known != Some(format) && !is_proven() {
        // The AI SDK's streams for a UI have the same types with fewer fields, and may leave out their closing event.
        match rule {
            Opens if format != Format::AiSdk && is_bare() => {}
            Opens | Is(Preamble) => return is_bare().then_some(Reading::of(Preamble, None)),
            _ => return None,
        }
    }
    let has_empty_delta =
        || event.field("delta").and_then(|delta| delta.text()).is_some_and(|text| text.is_empty());
    Some(match rule {
        Opens => Reading { opens: true, ..Reading::of(Preamble, Some(format)) },
        Adds(name) => Reading::of(if holds_answer(event.field(name)) { Content } else { Preamble }, known),
        Reports(signal) => ending(event, Reading::of(signal, known)),
        // A provider of the AI SDK turns the empty chunk that opens a chat into an empty delta.
        Is(Content) if format == Format::AiSdk && has_empty_delta() => Reading::of(Preamble, known),
        Is(signal) => Reading::of(signal, known),
    })
}

/// What an event is by its type alone, for one that is too long to be parsed.
pub(super) fn by_type(kind: &str, known: Option<Format>) -> Option<Reading> {
    let (format, _, rule) = row_for(kind)?;
    match rule {
        Opens if format == Format::Responses => Some(Reading::of(Preamble, Some(format))),
        Is(signal @ (End | Error)) | Reports(signal @ End) if known == Some(format) => {
            Some(Reading::of(signal, known))
        }
        _ => None,
    }
}

/// Corrects `well` by the status or the finish reason of the event.
fn ending(event: &impl View, well: Reading) -> Reading {
    // A provider of the AI SDK gives the reason as `{ unified, raw }`, and `streamText` as two fields.
    let given = event.field("finishReason");
    let reason = text_in(event, "finishReason status").or_else(|| text_in(given.as_ref()?, "unified"));
    let reason = reason.or_else(|| text_in(&any_field(event, "response interaction")?, "status"));
    let raw = text_in(event, "rawFinishReason").or_else(|| text_in(given.as_ref()?, "raw"));
    let has_field = |holder: &_, name: &str| View::names(holder).iter().any(|each| each == name);
    let lacks_raw = || {
        raw.is_none()
            && (has_field(event, "rawFinishReason")
                || given.as_ref().is_some_and(|given| has_field(given, "raw")))
    };
    match reason.as_deref() {
        _ if raw.as_ref().or(reason.as_ref()).is_some_and(has_failed) => Reading::of(Error, well.format),
        // Version 6 shows a stream that broke off as "other" with no word from the server. Some chat servers send
        // no such word at all, and their usage then shows that the stream was whole.
        Some("other") if lacks_raw() => {
            let usage = event.field("usage").and_then(|usage| usage.field("raw")?.field("completion_tokens"));
            Reading { closes: usage.is_some(), ..Reading::of(Preamble, well.format) }
        }
        Some("interrupted") => Reading::of(Preamble, well.format),
        Some("completed" | "requires_action" | "cancelled" | "incomplete") => {
            Reading { closes: true, ..well }
        }
        _ => well,
    }
}

fn has_failed(reason: &String) -> bool {
    listed(SERVER_FAILED, reason.as_bytes())
}

/// OpenAI's chat, which many other servers speak. Some of them end with their usage and give no finish reason.
fn chat<V: View>(event: &V, has_content: bool) -> Option<Reading> {
    let choices = event.field("choices")?.items()?;
    let is_delta = |choice: &V| {
        any_field(choice, "delta finish_reason finishReason").is_some()
            && any_field(choice, "index delta").is_some_and(|each| each.text().is_none())
    };
    let is_named = text_in(event, "object")
        .is_some_and(|name| listed("chat.completion.chunk text_completion", name.as_bytes()));
    let is_chat = is_named
        || match choices.as_slice() {
            // Azure begins with the verdict of its content filter.
            [] => any_field(event, "usage prompt_filter_results").is_some(),
            choices => choices.iter().all(is_delta),
        };
    let adds = |choice: &_| {
        holds_answer(View::field(choice, "delta")) || is_filled(any_field(choice, "text message"))
    };
    is_chat.then(|| {
        let reading = chunk(Format::Chat, &choices, has_content || choices.iter().any(adds));
        let signal = if is_filled(event.field("error")) { Error } else { reading.signal };
        Reading { signal, closes: reading.closes || event.field("usage").is_some(), ..reading }
    })
}

fn gemini(event: &impl View, known: Option<Format>, has_content: bool) -> Option<Reading> {
    const METADATA: &str =
        "usage* model_version modelVersion response_id responseId create* sdk* prompt* automatic*";
    if event.field("promptFeedback").is_some_and(|feedback| feedback.field("blockReason").is_some()) {
        return Some(Reading::of(End, known));
    }
    let Some(candidates) =
        event.field("candidates").and_then(|all| all.items()).filter(|all| !all.is_empty())
    else {
        let is_metadata =
            any_field(event, "usageMetadata sdkHttpResponse").is_some() && holds_only(event, METADATA);
        let is_certain = || any_field(event, "modelVersion sdkHttpResponse").map(|_| Format::Gemini);
        return is_metadata.then(|| Reading::of(Preamble, known.or_else(is_certain)));
    };
    let is_candidate = |each: &_| {
        View::field(each, "finishReason").is_some()
            || View::field(each, "content").is_some_and(|content| any_field(&content, "parts role").is_some())
    };
    let parts = candidates.iter().filter_map(|candidate| candidate.field("content")?.field("parts")?.items());
    (known == Some(Format::Gemini) || candidates.iter().any(is_candidate)).then(|| {
        chunk(
            Format::Gemini,
            &candidates,
            has_content || parts.flatten().any(|part| holds_answer(Some(part))),
        )
    })
}

/// An event of chat or Gemini, whose last piece of content may close the answer too.
fn chunk(format: Format, answers: &[impl View], has_content: bool) -> Reading {
    let reasons = || answers.iter().filter_map(|answer| text_in(answer, "finish_reason finishReason"));
    let closes = answers.iter().any(|answer| is_filled(any_field(answer, "finish_reason finishReason")));
    let signal = match (closes, has_content) {
        (true, _) if reasons().any(|reason| has_failed(&reason)) => Error,
        (_, true) => Content,
        (true, false) => End,
        (false, false) => Preamble,
    };
    Reading { closes, ..Reading::of(signal, Some(format)) }
}

fn ollama(event: &impl View) -> Option<Reading> {
    let closes = event.field("done")?.flag()?;
    event.field("model").and(event.field("created_at")).and(any_field(event, "message response"))?;
    let adds = holds_answer(event.field("message"))
        || is_filled(event.field("response"))
        || is_filled(event.field("thinking"));
    Some(Reading {
        closes,
        ..Reading::of(if adds || closes { Content } else { Preamble }, Some(Format::Ollama))
    })
}

/// Each event of Bedrock's `ConverseStream` has one field, whose name is its type.
fn bedrock(event: &impl View, known: Option<Format>) -> Option<Reading> {
    let names = event.names();
    let [name] = names.as_slice() else { return None };
    let signal = match name.as_str() {
        "messageStart" if event.field(name)?.field("role").is_some() => {
            return Some(Reading::of(Preamble, Some(Format::Bedrock)));
        }
        _ if listed(BEDROCK_ERRORS, name.as_bytes()) => Error,
        _ if known != Some(Format::Bedrock) => return None,
        "messageStop" => End,
        "contentBlockStop" | "metadata" => Preamble,
        _ => Content,
    };
    Some(Reading::of(signal, known))
}

/// LangChain's message chunks. They end as each provider's integration sees fit, so no closing event is demanded.
fn langchain(event: &impl View) -> Option<Reading> {
    let (calls, metadata) = (event.field("tool_call_chunks")?, event.field("response_metadata")?);
    let is_block_filled =
        |block| if View::text(&block).is_some() { is_filled(Some(block)) } else { holds_answer(Some(block)) };
    let content = event.field("content")?;
    let adds = content
        .items()
        .map_or_else(|| is_filled(event.field("content")), |blocks| blocks.into_iter().any(is_block_filled))
        || is_filled(Some(calls))
        || holds_answer(event.field("additional_kwargs"));
    let signal = match text_in(&metadata, "finish_reason stop_reason") {
        Some(reason) if has_failed(&reason) => Error,
        None if !adds => Preamble,
        _ => Content,
    };
    Some(Reading::of(signal, None))
}

fn holds_answer(part: Option<impl View>) -> bool {
    part.is_some_and(|part| !holds_only(&part, BOOKKEEPING))
}
