//! A [`Run`] with shared objects, for a loop of the caller's own. It asks the same limiter as a call does.

use super::fleet::{FleetLimiter, Purpose, Question};
use super::{Cost, Shared};
use crate::call::Refusal;
use crate::call::admitter::AttemptResult;
use crate::error::OutOfOrder;
use crate::facts::{Facts, ServiceResponse};
use crate::outcome::Outcome;
use crate::permit::Permit;
use crate::policy::Policy;
use crate::run::{Phase, Run};
use crate::step::Step;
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
    pub fn next_limited(&mut self, policy: &Policy, limiter: &mut FleetLimiter<'_>, now: Micros) -> Step {
        let now = self.observe(now);
        let step = self.before_attempt(policy).unwrap_or_else(|| self.ask(policy, limiter, now));
        self.leave_if_stopped(limiter, now);
        step
    }

    fn ask(&mut self, policy: &Policy, limiter: &mut FleetLimiter<'_>, now: Micros) -> Step {
        let admit = self.next_admit(policy);
        let question = Question::new(Purpose::Attempt(admit), Cost::NONE, 0, true);
        let obstacle = match limiter.check(&admit, &mut self.caller, &question, now) {
            Ok(opens) => {
                self.permit = limiter.commit(&mut self.caller, &question, opens, now);
                return self.begin(policy);
            }
            Err(obstacle) => obstacle,
        };
        match obstacle.wait_of(&admit, 0) {
            Ok(wait) => {
                limiter.begin_wait(&wait, &mut self.caller, now);
                self.wait(wait.delay, wait.source)
            }
            Err(refusal) => self.stop(refusal.reason, refusal.retry_after),
        }
    }

    /// [`record_with`](Self::record_with) for a binding, whose pacers have limits.
    #[doc(hidden)]
    pub fn record_limited(
        &mut self,
        policy: &Policy,
        limiter: &mut FleetLimiter<'_>,
        outcome: Outcome<'_>,
        now: Micros,
    ) -> Result<Step, OutOfOrder> {
        let (Phase::Attempting, Outcome::Failure(failure)) = (self.phase, outcome) else {
            let step = self.record(policy, outcome, now)?;
            let now = self.shared_time();
            let response =
                if outcome == Outcome::Success { ServiceResponse::Served } else { ServiceResponse::Nothing };
            self.release(limiter, AttemptResult::of(policy, response), now);
            self.leave_if_stopped(limiter, now);
            return Ok(step);
        };
        let (now, mut facts) = (self.observe(now), Facts::from(failure));
        if self.reset_if_healthy(policy) {
            facts.response = ServiceResponse::Served;
        }
        let result = self.result_of_failure(policy, &facts);
        self.release(limiter, result, now);
        let admit = self.next_admit(policy);
        let allowed = self.plan_retry(policy, facts).map_err(Refusal::from).and_then(|wait| {
            limiter.allow_retry(&admit, facts.response, wait.0, &mut self.caller, now).map(|()| wait)
        });
        Ok(match allowed {
            Ok((delay, source)) => self.back_off(delay, source),
            Err(refusal) => self.stop(refusal.reason, refusal.retry_after),
        })
    }

    fn release(&mut self, limiter: &mut FleetLimiter<'_>, result: AttemptResult, now: Micros) {
        limiter.release(&core::mem::replace(&mut self.permit, Permit::NONE), result, &mut self.caller, now);
    }

    fn leave_if_stopped(&mut self, limiter: &mut FleetLimiter<'_>, now: Micros) {
        if matches!(self.phase, Phase::Stopped(_)) {
            limiter.leave(&mut self.caller, None, now);
        }
    }
}
