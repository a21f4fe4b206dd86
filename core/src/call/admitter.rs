//! The seam between a call and whatever limits it.
//!
//! A call asks its [`Admitter`] before each attempt, and tells it how the attempt ended. After a failure it asks
//! before it begins its wait, so that it stops at once if the retry would be refused. [`Unlimited`] grants everything,
//! and [`limits`](crate::limits) answers from shared objects.

use super::Action;
use crate::facts::{Facts, ServiceResponse};
use crate::outcome::Kind;
use crate::permit::Role;
use crate::policy::Policy;
use crate::run::Run;
use crate::step::{Reason, WaitSource};
use crate::text::ShortText;
use crate::time::Micros;

/// Decides whether one call's attempts may start. A method that has a default is of use only to shared objects.
pub trait Admitter {
    /// May an attempt start now?
    fn admit(&mut self, admit: &Admit, now: Micros) -> Answer;

    /// An attempt has failed. May another follow?
    fn retry(&mut self, retry: &Retry, now: Micros) -> Answer;

    /// How many targets the call has.
    fn targets(&self) -> usize {
        0
    }

    /// An attempt has ended, or its stream has begun.
    fn release(&mut self, _release: &Release, _now: Micros) {}

    /// The call no longer wants the answer that it was waiting for.
    fn drop_question(&mut self, _now: Micros) {}

    /// The driver has woken the call as the first in its queue.
    fn promote(&mut self) {}

    /// The call has stopped or starts over, and gives back all that it holds. `left_at` is its age, if its caller
    /// has left.
    fn leave(&mut self, _left_at: Option<Micros>, _now: Micros) {}

    /// If every target is benched, the time until the soonest is back.
    fn all_benched_for(&mut self, _now: Micros) -> Option<Micros> {
        None
    }

    /// The time until one of the call's pacers would let it go.
    fn turn_in(&mut self, _now: Micros) -> Micros {
        0
    }

    /// The next [`Action::Wake`] that other calls are owed.
    fn next_wake(&mut self) -> Option<Action> {
        None
    }

    /// The next [`Action::Wake`] or [`Action::Tell`]. A fleet's news can wait until the call itself has to.
    fn next_action(&mut self) -> Option<Action> {
        None
    }
}

/// The admitter of a call with no shared objects and no targets.
#[derive(Clone, Copy, Debug)]
pub struct Unlimited;

impl Admitter for Unlimited {
    fn admit(&mut self, _: &Admit, _: Micros) -> Answer {
        Answer::Granted { target: 0, hedge_after: None }
    }

    fn retry(&mut self, retry: &Retry, _: Micros) -> Answer {
        match retry.backoff {
            Ok((delay, source)) => Answer::NotYet(Wait::plain(delay, source)),
            Err(reason) => Answer::Refused(reason.into()),
        }
    }
}

/// Asks to start an attempt on the first of some targets that can take it.
#[derive(Clone, Copy, Debug)]
pub struct Admit {
    /// The number that the attempt will have, which is 1 for the first.
    pub(crate) attempt: u32,
    /// One bit for each target, or the lowest bit where there are none.
    pub(crate) targets: u32,
    /// For a hedge, the target of the slow attempt. A hedge never waits.
    pub(crate) beside: Option<u8>,
    /// The call stops with `too_late` rather than wait this long.
    pub(crate) longest_wait: Micros,
    pub(crate) too_late: Reason,
    /// A stated limit whose next turn is further off than this counts as a spent quota.
    pub(crate) longest_turn: Micros,
    /// The longest server's wait that the call obeys.
    pub(crate) max_retry_after: Micros,
    /// How much longer it will wait for benched targets.
    pub(crate) longest_bench: Micros,
    /// Whether it waits for an open breaker or an empty budget.
    pub(crate) waits_out: bool,
    /// The time since the call began.
    pub(crate) age: Micros,
    /// It asks only for a turn, and no attempt follows that would need time.
    pub(crate) is_take: bool,
}

/// Asks to try again after a failure.
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    /// Its targets are those that the call may still use.
    pub(crate) admit: Admit,
    pub(crate) failed_on: u8,
    pub(crate) response: ServiceResponse,
    /// The targets that the call would move on to at once.
    pub(crate) untried: u32,
    /// The wait that the policy plans otherwise, or why it stops.
    pub(crate) backoff: Result<(Micros, WaitSource), Reason>,
}

/// What an admitter says.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// The attempt may start.
    Granted {
        /// The index of its target.
        target: u8,
        /// How long it runs before it gets a hedge.
        hedge_after: Option<Micros>,
    },
    /// Ask with [`Admit`] after this wait.
    NotYet(Wait),
    /// Another target is free, so ask with [`Admit`] at once.
    MoveOn,
    /// The call must stop.
    Refused(Refusal),
    /// Ask again once the driver has asked the fleet of one object.
    AskFleet {
        /// The index of the object's target.
        target: u8,
        /// Which of that target's objects it is.
        role: Role,
    },
}

