//! A [`Run`] with shared objects, for a loop of the caller's own. It asks the same limiter as a call does.

use crate::error::OutOfOrder;
use crate::facts::{Facts, ServiceResponse};
use crate::limits::{Admit, AttemptResult, Cost, Grants, Limiter, Refusal, Shared};
use crate::outcome::{Kind, Outcome};
use crate::policy::Policy;
use crate::run::{Phase, Run};
use crate::step::{Reason, Step};
use crate::time::Micros;

impl Run {
    /// [`next`](Self::next) for a run that uses shared objects. Pass the same ones to every call.
    pub fn next_with(&mut self, policy: &Policy, shared: &mut Shared<'_>, now: Micros) -> Step {
        self.next_limited(policy, &mut shared.limiter(), now)
    }

    /// [`record`](Self::record) for a run that uses shared objects. Record [`Outcome::Cancelled`] before
    /// abandoning such a run: that gives back at once what it holds, which otherwise comes back with time.
    ///
    /// # Errors
    /// As for [`record`](Self::record).
    pub fn record_with(
        &mut self,
        policy: &Policy,
        shared: &mut Shared<'_>,
        outcome: Outcome<'_>,
        now: Micros,
    ) -> Result<Step, OutOfOrder> {
        self.record_limited(policy, &mut shared.limiter(), outcome, now)
    }

    /// [`next_with`](Self::next_with) for a binding, whose pacers have limits.
    #[doc(hidden)]
    pub fn next_limited(&mut self, policy: &Policy, limiter: &mut Limiter<'_>, now: Micros) -> Step {
        let now = self.observe(now);
        let step = self.before_attempt(policy).unwrap_or_else(|| {
            match limiter.admit(&self.admit(policy), &mut self.ticket, now) {
                Ok(grants) => {
                    self.grants = grants;
                    self.begin(policy)
                }
                Err(Ok(wait)) => self.wait(wait.delay, wait.source),
                Err(Err(refusal)) => self.stop(refusal.reason, refusal.retry_after),
            }
        });
        self.leave_if_stopped(limiter, now);
        step
    }

    /// [`record_with`](Self::record_with) for a binding, whose pacers have limits.
    #[doc(hidden)]
    pub fn record_limited(
        &mut self,
        policy: &Policy,
        limiter: &mut Limiter<'_>,
        outcome: Outcome<'_>,
        now: Micros,
    ) -> Result<Step, OutOfOrder> {
        let (Phase::Attempting, Outcome::Failure(failure)) = (self.phase, outcome) else {
            let step = self.record(policy, outcome, now)?;
            let (now, served) = (self.shared_time(), outcome == Outcome::Success);
            self.release(
                limiter,
                Self::result(policy, if served { ServiceResponse::Served } else { ServiceResponse::Nothing }),
                now,
            );
            self.leave_if_stopped(limiter, now);
            return Ok(step);
        };
        let (now, mut facts) = (self.observe(now), Facts::from(failure));
        if self.reset_if_healthy(policy) {
            facts.response = ServiceResponse::Served;
        }
        let result = self.note(policy, &facts);
        self.release(limiter, result, now);
        let admit = self.admit(policy);
        let allowed = self.plan_retry(policy, facts).map_err(Refusal::from).and_then(|wait| {
            limiter.allow_retry(&admit, facts.response, wait.0, &mut self.ticket, now).map(|()| wait)
        });
        Ok(match allowed {
            Ok((delay, source)) => self.back_off(delay, source),
            Err(refusal) => self.stop(refusal.reason, refusal.retry_after),
        })
    }

    fn release(&mut self, limiter: &mut Limiter<'_>, result: AttemptResult, now: Micros) {
        limiter.release(&core::mem::replace(&mut self.grants, Grants::NONE), result, &mut self.ticket, now);
    }

    fn leave_if_stopped(&mut self, limiter: &mut Limiter<'_>, now: Micros) {
        if matches!(self.phase, Phase::Stopped(_)) {
            limiter.leave(&mut self.ticket, None, now);
        }
    }

    /// What to ask for the next attempt, where there is one target and no cost.
    pub(super) fn admit(&self, policy: &Policy) -> Admit {
        Admit {
            targets: 1,
            beside: None,
            cost: Cost::NONE,
            priority: 0,
            longest_wait: self.time_left(policy),
            longest_turn: Micros::MAX,
            too_late: policy.overrun(policy.time_limit()).unwrap_or(Reason::Deadline),
            patience: policy.max_retry_after,
            bench_patience: policy.max_retry_after,
            waits_out: policy.waits_when_refused,
            age: self.elapsed,
            is_first_attempt: self.attempts == 0,
        }
    }

    pub(super) const fn result(policy: &Policy, response: ServiceResponse) -> AttemptResult {
        AttemptResult { response, patience: policy.max_retry_after, ..AttemptResult::NOTHING }
    }

    /// Keeps a failure for the report, and gives what the shared objects are told of it.
    pub(super) fn note(&mut self, policy: &Policy, facts: &Facts<'_>) -> AttemptResult {
        let was_throttled_before = self.kind == Some(Kind::Throttled);
        self.note_failure(facts);
        AttemptResult {
            retry_after: facts.failure.retry_after.filter(|_| facts.response != ServiceResponse::Nothing),
            was_throttled_before,
            may_be_own_fault: facts.may_be_own_fault,
            ..Self::result(policy, facts.response)
        }
    }
}
