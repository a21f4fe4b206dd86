//! What a scanner keeps of one event, or of a body that is no stream, and what can be read from that.

use alloc::vec::Vec;

use super::errors::is_slip;
use super::events::{self, Format, Reading, Signal};
use super::framing::up_to_closing_bracket;
use crate::json::Node;
use crate::text::{contains, split_once};

/// Of anything that is longer than this, only the start and the last `TAIL` bytes are kept.
const KEPT: usize = 16 * 1024;
const TAIL: usize = 4 * 1024;
const MAX_DEPTH: u8 = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Excerpt {
    /// How many bytes have been added, kept or not.
    length: usize,
    buffer: [u8; KEPT],
}

pub(super) fn parse(data: &[u8]) -> Option<Node> {
    Node::parse(data, MAX_DEPTH).ok()
}

impl Excerpt {
    pub(super) const EMPTY: Self = Self { length: 0, buffer: [0; KEPT] };

    pub(super) const fn length(&self) -> usize {
        self.length
    }

    pub(super) const fn is_too_long(&self) -> bool {
        self.length > KEPT
    }

    pub(super) const fn clear(&mut self) {
        self.length = 0;
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.buffer.get(..self.length).unwrap_or(&self.buffer)
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        let kept = self.bytes().len();
        self.length = self.length.saturating_add(bytes.len());
        let (fitting, rest) = bytes.split_at_checked(KEPT - kept).unwrap_or((bytes, &[]));
        if let Some(room) = self.buffer.get_mut(kept..kept + fitting.len()) {
            room.copy_from_slice(fitting);
        }
        let newest = rest.get(rest.len().saturating_sub(TAIL)..).unwrap_or(rest);
        if let Some(tail) = self.buffer.last_chunk_mut::<TAIL>().filter(|_| !newest.is_empty()) {
            tail.rotate_left(newest.len());
            for (slot, byte) in tail.iter_mut().skip(TAIL - newest.len()).zip(newest) {
                *slot = *byte;
            }
        }
    }

    fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.bytes().split(|byte| matches!(byte, b'\n' | b'\r')).filter_map(|line| split_once(line, b':'))
    }

    /// What the event's `event:` line calls it.
    pub(super) fn name(&self) -> &[u8] {
        self.fields().find(|(name, _)| *name == b"event").map_or(&[], |(_, value)| value)
    }

    /// The JSON with which the event starts after any comments, if it has no `data:` before it.
    pub(super) fn bare_json(&self) -> Option<&[u8]> {
        let mut rest = self.bytes().trim_ascii_start();
        while let [b':', ..] = rest {
            rest = rest.get(memchr::memchr2(b'\n', b'\r', rest)?..)?.trim_ascii_start();
        }
        matches!(rest, [b'{' | b'[', ..]).then(|| up_to_closing_bracket(rest).unwrap_or(rest))
    }

    /// The event's bare JSON, or else its `data` lines.
    pub(super) fn data(&self) -> Vec<u8> {
        if let Some(json) = self.bare_json() {
            return json.into();
        }
        let lines =
            self.fields().filter(|(name, _)| name.strip_prefix(b"\xef\xbb\xbf").unwrap_or(name) == b"data");
        lines.map(|(_, value)| value).collect::<Vec<_>>().join(&b'\n')
    }

    /// The error of a whole body that holds nothing else, or with which Gemini's array of chunks ends.
    pub(super) fn error_of_body(&self) -> Option<&[u8]> {
        let json = match self.bytes().trim_ascii() {
            [b'[', items @ .., b']'] if contains(items.get(..64).unwrap_or(items), "\"candidates\"") => {
                let key = memchr::memmem::rfind(items, b"\"error\"")?;
                items.get(memchr::memrchr(b'{', items.get(..key)?)?..)?
            }
            [b'[', only @ .., b']'] | only @ [b'{', ..] if !self.is_too_long() => only,
            _ => return None,
        };
        memchr::memmem::find(json, b"\"error\"")?;
        events::is_only_error(&&parse(json)?).then_some(json)
    }

    /// A whole body of Gemini's that holds a slip, and no content.
    pub(super) fn slip_of_body(&self) -> Option<&[u8]> {
        let body = self.bytes();
        memchr::memmem::find(body, b"\"finishReason\"")?;
        let answer = parse(body).filter(|answer| is_slip(&answer))?;
        (events::read(&&answer, None, false).signal == Signal::Error).then_some(body)
    }

    /// Whether a whole body begins as JSON and does not end as JSON.
    pub(super) fn is_cut_json(&self) -> bool {
        match self.bytes().trim_ascii() {
            json @ ([b'{', .., b'}'] | [b'[', .., b']']) => {
                !self.is_too_long() && up_to_closing_bracket(json).is_none()
            }
            other => matches!(other, [b'{' | b'[', ..]),
        }
    }

    /// The pieces between double quotes, and the pieces between those.
    fn words(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.bytes().split(|byte| *byte == b'"')
    }

    /// Whether the event could be an error or the end, or is no JSON object. Few are, and the others need not be parsed.
    pub(super) fn could_matter(&self) -> bool {
        let (event, mut words) = (self.bytes(), self.words());
        let is_unset = |after: &[u8]| {
            let value = after.strip_prefix(b":").unwrap_or_default().trim_ascii_start();
            value.starts_with(b"null") || value.starts_with(b"false")
        };
        while let Some(word) = words.next() {
            if events::is_telling(word) && !words.next().is_some_and(is_unset) {
                return true;
            }
        }
        let starts = memchr::memchr2_iter(b'\n', b'\r', event).map(|end| end + 1);
        let mut lines = core::iter::once(0).chain(starts).filter_map(|start| event.get(start..));
        let has_telling_name = |line: &[u8]| line.starts_with(b"event:") && events::is_telling(self.name());
        !event.trim_ascii_end().ends_with(b"}") || lines.any(has_telling_name)
    }

    /// Reads an event that repeats a long prompt, or holds an image. Its type may come first or last. We have not
    /// seen all of it, so the stream may end after it.
    pub(super) fn read_too_long(&self, known: Option<Format>) -> Reading {
        let triples = self.words().zip(self.words().skip(1)).zip(self.words().skip(2));
        let types = triples.filter(|((word, colon), _)| *word == b"type" && colon.trim_ascii() == b":");
        let mut names = core::iter::once(self.name()).chain(types.map(|(_, value)| value));
        let typed = names.find_map(|name| events::by_type(core::str::from_utf8(name).ok()?, known));
        let is_error = known.is_some() && self.words().nth(1) == Some(b"error");
        typed.unwrap_or(Reading::of(if is_error { Signal::Error } else { Signal::Content }, None))
    }
}
