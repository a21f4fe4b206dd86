//! The shared objects of one attempt, and the order in which they are asked and told.

use super::pacer::Place;
use super::{Bench, Breaker, BreakerState, Budget, Cost, Hedger, Limits, Pacer};
use crate::facts::Heard;
use crate::limits::fleet::Fleets;
use crate::policy::Policy;
use crate::step::{Reason, WaitSource};
use crate::time::{Micros, SECOND};

/// A probe's answer or another call's success can end a refusal at any moment, so a waiting run asks this often.
const ASK_AGAIN: Micros = SECOND;

/// The shared objects of an attempt on one target, lent for one step.
#[derive(Debug, Default)]
pub struct Guards<'a> {
    /// The call's budget.
    pub budget: Option<&'a mut Budget>,
    /// The target's breaker, else the call's.
    pub breaker: Option<&'a mut Breaker>,
    /// The target's pacer, else the call's.
    pub pacer: Option<&'a mut Pacer>,
    /// That pacer's limits.
    pub limits: Option<&'a mut Limits>,
    /// What is remembered of the target.
    pub bench: Option<&'a mut Bench>,
    /// The call's hedger.
    pub hedger: Option<&'a mut Hedger>,
    /// Whether the breaker is the target's own.
    pub own_breaker: bool,
    /// Whether the pacer is the call's, and so serves several targets.
    pub shares_pacer: bool,
    /// The fleets that these objects belong to.
    pub fleets: Fleets,
}

/// The budget token of a retry that has not started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    None,
    /// The budget was empty, and the run waits for it.
    Owed,
    Paid,
}

/// What an attempt has taken from the shared objects.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holds {
    pub(crate) pass: Option<u32>,
    pub(crate) bench_pass: Option<u32>,
    pub(crate) place: Place,
    /// The retry waited for its token, and gives it back if it succeeds. Otherwise a backlog would drain at a
    /// tenth of a call for each success, long after the outage.
    pub(crate) borrowed: bool,
}

impl Holds {
    pub(crate) const NONE: Self =
        Self { pass: None, bench_pass: None, place: Place::Outside, borrowed: false };
}

/// What an attempt asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) cost: Cost,
    /// The longest server wait that the run obeys.
    pub(crate) patience: Micros,
    /// Whether to join the pacer's line, or only to go if it is clear.
    pub(crate) queues: bool,
    /// The driver knows that nobody waits ahead of this run.
    pub(crate) is_first: bool,
}

impl Request {
    #[inline]
    pub(crate) const fn plain(policy: &Policy) -> Self {
        Self { cost: Cost::NONE, patience: policy.max_retry_after, queues: true, is_first: false }
    }
}

/// What the shared objects are told when an attempt ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct News {
    pub(crate) heard: Heard,
    pub(crate) retry_after: Option<Micros>,
    pub(crate) patience: Micros,
    /// The run's attempt before this one was throttled too.
    pub(crate) repeated: bool,
}

impl News {
    pub(crate) const NOTHING: Self =
        Self { heard: Heard::Nothing, retry_after: None, patience: 0, repeated: false };

    #[inline]
    pub(crate) const fn of(policy: &Policy, heard: Heard, retry_after: Option<Micros>) -> Self {
        Self { heard, retry_after, patience: policy.max_retry_after, repeated: false }
    }
}

/// Why an attempt cannot start now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal {
    pub(crate) source: WaitSource,
    /// The reason to stop with, unless the policy waits it out.
    pub(crate) stop: Option<Reason>,
    /// When to come back, for the report.
    pub(crate) due: Option<Micros>,
    /// The refusal lasts at least this long, as far as is known.
    pub(crate) least: Micros,
    /// How long to sleep before asking again.
    pub(crate) nap: Micros,
}

impl Refusal {
    /// A refusal by the pacer that no run waits for.
    pub(crate) const fn outright(reason: Reason, due: Option<Micros>) -> Self {
        Self { source: WaitSource::Pacer, stop: Some(reason), due, least: Micros::MAX, nap: Micros::MAX }
    }

    /// A refusal that lasts for `due`, or at most that long unless it is `certain`.
    pub(crate) fn lasting(source: WaitSource, reason: Reason, due: Micros, certain: bool) -> Self {
        let (least, nap) = if certain { (due, due) } else { (0, due.min(ASK_AGAIN)) };
        Self { source, stop: Some(reason), due: Some(due), least, nap }
    }

    fn by(breaker: &mut Breaker, source: WaitSource, reason: Reason, now: Micros) -> Result<(), Self> {
        let certain = breaker.state() == BreakerState::Open;
        breaker.refuses(now).map_or(Ok(()), |due| Err(Self::lasting(source, reason, due, certain)))
    }
}

/// What a run asks of the shared objects. The provided methods are for a run that has none, whose code then
/// has no trace of them.
pub(crate) trait Protection {
    /// Lets an attempt start, or says why it cannot.
    fn admit(&mut self, _: &mut Token, _: &mut Holds, _: &Request, _now: Micros) -> Result<(), Refusal> {
        Ok(())
    }

    /// Tells how an attempt ended, and gives back what it held.
    fn hear(&mut self, _: &mut Holds, _: News, _now: Micros) {}

    /// Pays for a retry that would start after `delay`, or says why to stop and when to come back.
    fn allow_retry(
        &mut self,
        _: &mut Token,
        _: &Policy,
        _: Heard,
        _delay: Micros,
        _now: Micros,
    ) -> Result<(), (Reason, Micros)> {
        Ok(())
    }

    fn give_back(&mut self, _: &mut Token, _: &mut Holds, _now: Micros) {}
}

