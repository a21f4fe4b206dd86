//! Telling how a body is cut into events, by its headers and by its first bytes.

use super::Handover;
use crate::text::{after, contains, listed, take_while};

/// How a body is cut into events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// Server-sent events.
    Events,
    /// One JSON value on each line.
    Lines,
    /// A stream that we cannot read, so its first bytes are its content.
    Opaque,
    /// Its first line will tell.
    Undecided,
    /// It has had one line of JSON, which is all of many a plain body. A second line makes it a stream.
    OneLine,
    /// It is no stream.
    Whole,
}

/// What the headers of a reply say of its body.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    /// Its `Content-Type`, or an empty text.
    pub content_type: &'a str,
    /// Whether it has a `Content-Length`, and so was whole before it was sent.
    pub has_length: bool,
    /// Whether it has a `Content-Encoding`.
    pub is_encoded: bool,
}

const LINES: &str = "application/x-ndjson application/ndjson application/jsonl* application/x-jsonl* \
    application/stream+json";
const OPAQUE: &str = "application/vnd.amazon.eventstream application/grpc* application/connect+* application/json-seq \
    multipart/x-mixed-replace";
/// The types that servers give a stream when nobody has told them better.
const VAGUE: &str = "text/plain text/html application/octet-stream application/json";

fn media_type(content_type: &str) -> &[u8] {
    take_while(content_type.as_bytes(), |byte| !matches!(byte, b';' | b',')).0.trim_ascii()
}

/// Whether this is the `Content-Type` of server-sent events.
pub fn is_event_stream(content_type: &str) -> bool {
    listed("text/event-stream", media_type(content_type))
}

impl Head<'_> {
    /// What the headers alone show. A reader who `asks_for_stream` leaves even a body of known length in doubt.
    pub fn handover(&self, asks_for_stream: bool) -> Handover {
        match self.framing() {
            Framing::Events | Framing::Lines | Framing::Opaque => Handover::Stream,
            Framing::Undecided if !self.has_length && !self.is_json() => Handover::Doubtful,
            _ if asks_for_stream => Handover::Doubtful,
            _ => Handover::Body,
        }
    }

    pub(super) fn framing(&self) -> Framing {
        match media_type(self.content_type) {
            _ if is_event_stream(self.content_type) => Framing::Events,
            name if listed(OPAQUE, name) => Framing::Opaque,
            name if listed(LINES, name) && !self.has_length => Framing::Lines,
            name if name.is_empty() || listed(VAGUE, name) || listed(LINES, name) => Framing::Undecided,
            _ => Framing::Whole,
        }
    }

    pub(super) fn is_json(&self) -> bool {
        contains(media_type(self.content_type), "json")
    }
}

/// Whether a body that begins with this line is made of server-sent events.
pub(super) fn begins_events(line: &[u8]) -> bool {
    let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
    ["data:", "event:", "id:", "retry:", ":"].iter().any(|field| after(line, field).is_some())
}

/// The text up to the bracket that closes its first one, if that has come.
pub(super) fn up_to_closing_bracket(text: &[u8]) -> Option<&[u8]> {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    let end = text.iter().position(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0
    });
    text.get(..=end?)
}
