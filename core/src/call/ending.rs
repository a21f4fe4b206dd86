//! What follows the end of an attempt: who hears of it, and whether the call goes on.

use super::admission::{Search, each, every_target};
use super::flight::{Payment, Stage};
use super::{Call, Conclusion, Idempotence, Moment, Objects, Phase};
use crate::facts::{Facts, Heard, Wish};
use crate::limits::fleet::Roles;
use crate::limits::{LimitHeaders, Cost, Guards, News, Place, Protection, Refusal, Token};
use crate::policy::Policy;
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// What the policy decides after a failure. The shared objects may still delay or stop it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    retry: Result<(Micros, WaitSource), Reason>,
    heard: Heard,
    /// The next attempt goes to a target that has not been tried, so it adds no load to the one that failed.
    moves_on: bool,
    /// What a fleet's budget said to the charge.
    pub(super) paid: Option<Result<(), Micros>>,
}

impl Call {
    /// `heard` is `Began` for a stream's first content, and otherwise `Served`.
    pub(super) fn succeed(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        attempt: u32,
        heard: Heard,
    ) {
        let Some(slot) = self.in_flight(attempt) else { return };
        let was_streaming = matches!(self.phase, Phase::Streaming(_));
        if !was_streaming {
            // The time of an attempt that lost to its hedge is known only to be at least this long.
            let began =
                if self.flights[0].stage == Stage::Flying { self.flights[0] } else { self.flights[1] }.began;
            let (target, took) = (self.flight(slot).target, self.now.saturating_sub(began));
            objects.lend(target.into(), |guards| {
                guards.hedger.iter_mut().for_each(|hedger| hedger.sample(took))
            });
            self.abort(objects, 1 - slot, News::NOTHING);
            self.target = Some(target);
            self.moment = Some(if self.run.attempts > 1 { Moment::Recovery } else { Moment::Success });
        }
        self.close(objects, slot, News::of(policy, heard, None));
        (self.in_doubt, self.has_unsafe_inner) = (false, false);
        self.run.succeed();
        self.phase = match heard {
            Heard::Began => Phase::Streaming(attempt),
            _ => Phase::Over(Conclusion::Succeeded(attempt)),
        };
    }

    /// `may_reset` lets `resetAfter` apply. It is false for an attempt that timed out, however long that lasted.
    pub(super) fn fail(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        attempt: u32,
        mut facts: Facts<'_>,
        may_reset: bool,
    ) {
        let Some(slot) = self.in_flight(attempt) else { return };
        let (target, is_last) = (self.flight(slot).target, !self.flight(1 - slot).is_open());
        let was_streaming = matches!(self.phase, Phase::Streaming(_));
        let healthy = may_reset && is_last && !was_streaming && self.run.reset_if_healthy(policy);
        if healthy {
            (self.tried, self.benched_for, self.alone) = (0, 0, false);
            // However long the session lasted, a key still proves nothing to another server.
            if self.idempotence != Idempotence::ByKey {
                self.excluded = 0;
            }
        }
        self.has_unsafe_inner &= !healthy;
        if self.has_unsafe_inner {
            (facts.effect_possible, self.run.idempotent) = (true, false);
        }
        self.is_new_work = healthy || facts.wish == Wish::Poll;
        self.in_doubt = facts.effect_possible || (self.in_doubt && !self.is_new_work);
        let heard = if healthy { Heard::Served } else { facts.heard };
        let news = self.run.note(policy, heard, facts.failure);
        (self.target, self.polling) = (Some(target), facts.wish == Wish::Poll);
        self.close(objects, slot, news);
        if was_streaming {
            return self.stop(policy, objects, Reason::Interrupted, None);
        }
        if objects.targets() > 0 {
            self.rule_out(target, facts, heard);
        } else {
            self.carry_wait(&mut facts.failure.retry_after, is_last);
        }
        if !is_last {
            return;
        }
        let plan = self.plan(policy, objects, Facts { heard, ..facts });
        let is_free = objects.lend(target.into(), |guards| guards.is_free(heard));
        let remote = &mut self.flight(slot).remote;
        if plan.retry.is_ok() && !plan.moves_on && !is_free && remote.pending.has(Roles::BUDGET) {
            remote.payment = Payment::Charge;
        }
        self.phase = Phase::Deciding(plan);
    }