impl Protection for () {}

impl Protection for Guards<'_> {
    #[inline]
    fn admit(
        &mut self,
        token: &mut Token,
        holds: &mut Holds,
        request: &Request,
        now: Micros,
    ) -> Result<(), Refusal> {
        self.check(token, holds, now)?;
        if let Some(pacer) = &mut self.pacer {
            pacer.take_turn(&mut holds.place, self.limits.as_deref_mut(), request, now)?;
        }
        if self.budget.is_some() {
            *token = Token::None;
        }
        self.give_passes(holds, now);
        Ok(())
    }

    #[inline]
    fn hear(&mut self, holds: &mut Holds, news: News, now: Micros) {
        let for_pacer = self.for_pacer(news);
        // A stream that has begun keeps what it holds until it ends.
        let mut held =
            if news.heard == Heard::Began { *holds } else { core::mem::replace(holds, Holds::NONE) };
        if let (Some(budget), Heard::Served) = (&mut self.budget, news.heard) {
            budget.deposit();
            if held.borrowed {
                budget.refund();
            }
        }
        if let (Some(breaker), Some(pass)) = (&mut self.breaker, held.pass) {
            breaker.hear(pass, news.heard, now);
        }
        if let (Some(bench), Some(pass)) = (&mut self.bench, held.bench_pass) {
            bench.hear(pass, news, now);
        }
        if let Some(pacer) = self.pacer.as_mut().filter(|_| news.heard != Heard::Began) {
            pacer.hear(&mut held.place, self.limits.as_deref_mut(), for_pacer, now);
        }
    }

    #[inline]
    fn allow_retry(
        &mut self,
        token: &mut Token,
        policy: &Policy,
        heard: Heard,
        delay: Micros,
        now: Micros,
    ) -> Result<(), (Reason, Micros)> {
        self.outlasts(policy, delay, now)?;
        if self.is_free(heard) {
            return Ok(());
        }
        let paid = self.budget.as_mut().map(|budget| budget.withdraw(now));
        paid.map_or(Ok(()), |paid| token.pay(policy, paid))
    }

    fn give_back(&mut self, token: &mut Token, holds: &mut Holds, now: Micros) {
        if let (Some(budget), Token::Paid) = (&mut self.budget, *token) {
            budget.refund();
            *token = Token::None;
        }
        self.hear(holds, News::NOTHING, now);
    }
}

impl Token {
    /// Takes the budget's answer, which is the time until it can pay if it cannot now.
    pub(crate) fn pay(&mut self, policy: &Policy, paid: Result<(), Micros>) -> Result<(), (Reason, Micros)> {
        *self = match paid {
            Ok(()) => Self::Paid,
            Err(_) if policy.waits_when_refused => Self::Owed,
            Err(due) => return Err((Reason::Budget, due)),
        };
        Ok(())
    }
}

impl Guards<'_> {
    /// Asks everything that comes before the pacer.
    pub(crate) fn check(&mut self, token: &mut Token, holds: &mut Holds, now: Micros) -> Result<(), Refusal> {
        self.check_target(now)?;
        if let Some(breaker) = &mut self.breaker {
            Refusal::by(breaker, WaitSource::Breaker, Reason::Breaker, now)?;
        }
        if let (Some(budget), Token::Owed) = (&mut self.budget, *token) {
            budget
                .withdraw(now)
                .map_err(|due| Refusal::lasting(WaitSource::Budget, Reason::Budget, due, false))?;
            (*token, holds.borrowed) = (Token::Paid, true);
        }
        Ok(())
    }

    /// Whether the target is benched. An open breaker of its own benches it too.
    pub(crate) fn check_target(&mut self, now: Micros) -> Result<(), Refusal> {
        if let Some(bench) = &mut self.bench {
            Refusal::by(&mut bench.breaker, WaitSource::Targets, bench.cause, now)?;
        }
        match self.breaker.as_mut().filter(|_| self.own_breaker) {
            Some(breaker) => Refusal::by(breaker, WaitSource::Targets, Reason::Breaker, now),
            None => Ok(()),
        }
    }

    pub(crate) fn give_passes(&mut self, holds: &mut Holds, now: Micros) {
        holds.pass = self.breaker.as_mut().map(|breaker| breaker.admit(now));
        holds.bench_pass = self.bench.as_mut().map(|bench| bench.breaker.admit(now));
    }

    /// A breaker that will be ready for a probe when the wait ends is no reason to give up.
    pub(crate) fn outlasts(
        &mut self,
        policy: &Policy,
        delay: Micros,
        now: Micros,
    ) -> Result<(), (Reason, Micros)> {
        let applies = !self.own_breaker && !policy.waits_when_refused;
        let closed_for = self.breaker.as_mut().filter(|_| applies).and_then(|breaker| breaker.refuses(now));
        closed_for.filter(|closed_for| *closed_for > delay).map_or(Ok(()), |due| Err((Reason::Breaker, due)))
    }

    /// Polling a service that answers costs no token. Nor does a throttled retry that a pacer spaces: it adds no
    /// load, and the burst that teaches the pacer its limit would otherwise empty the budget.
    pub(crate) fn is_free(&self, heard: Heard) -> bool {
        heard == Heard::Served || (heard == Heard::Throttled && self.pacer.is_some())
    }

    /// A pacer that all the targets share must not hold them all back for one target's wait or quota.
    pub(crate) fn for_pacer(&self, news: News) -> News {
        if self.shares_pacer && (news.heard == Heard::Spent || news.retry_after.is_some()) {
            News::NOTHING
        } else {
            news
        }
    }
}
