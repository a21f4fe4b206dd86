//! Cutting the bytes of a body into events.

use alloc::vec::Vec;

use super::errors::is_slip;
use super::events::{self, Reading, Signal};
use super::excerpt::{Excerpt, parse};
use super::framing::{Framing, Head, begins_events};
use super::{BODY_LIMIT, Ending, Handover, PREAMBLE_LIMIT, Progress, ended_early, reported_failure};
use crate::facts::Finding;
use crate::text::is;
use crate::time::Micros;

/// Follows a body that is fed to it in pieces of any size. It is `Copy`, and its size is fixed. The default is for
/// server-sent events.
///
/// Once the body is committed, pass on all that is fed. A [`failure`](Self::failure) before that is a failed attempt.
/// A body that is no stream is committed when it is whole.
#[derive(Clone, Copy, Debug)]
pub struct Scanner {
    progress: Progress,
    framing: Framing,
    has_length: bool,
    is_json: bool,
    is_encoded: bool,
    fed: usize,
    /// No byte of the present line has come, and the byte before was a carriage return.
    at_line_start: bool,
    after_return: bool,
    failed: Option<Fault>,
    /// The event under way, the error, or a body that is no stream.
    event: Excerpt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    ErrorEvent,
    EndedEarly,
}

impl Default for Scanner {
    fn default() -> Self {
        Self::new(Head { content_type: "text/event-stream", has_length: false, is_encoded: false }, true)
    }
}

impl Scanner {
    /// Starts on the decoded body of a reply. `check_end` is as for [`Progress::new`].
    pub fn new(head: Head<'_>, check_end: bool) -> Self {
        let framing = head.framing();
        Self {
            // Only a server that announces events is known to owe us one.
            progress: Progress { holds_doubtful: framing != Framing::Events, ..Progress::new(check_end) },
            framing,
            has_length: head.has_length,
            is_json: head.is_json(),
            is_encoded: head.is_encoded,
            fed: 0,
            at_line_start: true,
            after_return: false,
            failed: None,
            event: Excerpt::EMPTY,
        }
    }