    /// Of an attempt and its hedge, the one that fails last decides what follows, and must obey the wait that the
    /// server asked of the other too. With targets, their benches keep that wait.
    fn carry_wait(&mut self, wait: &mut Option<Micros>, is_last: bool) {
        let left = core::mem::take(&mut self.asked_until).saturating_sub(self.now);
        *wait = (*wait).max((left > 0).then_some(left));
        self.run.retry_after = *wait;
        if !is_last {
            self.asked_until = wait.map_or(0, |wait| self.now.saturating_add(wait));
        }
    }

    fn rule_out(&mut self, target: u8, facts: Facts<'_>, heard: Heard) {
        if heard != Heard::Served {
            self.tried |= 1 << target;
        }
        if facts.wish == Wish::Elsewhere {
            self.excluded |= 1 << target;
        }
        if facts.effect_possible && self.idempotence == Idempotence::ByKey {
            self.excluded |= !(1 << target);
        }
    }

    fn plan(&mut self, policy: &Policy, objects: &mut impl Objects, mut facts: Facts<'_>) -> Plan {
        let usable = every_target(objects) & !self.excluded;
        if objects.targets() > 0 && usable != 0 {
            if facts.wish == Wish::Elsewhere {
                facts.wish = Wish::Retry;
            }
            // The target's bench keeps the server's wait, which says nothing of the other targets.
            if matches!(facts.heard, Heard::Throttled | Heard::Down | Heard::Spent) {
                facts.failure.retry_after = None;
            }
        }
        let untried = if self.tried == 0 { 0 } else { usable & !self.tried };
        let moves_on = untried != 0 && self.soonest_back(objects, untried).is_none();
        let retry =
            if moves_on { self.run.plan_move(policy, facts) } else { self.run.plan_retry(policy, facts) };
        if !moves_on {
            self.tried = 0;
        }
        Plan { retry, heard: facts.heard, moves_on, paid: None }
    }

    /// If all of these targets are benched, the refusal of the one that may be back first.
    fn soonest_back(&self, objects: &mut impl Objects, targets: u32) -> Option<Refusal> {
        let mut soonest: Option<Refusal> = None;
        for target in each(targets) {
            let refusal = objects.lend(target.into(), |guards| guards.check_target(self.now)).err()?;
            let other = soonest.unwrap_or(refusal);
            let first = if other.next_chance() <= refusal.next_chance() { other } else { refusal };
            soonest = Some(Refusal { due: other.due.min(refusal.due), ..first });
        }
        soonest
    }

    /// Lets the shared objects delay or stop the planned retry. Any fleet has been told of the failure by now.
    pub(super) fn decide(&mut self, policy: &Policy, objects: &mut impl Objects, plan: Plan) {
        match self.retry_wait(policy, objects, plan) {
            Ok((delay, source)) => {
                self.run.back_off(delay, source);
                self.phase = if plan.moves_on { Phase::Choosing } else { Phase::Sleeping(delay, source) };
                self.search = Search::NEW;
                self.moment = Some(Moment::Retry);
            }
            Err((reason, due)) => self.stop(policy, objects, reason, due),
        }
    }

    fn retry_wait(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        plan: Plan,
    ) -> Result<(Micros, WaitSource), (Reason, Option<Micros>)> {
        let mut wait = plan.retry.map_err(|reason| (reason, None))?;
        if plan.moves_on {
            return Ok(wait);
        }
        let usable = every_target(objects) & !self.excluded;
        if let Some(benched) = self.soonest_back(objects, usable).filter(|benched| benched.least > wait.0) {
            let delay = self.endure(policy, &benched).map_err(|reason| (reason, benched.due))?;
            let asked = benched.stop == Some(Reason::RetryAfter);
            wait = (delay, if asked { WaitSource::Server } else { WaitSource::Targets });
        }
        let (token, now) = (&mut self.token, self.now);
        let allowed = objects.lend(self.target.unwrap_or(0).into(), |guards| match plan.paid {
            Some(paid) => guards.outlasts(policy, wait.0, now).and_then(|()| token.pay(policy, paid)),
            None => guards.allow_retry(token, policy, plan.heard, wait.0, now),
        });
        allowed.map(|()| wait).map_err(|(reason, due)| (reason, Some(due)))
    }

    /// `due` is how long the shared object that stops the call will go on refusing.
    pub(super) fn stop(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        reason: Reason,
        due: Option<Micros>,
    ) {
        // With every target benched, the time to come back is the soonest one's, and not the last reply's.
        let benched = self.soonest_back(objects, every_target(objects)).and_then(|benched| benched.due);
        if benched.is_some() {
            self.run.retry_after = None;
        }
        self.moment = Some(Moment::GiveUp);
        self.end(policy, objects, reason, Heard::Nothing, due.or(benched));
    }