/// A wait that a call has to make.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// When to ask again.
    pub(crate) delay: Micros,
    pub(crate) source: WaitSource,
    /// The pacer's limit that is the cause.
    pub(crate) limit: LimitName,
    /// How long the whole wait is likely to be, if anyone can tell.
    pub(crate) expected: Option<Micros>,
    /// The target in whose pacer's queue the call waits.
    pub(crate) queue: Option<u8>,
}

impl Wait {
    pub(crate) const fn plain(delay: Micros, source: WaitSource) -> Self {
        Self { delay, source, limit: LimitName::NONE, expected: Some(delay), queue: None }
    }
}

/// Why a call must stop.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) retry_after: Option<Micros>,
    /// The kind of shared object that refused, if one did, and the pacer's limit.
    pub(crate) source: Option<WaitSource>,
    pub(crate) limit: LimitName,
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self { reason, retry_after: None, source: None, limit: LimitName::NONE }
    }
}

/// What tells one of a pacer's limits from the others: its name, cut to 31 bytes, and its span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitName {
    name: ShortText<31>,
    /// Zero unless it is a stated limit such as `15/m`.
    pub(crate) span: Micros,
}

impl LimitName {
    pub(crate) const NONE: Self = Self { name: ShortText::EMPTY, span: 0 };

    pub(crate) fn of(name: &str) -> Self {
        Self::over(name, 0)
    }

    pub(crate) fn over(name: &str, span: Micros) -> Self {
        Self { name: ShortText::of(name.as_bytes()), span }
    }

    /// `None` if no limit of a pacer is meant.
    pub fn text(&self) -> Option<&str> {
        self.name.text()
    }

    /// The length of a stated limit, such as a minute for `15/m`.
    pub fn span(&self) -> Option<Micros> {
        Some(self.span).filter(|span| *span > 0)
    }
}

/// Gives an attempt's permit back. A stream that has begun keeps its permit, and is released again when it ends.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub(crate) attempt: u32,
    pub(crate) result: AttemptResult,
    /// For a success, the time since this attempt began, or the one that it hedged.
    pub(crate) answered_after: Option<Micros>,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttemptResult {
    pub(crate) response: ServiceResponse,
    pub(crate) retry_after: Option<Micros>,
    /// The longest server's wait that the call obeys.
    pub(crate) max_retry_after: Micros,
    /// The call's attempt before this one was throttled too.
    pub(crate) was_throttled_before: bool,
    /// The request itself may have caused the failure, as with a 500 and unlike a refused connection.
    pub(crate) may_be_own_fault: bool,
    /// The time to its success, its first content or the moment that it was cut short. `None` after any other end.
    pub(crate) took: Option<Micros>,
    /// The call's deadline or its caller ended the attempt.
    pub(crate) was_cut_short: bool,
    /// The call's age, if its caller has left.
    pub(crate) left_at: Option<Micros>,
}

impl AttemptResult {
    pub(crate) const NOTHING: Self = Self {
        response: ServiceResponse::Nothing,
        retry_after: None,
        max_retry_after: 0,
        was_throttled_before: false,
        may_be_own_fault: false,
        took: None,
        was_cut_short: false,
        left_at: None,
    };

    pub(crate) const fn of(policy: &Policy, response: ServiceResponse) -> Self {
        Self { response, max_retry_after: policy.max_retry_after, ..Self::NOTHING }
    }
}

impl Run {
    /// What to ask for the next attempt, where there is one target.
    pub(crate) fn next_admit(&self, policy: &Policy) -> Admit {
        Admit {
            attempt: self.attempts.saturating_add(1),
            targets: 1,
            beside: None,
            longest_wait: self.time_left(policy),
            too_late: policy.overrun(policy.time_limit()).unwrap_or(Reason::Deadline),
            longest_turn: Micros::MAX,
            max_retry_after: policy.max_retry_after,
            longest_bench: policy.max_retry_after,
            waits_out: policy.waits_when_refused,
            age: self.elapsed,
            is_take: false,
        }
    }

    /// Keeps a failure for the report, and gives what the shared objects are told of it.
    pub(crate) fn result_of_failure(&mut self, policy: &Policy, facts: &Facts<'_>) -> AttemptResult {
        let was_throttled_before = self.kind == Some(Kind::Throttled);
        self.note_failure(facts);
        AttemptResult {
            retry_after: facts.failure.retry_after.filter(|_| facts.response != ServiceResponse::Nothing),
            was_throttled_before,
            may_be_own_fault: facts.may_be_own_fault,
            ..AttemptResult::of(policy, facts.response)
        }
    }
}
