//! Choosing a target, and getting an attempt past its shared objects.
//!
//! Each target that the call may use is offered the attempt in turn, and the first that can take it now does. If
//! none can, the call waits for the soonest, or stops.

use super::flight::{Flight, Stage};
use super::{Action, Call, Idempotence, Objects, Phase};
use crate::limits::fleet::Roles;
use crate::limits::{Guards, Holds, News, Place, Protection, Refusal, Request, Token};
use crate::policy::Policy;
use crate::run;
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// How far one look at the targets has come. A fleet's answer interrupts it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Search {
    /// One bit for each target that has refused.
    refused: u32,
    soonest: Option<(u8, Refusal)>,
    /// The call has agreed to wait for the soonest target's pacer.
    queuing: bool,
    /// The driver woke the call as the first in its line.
    is_first: bool,
}

impl Search {
    pub(super) const NEW: Self = Self { refused: 0, soonest: None, queuing: false, is_first: false };
}

/// One bit for each target, or the lowest bit where there are none.
pub(super) fn every_target(objects: &impl Objects) -> u32 {
    u32::MAX >> (32 - objects.targets().clamp(1, 32))
}

pub(super) fn each(targets: u32) -> impl Iterator<Item = u8> {
    (0..32 - targets.leading_zeros() as u8).filter(move |target| targets & (1 << target) != 0)
}

impl Refusal {
    /// When it is worth asking again. A target whose probe is out may be back long before its `due`.
    pub(super) fn next_chance(&self) -> Micros {
        self.least.max(self.nap)
    }
}

impl Call {
    pub(super) fn wake(&mut self, policy: &Policy, objects: &mut impl Objects, is_first: bool) {
        match self.phase {
            Phase::Flying(Some(_)) if !is_first => self.hedge(policy, objects),
            Phase::Sleeping(..) => {
                (self.phase, self.search) = (Phase::Choosing, Search { is_first, ..Search::NEW });
            }
            _ => {}
        }
    }

    pub(super) fn choose(&mut self, policy: &Policy, objects: &mut impl Objects) {
        let left = self.run.ready_at.saturating_sub(self.run.elapsed);
        if let Some(reason) = policy.overrun(self.run.elapsed.saturating_add(left)) {
            return self.stop(policy, objects, reason, None);
        }
        if let (run::Phase::Waiting(source), 1..) = (self.run.phase, left) {
            return self.sleep(left, source);
        }
        if self.flights[0].stage == Stage::Reserved {
            return self.honour_reservation(objects);
        }
        let candidates = every_target(objects) & !self.excluded & !self.tried;
        for target in each(candidates & !self.search.refused) {
            let queues = candidates.is_power_of_two() || self.line.is_some_and(|(line, _)| line == target);
            match self.offer(policy, objects, 0, target, queues) {
                Ok(()) => return,
                Err(refusal) => self.note_refusal(policy, target, refusal),
            }
        }
        self.wait_for_soonest(policy, objects, candidates);
    }

    pub(super) fn note_refusal(&mut self, policy: &Policy, target: u8, refusal: Refusal) {
        let rank = |refusal: &Refusal| match self.endure(policy, refusal) {
            Ok(_) => (false, refusal.next_chance()),
            Err(_) => (true, refusal.due.unwrap_or(Micros::MAX)),
        };
        let replaces = |(known, soonest): (u8, Refusal)| known == target || rank(&refusal) < rank(&soonest);
        if self.search.soonest.is_none_or(replaces) {
            self.search.soonest = Some((target, refusal));
        }
        self.search.refused |= 1 << target;
    }

