//! Following a streamed reply: where its content begins, whether it fails, and whether it ends as it should. It is
//! for drivers, and is outside the compatibility promise.
//!
//! One table of events, in `events.rs`, serves both the items that an SDK yields, through [`Progress::item`], and
//! the bytes of a body, through a [`Scanner`]. A driver holds everything back until the stream
//! [is committed](Progress::is_committed), and tells the call machine of its first content then.

mod events;
mod excerpt;
mod framing;
mod patience;
mod scanner;
mod view;

pub use events::Signal;
pub use framing::{Head, is_event_stream};
pub use patience::{Handover, Patience};
pub use scanner::Scanner;
pub use view::View;

use crate::Reply;
use crate::facts::{Finding, Interruption};
use crate::json::Node;
use crate::outcome::{Failure, Kind};
use crate::text::contains;
use crate::time::Micros;
use events::{Format, Reading};

/// The most items that are held back before a stream is handed over without content.
pub const ITEM_LIMIT: u16 = 1_000;
/// The same for the bytes of an event stream.
pub const PREAMBLE_LIMIT: usize = 1024 * 1024;
/// The most of any other body that counts as part of an attempt. A longer one is handed over unfinished.
pub const BODY_LIMIT: usize = 16 * 1024 * 1024;

/// What a stream that ends too soon amounts to. The server had the request, so it may have had an effect.
pub fn ended_early() -> Finding {
    Failure::new(Kind::Unknown).into()
}

/// What an event that reports a failure amounts to, given as JSON.
pub fn reported_failure(event: &[u8], unix_now: Micros) -> Finding {
    // The AI SDK gives the same part for its own timeouts as for its caller's abort, and only the reason differs.
    let part = Node::parse(event, 2).unwrap_or(Node::Null);
    let reason = part.get("reason").text().as_bytes();
    if part.get("type").text() == "abort" && !reason.is_empty() && !contains(reason, "time") {
        return Finding { interruption: Some(Interruption::Abort), ..Finding::default() };
    }
    let mut reply = Reply::new(0);
    reply.body(event);
    reply.finding(unix_now).unwrap_or_else(ended_early)
}

/// How far a stream has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The stream may end anywhere.
    unchecked: bool,
    held_items: u16,
    committed: bool,
    has_content: bool,
    /// Something was held back that may be the user's own, so a stream that ends here is not empty.
    holds_doubtful: bool,
    format: Option<Format>,
    closed: bool,
}

impl Progress {
    /// Without `check_end`, a stream is whole wherever it ends, even if it is empty.
    pub fn new(check_end: bool) -> Self {
        Self { unchecked: !check_end, ..Self::default() }
    }

    /// Reads one item. `is_content` is the caller's own opinion, which decides all but errors and the end.
    ///
    /// On [`Signal::Error`] do not pass the item on, and give it to [`reported_failure`].
    pub fn item(&mut self, item: &impl View, is_content: Option<bool>) -> Signal {
        let reading = events::read(item, self.format, self.has_content);
        self.holds_doubtful |= reading.signal == Signal::Preamble && reading.format.is_none();
        let signal = match (reading.signal, is_content) {
            (Signal::Preamble, Some(true)) => Signal::Content,
            (Signal::Content, Some(false)) => Signal::Preamble,
            (signal, _) => signal,
        };
        self.note(Reading { signal, ..reading });
        self.held_items = self.held_items.saturating_add(1);
        self.committed |= signal != Signal::Error && self.held_items >= ITEM_LIMIT;
        signal
    }

    /// Whether the stream is the caller's now, so that nothing of it may be repeated.
    pub const fn is_committed(&self) -> bool {
        self.committed
    }

    /// Says that the stream has ended, and answers whether it is whole. One that is whole is committed, and one that
    /// is not has [ended early](ended_early).
    pub const fn finish(&mut self) -> bool {
        let is_whole = self.unchecked
            || match self.format {
                Some(_) => self.committed && self.closed,
                None => self.committed || self.holds_doubtful,
            };
        self.committed |= is_whole;
        is_whole
    }

    const fn note(&mut self, reading: Reading) {
        self.format = reading.format;
        self.closed = reading.closes || (self.closed && !reading.opens);
        self.has_content |= matches!(reading.signal, Signal::Content | Signal::End);
        self.committed |= self.has_content;
    }
}
