//! The one protocol by which an attempt is admitted, in a process and in a fleet.
//!
//! A call asks with [`Admit`], and gets an [`Answer`]: granted, with a permit; not yet, with when to ask again; or
//! refused, with the reason. It gives the permit back with the attempt's result. After a failure it asks with
//! [`Retry`] before it begins its wait, so that it stops at once if the retry would be refused.

use super::Cost;
use super::fleet::Role;
use crate::facts::ServiceResponse;
use crate::step::{Reason, WaitSource};
use crate::text::ShortText;
use crate::time::{Micros, SECOND};

/// A probe's answer or another call's success can end a refusal at any moment, so a waiting call asks this often.
pub(super) const ASK_AGAIN: Micros = SECOND;

/// What a call asks of the limiter.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// May an attempt start now?
    Admit(Admit),
    /// An attempt has failed. May another follow?
    Retry(Retry),
    /// An attempt has ended, or its stream has begun. This needs no answer.
    Release(Permit, AttemptResult),
}

/// Asks to start an attempt on the first of some targets that can take it.
#[derive(Clone, Copy, Debug)]
pub struct Admit {
    /// One bit for each target, or the lowest bit where there are none.
    pub(crate) targets: u32,
    /// For a hedge, the target of the slow attempt. A hedge never waits.
    pub(crate) beside: Option<u8>,
    pub(crate) cost: Cost,
    pub(crate) priority: i32,
    /// The call stops with `too_late` rather than wait this long.
    pub(crate) longest_wait: Micros,
    pub(crate) too_late: Reason,
    /// A stated limit whose next turn is further off than this is as a spent quota.
    pub(crate) longest_turn: Micros,
    /// The longest server's wait that the call obeys, and how much longer it will wait for benched targets.
    pub(crate) patience: Micros,
    pub(crate) bench_patience: Micros,
    /// Whether it waits for an open breaker or an empty budget.
    pub(crate) waits_out: bool,
    /// The time since the call began.
    pub(crate) age: Micros,
    pub(crate) is_first_attempt: bool,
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

/// What the limiter says.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// The attempt may start.
    Granted(Permit),
    /// Ask with [`Admit`] after this wait.
    NotYet(Wait),
    /// Another target is free, so ask with [`Admit`] at once.
    MoveOn,
    /// The call must stop.
    Refused(Refusal),
}

/// A wait that a call has to make.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// When to ask again.
    pub delay: Micros,
    /// Who set it.
    pub source: WaitSource,
    /// The pacer's limit that is the cause.
    pub limit: LimitName,
    /// How long the whole wait is likely to be, if anyone can tell.
    pub expected: Option<Micros>,
    /// The target in whose pacer's queue the call waits.
    pub queue: Option<u8>,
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
    pub(super) span: Micros,
}

impl LimitName {
    pub(crate) const NONE: Self = Self { name: ShortText::EMPTY, span: 0 };

    pub(crate) fn of(name: &str) -> Self {
        Self::over(name, 0)
    }

    pub(super) fn over(name: &str, span: Micros) -> Self {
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

/// What an attempt has taken from the shared objects.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    pub(crate) target: u8,
    pub(crate) grants: Grants,
    /// How long the attempt runs before it gets a hedge.
    pub(crate) hedge_after: Option<Micros>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Grants {
    pub(super) breaker: Option<Pass>,
    pub(super) bench: Option<Pass>,
    pub(super) pacer: Option<Receipt>,
    /// The retry waited for its token, and gives it back if it succeeds. Otherwise a backlog would drain at a
    /// tenth of a call for each success, long after the outage.
    pub(super) borrowed_token: bool,
}

impl Grants {
    pub(crate) const NONE: Self = Self { breaker: None, bench: None, pacer: None, borrowed_token: false };

    pub(super) const fn has(&self, role: Role) -> bool {
        match role {
            Role::Bench => self.bench.is_some(),
            Role::Breaker => self.breaker.is_some(),
            Role::Budget => false,
            Role::Pacer => self.pacer.is_some(),
        }
    }
}

/// A breaker's or a bench's leave to start.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pass {
    pub(super) period: u32,
    /// Its number in a fleet where all was well, so that the successes around it go unreported.
    pub(super) unwatched: Option<u32>,
    pub(super) is_probe: bool,
}

/// What a pacer needs to know of an attempt when it ends.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Receipt {
    pub(super) at: Micros,
    /// When a fleet logged it, on the fleet's clock. Zero if none did.
    pub(super) logged_at: Micros,
    /// How long it waited for its turn.
    pub(super) queued_for: Micros,
    /// Its number among the attempts that the limits have counted.
    pub(super) number: u32,
    /// It is the one attempt that tests whether a spent quota or a long wait still holds.
    pub(super) is_probe: bool,
    /// As for [`Pass::unwatched`].
    pub(super) is_unwatched: bool,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug)]
