//! How long a body that is in its reader's hands may keep that reader waiting, and how long the reader may keep it.

use crate::policy::Policy;
use crate::time::{Micros, SECOND};

named_enum! {
    /// What is known of a body when it is handed to its reader.
    Handover {
        /// It is a stream that has given its first content.
        Content = 1 "content",
        /// It is a stream whose preamble has passed the limit.
        Preamble = 2 "preamble",
        /// Its headers say that it is a stream, and nothing of it has been read.
        Stream = 3 "stream",
        /// Nothing of it has been read, and it may be a stream.
        Doubtful = 4 "doubtful",
        /// It is no stream.
        Body = 5 "body",
    }
}

/// The limits on reading one body. Only the time in which a read is under way counts, so a slow reader is never blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadLimits {
    /// The longest that one read may take.
    pub silence: Option<Micros>,
    /// The longest that all reads may take together. It lapses at a stream's first content.
    pub total: Option<Micros>,
    /// How long a stream that nobody reads keeps its place among the shared objects.
    pub unread: Micros,
}

impl ReadLimits {
    /// The limits for a body that is handed over when its call has lasted for `elapsed`.
    pub fn of(policy: &Policy, handover: Handover, elapsed: Micros) -> Self {
        let (idle, attempt, deadline) = (policy.idle_timeout, policy.attempt_timeout, policy.deadline);
        let left = deadline.map(|deadline| deadline.saturating_sub(elapsed));
        let (silence, total) = match handover {
            Handover::Content => (idle.or(attempt), None),
            Handover::Preamble => (idle.or(attempt), [attempt, left].into_iter().flatten().min().or(idle)),
            Handover::Stream => (idle, None),
            Handover::Doubtful => (idle.or(deadline), None),
            Handover::Body => (idle.or(attempt), left),
        };
        Self { silence, total, unread: idle.unwrap_or(10 * SECOND) }
    }
}
