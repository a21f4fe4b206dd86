//! What the objects of one target hear of an attempt after it has begun, and what they take back.

use super::cost::TOKENS;
use super::{Cost, LimitHeaders, Limiter};
use crate::call::admitter::AttemptResult;
use crate::facts::ServiceResponse;
use crate::permit::{BreakerPermit, Caller, PacerPermit, Payment, Permit};
use crate::time::Micros;

/// An attempt's result as each object counts it.
pub(super) struct Lessons {
    pub(super) bench: AttemptResult,
    pub(super) breaker: AttemptResult,
    pub(super) pacer: AttemptResult,
    /// For the budget and the hedger.
    others: AttemptResult,
}

impl Limiter<'_> {
    pub(super) fn lessons_of(
        &self,
        permit: &Permit,
        mut result: AttemptResult,
        caller: &mut Caller,
    ) -> Lessons {
        let queued_for = permit.pacer.map_or(0, |permit| permit.queued_for);
        let took = result.took.unwrap_or(0);
        let usual = self.pacer.as_ref().map_or(0, |pacer| pacer.timing.usual());
        if result.was_cut_short && (queued_for > took / 10 || took < usual) {
            // Do not blame the service for this timeout: queueing used up the attempt's time, or the deadline was
            // shorter than a usual attempt.
            result.response = ServiceResponse::Nothing;
        }

        // One request cannot condemn a service, so a failure that it may have caused counts once for each call,
        // against the first target that met it. A wait that comes with the failure is still the server's word.
        let is_suspect = result.may_be_own_fault && result.response == ServiceResponse::Down;
        let is_repeat = is_suspect && caller.has_blamed && result.retry_after.is_none();
        caller.has_blamed |= is_suspect;
        let counted_once = |permit: Option<BreakerPermit>| {
            let is_excused = is_repeat && !permit.is_some_and(|permit| permit.is_probe);
            if is_excused { AttemptResult { response: ServiceResponse::Nothing, ..result } } else { result }
        };
        let counts_each_failure = self.breaker.as_ref().is_some_and(|breaker| breaker.threshold.is_some());

        // A pacer that all the targets share must not hold them all back for one target's wait or quota.
        let is_of_one_target = result.response == ServiceResponse::Spent || result.retry_after.is_some();
        Lessons {
            bench: counted_once(permit.bench),
            breaker: if counts_each_failure { result } else { counted_once(permit.breaker) },
            pacer: if self.shares_pacer && is_of_one_target { AttemptResult::NOTHING } else { result },
            others: result,
        }
    }

    /// Tells the objects how an attempt ended, and gives back what it held. A stream that has begun keeps it all.
    pub(super) fn learn(&mut self, permit: &Permit, lessons: &Lessons, now: Micros) {
        if let (Some(budget), ServiceResponse::Served) = (&mut self.budget, lessons.others.response) {
            budget.deposit(permit.borrowed_token, now);
        }
        if let (Some(breaker), Some(permit)) = (&mut self.breaker, permit.breaker) {
            let time = breaker.timeline.advance(now);
            breaker.hear(permit, lessons.breaker.response, time);
        }
        if let (Some(bench), Some(permit)) = (&mut self.bench, permit.bench) {
            let time = bench.breaker.timeline.advance(now);
            bench.hear(permit, &lessons.bench, time);
        }
        if let (Some(hedger), Some(wait)) = (&mut self.hedger, lessons.others.retry_after) {
            hedger.hold(now.saturating_add(wait.min(lessons.others.max_retry_after)));
        }
        if let (Some(pacer), Some(permit)) = (&mut self.pacer, &permit.pacer) {
            let time = pacer.timeline.advance(now);
            pacer.learn(permit, &lessons.pacer, time);
            if let Some(limits) =
                self.limits.as_mut().filter(|_| lessons.pacer.response != ServiceResponse::Began)
            {
                limits.free_place();
            }
        }
    }

    /// Takes back the turn and the place of an attempt that sent nothing.
    pub(super) fn take_back_turn(&mut self, permit: &PacerPermit, cost: &Cost, now: Micros) {
        self.settle(permit, cost, &Cost::UNSPENT, now);
        let (Some(pacer), Some(limits)) = (&mut self.pacer, &mut self.limits) else { return };
        limits.free_place();
        pacer.take_back(permit, pacer.timeline.peek(now));
        if permit.logged_at == 0 {
            limits.uncount(cost, permit.number);
        }
    }

    /// Gives back all that a call holds between two attempts. `left_at` is its age, if its caller has left.
    pub(super) fn leave(&mut self, caller: &mut Caller, left_at: Option<Micros>, now: Micros) {
        let was_queued = caller.queued_at.take().is_some();
        if let (Some(pacer), Some(age), true) = (&mut self.pacer, left_at, was_queued) {
            let time = pacer.timeline.advance(now);
            pacer.caller_left_queue(age, false, time);
        }
        self.leave_queue(caller, now);
        if let (Some(budget), Payment::Paid | Payment::Borrowed) = (&mut self.budget, caller.payment) {
            budget.refund();
        }
        caller.payment = Payment::None;
    }

    /// Puts what an attempt really cost in the place of what was reserved for it.
    pub(super) fn settle(&mut self, permit: &PacerPermit, reserved: &Cost, real: &Cost, now: Micros) {
        let (Some(pacer), Some(limits)) = (&mut self.pacer, &mut self.limits) else { return };
        let time = pacer.timeline.advance(now);
        for window in limits.windows_mut() {
            let (extra, refund) = reserved.change_to(real, window.name);
            window.refund(refund, permit.at, time);
            window.spend(extra, time);
        }
    }

    /// Takes the limits that the headers of an attempt's reply report. One target's headers say nothing of a pacer
    /// that all the targets share.
    pub(super) fn observe(&mut self, permit: PacerPermit, headers: LimitHeaders, cost: &Cost, now: Micros) {
        if let (Some(pacer), Some(limits), false) = (&mut self.pacer, &mut self.limits, self.shares_pacer) {
            limits.observe(headers, cost.given(TOKENS), permit, pacer.timeline.advance(now));
        }
    }
}
