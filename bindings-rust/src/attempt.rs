//! What the work is told of its attempt, and what it can tell back.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta::Micros;
use ritenta::call::Role;
use ritenta::limits::LimitHeaders;

use crate::limits::{Cost, Objects, lock};

/// What the work says for the shared objects.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Note {
    Settled(Cost),
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Reported(LimitHeaders),
    /// A call inside the attempt uses the object with this role.
    HandBack(Role),
}

/// One attempt of a call.
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    timeout: Option<Micros>,
    target: Option<(usize, Arc<str>)>,
    /// What the work has said, and the call has yet to read. `None` if the attempt holds no permit.
    notes: Option<Arc<Mutex<Vec<Note>>>>,
}

impl Attempt {
    /// The first of a call that has no shared objects and no time limit.
    pub(crate) const FIRST: Self = Self { number: 1, timeout: None, target: None, notes: None };

    pub(crate) fn new(number: u32, timeout: Option<Micros>, target: usize, objects: &Objects<'_>) -> Self {
        let notes = objects.grant_permits().then(Arc::default);
        Self { number, timeout, target: objects.name_of(target).map(|name| (target, name)), notes }
    }

    /// Its number, which is 1 for the first.
    pub const fn number(&self) -> u32 {
        self.number
    }

    /// How long it may take. Its future is dropped after that.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(Duration::from_micros)
    }

    /// The name of its target, if the call has targets.
    pub fn target(&self) -> Option<&str> {
        self.target.as_ref().map(|(_, name)| &**name)
    }

    /// Where its target stands in the list, for looking up a client or a key. It is 0 with no targets.
    pub fn target_index(&self) -> usize {
        self.target.as_ref().map_or(0, |(index, _)| *index)
    }

    /// Says what the attempt really cost. The pacer then corrects its count.
    pub fn settle(&self, cost: Cost) {
        self.note(Note::Settled(cost));
    }

    pub(crate) fn note(&self, note: Note) {
        if let Some(notes) = &self.notes {
            lock(notes).push(note);
        }
    }

    pub(crate) fn has_notes(&self) -> bool {
        self.notes.as_ref().is_some_and(|notes| !lock(notes).is_empty())
    }

    pub(crate) fn take_notes(&self) -> impl Iterator<Item = Note> + use<> {
        self.notes.as_ref().map(|notes| std::mem::take(&mut *lock(notes))).into_iter().flatten()
    }
}
