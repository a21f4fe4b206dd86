//! Following a streamed reply: where its content begins, whether it fails, and whether it ends as it should. It is
//! for drivers, and is outside the compatibility promise.
//!
//! One table of events, in `events.rs`, serves both the items that an SDK yields, through [`Progress::item`], and
//! the bytes of an event stream, through a [`Scanner`]. A driver holds everything back until the stream
//! [is committed](Progress::is_committed), and tells the call machine of its first content then.

mod events;
mod scanner;

pub use events::{Signal, View};
pub use scanner::Scanner;

use crate::facts::Finding;
use crate::outcome::{Failure, Kind};

/// The most items that are held back before a stream is handed over without content.
pub const ITEM_LIMIT: u16 = 1_000;
/// The same for the bytes of an event stream.
pub const PREAMBLE_LIMIT: usize = 1024 * 1024;
/// The most of any other body that counts as part of an attempt. A longer one is handed over unfinished.
pub const BODY_LIMIT: usize = 16 * 1024 * 1024;

/// What a stream that ends too soon amounts to. The server had the request, so it may have had an effect.
pub const ENDED_EARLY: Finding = Finding {
    failure: Some(Failure::new(Kind::Unknown)),
    doubt: false,
    rejected: false,
    local: false,
    failover: false,
    blameless: false,
    interruption: None,
};

/// Whether a reply with this `Content-Type` is for a [`Scanner`].
pub fn is_event_stream(content_type: &str) -> bool {
    crate::text::after(content_type.as_bytes().trim_ascii(), "text/event-stream").is_some()
}

/// How far a stream has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    held_items: u16,
    committed: bool,
    /// The stream is of a format that has a closing event.
    must_close: bool,
    closed: bool,
}

impl Progress {
    /// Reads one item. `is_content` is the caller's own opinion, which decides all but errors and the end.
    ///
    /// On [`Signal::Error`] do not pass the item on. Its `error` field, or else the item itself, is the body of a
    /// [`Reply`](crate::Reply) with status 0.
    pub fn item(&mut self, item: &impl View, is_content: Option<bool>) -> Signal {
        let signal = match (self.note(events::read(item, self.committed)), is_content) {
            (Signal::Preamble, Some(true)) => Signal::Content,
            (Signal::Content, Some(false)) => Signal::Preamble,
            (signal, _) => signal,
        };
        self.held_items = self.held_items.saturating_add(1);
        self.commit_on(signal, self.held_items >= ITEM_LIMIT)
    }

    /// Whether the stream is the caller's now, so that nothing of it may be repeated.
    pub const fn is_committed(&self) -> bool {
        self.committed
    }

    /// Whether the stream may end here. If it ends where it may not, that is the failure [`ENDED_EARLY`].
    pub const fn is_whole(&self) -> bool {
        self.committed && (self.closed || !self.must_close)
    }

    const fn note(&mut self, reading: events::Reading) -> Signal {
        self.must_close |= reading.must_close;
        self.closed |= reading.closes;
        reading.signal
    }

    fn commit_on(&mut self, signal: Signal, is_over_limit: bool) -> Signal {
        self.committed |= signal != Signal::Error && (signal != Signal::Preamble || is_over_limit);
        signal
    }
}