    /// Reads the next bytes, and says how far the body has come.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Signal {
        self.fed = self.fed.saturating_add(bytes.len());
        while self.failed.is_none() && !bytes.is_empty() {
            let has_lines = !matches!(self.framing, Framing::Whole | Framing::Opaque);
            let end = if has_lines { memchr::memchr2(b'\n', b'\r', bytes) } else { None };
            let Some((line, rest)) = bytes.split_at_checked(end.map_or(bytes.len(), |end| end + 1)) else {
                break;
            };
            self.read_line(line, end.is_some());
            bytes = rest;
        }
        if self.failed.is_none() && self.has_bare_error() {
            self.failed = Some(Fault::ErrorEvent);
        }
        let limit = if self.is_stream() { PREAMBLE_LIMIT } else { BODY_LIMIT };
        self.progress.committed |= self.failed.is_none() && self.fed > limit;
        self.signal()
    }

    /// Says that no more bytes will come. Call it when the connection breaks too: the last bytes may say why.
    pub fn finish(&mut self) -> Signal {
        if self.failed.is_none() && !self.is_stream() {
            self.end_body();
        } else if self.failed.is_none() {
            // The last event counts without its blank line, unless it was cut off.
            let data = self.event.data();
            let is_long = self.event.is_too_long() && !self.event.is_cut_json() && data.ends_with(b"}");
            if is_long || parse(&data).is_some() || is(data.trim_ascii(), "[DONE]") {
                self.end_event();
            }
            // Text needs no closing bracket, so nothing shows that it was cut off.
            self.progress.holds_doubtful |= !matches!(self.event.data().as_slice(), [] | [b'{' | b'[', ..]);
        }
        if self.failed.is_none() && self.progress.finish() == Ending::Early {
            self.failed = Some(Fault::EndedEarly);
        }
        if self.failed.is_some() { Signal::Error } else { Signal::End }
    }

    /// Whether the body has shown itself to be a stream.
    pub const fn is_stream(&self) -> bool {
        matches!(self.framing, Framing::Events | Framing::Lines | Framing::Opaque)
    }

    /// Whether the body is the caller's now. It can be, and have failed as well.
    pub const fn is_committed(&self) -> bool {
        self.progress.committed
    }

    /// What is known of the body so far.
    pub const fn handover(&self) -> Handover {
        match (self.is_stream(), self.progress.has_content) {
            (true, true) => Handover::Content,
            (true, false) => Handover::Preamble,
            (false, _) => Handover::Body,
        }
    }

    /// What to do at the end of a finished body. `reader_reports_errors` says that its reader is known to report each
    /// error event and then read on. Any other reader that is still reading has let the error pass.
    pub fn ending(&self, reader_reports_errors: bool) -> Ending {
        match self.failed {
            None => Ending::Quiet,
            Some(Fault::EndedEarly) => Ending::Early,
            Some(Fault::ErrorEvent) => {
                // No parser of events shows Gemini's bare JSON, which may even follow a finish reason.
                let is_hidden = self.framing == Framing::Events && self.event.bare_json().is_some();
                let has_slipped = parse(&self.event.data()).is_some_and(|event| is_slip(&&event));
                let is_harmless = !self.is_stream() || has_slipped || self.progress.closed;
                if is_hidden || !(is_harmless || reader_reports_errors) {
                    Ending::Reported
                } else {
                    Ending::Quiet
                }
            }
        }
    }

    /// How the body failed, if it has.
    pub fn failure(&self, unix_now: Micros) -> Option<Finding> {
        self.failed?;
        Some(self.error_body().map_or_else(ended_early, |body| reported_failure(&body, unix_now)))
    }

    /// What the server's error said, if there was one.
    pub fn error_body(&self) -> Option<Vec<u8>> {
        let body = || {
            if self.is_stream() { Some(self.event.data()) } else { self.fault_of_body().map(Vec::from) }
        };
        (self.failed == Some(Fault::ErrorEvent)).then(body)?
    }

    const fn signal(&self) -> Signal {
        match self.progress {
            _ if self.failed.is_some() => Signal::Error,
            Progress { committed: false, .. } => Signal::Preamble,
            Progress { closed: true, .. } => Signal::End,
            _ => Signal::Content,
        }
    }

    /// `line` ends with its line break if it `is_whole`.
    fn read_line(&mut self, line: &[u8], is_whole: bool) {
        let completes_break = self.after_return && line == b"\n";
        let is_blank = is_whole && line.len() == 1 && self.at_line_start && !completes_break;
        self.at_line_start = is_whole;
        self.after_return = line.last() == Some(&b'\r');
        let is_space = || line.trim_ascii().is_empty();
        match self.framing {
            Framing::Opaque => self.progress.note(Reading::of(Signal::Content, None)),
            Framing::Whole => self.event.add(line),
            Framing::OneLine if is_space() => {}
            Framing::OneLine => {
                self.framing = Framing::Lines;
                self.end_event();
                self.event.add(line);
                if is_whole && self.failed.is_none() {
                    self.end_event();
                }
            }
            Framing::Events if self.event.length() == 0 && (completes_break || is_blank) => {}
            Framing::Lines | Framing::Undecided if self.event.length() == 0 && is_space() => {}
            framing => {
                self.event.add(line);
                match framing {
                    Framing::Undecided if is_whole || self.event.is_too_long() => self.decide(),
                    Framing::Lines if is_whole => self.end_event(),
                    Framing::Events if is_blank => self.end_event(),
                    _ => {}
                }
            }
        }
    }

    /// Chooses the framing by the first line that is not blank.
    fn decide(&mut self) {
        let line = self.event.bytes();
        let may_be_lines = matches!(line.trim_ascii(), [b'{', .., b'}']) && !self.event.is_too_long();
        self.framing = match may_be_lines.then(|| parse(line)).flatten() {
            _ if begins_events(line) => Framing::Events,
            None => Framing::Whole,
            Some(first) => match events::read(&&first, None, false) {
                Reading { format: Some(_), closes: false, .. } => Framing::Lines,
                _ if self.has_length => Framing::Whole,
                Reading { signal: Signal::Error, .. } => Framing::OneLine,
                _ if self.is_json => Framing::OneLine,
                _ => Framing::Lines,
            },
        };
        if self.framing == Framing::Lines {
            self.end_event();
        }
    }

    fn fault_of_body(&self) -> Option<&[u8]> {
        self.event.error_of_body().or_else(|| self.event.slip_of_body())
    }

    fn end_body(&mut self) {
        if self.fault_of_body().is_some() {
            self.failed = Some(Fault::ErrorEvent);
        } else if self.is_json && self.is_encoded && !self.progress.unchecked && self.event.is_cut_json() {
            // Most clients let a compressed body end anywhere, so only its JSON can show the cut.
            self.failed = Some(Fault::EndedEarly);
        }
    }

    /// Gemini's error is JSON with no `data:` before it. It counts as soon as it is whole, whatever comes after it.
    fn has_bare_error(&self) -> bool {
        if self.framing != Framing::Events || self.event.is_too_long() {
            return false;
        }
        let json = self.event.bare_json().filter(|json| matches!(json, [.., b'}' | b']']));
        json.and_then(parse).is_some_and(|event| events::is_only_error(&event.first()))
    }

    fn end_event(&mut self) {
        // Once there is content, only an error or the end matters.
        if !self.progress.has_content || self.event.is_too_long() || self.event.could_matter() {
            let reading = self.read();
            if reading.signal == Signal::Error {
                self.failed = Some(Fault::ErrorEvent);
                return;
            }
            self.progress.note(reading);
        }
        self.event.clear();
    }

    fn read(&mut self) -> Reading {
        let (name, data, known) = (self.event.name(), self.event.data(), self.progress.format);
        let is_error = name == b"error";
        match parse(&data) {
            _ if self.event.is_too_long() && !is_error => self.event.read_too_long(known),
            _ if is_error || self.has_bare_error() => Reading::of(Signal::Error, known),
            _ if name == b"ping" => Reading::of(Signal::Preamble, known),
            Some(event) => {
                let is_bare = self.framing == Framing::Events && self.event.bare_json().is_some();
                let event = if is_bare { event.first() } else { &event };
                let reading = events::read(&event, known, self.progress.has_content);
                self.progress.holds_doubtful |= reading.format.is_none();
                reading
            }
            None if data.is_empty() && self.framing == Framing::Events => {
                Reading::of(Signal::Preamble, known)
            }
            // It closes an answer, but is none.
            None if data == b"[DONE]" => Reading { closes: true, ..Reading::of(Signal::Preamble, known) },
            // It may have been the closing event, so the stream may end after it.
            None => Reading::of(Signal::Content, None),
        }
    }
}
