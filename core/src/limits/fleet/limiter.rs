//! The layer above the [`Limiter`] for objects that belong to a fleet.
//!
//! The fleet is asked between the limiter's check and its commit. Whatever then changes an object in this process is
//! also noted in that object's replica, to be told to the fleet. With no replicas, each step is the limiter's own.

use super::replica::Lesson;
use super::{Question, Replica, Replicas};
use crate::call::admitter::AttemptResult;
use crate::call::{Admit, Refusal, Role, Wait};
use crate::facts::ServiceResponse;
use crate::limits::cost::{REQUESTS, TOKENS};
use crate::limits::obstacle::Obstacle;
use crate::limits::{Breaker, BreakerState, Cost, LimitHeaders, Limiter, Usage};
use crate::permit::{Caller, PacerPermit, Permit};
use crate::time::Micros;

/// The objects of one target, with the replicas of those that belong to a fleet.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct FleetLimiter<'a> {
    pub local: Limiter<'a>,
    pub replicas: Replicas<'a>,
}

impl<'a> From<Limiter<'a>> for FleetLimiter<'a> {
    fn from(local: Limiter<'a>) -> Self {
        Self { local, replicas: Replicas::default() }
    }
}

/// Whether this process's copy of a breaker may refuse an attempt. What it has heard of the fleet's breaker soon goes
/// out of date, and the fleet is then asked again.
fn may_refuse(
    role: Role,
    breaker: &Breaker,
    replica: Option<&Replica>,
    question: &Question,
    now: Micros,
) -> bool {
    match replica {
        Some(_) if question.has_granted(role) => {
            !question.is_probe(role) && breaker.state() == BreakerState::Open
        }
        Some(replica) => question.is_offline(role) || replica.is_fresh(breaker.timeline.peek(now)),
        None => true,
    }
}