    fn wait_for_soonest(&mut self, policy: &Policy, objects: &mut impl Objects, candidates: u32) {
        let Some((target, refusal)) = self.search.soonest else {
            return self.stop(policy, objects, Reason::Permanent, None);
        };
        let endured = self.endure(policy, &refusal);
        let is_turn = refusal.source == WaitSource::Pacer && endured.is_ok();
        if !is_turn && self.tried != 0 {
            // The untried targets turned out to be of no use, so the round is over after all.
            (self.tried, self.search) = (0, Search::NEW);
            let backoff = self.run.first_backoff(policy);
            return match policy.overrun(self.run.elapsed.saturating_add(backoff)) {
                Some(reason) => self.stop(policy, objects, reason, None),
                None => self.sleep(backoff, WaitSource::Backoff),
            };
        }
        if is_turn && !self.search.queuing && !candidates.is_power_of_two() && self.line.is_none() {
            self.search.queuing = true;
            if let Err(refusal) = self.offer(policy, objects, 0, target, true) {
                self.note_refusal(policy, target, refusal);
            }
            return;
        }
        match endured {
            Ok(nap) => {
                if refusal.source == WaitSource::Targets {
                    self.benched_for = self.benched_for.saturating_add(nap);
                }
                self.sleep(nap, refusal.source);
            }
            Err(reason) => self.stop(policy, objects, reason, refusal.due),
        }
    }

    /// A call waits for benched targets as it would for a server: up to `maxRetryAfter`, and not for a quota.
    pub(super) fn endure(&self, policy: &Policy, refusal: &Refusal) -> Result<Micros, Reason> {
        let waits = refusal.source == WaitSource::Targets
            && refusal.stop != Some(Reason::Quota)
            && self.benched_for.saturating_add(refusal.nap) <= policy.max_retry_after;
        self.run.endure(policy, &Refusal { stop: refusal.stop.filter(|_| !waits), ..*refusal })
    }

    pub(super) fn sleep(&mut self, delay: Micros, source: WaitSource) {
        self.run.wait(delay, source);
        self.paced |= source == WaitSource::Pacer;
        self.phase = Phase::Sleeping(delay, source);
    }

    /// Offers the attempt to one target's objects in this process. If they take it, its fleets are asked next.
    fn offer(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        slot: usize,
        target: u8,
        queues: bool,
    ) -> Result<(), Refusal> {
        let place = self.line.take_if(|(line, _)| *line == target).map(|(_, holds)| holds);
        let mut holds = place.unwrap_or(Holds::NONE);
        let request =
            Request { cost: self.cost, queues, is_first: self.search.is_first, ..Request::plain(policy) };
        let (alone, now, token) = (self.alone, self.now, &mut self.token);
        let admitted = objects.lend(target.into(), |guards| {
            let remote = if alone { Roles::NONE } else { guards.fleets.roles() };
            if remote.has(Roles::BENCH) {
                known_bench(guards, now)?;
            }
            let reserves = queues && remote.has(Roles::PACER);
            if let (true, Some(pacer), Some(limits)) = (reserves, &mut guards.pacer, &guards.limits) {
                pacer.take_turn_to_ask(&mut holds.place, limits, request.is_first)?;
            }
            guards.without(remote).admit(token, &mut holds, &request, now)?;
            guards.limits.iter_mut().for_each(|limits| limits.reserving += u32::from(reserves));
            Ok::<_, Refusal>(remote)
        });
        let remote = admitted.inspect_err(|refusal| {
            self.line = self.line.or(matches!(holds.place, Place::Queued { .. }).then_some((target, holds)));
            if refusal.source != WaitSource::Pacer && place.is_some() {
                self.leave_line(objects);
            }
        })?;
        self.stirred |= u32::from(place.is_some()) << target;
        self.leave_line(objects);

        let mut flight = Flight { target, holds, cost: self.cost, ..Flight::FREE };
        flight.stage = if remote.is_empty() { Stage::Admitted } else { Stage::Asking };
        (flight.remote.all, flight.remote.pending) = (remote, remote);
        if queues {
            flight.remote.is_reserving = remote.has(Roles::PACER);
            flight.remote.longest_wait = policy.time_limit().saturating_sub(self.run.elapsed + 1);
        }
        *self.flight(slot) = flight;
        Ok(())
    }

    pub(super) fn leave_line(&mut self, objects: &mut impl Objects) {
        if let Some((target, mut holds)) = self.line.take() {
            objects.lend(target.into(), |guards| guards.hear(&mut holds, News::NOTHING, self.now));
            self.stirred |= 1 << target;
        }
    }

