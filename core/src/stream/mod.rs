//! Following a streamed reply: where its content begins, whether it fails, and whether it ends as it should. It is
//! for drivers, and is outside the compatibility promise.
//!
//! One table of events, in `events.rs`, serves both the items that an SDK yields, through [`Progress::item`], and
//! the bytes of a body, through a [`Scanner`]. A driver holds everything back until the stream
//! [is committed](Progress::is_committed), and tells the call machine of its first content then. From there on it
//! only watches: everything passes, errors too, and it adds an error only where the [`Ending`] says so.

mod errors;
mod events;
mod excerpt;
mod framing;
mod read_limits;
mod scanner;
mod view;

pub use errors::{ended_early, message_of, reported_failure, slip_in_answer, unreadable};
pub use events::Signal;
pub use framing::{Head, is_event_stream};
pub use read_limits::{Handover, ReadLimits};
pub use scanner::Scanner;
pub use view::View;

use events::{Format, Reading};

/// The most items that are held back before a stream is handed over without content.
pub const ITEM_LIMIT: u16 = 1_000;
/// The same for the bytes of an event stream.
pub const PREAMBLE_LIMIT: usize = 1024 * 1024;
/// The most of any other body that counts as part of an attempt. A longer one is handed over unfinished.
pub const BODY_LIMIT: usize = 16 * 1024 * 1024;

/// Whether the body of a reply with this status is an answer. That of a redirect is none, whatever it holds.
pub const fn has_answer(status: u16) -> bool {
    matches!(status, 200..300)
}

named_enum! {
    /// What a driver does when a stream that it has handed over ends.
    Ending {
        /// It adds nothing.
        Quiet = 1 "quiet",
        /// It raises an error for the closing event that has not come.
        Early = 2 "early",
        /// It raises the error that the stream reported, which its reader may not have noticed.
        Reported = 3 "reported",
    }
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
    /// How the stream will end, once nothing that follows can change that.
    ending: Option<Ending>,
}

impl Progress {
    /// Without `check_end`, a stream is whole wherever it ends, even if it is empty.
    pub fn new(check_end: bool) -> Self {
        Self { unchecked: !check_end, ..Self::default() }
    }

    /// Reads one item. `is_content` is the caller's own opinion, which decides all but errors and the end.
    ///
    /// Only the first error gives [`Signal::Error`]. Give that item to [`reported_failure`], and pass it on as well.
    pub fn item(&mut self, item: &impl View, is_content: Option<bool>) -> Signal {
        if self.ending.is_some() {
            return Signal::Content;
        }
        if errors::is_unparsed(item) {
            // The chunk may have held any of the answer, or its end, so nothing more can be known of this stream.
            self.committed = true;
            self.ending = Some(Ending::Quiet);
            return Signal::Content;
        }
        let reading = events::read(item, self.format, self.has_content);
        if reading.signal == Signal::Error {
            // A slip is delivered as it came, and so is an error that follows a whole answer.
            let is_harmless = self.closed || errors::is_slip(item);
            self.ending = Some(if is_harmless { Ending::Quiet } else { Ending::Reported });
            return Signal::Error;
        }
        self.holds_doubtful |= reading.signal == Signal::Preamble && reading.format.is_none();
        let signal = match (reading.signal, is_content) {
            (Signal::Preamble, Some(true)) => Signal::Content,
            (Signal::Content, Some(false)) => Signal::Preamble,
            (signal, _) => signal,
        };
        self.note(Reading { signal, ..reading });
        self.held_items = self.held_items.saturating_add(1);
        self.committed |= self.held_items >= ITEM_LIMIT;
        signal
    }

    /// Whether the stream is the caller's now, so that nothing of it may be repeated.
    pub const fn is_committed(&self) -> bool {
        self.committed
    }

    /// Says that the stream has ended. One that is whole is committed.
    pub const fn finish(&mut self) -> Ending {
        if let Some(ending) = self.ending {
            return ending;
        }
        let is_whole = self.unchecked
            || match self.format {
                Some(_) => self.committed && self.closed,
                None => self.committed || self.holds_doubtful,
            };
        self.committed |= is_whole;
        if is_whole { Ending::Quiet } else { Ending::Early }
    }

    const fn note(&mut self, reading: Reading) {
        self.format = reading.format;
        self.closed = reading.closes || (self.closed && !reading.opens);
        self.has_content |= matches!(reading.signal, Signal::Content | Signal::End);
        self.committed |= self.has_content;
    }
}
