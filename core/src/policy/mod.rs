//! A policy: the rules of a run, checked once and never changed.

mod bounds;
mod builder;
#[cfg(feature = "host")]
mod changes;
pub(crate) mod jitter;
pub(crate) mod options;
pub(crate) mod schedule;

pub use bounds::Bounds;
#[cfg(feature = "json")]
pub(crate) use builder::check_together;
pub use builder::{PolicyBuilder, Value};
pub(crate) use jitter::{Dice, longest_spread};
pub use options::PolicyOption;
pub(crate) use schedule::Track;

use crate::digest::Digest;
use crate::outcome::Failure;
use crate::step::Reason;
use crate::time::{Micros, SECOND};
use schedule::Schedule;

const MAX_CLASSES: usize = 8;
const MAX_CLASS_NAME: usize = 32;
/// A run counts failures once for the policy's own schedule, then once for each class.
pub(crate) const TRACKS: usize = 1 + MAX_CLASSES;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Class {
    name: [u8; MAX_CLASS_NAME],
    name_length: u8,
    pub(crate) schedule: Schedule,
}

impl Class {
    const EMPTY: Self = Self { name: [0; MAX_CLASS_NAME], name_length: 0, schedule: Schedule::EMPTY };

    pub(crate) fn name(&self) -> &[u8] {
        self.name.get(..usize::from(self.name_length)).unwrap_or(&[])
    }
}

/// The rules of a run: how many attempts, how long between them and how long in all. Always valid.
///
/// Two policies are equal when they decide alike, whichever options were left to their defaults.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub(crate) base: Schedule,
    /// Sorted by name, so that the order in which they were written does not matter.
    classes: [Class; MAX_CLASSES],
    class_count: u8,
    pub(crate) deadline: Option<Micros>,
    pub(crate) attempt_timeout: Option<Micros>,
    pub(crate) key_lifetime: Option<Micros>,
    pub(crate) max_retry_after: Micros,
    pub(crate) waits_when_refused: bool,
    pub(crate) reset_after: Option<Micros>,
    pub(crate) idle_timeout: Option<Micros>,
}

impl Policy {
    /// The timeout of a first attempt, so that a call that succeeds needs no run.
    pub fn first_timeout(&self) -> Option<Micros> {
        self.timeout_at(0)
    }

    /// Starts from the defaults.
    pub const fn builder() -> PolicyBuilder {
        PolicyBuilder(Self {
            base: Schedule::EMPTY,
            classes: [Class::EMPTY; MAX_CLASSES],
            class_count: 0,
            deadline: None,
            attempt_timeout: None,
            key_lifetime: None,
            max_retry_after: 120 * SECOND,
            waits_when_refused: false,
            reset_after: None,
            idle_timeout: None,
        })
    }

    pub(crate) fn classes(&self) -> &[Class] {
        self.classes.get(..usize::from(self.class_count)).unwrap_or(&[])
    }

    /// Every schedule, in the order of a run's tracks.
    pub(crate) fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        core::iter::once(&self.base).chain(self.classes().iter().map(|class| &class.schedule))
    }

    #[cfg(feature = "host")]
    pub(crate) fn schedules_mut(&mut self) -> impl Iterator<Item = &mut Schedule> {
        core::iter::once(&mut self.base).chain(self.classes.iter_mut().map(|class| &mut class.schedule))
    }

    /// The track that counts this failure, and its schedule.
    #[inline]
    pub(crate) fn schedule_for(&self, failure: Failure<'_>) -> (usize, &Schedule) {
        if self.class_count == 0 { (0, &self.base) } else { self.class_for(failure) }
    }

    fn class_for(&self, failure: Failure<'_>) -> (usize, &Schedule) {
        let named =
            |name: &str| self.classes().iter().zip(1..).find(|(class, _)| class.name() == name.as_bytes());
        match failure.class.and_then(named).or_else(|| named(failure.kind.name())) {
            Some((class, track)) => (track, &class.schedule),
            None => (0, &self.base),
        }
    }

    /// The limit that forbids an attempt starting this long into the run.
    #[inline]
    pub(crate) fn overrun(&self, elapsed: Micros) -> Option<Reason> {
        let passed = |limit: Option<Micros>| limit.is_some_and(|limit| elapsed >= limit);
        if passed(self.deadline) {
            Some(Reason::Deadline)
        } else {
            passed(self.key_lifetime).then_some(Reason::Expired)
        }
    }

    /// The first moment at which no attempt may start.
    pub(crate) fn time_limit(&self) -> Micros {
        self.deadline.unwrap_or(Micros::MAX).min(self.key_lifetime.unwrap_or(Micros::MAX))
    }

    #[inline]
    pub(crate) fn timeout_at(&self, elapsed: Micros) -> Option<Micros> {
        // Nobody knows in advance which attempt will be a healthy session, so the deadline cuts none of them.
        let deadline = self.deadline.filter(|_| self.reset_after.is_none());
        let left = deadline.map(|deadline| deadline.saturating_sub(elapsed));
        left.into_iter().chain(self.attempt_timeout).min()
    }

    /// Saved runs hold this, so it must never change for a policy that could be written before. An option
    /// added later joins in only when it differs from its default.
    pub(crate) fn fingerprint(&self) -> u64 {
        let limits = [self.deadline, self.attempt_timeout, self.key_lifetime].map(|limit| limit.unwrap_or(0));
        let mut digest = self.base.digest(Digest::NEW.numbers(&limits).numbers(&[self.max_retry_after]));
        let later =
            [self.waits_when_refused.into(), self.reset_after.unwrap_or(0), self.idle_timeout.unwrap_or(0)];
        if later != [0; 3] {
            digest = digest.numbers(&later);
        }
        self.classes().iter().fold(digest, |digest, class| class.schedule.digest(digest.bytes(&class.name))).0
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::builder().resolve()
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl Eq for Policy {}