impl FleetLimiter<'_> {
    /// Says why an attempt cannot start now, or else when its turn at the pacer came. This is the one order in which
    /// the objects are asked: the bench, the breaker, the budget and the pacer.
    pub(in crate::limits) fn check(
        &mut self,
        admit: &Admit,
        caller: &mut Caller,
        question: &Question,
        now: Micros,
    ) -> Result<Micros, Obstacle> {
        let Self { local, replicas } = self;
        if let Some(bench) = &local.bench
            && may_refuse(Role::Bench, &bench.breaker, replicas.bench.as_deref(), question, now)
        {
            local.check_bench(now)?;
        }
        if let Some(breaker) = &local.breaker
            && may_refuse(Role::Breaker, breaker, replicas.breaker.as_deref(), question, now)
        {
            local.check_breaker(now)?;
        }
        if !self.awaits_fleet(Role::Budget, question) {
            self.local.pay_what_is_owed(caller, now)?;
            self.share_earnings(now);
        }
        let Self { local, replicas } = self;
        local.check_cost(&question.cost, now)?;
        if question.has_granted(Role::Pacer) {
            return Ok(0);
        }
        let turn = match (replicas.pacer.as_deref(), local.pacer.as_deref_mut(), local.limits.as_deref()) {
            (Some(replica), Some(pacer), Some(limits)) if question.is_offline(Role::Pacer) => {
                replica.offline_turn(pacer, limits, admit, question, pacer.timeline.peek(now))?
            }
            (Some(replica), Some(pacer), Some(limits)) => {
                replica.turn_to_ask(pacer, limits, admit, question, pacer.timeline.peek(now))?
            }
            _ => local.next_turn(admit, &question.cost, now)?,
        };
        local.check_turn(&turn, admit, caller, now)
    }

    /// As [`Limiter::commit`], for an attempt that has its fleets' grants.
    pub(in crate::limits) fn commit(
        &mut self,
        caller: &mut Caller,
        question: &Question,
        opens: Micros,
        now: Micros,
    ) -> Permit {
        let permit = self.local.commit(&question.cost, caller, &question.granted, opens, now);
        let Self { local, replicas } = self;
        if let (Some(replica), Some(bench)) = (&mut replicas.bench, &local.bench)
            && permit.bench.is_some_and(|permit| permit.is_probe)
        {
            replica.hold(bench.breaker.timeline.peek(now));
        }
        if let (Some(replica), Some(breaker)) = (&mut replicas.breaker, &local.breaker)
            && permit.breaker.is_some_and(|permit| permit.is_probe)
        {
            replica.hold(breaker.timeline.peek(now));
        }
        if let (Some(replica), Some(limits), Some(permit)) =
            (&mut replicas.pacer, &local.limits, permit.pacer)
        {
            replica.started(question, limits, permit.at);
        }
        permit
    }

    pub(in crate::limits) fn begin_wait(&mut self, wait: &Wait, caller: &mut Caller, now: Micros) {
        self.local.begin_wait(wait, caller, now);
        if wait.queue.is_none() {
            self.leave_fleets_queue(now);
        } else if let Some(replica) = &mut self.replicas.pacer {
            replica.is_queued = true;
            replica.turns.joined_at = replica.turns.joined_at.max(caller.queued_at.unwrap_or(0));
        }
    }

    pub(in crate::limits) fn leave_queue(&mut self, caller: &mut Caller, now: Micros) {
        self.local.leave_queue(caller, now);
        self.leave_fleets_queue(now);
    }

    /// A process has one entry in the fleet's queue, for as long as any of its calls waits.
    fn leave_fleets_queue(&mut self, now: Micros) {
        if let (Some(replica), Some(pacer)) = (&mut self.replicas.pacer, &self.local.pacer)
            && !self.local.has_waiters()
        {
            replica.leave_queue(pacer.timeline.peek(now));
        }
    }

    pub(in crate::limits) fn allow_retry(
        &mut self,
        admit: &Admit,
        response: ServiceResponse,
        delay: Micros,
        caller: &mut Caller,
        now: Micros,
    ) -> Result<(), Refusal> {
        let allowed = self.local.allow_retry(admit, response, delay, caller, now);
        self.share_earnings(now);
        allowed
    }

    fn share_earnings(&mut self, now: Micros) {
        if let (Some(replica), Some(budget)) = (&mut self.replicas.budget, &mut self.local.budget) {
            replica.earn(budget.take_earnings(), budget.timeline.peek(now));
        }
    }

    pub(in crate::limits) fn release(
        &mut self,
        permit: &Permit,
        result: AttemptResult,
        caller: &mut Caller,
        now: Micros,
    ) {
        let lessons = self.local.lessons_of(permit, result, caller);
        // Whether a result is news depends on the state of its object before it.
        let Self { local, replicas } = self;
        if let (Some(replica), Some(bench), Some(permit)) =
            (&mut replicas.bench, &mut local.bench, permit.bench)
        {
            let time = bench.breaker.timeline.advance(now);
            replica.note_gate(permit, lessons.bench, bench.breaker.is_calm(), time);
        }
        if let (Some(replica), Some(breaker), Some(permit)) =
            (&mut replicas.breaker, &mut local.breaker, permit.breaker)
        {
            let time = breaker.timeline.advance(now);
            replica.note_gate(permit, lessons.breaker, breaker.is_calm(), time);
        }
        if let (Some(replica), Some(pacer), Some(permit)) =
            (&mut replicas.pacer, &mut local.pacer, permit.pacer)
        {
            let time = pacer.timeline.advance(now);
            replica.note_attempt(permit, lessons.pacer, pacer, time);
        }
        local.learn(permit, &lessons, now);
        self.share_earnings(now);
        if permit.pacer.is_some() && lessons.pacer.response != ServiceResponse::Began {
            self.free_fleets_place(now);
        }
    }

    fn free_fleets_place(&mut self, now: Micros) {
        let Self { local, replicas } = self;
        if let (Some(replica), Some(pacer), Some(limits)) = (&mut replicas.pacer, &local.pacer, &local.limits)
            && limits.concurrency > 0
        {
            replica.free_place(local.has_waiters(), pacer.timeline.peek(now));
        }
    }

    /// Takes back, unspent, one object's part of a permit. That object hears nothing more of the attempt.
    pub(in crate::limits) fn take_back(&mut self, part: &Permit, cost: &Cost, now: Micros) {
        let Some(permit) = &part.pacer else {
            return self.release(part, AttemptResult::NOTHING, &mut { Caller::NEW }, now);
        };
        self.local.take_back_turn(permit, cost, now);
        self.correct(permit, cost, &Cost::UNSPENT, now);
        self.free_fleets_place(now);
        if let Some(replica) = self.replicas.pacer.as_mut().filter(|_| permit.logged_at > 0) {
            replica.handed_back = permit.number;
        }
    }

    /// Takes back a pacer's probe from a turn that will show nothing of the service.
    pub(in crate::limits) fn give_up_probe(&mut self, permit: &PacerPermit, now: Micros) {
        let Some(pacer) = self.local.pacer.as_mut().filter(|_| permit.is_probe) else { return };
        let time = pacer.timeline.peek(now);
        pacer.take_back(permit, time);
        if let Some(replica) = self.replicas.pacer.as_mut().filter(|_| permit.logged_at > 0) {
            replica.handed_back = permit.number;
            replica.change(0, time);
        }
    }

    pub(in crate::limits) fn leave(&mut self, caller: &mut Caller, left_at: Option<Micros>, now: Micros) {
        if let (Some(replica), Some(pacer), Some(age)) =
            (&mut self.replicas.pacer, &mut self.local.pacer, left_at)
            && caller.queued_at.take().is_some()
        {
            // A fleet keeps a turn free for each waiter, so this one has cost the other processes a turn.
            let lesson = Lesson::LeftQueue { age, wasted_turn: replica.turns.has_rivals };
            let time = pacer.timeline.advance(now);
            replica.note_after_wait(lesson, time);
            lesson.teach(pacer, time);
        }
        self.local.leave(caller, left_at, now);
        self.leave_fleets_queue(now);
        self.share_earnings(now);
    }

    pub(in crate::limits) fn settle(
        &mut self,
        permit: &PacerPermit,
        reserved: &Cost,
        real: &Cost,
        now: Micros,
    ) {
        self.local.settle(permit, reserved, real, now);
        self.correct(permit, reserved, real, now);
    }

    fn correct(&mut self, permit: &PacerPermit, reserved: &Cost, real: &Cost, now: Micros) {
        let (Some(replica), Some(pacer)) = (&mut self.replicas.pacer, &self.local.pacer) else { return };
        let added = real.amounts().filter(|(name, _)| *name != REQUESTS && reserved.given(*name).is_none());
        for (name, _) in reserved.charges().chain(added) {
            replica.correct(name, reserved.change_to(real, name), permit.logged_at, pacer.timeline.peek(now));
        }
    }

    pub(in crate::limits) fn observe(
        &mut self,
        permit: PacerPermit,
        headers: LimitHeaders,
        cost: &Cost,
        now: Micros,
    ) {
        let Self { local, replicas } = self;
        // Between readings a fleet only guesses. It needs them whenever a limit may soon hold calls back.
        if let (Some(replica), Some(pacer), Some(limits)) =
            (&mut replicas.pacer, &mut local.pacer, &local.limits)
            && !local.shares_pacer
            && (headers.is_running_low() || limits.requests.is_low() || limits.tokens.is_low())
        {
            replica.note_reading(headers, cost.given(TOKENS), permit, pacer.timeline.advance(now));
        }
        local.observe(permit, headers, cost, now);
    }

    /// The pacer's replica, if what it has heard is recent.
    fn fresh_pacer(&self, now: Micros) -> Option<&Replica> {
        let time = self.local.pacer.as_ref()?.timeline.peek(now);
        self.replicas.pacer.as_deref().filter(|replica| replica.is_fresh(time))
    }

    /// Each stated limit, with what this process or its fleet has spent of it.
    pub fn usage(&self, now: Micros) -> impl Iterator<Item = Usage> {
        let fleet = self.fresh_pacer(now);
        self.local.usage(now).enumerate().map(move |(index, usage)| {
            let used = fleet.and_then(|replica| replica.turns.used.get(index).copied());
            Usage { used: used.unwrap_or(usage.used), ..usage }
        })
    }

    /// The attempts in flight: those of the fleet where it counts places, and otherwise those of this process.
    pub fn in_flight(&self, now: Micros) -> u32 {
        self.fresh_pacer(now).map_or(0, |replica| replica.turns.places).max(self.local.in_flight())
    }

    /// As [`Limiter::reset`].
    pub fn reset(&mut self) {
        self.local.reset();
        for (_, replica) in self.replicas.each() {
            replica.reset();
        }
    }

    /// As [`Limiter::is_idle`].
    pub fn is_idle(&mut self, now: Micros) -> bool {
        if !self.local.is_idle(now) {
            return false;
        }
        let time = self.times(now);
        self.replicas.each().all(|(role, replica)| replica.is_idle(time(role)))
    }
}