    /// While the call slept, another call of this process may have heard of a server's wait or an outage.
    fn honour_reservation(&mut self, objects: &mut impl Objects) {
        let now = self.now;
        let is_stale = objects.lend(self.flights[0].target.into(), |guards| {
            let held = guards.pacer.as_ref().is_some_and(|pacer| pacer.retry_after(now).is_some());
            held || guards.breaker.as_ref().is_some_and(|breaker| breaker.is_open(now))
        });
        if is_stale {
            self.close(objects, 0, News::NOTHING);
        } else {
            self.flights[0].stage = Stage::Admitted;
        }
    }

    pub(super) fn launch(&mut self, policy: &Policy, objects: &mut impl Objects, slot: usize) -> Action {
        let is_hedge = matches!(self.phase, Phase::Flying(_));
        self.run.begin(policy);
        self.end_reservation(objects, slot);
        self.alone = false;
        let (attempt, now) = (self.run.attempts, self.now);
        let flight = self.flight(slot);
        (flight.stage, flight.number, flight.began) = (Stage::Flying, attempt, now);
        let (target, is_remote) = (flight.target, flight.remote.granted.has(Roles::PACER));
        (self.target, self.token, self.paced) = (Some(target), Token::None, false);
        let timer = objects.lend(target.into(), |guards| {
            if is_remote {
                guards.count_remote(&self.cost, now);
            }
            let hedger = guards.hedger.as_mut().filter(|_| !is_hedge)?;
            if attempt == 1 {
                hedger.count_call();
            }
            hedger.delay()
        });
        self.phase = Phase::Flying(timer.filter(|_| self.may_hedge(policy)));
        Action::Start { attempt, target: target.into(), timeout: policy.timeout_at(self.run.elapsed) }
    }

    fn may_hedge(&self, policy: &Policy) -> bool {
        self.idempotence != Idempotence::No
            && !self.has_unsafe_inner
            && !policy.base.is_spent(self.run.attempts)
            && policy.overrun(self.run.elapsed).is_none()
    }

    /// The attempt in flight is slow. The targets after its own are offered a hedge, and its own last.
    fn hedge(&mut self, policy: &Policy, objects: &mut impl Objects) {
        self.phase = Phase::Flying(None);
        let (slow, now) = (self.flights[0].target, self.now);
        let is_paid = self.may_hedge(policy)
            && objects.lend(slow.into(), |guards| {
                !is_holding_back(guards, now)
                    && guards.hedger.as_mut().is_some_and(|hedger| hedger.withdraw(now))
            });
        if !is_paid {
            return;
        }
        let anywhere = self.idempotence == Idempotence::Yes;
        let others =
            if anywhere { every_target(objects) & !self.excluded & !self.tried & !(1 << slow) } else { 0 };
        let after_it = each(others).filter(|target| *target > slow);
        for target in after_it.chain(each(others).filter(|target| *target < slow)).chain([slow]) {
            let is_clear = objects.lend(target.into(), |guards| !is_holding_back(guards, now));
            if is_clear && self.offer(policy, objects, 1, target, false).is_ok() {
                return;
            }
        }
        self.refund_hedge(objects);
    }

    pub(super) fn refund_hedge(&self, objects: &mut impl Objects) {
        objects.lend(0, |guards| guards.hedger.iter_mut().for_each(|hedger| hedger.refund()));
    }
}

/// A bench that the fleet has already told this process of needs no round trip.
fn known_bench(guards: &mut Guards<'_>, now: Micros) -> Result<(), Refusal> {
    let is_open = guards.bench.as_ref().is_some_and(|bench| bench.breaker.is_open(now));
    if is_open { guards.check_target(now) } else { Ok(()) }
}

fn is_holding_back(guards: &Guards<'_>, now: Micros) -> bool {
    guards.pacer.as_ref().is_some_and(|pacer| pacer.is_holding_back(now))
}
