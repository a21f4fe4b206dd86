//! The shared objects of one target, and the one order in which they are asked: the bench, the breaker, the budget
//! and the pacer.
//!
//! [`Limiter::check`] asks them all and takes nothing, and [`Limiter::commit`] then takes from them all. So an attempt
//! that one object refuses costs the others nothing. An object that belongs to a fleet has a replica, and between
//! those two steps the fleet is asked for its grant.

use super::cost::{REQUESTS, TOKENS};
use super::fleet::{Draft, Observation, Replica, Replicas, Role};
use super::protocol::{Admit, AttemptResult, Grants, Obstacle, Pass, Receipt, Refusal, Ticket, Token, Wait};
use super::{Bench, Breaker, BreakerState, Budget, Cost, Hedger, LimitHeaders, Limits, Pacer, Usage, Window};
use crate::facts::ServiceResponse;
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// Where a call stands in its pacer's queue, or would if it joined.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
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
    /// The call's standing in the driver's queue. Without one the pacer keeps a queue itself, by numbered tickets.
    pub standing: Option<Standing>,
    /// The replicas of the objects that belong to a fleet.
    pub replicas: Replicas<'a>,
}

impl Limiter<'_> {
    /// Says why an attempt cannot start now, or else when its turn at the pacer came.
    pub(super) fn check(
        &mut self,
        admit: &Admit,
        ticket: &mut Ticket,
        draft: &Draft,
        now: Micros,
    ) -> Result<Micros, Obstacle> {
        self.check_gates(draft, now)?;
        if ticket.token == Token::Owed && !self.awaits_fleet(Role::Budget, draft) {
            self.withdraw(now)
                .map_err(|due| Obstacle::lasting(WaitSource::Budget, Reason::Budget, due, false))?;
            ticket.token = Token::Borrowed;
        }
        let Some(pacer) = self.pacer.as_deref_mut() else { return Ok(0) };
        let (time, limits) = (pacer.timeline.advance(now), self.limits.as_deref());
        if let Some(limit) = limits.and_then(|limits| limits.impossible(&admit.cost)) {
            return Err(Obstacle::outright(Reason::Permanent, limit, None));
        }
        if draft.has_granted(Role::Pacer) {
            return Ok(0);
        }
        let turn = match (self.replicas.pacer.as_deref(), limits) {
            (Some(replica), Some(limits)) if draft.is_offline(Role::Pacer) => {
                replica.offline_turn(pacer, limits, admit, time)?
            }
            (Some(replica), Some(limits)) => replica.turn_to_ask(pacer, limits, admit, time)?,
            _ => {
                let mut turn = pacer.turn(limits, admit, 1, time)?;
                let is_crowded =
                    limits.is_some_and(|limits| (1..=limits.flying).contains(&limits.concurrency));
                if is_crowded {
                    turn.crowd(time);
                }
                turn
            }
        };
        pacer.wait_for(&turn, limits, admit, (ticket, self.standing), time).map(|()| turn.opens)
    }

    /// What this process has heard of a fleet's breaker soon goes out of date, and the fleet is then asked again.
    fn check_gates(&mut self, draft: &Draft, now: Micros) -> Result<(), Obstacle> {
        let decides = |role, breaker: &Breaker, replica: Option<&Replica>| match replica {
            Some(_) if draft.has_granted(role) => {
                !draft.is_probe(role) && breaker.state() == BreakerState::Open
            }
            Some(replica) => draft.is_offline(role) || replica.is_fresh(breaker.timeline.peek(now)),
            None => true,
        };
        let bench = self.bench.as_deref_mut();
        if let Some(bench) =
            bench.filter(|bench| decides(Role::Bench, &bench.breaker, self.replicas.bench.as_deref()))
        {
            bench.breaker.check(WaitSource::Targets, bench.cause, now)?;
        }
        let source = if self.own_breaker { WaitSource::Targets } else { WaitSource::Breaker };
        let breaker = self.breaker.as_deref_mut();
        let breaker =
            breaker.filter(|breaker| decides(Role::Breaker, breaker, self.replicas.breaker.as_deref()));
        breaker.map_or(Ok(()), |breaker| breaker.check(source, Reason::Breaker, now))
    }

    /// Whether the target is benched, as far as this process knows. An open breaker of its own benches it too.
    pub(super) fn check_target(&mut self, now: Micros) -> Result<(), Obstacle> {
        if let Some(bench) = &mut self.bench {
            bench.breaker.check(WaitSource::Targets, bench.cause, now)?;
        }
        let own = self.breaker.as_mut().filter(|_| self.own_breaker);
        own.map_or(Ok(()), |breaker| breaker.check(WaitSource::Targets, Reason::Breaker, now))
    }

    /// Starts an attempt that has passed [`check`](Self::check), and has its fleets' grants.
    pub(super) fn commit(
        &mut self,
        admit: &Admit,
        ticket: &mut Ticket,
        draft: &Draft,
        opens: Micros,
        now: Micros,
    ) -> Grants {
        let pass = |granted: Option<Pass>, breaker: &mut Breaker, replica: Option<&mut Replica>| {
            let time = breaker.timeline.advance(now);
            let pass = granted.unwrap_or_else(|| breaker.admit(time));
            replica.filter(|_| pass.is_probe).into_iter().for_each(|replica| replica.hold(time));
            pass
        };
        let Replicas { bench, breaker, .. } = &mut self.replicas;
        Grants {
            bench: self
                .bench
                .as_mut()
                .map(|own| pass(draft.grants.bench, &mut own.breaker, bench.as_deref_mut())),
            breaker: self.breaker.as_mut().map(|own| pass(draft.grants.breaker, own, breaker.as_deref_mut())),
            pacer: self.take_turn(&admit.cost, ticket, draft, opens, now),
            borrowed_token: core::mem::replace(&mut ticket.token, Token::None) == Token::Borrowed,
        }
    }

    fn take_turn(
        &mut self,
        cost: &Cost,
        ticket: &mut Ticket,
        draft: &Draft,
        opens: Micros,
        now: Micros,
    ) -> Option<Receipt> {
        let pacer = self.pacer.as_deref_mut()?;
        let time = pacer.timeline.advance(now);
        ticket.number.take().into_iter().for_each(|number| pacer.tickets.serve(number));
        let queued_for = ticket.queued_at.take().map_or(0, |at| now.saturating_sub(at).max(1));
        let mut receipt = Receipt { at: time, queued_for, ..draft.grants.pacer.unwrap_or_default() };
        pacer.move_up(time);
        let is_local = draft.grants.pacer.is_none();
        if is_local {
            receipt.is_probe = pacer.send(opens, time);
        }
        let Some(limits) = self.limits.as_deref_mut() else { return Some(receipt) };
        limits.flying = limits.flying.saturating_add(1);
        limits.windows_mut().for_each(|window| window.spend(cost.of(window.name), time));
        if is_local {
            receipt.number = limits.count(cost, time);
        }
        if let Some(replica) = &mut self.replicas.pacer {
            replica.started(draft, limits, cost, time);
        }
        Some(receipt)
    }

    /// Admits an attempt where no object belongs to a fleet, and there is one target.
    pub(crate) fn admit(
        &mut self,
        admit: &Admit,
        ticket: &mut Ticket,
        now: Micros,
    ) -> Result<Grants, Result<Wait, Refusal>> {
        match self.check(admit, ticket, &Draft::NEW, now) {
            Ok(opens) => Ok(self.commit(admit, ticket, &Draft::NEW, opens, now)),
            Err(obstacle) => {
                Err(admit.judge(&obstacle, 0).inspect(|wait| self.begin_wait(wait, ticket, now)))
            }
        }
    }

    /// Notes that the call sleeps, in this pacer's queue or outside it.
    pub(super) fn begin_wait(&mut self, wait: &Wait, ticket: &mut Ticket, now: Micros) {
        let Some(pacer) = self.pacer.as_deref_mut() else { return };
        if wait.source == WaitSource::Pacer {
            ticket.queued_at = ticket.queued_at.or(Some(now));
        }
        if wait.queue.is_none() {
            return self.leave_queue(ticket, now);
        }
        if self.standing.is_none() {
            ticket.number = ticket.number.or_else(|| Some(pacer.tickets.join()));
        }
        let is_first = self.standing.unwrap_or_else(|| pacer.tickets.standing(ticket.number)).ahead == 0;
        let till = pacer.timeline.advance(now).saturating_add(wait.delay);
        pacer.expect(is_first, till);
        self.replicas.pacer.iter_mut().for_each(|replica| replica.is_queued = true);
    }

    pub(super) fn leave_queue(&mut self, ticket: &mut Ticket, now: Micros) {
        let Some(pacer) = self.pacer.as_deref_mut() else { return };
        ticket.number.take().into_iter().for_each(|number| pacer.tickets.leave(number));
        let (time, is_last) = (pacer.timeline.advance(now), !self.has_waiters());
        self.replicas.pacer.iter_mut().filter(|_| is_last).for_each(|replica| replica.drop_ticket(time));
    }

    /// Whether other calls of this process wait for the pacer.
    pub(super) fn has_waiters(&self) -> bool {
        self.standing.is_some_and(|standing| standing.others > 0)
            || self.pacer.as_ref().is_some_and(|pacer| pacer.waiting() > 0)
    }

    /// Tells the objects how an attempt ended, and gives back what it held. A stream that has begun keeps it all.
    pub(crate) fn release(
        &mut self,
        grants: &Grants,
        mut result: AttemptResult,
        ticket: &mut Ticket,
        now: Micros,
    ) {
        let queued_for = grants.pacer.map_or(0, |receipt| receipt.queued_for);
        let (took, usual) =
            (result.took.unwrap_or(0), self.pacer.as_ref().map_or(0, |pacer| pacer.timing.usual()));
        if result.was_cut_short && (queued_for > took / 10 || took < usual) {
            // Its wait in the queue took the time that it needed, or its caller never allowed that much.
            result.response = ServiceResponse::Nothing;
        }
        if result.response == ServiceResponse::Served {
            self.deposit(grants.borrowed_token, now);
        }
        self.tell_gates(grants, result, ticket, now);
        let Some(receipt) = grants.pacer else { return };
        // A pacer that all the targets share must not hold them all back for one target's wait or quota.
        if self.shares_pacer && (result.response == ServiceResponse::Spent || result.retry_after.is_some()) {
            result = AttemptResult::NOTHING;
        }
        self.teach_pacer(receipt, result, now);
        if result.response != ServiceResponse::Began {
            self.free_place(now);
        }
    }

    /// Takes back, unspent, what one object granted to an attempt. That object hears nothing more of the attempt.
    pub(super) fn take_back(&mut self, role: Role, grants: &mut Grants, cost: &Cost, now: Micros) {
        let mut gates = Grants::NONE;
        match role {
            Role::Bench => gates.bench = grants.bench.take(),
            Role::Breaker => gates.breaker = grants.breaker.take(),
            Role::Budget => {}
            Role::Pacer => {
                if let Some(receipt) = grants.pacer.take() {
                    self.take_back_turn(&receipt, cost, now);
                }
            }
        }
        self.tell_gates(&gates, AttemptResult::NOTHING, &mut { Ticket::NEW }, now);
    }

    fn take_back_turn(&mut self, receipt: &Receipt, cost: &Cost, now: Micros) {
        self.settle(receipt, cost, &Cost::UNSPENT, now);
        self.free_place(now);
        let (Some(pacer), Some(limits)) = (&mut self.pacer, &mut self.limits) else { return };
        pacer.take_back(receipt, pacer.timeline.peek(now));
        match &mut self.replicas.pacer {
            Some(replica) if receipt.logged_at > 0 => replica.handed_back = receipt.number,
            _ => limits.uncount(cost, receipt.number),
        }
    }

    fn free_place(&mut self, now: Micros) {
        let has_waiters = self.has_waiters();
        let (Some(limits), Some(pacer)) = (&mut self.limits, &self.pacer) else { return };
        limits.flying = limits.flying.saturating_sub(1);
        if let Some(replica) = self.replicas.pacer.as_mut().filter(|_| limits.concurrency > 0) {
            replica.free_place(has_waiters, pacer.timeline.peek(now));
        }
    }

    /// One request cannot condemn a service, so a failure that it may have caused counts once for each call,
    /// against the first target that met it.
    fn tell_gates(&mut self, grants: &Grants, result: AttemptResult, ticket: &mut Ticket, now: Micros) {
        let has_blamed = ticket.has_blamed;
        ticket.has_blamed |= result.may_be_own_fault && result.response == ServiceResponse::Down;
        let observe = |pass: Pass, is_repeat: bool, time| {
            let is_excused = result.may_be_own_fault
                && result.response == ServiceResponse::Down
                && is_repeat
                && !pass.is_probe;
            // A wait that comes with the failure is still the server's word.
            let response = if is_excused && result.retry_after.is_none() {
                ServiceResponse::Nothing
            } else {
                result.response
            };
            Observation::of_gate(pass, AttemptResult { response, ..result }, time)
        };
        if let (Some(breaker), Some(pass)) = (&mut self.breaker, grants.breaker) {
            let is_repeat = breaker.threshold.is_none() && has_blamed;
            let seen = observe(pass, is_repeat, breaker.timeline.advance(now));
            self.replicas.breaker.iter_mut().for_each(|replica| replica.note_gate(seen, breaker.is_calm()));
            breaker.hear(pass, seen.result.response, seen.time);
        }
        if let (Some(bench), Some(pass)) = (&mut self.bench, grants.bench) {
            let seen = observe(pass, has_blamed, bench.breaker.timeline.advance(now));
            self.replicas
                .bench
                .iter_mut()
                .for_each(|replica| replica.note_gate(seen, bench.breaker.is_calm()));
            bench.hear(pass, &seen.result, seen.time);
        }
        if let (Some(hedger), Some(wait)) = (&mut self.hedger, result.retry_after) {
            hedger.hold(now.saturating_add(wait.min(result.patience)));
        }
    }

    fn teach_pacer(&mut self, receipt: Receipt, result: AttemptResult, now: Micros) {
        let Some(pacer) = self.pacer.as_deref_mut() else { return };
        let time = pacer.timeline.advance(now);
        self.replicas.pacer.iter_mut().for_each(|replica| replica.note_attempt(receipt, result, pacer, time));
        pacer.learn(&receipt, &result, time);
    }

    /// Gives back all that a call holds between two attempts. `left_at` is its age, if its caller has left.
    pub(crate) fn leave(&mut self, ticket: &mut Ticket, left_at: Option<Micros>, now: Micros) {
        if let (Some(_), Some(_)) = (ticket.queued_at.take(), left_at) {
            let had_turn_kept = self.replicas.pacer.as_ref().is_some_and(|replica| replica.has_rivals());
            let unsent = Receipt { at: had_turn_kept.into(), queued_for: 1, ..Receipt::default() };
            self.teach_pacer(unsent, AttemptResult { left_at, ..AttemptResult::NOTHING }, now);
        }
        self.leave_queue(ticket, now);
        if matches!(core::mem::replace(&mut ticket.token, Token::None), Token::Paid | Token::Borrowed) {
            self.change_budget(now, |budget| Some(budget.refund()));
        }
    }

    /// A breaker that will be ready for a probe when the wait ends is no reason to give up.
    pub(super) fn outlasts(&mut self, admit: &Admit, delay: Micros, now: Micros) -> Result<(), Refusal> {
        let breaker = self.breaker.as_ref().filter(|_| !self.own_breaker && !admit.waits_out);
        let due = breaker.and_then(|breaker| breaker.retry_after(now)).filter(|due| *due > delay);
        due.map_or(Ok(()), |due| Err(Refusal { retry_after: Some(due), ..Reason::Breaker.into() }))
    }

    /// Polling a service that answers costs no token. Nor does a throttled retry that a pacer spaces: it adds no
    /// load, and the burst that teaches the pacer its limit would otherwise empty the budget.
    pub(super) fn costs_token(&self, response: ServiceResponse) -> bool {
        let is_free = response == ServiceResponse::Served
            || (response == ServiceResponse::Throttled && self.pacer.is_some());
        self.budget.is_some() && !is_free
    }

    /// Pays for a retry that would start after `delay`, unless a fleet has been paid already.
    pub(crate) fn allow_retry(
        &mut self,
        admit: &Admit,
        response: ServiceResponse,
        delay: Micros,
        ticket: &mut Ticket,
        now: Micros,
    ) -> Result<(), Refusal> {
        self.outlasts(admit, delay, now)?;
        if !self.costs_token(response) || ticket.token == Token::Paid {
            return Ok(());
        }
        ticket.token = match self.withdraw(now) {
            Ok(()) => Token::Paid,
            Err(_) if admit.waits_out => Token::Owed,
            Err(due) => return Err(Refusal { retry_after: Some(due), ..Reason::Budget.into() }),
        };
        Ok(())
    }

    /// The error is the time until the budget can pay.
    fn withdraw(&mut self, now: Micros) -> Result<(), Micros> {
        let wait = self.budget.as_ref().and_then(|budget| budget.retry_after(now));
        self.change_budget(now, |budget| wait.is_none().then(|| budget.withdraw(now)));
        wait.map_or(Ok(()), Err)
    }

    fn deposit(&mut self, returns_token: bool, now: Micros) {
        self.change_budget(now, |budget| {
            let was_full = budget.is_full(now);
            let earned = budget.deposit() + if returns_token { budget.refund() } else { 0 };
            (!was_full).then_some(earned)
        });
    }

    /// `change` gives what a fleet must add to its balance, if anything.
    fn change_budget(&mut self, now: Micros, change: impl FnOnce(&mut Budget) -> Option<i64>) {
        let Some(budget) = self.budget.as_deref_mut() else { return };
        if let (Some(amount), Some(replica)) = (change(budget), &mut self.replicas.budget) {
            replica.earn(amount, budget.timeline.peek(now));
        }
    }

    /// Puts what an attempt really cost in the place of what was reserved for it.
    pub(super) fn settle(&mut self, receipt: &Receipt, reserved: &Cost, real: &Cost, now: Micros) {
        let (Some(pacer), Some(limits)) = (&mut self.pacer, &mut self.limits) else { return };
        let time = pacer.timeline.advance(now);
        let change = |name| {
            let (reserved, real) = (reserved.of(name), real.of(name));
            (real.saturating_sub(reserved), reserved.saturating_sub(real))
        };
        for window in limits.windows_mut() {
            let (extra, refund) = change(window.name);
            window.refund(refund, receipt.at, time);
            window.spend(extra, time);
        }
        if let Some(replica) = &mut self.replicas.pacer {
            let added =
                real.amounts().filter(|(name, _)| *name != REQUESTS && reserved.given(*name).is_none());
            for (name, _) in reserved.charges().chain(added) {
                replica.correct(name, change(name), receipt.logged_at, time);
            }
        }
    }

    /// Takes what the headers of an attempt's reply report.
    pub(super) fn observe(&mut self, receipt: Receipt, headers: LimitHeaders, cost: &Cost, now: Micros) {
        // One target's headers say nothing of a pacer that all the targets share.
        let (Some(pacer), Some(limits), false) = (&mut self.pacer, &mut self.limits, self.shares_pacer)
        else {
            return;
        };
        let (time, tokens) = (pacer.timeline.advance(now), cost.given(TOKENS));
        // Between readings a fleet only guesses. It needs them whenever a limit may soon hold calls back.
        if headers.is_running_low() || limits.requests.is_low() || limits.tokens.is_low() {
            self.replicas
                .pacer
                .iter_mut()
                .for_each(|replica| replica.note_reading(headers, tokens, receipt, time));
        }
        limits.observe(headers, tokens, receipt, time);
    }

    /// Each stated limit, with what this process or its fleet has spent of it.
    pub fn usage(&self, now: Micros) -> impl Iterator<Item = Usage> {
        let time = self.pacer.as_ref().map_or(0, |pacer| pacer.timeline.peek(now));
        let fleet = self.replicas.pacer.as_deref().filter(|replica| replica.is_fresh(time));
        let windows = self.limits.as_deref().map_or(&[][..], Limits::windows).iter().enumerate();
        windows.map(move |(index, window)| Usage {
            name: window.label,
            limit: window.most,
            span: window.label.span,
            used: fleet.map_or_else(|| window.used(time), |replica| replica.used(index)),
        })
    }

    /// The attempts in flight: those of the fleet where it counts places, and otherwise those of this process.
    pub fn in_flight(&self, now: Micros) -> u32 {
        let (Some(pacer), Some(limits)) = (&self.pacer, &self.limits) else { return 0 };
        let fleet =
            self.replicas.pacer.as_deref().filter(|replica| replica.is_fresh(pacer.timeline.peek(now)));
        fleet.map_or(0, Replica::places_held).max(limits.flying)
    }

    /// Clears all that the objects have counted or learned. Attempts in flight keep their places.
    pub fn reset(&mut self) {
        self.budget.iter_mut().for_each(|budget| budget.reset());
        self.breaker.iter_mut().for_each(|breaker| breaker.reset());
        self.bench.iter_mut().for_each(|bench| bench.reset());
        self.pacer.iter_mut().for_each(|pacer| pacer.reset());
        self.limits.iter_mut().for_each(|limits| limits.reset());
        self.replicas.each().for_each(|(_, replica)| replica.reset());
    }

    /// Whether new objects with the same settings would serve as well as these.
    pub fn is_idle(&mut self, now: Micros) -> bool {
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
            && self.are_replicas_idle(now)
    }
}