    pub(super) fn cancel(&mut self, policy: &Policy, objects: &mut impl Objects, heard: Heard) {
        (self.moment, self.asking) = (None, None);
        self.end(policy, objects, Reason::Cancelled, heard, None);
    }

    /// Gives back all that the call holds. `heard` is what the attempts still in flight amount to.
    fn end(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        reason: Reason,
        heard: Heard,
        due: Option<Micros>,
    ) {
        self.in_doubt |= self.flights.iter().any(|flight| flight.stage == Stage::Flying);
        self.leave_line(objects);
        for slot in 0..2 {
            self.abort(objects, slot, News::of(policy, heard, None));
        }
        if self.token == Token::Paid {
            self.refund_token(objects);
        }
        self.run.stop(reason, due);
        let falls_back = !matches!(reason, Reason::Cancelled | Reason::Interrupted);
        self.phase = Phase::Over(if falls_back { Conclusion::GaveUp } else { Conclusion::Raise });
    }

    fn abort(&mut self, objects: &mut impl Objects, slot: usize, news: News) {
        let flight = self.flight(slot);
        if flight.is_open() {
            flight.aborted = flight.stage == Stage::Flying;
            let news = if flight.aborted { news } else { News::NOTHING };
            self.close(objects, slot, news);
        }
    }

    /// Tells an attempt's shared objects how it ended, and gives back what it held.
    pub(super) fn close(&mut self, objects: &mut impl Objects, slot: usize, news: News) {
        self.end_reservation(objects, slot);
        let (now, cost) = (self.now, self.cost);
        let flight = self.flight(slot);
        let target = flight.target;
        let has_line = objects.lend(target.into(), |guards| {
            guards.without(flight.remote.all).hear(&mut flight.holds, news, now);
            if let (Some(hedger), Some(wait)) = (&mut guards.hedger, news.retry_after) {
                hedger.hold(now.saturating_add(wait.min(news.patience)));
            }
            let granted = flight.remote.granted;
            flight.remote.watched |=
                !granted.is_empty() && (flight.cost != cost || !guards.are_calm(granted, now));
            if matches!(news.heard, Heard::Served | Heard::Began | Heard::Nothing) {
                guards.end_probes(granted, news.heard, now);
            }
            has_line(guards)
        });
        flight.report(news);
        self.stirred |= u32::from(has_line) << target;
    }

    pub(super) fn settle(&mut self, objects: &mut impl Objects, attempt: u32, real: &Cost) {
        let Some(slot) = self.in_flight(attempt) else { return };
        let now = self.now;
        let flight = self.flight(slot);
        let (reserved, target) = (flight.cost, flight.target);
        flight.cost = reserved.settled(real);
        let Place::Sent(receipt) = flight.holds.place else { return };
        let has_line = objects.lend(target.into(), |guards| {
            if let (Some(pacer), Some(limits)) = (&guards.pacer, &mut guards.limits) {
                limits.settle(&reserved, &flight.cost, receipt.at, pacer.time(now));
            }
            has_line(guards)
        });
        self.stirred |= u32::from(has_line) << target;
    }

    pub(super) fn observe(&mut self, objects: &mut impl Objects, attempt: u32, allowance: LimitHeaders) {
        let Some(slot) = self.in_flight(attempt) else { return };
        let now = self.now;
        let flight = self.flight(slot);
        objects.lend(flight.target.into(), |guards| {
            // One target's headers say nothing of a pacer that all the targets share.
            if guards.shares_pacer {
                return;
            }
            match (flight.holds.place, &guards.pacer, &mut guards.limits) {
                (Place::Sent(receipt), Some(pacer), Some(limits)) => {
                    limits.observe(allowance, &flight.cost, receipt, pacer.time(now));
                }
                _ => {
                    flight.remote.allowance = allowance;
                    let is_wanted = flight.remote.wants_reading && allowance != LimitHeaders::default();
                    flight.remote.watched |= is_wanted || allowance.is_running_low();
                }
            }
        });
    }
}

pub(super) fn has_line(guards: &Guards<'_>) -> bool {
    guards.pacer.as_ref().is_some_and(|pacer| pacer.waiting() > 0)
}
