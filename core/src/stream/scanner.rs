//! Cutting the bytes of an event stream into events.

use alloc::vec::Vec;

use super::events::{self, Reading, Signal};
use super::{ENDED_EARLY, PREAMBLE_LIMIT, Progress};
use crate::classify::http::Reply;
use crate::facts::Finding;
use crate::json::Node;
use crate::text::{is, split_once};
use crate::time::Micros;

/// Of an event that is longer than this, only the start and the last `TAIL` bytes are kept.
const KEPT: usize = 16 * 1024;
const TAIL: usize = 4 * 1024;
const MAX_DEPTH: u8 = 32;

/// Follows an event stream that is fed to it in pieces of any size. It is `Copy`, and its size is fixed.
///
/// After each [`feed`](Self::feed): if the stream is committed, pass on all that was fed but the last
/// [`held`](Self::held) bytes. Then, if there is a [`failure`](Self::failure), stop reading. So the consumer gets
/// whole events only, and never the error.
#[derive(Clone, Copy, Debug)]
pub struct Scanner {
    progress: Progress,
    fed: usize,
    /// The bytes of the event under way, or of the error and all after it.
    held: usize,
    kept: usize,
    /// No byte of the present line has come, and the byte before was a carriage return.
    at_line_start: bool,
    after_return: bool,
    failed: Option<Fault>,
    buffer: [u8; KEPT],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    ErrorEvent,
    EndedEarly,
}

impl Default for Scanner {
    fn default() -> Self {
        Self {
            progress: Progress::default(),
            fed: 0,
            held: 0,
            kept: 0,
            at_line_start: true,
            after_return: false,
            failed: None,
            buffer: [0; KEPT],
        }
    }
}

impl Scanner {
    /// Reads the next bytes, and says how far the stream has come.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Signal {
        self.fed = self.fed.saturating_add(bytes.len());
        while self.failed.is_none() && !bytes.is_empty() {
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let Some((line, rest)) = bytes.split_at_checked(end.map_or(bytes.len(), |end| end + 1)) else {
                break;
            };
            self.read_line(line, end.is_some());
            bytes = rest;
        }
        self.held = self.held.saturating_add(bytes.len());
        if self.failed.is_none() && !self.is_too_long() {
            self.read_bare_error();
        }
        self.progress.committed |= self.failed.is_none() && self.fed > PREAMBLE_LIMIT;
        self.signal()
    }

    /// Says that no more bytes will come. Call it when the connection breaks too: the last bytes may say why.
    pub fn finish(&mut self) -> Signal {
        // The last event counts without its blank line, unless it was cut off.
        if self.failed.is_none() && (parse(&self.data()).is_some() || is(self.data().trim_ascii(), "[DONE]"))
        {
            self.end_event();
        }
        match self.failed {
            None if self.progress.is_whole() => self.held = 0,
            None => self.failed = Some(Fault::EndedEarly),
            Some(_) => {}
        }
        if self.failed.is_some() { Signal::Error } else { Signal::End }
    }

    /// Whether the stream is the caller's now. It can be, and have failed as well.
    pub const fn is_committed(&self) -> bool {
        self.progress.committed
    }

    /// How many of the last bytes that were fed must not be passed on. An event past 16 KiB is not held back.
    pub const fn held(&self) -> usize {
        if self.is_too_long() && self.failed.is_none() { 0 } else { self.held }
    }

    /// How the stream failed, if it has.
    pub fn failure(&self, unix_now: Micros) -> Option<Finding> {
        let mut reply = Reply::new(0);
        reply.body(&self.error_body().unwrap_or_default());
        self.failed.map(|_| reply.finding(unix_now).unwrap_or(ENDED_EARLY))
    }

    /// What the server's error event said, if there was one.
    pub fn error_body(&self) -> Option<Vec<u8>> {
        (self.failed == Some(Fault::ErrorEvent)).then(|| self.data())
    }

    const fn signal(&self) -> Signal {
        match self.progress {
            _ if self.failed.is_some() => Signal::Error,
            Progress { committed: false, .. } => Signal::Preamble,
            Progress { closed: true, .. } => Signal::End,
            _ => Signal::Content,
        }
    }

    const fn is_too_long(&self) -> bool {
        self.held > KEPT
    }

    fn event(&self) -> &[u8] {
        self.buffer.get(..self.kept).unwrap_or(&[])
    }

    /// `line` ends with its line break if it `is_whole`.
    fn read_line(&mut self, line: &[u8], is_whole: bool) {
        let completes_break = self.after_return && line == b"\n";
        let is_blank = is_whole && line.len() == 1 && self.at_line_start && !completes_break;
        (self.at_line_start, self.after_return) = (is_whole, line.last() == Some(&b'\r'));
        if self.held > 0 || !(completes_break || is_blank) {
            self.keep(line);
        }
        if is_blank && self.held > 0 {
            self.end_event();
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.held = self.held.saturating_add(bytes.len());
        let (fitting, rest) = bytes.split_at_checked(KEPT - self.kept).unwrap_or((bytes, &[]));
        if let Some(room) = self.buffer.get_mut(self.kept..self.kept + fitting.len()) {
            room.copy_from_slice(fitting);
            self.kept += fitting.len();
        }
        let newest = rest.get(rest.len().saturating_sub(TAIL)..).unwrap_or(rest);
        if let Some(tail) = self.buffer.last_chunk_mut::<TAIL>().filter(|_| !newest.is_empty()) {
            tail.rotate_left(newest.len());
            tail.iter_mut().skip(TAIL - newest.len()).zip(newest).for_each(|(slot, byte)| *slot = *byte);
        }
    }

    /// Gemini's error is JSON with no `data:` before it. It counts as soon as it is whole, whatever comes after it.
    fn read_bare_error(&mut self) {
        let event = self.bare_json().filter(|json| matches!(json, [.., b'}' | b']'])).and_then(parse);
        if event.is_some_and(|event| events::read(&event.first(), true).signal == Signal::Error) {
            self.failed = Some(Fault::ErrorEvent);
        }
    }

    fn end_event(&mut self) {
        self.read_bare_error();
        if self.failed.is_some() {
            return;
        }
        // Once the stream is committed only an error or the end matters, and few events could be either.
        if !self.progress.committed || could_matter(self.event()) {
            let signal = self.progress.note(self.read());
            if self.progress.commit_on(signal, false) == Signal::Error {
                self.failed = Some(Fault::ErrorEvent);
                return;
            }
        }
        (self.held, self.kept) = (0, 0);
    }

    fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.event().split(|byte| matches!(byte, b'\n' | b'\r')).filter_map(|line| split_once(line, b':'))
    }

    /// The JSON with which the event starts after any comments, if it has no `data:` before it.
    fn bare_json(&self) -> Option<&[u8]> {
        let mut rest = self.event().trim_ascii_start();
        while let [b':', ..] = rest {
            rest = rest.get(memchr::memchr2(b'\n', b'\r', rest)?..)?.trim_ascii_start();
        }
        matches!(rest, [b'{' | b'[', ..]).then(|| up_to_closing_bracket(rest).unwrap_or(rest))
    }

    /// The event's bare JSON, or else its `data` lines.
    fn data(&self) -> Vec<u8> {
        if let Some(json) = self.bare_json() {
            return json.into();
        }
        let lines =
            self.fields().filter(|(name, _)| name.strip_prefix(b"\xef\xbb\xbf").unwrap_or(name) == b"data");
        lines.map(|(_, value)| value).collect::<Vec<_>>().join(&b'\n')
    }

    fn read(&self) -> Reading {
        let name = self.fields().find(|(name, _)| *name == b"event").map_or(&[][..], |(_, value)| value);
        let data = self.data();
        match parse(&data) {
            _ if name == b"error" => Reading::of(Signal::Error),
            _ if self.is_too_long() => read_too_long(self.event()),
            Some(event) if name != b"ping" => events::read(&event.first(), self.progress.committed),
            _ if name == b"ping" || data.is_empty() => Reading::of(Signal::Preamble),
            _ => Reading::of(if data == b"[DONE]" { Signal::End } else { Signal::Content }),
        }
    }
}

