//! A call that only takes a turn at its pacer. Its one attempt does nothing, and the pacer learns nothing from it.

use crate::call::{Admit, Answer, Wait};
use crate::step::WaitSource;
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub(super) struct Take {
    max_wait: Micros,
    /// When it first had to wait for a turn. The round trips to a fleet before that do not count.
    waits_since: Option<Micros>,
}

impl Take {
    pub(super) const fn new(max_wait: Micros) -> Self {
        Self { max_wait, waits_since: None }
    }

    /// A server's wait is just one more wait to it, since it makes no request that could test that wait.
    pub(super) fn terms(&self, admit: &Admit, now: Micros) -> Admit {
        let waited = self.waits_since.map_or(0, |since| now.saturating_sub(since));
        let longest_wait = self.max_wait.saturating_sub(waited);
        Admit { longest_wait, max_retry_after: Micros::MAX, is_take: true, ..*admit }
    }

    pub(super) fn note(&mut self, answer: &Answer, now: Micros) {
        if let Answer::NotYet(Wait { source: WaitSource::Pacer, expected: Some(1..), .. }) = answer {
            self.waits_since.get_or_insert(now);
        }
    }
}
