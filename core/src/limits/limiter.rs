//! The shared objects of one target, and what each says of an attempt. What they are told afterwards is in
//! [`release`](super::release). [`FleetLimiter`](super::fleet::FleetLimiter) asks them in order.
//!
//! The checks come first, and [`Limiter::commit`] then takes from them all. So an attempt that one object refuses costs
//! the others nothing. Only a retry's token is paid ahead, and it comes back if the retry never starts.

use super::obstacle::Obstacle;
use super::pacer::Turn;
use super::{Bench, Breaker, Budget, Cost, Hedger, Limits, Pacer, Usage, Window};
use crate::call::{Admit, Refusal, Wait};
use crate::facts::ServiceResponse;
use crate::permit::{Caller, PacerPermit, Payment, Permit};
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// Where a call stands in its pacer's queue, or would if it joined.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueuePosition {
    /// The calls before it.
    pub ahead: u32,
    /// All the calls but itself.
    pub others: u32,
}

/// The shared objects of an attempt on one target, lent for one step.
#[derive(Debug, Default)]
pub struct Limiter<'a> {
    /// The call's budget.
    pub budget: Option<&'a mut Budget>,
    /// The target's breaker, else the call's.
    pub breaker: Option<&'a mut Breaker>,
    /// The target's pacer, else the call's.
    pub pacer: Option<&'a mut Pacer>,
    /// That pacer's limits.
    pub limits: Option<&'a mut Limits<[Window]>>,
    /// What is remembered of the target.
    pub bench: Option<&'a mut Bench>,
    /// The call's hedger.
    pub hedger: Option<&'a mut Hedger>,
    /// Whether the breaker is the target's own.
    pub own_breaker: bool,
    /// Whether the pacer is the call's, and so serves several targets.
    pub shares_pacer: bool,
    /// The call's position in the driver's queue. Without one, the pacer keeps a queue itself.
    pub position: Option<QueuePosition>,
}