fn parse(data: &[u8]) -> Option<Node> {
    Node::parse(data, MAX_DEPTH).ok()
}

/// The text up to the bracket that closes its first one, if that has come.
fn up_to_closing_bracket(text: &[u8]) -> Option<&[u8]> {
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

/// The pieces between double quotes, and the pieces between those.
fn words(event: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    event.split(|byte| *byte == b'"')
}

fn could_matter(event: &[u8]) -> bool {
    let mut words = words(event);
    let is_null = |after: &[u8]| {
        after.strip_prefix(b":").is_some_and(|value| value.trim_ascii_start().starts_with(b"null"))
    };
    while let Some(word) = words.next() {
        if events::is_telling(word) && !words.next().is_some_and(is_null) {
            return true;
        }
    }
    let starts = memchr::memchr2_iter(b'\n', b'\r', event).map(|end| end + 1);
    let mut lines = core::iter::once(0).chain(starts).filter_map(|start| event.get(start..));
    let is_error = |line: &[u8]| {
        line.strip_prefix(b"event:").is_some_and(|name| name.trim_ascii_start().starts_with(b"error"))
    };
    event.trim_ascii_end().ends_with(b"[DONE]") || lines.any(is_error)
}

/// An event that repeats a long prompt, or holds an image. Its type comes early, and a finish reason late.
fn read_too_long(event: &[u8]) -> Reading {
    let value_of = |key: &[u8]| {
        let pairs = words(event).zip(words(event).skip(1)).zip(words(event).skip(2));
        pairs
            .filter(|((word, colon), _)| *word == key && colon.trim_ascii() == b":")
            .map(|(_, value)| value)
            .next()
    };
    let typed = value_of(b"type").and_then(|kind| events::by_type(core::str::from_utf8(kind).ok()?));
    let closes = value_of(b"finishReason").or_else(|| value_of(b"finish_reason")).is_some();
    let is_error = words(event).nth(1) == Some(b"error");
    typed.unwrap_or(Reading { closes, ..Reading::of(if is_error { Signal::Error } else { Signal::Content }) })
}