pub struct AttemptResult {
    pub(crate) response: ServiceResponse,
    pub(crate) retry_after: Option<Micros>,
    /// The longest server's wait that the call obeys.
    pub(crate) patience: Micros,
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
        patience: 0,
        was_throttled_before: false,
        may_be_own_fault: false,
        took: None,
        was_cut_short: false,
        left_at: None,
    };
}

/// What the limiter remembers of a call from one request to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    /// Its number in a pacer's own queue, for a driver that keeps none.
    pub(super) number: Option<u64>,
    /// When it began to wait for its turn.
    pub(super) queued_at: Option<Micros>,
    /// Whether a failure that the request may have caused has been counted.
    pub(super) has_blamed: bool,
    pub(super) token: Token,
}

impl Ticket {
    pub(crate) const NEW: Self =
        Self { number: None, queued_at: None, has_blamed: false, token: Token::None };
}

/// The budget token of a retry that has not started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    None,
    /// The budget was empty, and the call waits for it.
    Owed,
    Paid,
    /// It was paid after such a wait.
    Borrowed,
}

/// Why an attempt cannot start on one target now. [`Admit::judge`] says whether the call waits for that to pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Obstacle {
    pub(super) source: WaitSource,
    pub(super) limit: LimitName,
    /// The reason to stop with, unless the call waits it out.
    pub(super) stop: Option<Reason>,
    /// When to come back.
    pub(super) due: Option<Micros>,
    /// It lasts at least this long, as far as is known.
    pub(super) least: Micros,
    /// How long to sleep before asking again.
    pub(super) nap: Micros,
    /// The time that an attempt needs after this wait.
    pub(super) margin: Micros,
    /// Whether the call waits in the pacer's queue.
    pub(super) queues: bool,
}

impl Obstacle {
    /// One that lasts for `due`, or at most that long unless it is `certain`.
    pub(super) fn lasting(source: WaitSource, reason: Reason, due: Micros, certain: bool) -> Self {
        let (least, nap) = if certain { (due, due) } else { (0, due.min(ASK_AGAIN)) };
        let limit = LimitName::NONE;
        Self { source, limit, stop: Some(reason), due: Some(due), least, nap, margin: 0, queues: false }
    }

    /// A pacer's refusal, which no call waits for.
    pub(super) fn outright(reason: Reason, limit: LimitName, due: Option<Micros>) -> Self {
        Self { limit, due, ..Self::lasting(WaitSource::Pacer, reason, Micros::MAX, true) }
    }

    /// When it is worth asking again. A target whose probe is out may be back long before its `due`.
    pub(super) fn next_chance(&self) -> Micros {
        if self.queues { self.due.unwrap_or(self.nap) } else { self.least.max(self.nap) }
    }
}

impl Admit {
    /// A call waits for benched targets as it would for a server, but not for a quota or a rejected key.
    pub(crate) fn judge(&self, obstacle: &Obstacle, target: u8) -> Result<Wait, Refusal> {
        let Obstacle { source, limit, due, .. } = *obstacle;
        let refuse = |reason| Err(Refusal { reason, retry_after: due, source: Some(source), limit });
        let waits_for = |reason| match reason {
            Reason::Quota | Reason::Permanent => false,
            _ if source == WaitSource::Targets && obstacle.nap <= self.bench_patience => true,
            reason => self.waits_out && matches!(reason, Reason::Breaker | Reason::Budget),
        };
        if let Some(reason) = obstacle.stop.filter(|reason| !waits_for(*reason)) {
            return refuse(reason);
        }
        let longest = self.longest_wait.saturating_sub(obstacle.margin);
        if obstacle.least >= longest {
            return refuse(self.too_late);
        }
        let queue = obstacle.queues.then_some(target);
        Ok(Wait { delay: obstacle.nap.min(longest), source, limit, expected: due, queue })
    }
}