impl Limiter<'_> {
    pub(super) fn check_bench(&mut self, now: Micros) -> Result<(), Obstacle> {
        let Some(bench) = &mut self.bench else { return Ok(()) };
        bench.breaker.check(WaitSource::Targets, bench.cause, now)
    }

    pub(super) fn check_breaker(&mut self, now: Micros) -> Result<(), Obstacle> {
        let Some(breaker) = &mut self.breaker else { return Ok(()) };
        let source = if self.own_breaker { WaitSource::Targets } else { WaitSource::Breaker };
        breaker.check(source, Reason::Breaker, now)
    }

    /// Whether the target is benched. An open breaker of its own benches it too.
    pub(super) fn check_target(&mut self, now: Micros) -> Result<(), Obstacle> {
        self.check_bench(now)?;
        if self.own_breaker { self.check_breaker(now) } else { Ok(()) }
    }

    /// For a retry that found the budget empty, and has waited for it.
    pub(super) fn pay_what_is_owed(&mut self, caller: &mut Caller, now: Micros) -> Result<(), Obstacle> {
        if let (Some(budget), Payment::Owed) = (&mut self.budget, caller.payment) {
            budget
                .withdraw(now)
                .map_err(|due| Obstacle::lasting(WaitSource::Budget, Reason::Budget, due, false))?;
            caller.payment = Payment::Borrowed;
        }
        Ok(())
    }

    /// Refuses a cost that no wait would let through.
    pub(super) fn check_cost(&mut self, cost: &Cost, now: Micros) -> Result<(), Obstacle> {
        if let Some(pacer) = &mut self.pacer {
            pacer.timeline.advance(now);
        }
        match self.limits.as_ref().and_then(|limits| limits.impossible(cost)) {
            Some(limit) => Err(Obstacle::outright(Reason::Permanent, limit, None)),
            None => Ok(()),
        }
    }

    /// When the front of the pacer's queue may go, if it costs as this call does.
    pub(super) fn next_turn(&mut self, admit: &Admit, cost: &Cost, now: Micros) -> Result<Turn, Obstacle> {
        let Some(pacer) = &mut self.pacer else { return Ok(Turn::default()) };
        let time = pacer.timeline.peek(now);
        let mut turn = pacer.turn(self.limits.as_deref(), admit.max_retry_after, cost, 1, time)?;
        if self.limits.as_ref().is_some_and(|limits| limits.is_crowded()) {
            turn.crowd(time);
        }
        Ok(turn)
    }

    /// The time until the pacer has a turn for this cost, as far as this process knows.
    pub(super) fn turn_in(&mut self, cost: &Cost, now: Micros) -> Micros {
        let Some(pacer) = &mut self.pacer else { return 0 };
        let time = pacer.timeline.peek(now);
        let turn = pacer.turn(self.limits.as_deref(), Micros::MAX, cost, 1, time);
        turn.map_or(0, |turn| turn.opens.saturating_sub(time))
    }

    /// Lets the call go if that turn has come and is its own, and says when it came.
    pub(super) fn check_turn(
        &mut self,
        turn: &Turn,
        admit: &Admit,
        caller: &Caller,
        now: Micros,
    ) -> Result<Micros, Obstacle> {
        if let Some(pacer) = &mut self.pacer {
            let time = pacer.timeline.peek(now);
            pacer.wait_for(turn, self.limits.as_deref(), admit, caller, self.position, time)?;
        }
        Ok(turn.opens)
    }

    /// Starts an attempt that has passed every check. `granted` has the parts of its permit that it has
    /// been given elsewhere, if any.
    pub(super) fn commit(
        &mut self,
        cost: &Cost,
        caller: &mut Caller,
        granted: &Permit,
        opens: Micros,
        now: Micros,
    ) -> Permit {
        let admit = |breaker: &mut Breaker, granted: Option<_>| {
            let time = breaker.timeline.advance(now);
            granted.unwrap_or_else(|| breaker.admit(time))
        };
        let borrowed_token = caller.payment == Payment::Borrowed;
        caller.payment = Payment::None;
        Permit {
            bench: self.bench.as_mut().map(|bench| admit(&mut bench.breaker, granted.bench)),
            breaker: self.breaker.as_mut().map(|breaker| admit(breaker, granted.breaker)),
            pacer: self.take_turn(cost, caller, granted.pacer, opens, now),
            borrowed_token,
        }
    }

    fn take_turn(
        &mut self,
        cost: &Cost,
        caller: &mut Caller,
        granted: Option<PacerPermit>,
        opens: Micros,
        now: Micros,
    ) -> Option<PacerPermit> {
        let pacer = self.pacer.as_deref_mut()?;
        let time = pacer.timeline.advance(now);
        if let Some(number) = caller.number.take() {
            pacer.queue.serve(number);
        }
        let queued_for = caller.queued_at.take().map_or(0, |at| now.saturating_sub(at).max(1));
        let mut permit = PacerPermit { at: time, queued_for, ..granted.unwrap_or_default() };
        pacer.move_up(time);
        if granted.is_none() {
            permit.is_probe = pacer.send(opens, time);
        }
        if let Some(limits) = &mut self.limits {
            limits.spend(cost, time);
            if granted.is_none() {
                permit.number = limits.count(cost, time);
            }
        }
        Some(permit)
    }

    /// Notes that the call sleeps, in this pacer's queue or outside it.
    pub(super) fn begin_wait(&mut self, wait: &Wait, caller: &mut Caller, now: Micros) {
        let Some(pacer) = self.pacer.as_deref_mut() else { return };
        if wait.source == WaitSource::Pacer {
            caller.queued_at = caller.queued_at.or(Some(now));
        }
        if wait.queue.is_none() {
            return self.leave_queue(caller, now);
        }
        if self.position.is_none() {
            caller.number = caller.number.or_else(|| Some(pacer.queue.join()));
        }
        let is_first = self.position.unwrap_or_else(|| pacer.queue.position(caller.number)).ahead == 0;
        let till = pacer.timeline.advance(now).saturating_add(wait.delay);
        pacer.expect(is_first, till);
    }

    pub(super) fn leave_queue(&mut self, caller: &mut Caller, now: Micros) {
        let Some(pacer) = &mut self.pacer else { return };
        pacer.timeline.advance(now);
        if let Some(number) = caller.number.take() {
            pacer.queue.leave(number);
        }
    }

    /// Whether other calls of this process wait for the pacer.
    pub(super) fn has_waiters(&self) -> bool {
        self.position.is_some_and(|position| position.others > 0)
            || self.pacer.as_ref().is_some_and(|pacer| pacer.waiting() > 0)
    }

    /// A hedge adds load, so it goes only where no call is being held back.
    pub(super) fn has_room_for_hedge(&self, now: Micros) -> bool {
        let is_paced = self.pacer.as_ref().is_some_and(|pacer| pacer.is_holding_back(now));
        !is_paced && !self.has_waiters() && self.hedger.as_ref().is_some_and(|hedger| hedger.can_pay(now))
    }

    /// Refuses a retry if the breaker will still be open after `delay`. One that will be ready for a probe by then is
    /// no reason to give up.
    pub(super) fn check_breaker_after(
        &self,
        admit: &Admit,
        delay: Micros,
        now: Micros,
    ) -> Result<(), Refusal> {
        let breaker = self.breaker.as_ref().filter(|_| !self.own_breaker && !admit.waits_out);
        match breaker.and_then(|breaker| breaker.retry_after(now)) {
            Some(due) if due > delay => Err(Refusal { retry_after: Some(due), ..Reason::Breaker.into() }),
            _ => Ok(()),
        }
    }

    /// Polling a service that answers costs no token. Nor does a throttled retry that a pacer spaces: it adds no
    /// load, and the burst that teaches the pacer its limit would otherwise empty the budget.
    pub(super) fn costs_token(&self, response: ServiceResponse) -> bool {
        let is_free = response == ServiceResponse::Served
            || (response == ServiceResponse::Throttled && self.pacer.is_some());
        self.budget.is_some() && !is_free
    }

    /// Pays for a retry that would start after `delay`, unless it has been paid for.
    pub(super) fn allow_retry(
        &mut self,
        admit: &Admit,
        response: ServiceResponse,
        delay: Micros,
        caller: &mut Caller,
        now: Micros,
    ) -> Result<(), Refusal> {
        self.check_breaker_after(admit, delay, now)?;
        let is_due = self.costs_token(response) && caller.payment != Payment::Paid;
        let Some(budget) = self.budget.as_mut().filter(|_| is_due) else { return Ok(()) };
        caller.payment = match budget.withdraw(now) {
            Ok(()) => Payment::Paid,
            Err(_) if admit.waits_out => Payment::Owed,
            Err(due) => return Err(Refusal { retry_after: Some(due), ..Reason::Budget.into() }),
        };
        Ok(())
    }

    /// Each stated limit, with what is spent of it.
    pub fn usage(&self, now: Micros) -> impl Iterator<Item = Usage> {
        let time = self.pacer.as_ref().map_or(0, |pacer| pacer.timeline.peek(now));
        let windows = self.limits.as_deref().map_or(&[][..], Limits::windows);
        windows.iter().map(move |window| Usage {
            name: window.label,
            limit: window.most,
            span: window.label.span,
            used: window.used(time),
        })
    }

    /// How many attempts the pacer has in flight.
    pub fn in_flight(&self) -> u32 {
        self.limits.as_ref().map_or(0, |limits| limits.flying)
    }

    /// Clears all that the objects have counted or learned. Attempts in flight keep their places.
    pub fn reset(&mut self) {
        if let Some(budget) = &mut self.budget {
            budget.reset();
        }
        if let Some(breaker) = &mut self.breaker {
            breaker.reset();
        }
        if let Some(bench) = &mut self.bench {
            bench.reset();
        }
        if let Some(pacer) = &mut self.pacer {
            pacer.reset();
        }
        if let Some(limits) = &mut self.limits {
            limits.reset();
        }
    }

    /// Whether new objects with the same settings would serve as well as these.
    pub fn is_idle(&self, now: Micros) -> bool {
        let is_pacer_idle = |pacer: &&mut Pacer| {
            let time = pacer.timeline.peek(now);
            let is_spent = pacer.pause.spent && time < pacer.pause.probe_at;
            !pacer.is_holding_back(now)
                && !is_spent
                && self.limits.as_ref().is_none_or(|limits| limits.is_idle(time))
        };
        self.budget.as_ref().is_none_or(|budget| budget.is_full(now))
            && self.breaker.as_ref().is_none_or(|breaker| breaker.is_idle(now))
            && self.bench.as_ref().is_none_or(|bench| bench.breaker.is_idle(now))
            && self.pacer.as_ref().is_none_or(is_pacer_idle)
            && !self.has_waiters()
    }
}
