//! Answers one call's requests. Each target that the call may use is offered the attempt in turn, and the first that
//! can take it now does. If none can, the call waits for the soonest, or stops.

use super::fleet::{Draft, Role};
use super::protocol::{ASK_AGAIN, Obstacle, Ticket};
use super::{Admit, Answer, AttemptResult, Cost, LimitHeaders, Limiter, Permit, Refusal, Retry, Wait};
use crate::facts::ServiceResponse;
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// The shared objects and the targets of a call, which its driver owns and locks.
pub trait Objects {
    /// How many targets there are. With none, the objects are those of target 0.
    fn targets(&self) -> usize;

    /// Lends the objects that an attempt on this target uses. Two of these calls are never nested.
    fn lend(&mut self, target: usize, visit: &mut dyn FnMut(&mut Limiter<'_>));
}

/// For a call with no shared objects and no targets.
#[derive(Clone, Copy, Debug)]
pub struct Unlimited;

impl Objects for Unlimited {
    fn targets(&self) -> usize {
        0
    }

    fn lend(&mut self, _: usize, visit: &mut dyn FnMut(&mut Limiter<'_>)) {
        visit(&mut Limiter::default());
    }
}

/// [`Objects::lend`], for a visit that gives something.
fn with<T>(objects: &mut dyn Objects, target: u8, mut visit: impl FnMut(&mut Limiter<'_>) -> T) -> Option<T> {
    let mut given = None;
    objects.lend(target.into(), &mut |limiter| given = Some(visit(limiter)));
    given
}

fn each(targets: u32) -> impl Iterator<Item = u8> + Clone {
    (0..32 - targets.leading_zeros() as u8).filter(move |target| targets & (1 << target) != 0)
}

/// A request cannot be answered until the fleet of this object has been asked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    pub(crate) target: u8,
    pub(crate) role: Role,
}

/// The limiter's side of one call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Admission {
    ticket: Ticket,
    /// The target in whose pacer's queue the call is, and the last one that it waited for.
    queue: Option<u8>,
    waited_for: Option<u8>,
    /// How far one look at the targets has come, since a fleet's reply interrupts it: those that have refused, the
    /// soonest of them, whether the call has settled for that one, and the offer under way.
    refused: u32,
    soonest: Option<(u8, Obstacle)>,
    has_settled: bool,
    offer: Option<(u8, Draft)>,
    /// One bit for each target whose queue has moved, and for each whose objects may have news for a fleet.
    pub(crate) queues_to_wake: u32,
    pub(crate) fleets_to_tell: u32,
}

impl Admission {
    pub(crate) const NEW: Self = Self {
        ticket: Ticket::NEW,
        queue: None,
        waited_for: None,
        refused: 0,
        soonest: None,
        has_settled: false,
        offer: None,
        queues_to_wake: 0,
        fleets_to_tell: 0,
    };

    /// Lends a target's objects, and afterwards notes what the driver may have to do for them.
    fn visit<T>(
        &mut self,
        objects: &mut dyn Objects,
        target: u8,
        mut visit: impl FnMut(&mut Self, &mut Limiter<'_>) -> T,
    ) -> Option<T> {
        with(objects, target, |limiter| {
            self.fleets_to_tell |= u32::from(limiter.replicas.each().next().is_some()) << target;
            visit(self, limiter)
        })
    }

    fn wake_waiters(&mut self, limiter: &Limiter<'_>, target: u8) {
        self.queues_to_wake |= u32::from(limiter.has_waiters()) << target;
    }

    pub(crate) fn admit(
        &mut self,
        objects: &mut dyn Objects,
        admit: &Admit,
        now: Micros,
    ) -> Result<Answer, Pending> {
        if let Some(slow) = admit.beside {
            return self.admit_hedge(objects, admit, slow, now);
        }
        let is_only = admit.targets.is_power_of_two();
        for target in each(admit.targets & !self.refused) {
            let may_queue = is_only || self.has_settled || self.queue == Some(target);
            if let Some(permit) = self.offer(objects, admit, target, may_queue, now)? {
                return Ok(Answer::Granted(permit));
            }
        }
        let Some((target, obstacle)) = self.soonest else {
            return Ok(Answer::Refused(Reason::Permanent.into()));
        };
        let judged = admit.judge(&obstacle, target);
        let joins_queue = judged.is_ok_and(|wait| wait.queue.is_some() && wait.queue != self.queue);
        if joins_queue && !is_only && !self.has_settled {
            // A fleet gives a ticket only to a call that says that it will wait.
            (self.has_settled, self.soonest, self.refused) = (true, None, !(1 << target));
            return self.admit(objects, admit, now);
        }
        self.end_search();
        if self.queue != judged.ok().and_then(|wait| wait.queue) {
            self.leave_queue(objects, now);
        }
        let wait = match judged {
            Ok(wait) => wait,
            Err(refusal) => return Ok(Answer::Refused(refusal)),
        };
        (self.queue, self.waited_for) = (wait.queue, Some(target));
        self.visit(objects, target, |own, limiter| limiter.begin_wait(&wait, &mut own.ticket, now));
        Ok(Answer::NotYet(wait))
    }

    /// The targets after the slow attempt's own are offered a hedge, and its own last.
    fn admit_hedge(
        &mut self,
        objects: &mut dyn Objects,
        admit: &Admit,
        slow: u8,
        now: Micros,
    ) -> Result<Answer, Pending> {
        let is_clear = |objects: &mut dyn Objects, target| {
            with(objects, target, |limiter| {
                let is_paced = limiter.pacer.as_ref().is_some_and(|pacer| pacer.is_holding_back(now));
                !is_paced
                    && !limiter.has_waiters()
                    && limiter.hedger.as_ref().is_some_and(|hedger| hedger.can_pay(now))
            }) == Some(true)
        };
        let targets = each(admit.targets & !self.refused);
        for target in
            targets.clone().filter(|target| *target > slow).chain(targets.filter(|target| *target <= slow))
        {
            if is_clear(objects, slow)
                && is_clear(objects, target)
                && let Some(permit) = self.offer(objects, admit, target, false, now)?
            {
                return Ok(Answer::Granted(permit));
            }
        }
        self.interrupt(objects, now);
        Ok(Answer::Refused(Reason::Budget.into()))
    }

    /// Gives a permit if the target takes the attempt, and otherwise notes why it does not.
    fn offer(
        &mut self,
        objects: &mut dyn Objects,
        admit: &Admit,
        target: u8,
        may_queue: bool,
        now: Micros,
    ) -> Result<Option<Permit>, Pending> {
        // A number in one pacer's queue means nothing to another's.
        let number_elsewhere = self.ticket.number.take_if(|_| self.queue != Some(target));
        let offered = self.visit(objects, target, |own, limiter| {
            let mut draft = own.offer.take().map_or(Draft { may_queue, ..Draft::NEW }, |(_, draft)| draft);
            limiter.void_if_late(&mut draft, now);
            let opens = match limiter.check(admit, &mut own.ticket, &draft, now) {
                Ok(opens) => opens,
                Err(obstacle) => {
                    limiter.void(&mut draft, now);
                    own.note_obstacle(admit, target, obstacle);
                    return Ok(None);
                }
            };
            if let Some(role) = limiter.next_to_ask(&draft) {
                // The calls behind this one may ask the fleet too, while its question is on its way.
                if limiter.awaits_fleet(Role::Pacer, &draft)
                    && own.queue.take_if(|queue| *queue == target).is_some()
                {
                    own.queues_to_wake |= 1 << target;
                }
                own.offer = Some((target, Draft { cost: admit.cost, ..draft }));
                return Err(Pending { target, role });
            }
            let grants = limiter.commit(admit, &mut own.ticket, &draft, opens, now);
            if own.queue.take_if(|queue| *queue == target).is_some() || draft.has_granted(Role::Pacer) {
                own.queues_to_wake |= 1 << target;
            }
            let hedge_after = limiter.hedger.as_mut().and_then(|hedger| hedger.start(admit));
            Ok(Some(Permit { target, grants, hedge_after }))
        });
        self.ticket.number = self.ticket.number.or(number_elsewhere);
        let permit = offered.unwrap_or(Ok(None))?;
        if permit.is_some() {
            self.leave_queue(objects, now);
            self.end_search();
        }
        Ok(permit)
    }

    fn note_obstacle(&mut self, admit: &Admit, target: u8, obstacle: Obstacle) {
        let rank = |(target, obstacle): &(u8, Obstacle)| match admit.judge(obstacle, *target) {
            Ok(_) => (false, obstacle.next_chance()),
            Err(_) => (true, obstacle.due.unwrap_or(Micros::MAX)),
        };
        let (new, old) = ((target, obstacle), self.soonest.unwrap_or((target, obstacle)));
        let (first, (second, later)) = if rank(&new) < rank(&old) { (new, old) } else { (old, new) };
        // A call that hopped between queues would wake the others for ever. It keeps its own, and looks again.
        let is_own = self.queue == Some(second) && later.source == WaitSource::Pacer;
        let stays = is_own && first.1.queues && !rank(&(second, later)).0;
        let nap = later.nap.min(first.1.next_chance().max(ASK_AGAIN));
        self.soonest = Some(if stays { (second, Obstacle { nap, ..later }) } else { first });
        self.refused |= 1 << target;
    }

    const fn end_search(&mut self) {
        (self.refused, self.soonest, self.has_settled) = (0, None, false);
    }

    /// The call no longer wants the answer to its last request.
    pub(crate) fn interrupt(&mut self, objects: &mut dyn Objects, now: Micros) {
        if let Some((target, mut draft)) = self.offer.take() {
            self.visit(objects, target, |own, limiter| {
                limiter.void(&mut draft, now);
                own.wake_waiters(limiter, target);
            });
            self.waited_for = Some(target);
        }
        self.end_search();
    }

    pub(crate) fn leave_queue(&mut self, objects: &mut dyn Objects, now: Micros) {
        if let Some(target) = self.queue.take() {
            self.visit(objects, target, |own, limiter| limiter.leave_queue(&mut own.ticket, now));
            self.queues_to_wake |= 1 << target;
        }
    }

    /// The driver, which keeps a queue that the core cannot see, has woken this call as the first in it.
    pub(crate) fn promote(&mut self, objects: &mut dyn Objects) {
        if let (Some(target), Some(number)) = (self.queue, self.ticket.number) {
            with(objects, target, |limiter| {
                limiter.pacer.iter_mut().for_each(|pacer| pacer.tickets.promote(number))
            });
        }
    }

    pub(crate) fn retry(
        &mut self,
        objects: &mut dyn Objects,
        retry: &Retry,
        now: Micros,
    ) -> Result<Answer, Pending> {
        let (admit, target) = (&retry.admit, retry.failed_on);
        let moves_on = retry.untried != 0 && soonest_back(objects, retry.untried, now).is_none();
        let wait = retry.backoff.map_err(Refusal::from).and_then(|(delay, source)| {
            let benched = soonest_back(objects, admit.targets, now).filter(|benched| benched.least > delay);
            let Some(benched) = benched else { return Ok(Wait::plain(delay, source)) };
            let source = if benched.stop == Some(Reason::RetryAfter) {
                WaitSource::Server
            } else {
                WaitSource::Targets
            };
            admit.judge(&benched, target).map(|wait| Wait::plain(wait.delay, source))
        });
        // The failure reaches its fleets before the call goes on, together with the price of the retry.
        let paid = self.visit(objects, target, |own, limiter| {
            let delay = wait.ok().filter(|_| !moves_on).map(|wait| wait.delay);
            let is_due = delay.is_some_and(|delay| limiter.outlasts(admit, delay, now).is_ok());
            let mut draft = own.offer.take().map_or(Draft::NEW, |(_, draft)| draft);
            draft.charges = is_due && limiter.costs_token(retry.response);
            if let Some(role) = limiter.next_to_tell(&draft) {
                own.offer = Some((target, draft));
                return Err(Pending { target, role });
            }
            Ok(delay.map_or(Ok(()), |delay| {
                limiter.allow_retry(admit, retry.response, delay, &mut own.ticket, now)
            }))
        });
        Ok(match paid.unwrap_or(Ok(Ok(())))?.and(wait) {
            _ if moves_on => Answer::MoveOn,
            Ok(wait) => Answer::NotYet(wait),
            Err(refusal) => Answer::Refused(refusal),
        })
    }

    pub(crate) fn release(
        &mut self,
        objects: &mut dyn Objects,
        permit: &Permit,
        result: AttemptResult,
        now: Micros,
    ) {
        self.visit(objects, permit.target, |own, limiter| {
            limiter.release(&permit.grants, result, &mut own.ticket, now);
            if result.response != ServiceResponse::Began {
                own.wake_waiters(limiter, permit.target);
            }
        });
    }

    /// Counts the time of a call's success. That of an attempt which lost to its hedge was at least this long.
    pub(crate) fn time_success(objects: &mut dyn Objects, took: Micros) {
        with(objects, 0, |limiter| limiter.hedger.iter_mut().for_each(|hedger| hedger.sample(took)));
    }

    pub(crate) fn settle(
        &mut self,
        objects: &mut dyn Objects,
        permit: &Permit,
        reserved: &Cost,
        real: &Cost,
        now: Micros,
    ) {
        let Some(receipt) = permit.grants.pacer else { return };
        self.visit(objects, permit.target, |own, limiter| {
            limiter.settle(&receipt, reserved, real, now);
            own.wake_waiters(limiter, permit.target);
        });
    }

    /// Says whether the permit held anything of that object.
    pub(crate) fn hand_back(
        &mut self,
        objects: &mut dyn Objects,
        permit: &mut Permit,
        role: Role,
        cost: &Cost,
        now: Micros,
    ) -> bool {
        let is_held = permit.grants.has(role);
        if is_held {
            self.visit(objects, permit.target, |own, limiter| {
                limiter.take_back(role, &mut permit.grants, cost, now);
                own.wake_waiters(limiter, permit.target);
            });
        }
        is_held
    }

    pub(crate) fn observe(
        &mut self,
        objects: &mut dyn Objects,
        permit: &Permit,
        headers: LimitHeaders,
        cost: &Cost,
        now: Micros,
    ) {
        let Some(receipt) = permit.grants.pacer else { return };
        self.visit(objects, permit.target, |_, limiter| limiter.observe(receipt, headers, cost, now));
    }

    /// Gives back all that a call which is over still holds. `left_at` is its age, if its caller has left.
    pub(crate) fn leave(&mut self, objects: &mut dyn Objects, left_at: Option<Micros>, now: Micros) {
        self.interrupt(objects, now);
        let target = self.waited_for.take().unwrap_or(0);
        self.visit(objects, target, |own, limiter| limiter.leave(&mut own.ticket, left_at, now));
        self.queues_to_wake |= self.queue.take().map_or(0, |target| 1 << target);
    }

    /// If every target is benched, the time until the soonest is back.
    pub(crate) fn all_benched_for(objects: &mut dyn Objects, targets: u32, now: Micros) -> Option<Micros> {
        soonest_back(objects, targets, now)?.due
    }

    /// The message for the fleet of a [`Pending`] request. `admit` is absent for a [`Retry`].
    #[cfg(feature = "json")]
    pub(crate) fn question(
        &mut self,
        objects: &mut dyn Objects,
        admit: Option<&Admit>,
        now: Micros,
    ) -> Option<alloc::string::String> {
        let (target, mut draft) = self.offer?;
        let message = with(objects, target, |limiter| limiter.question(&mut draft, admit, &self.ticket, now));
        self.offer = Some((target, draft));
        message
    }

    /// Takes the reply to that message, or the news that none will come. `priority` is absent for a [`Retry`].
    #[cfg(feature = "json")]
    pub(crate) fn take_reply(
        &mut self,
        objects: &mut dyn Objects,
        reply: Option<&super::fleet::Reply>,
        priority: Option<i32>,
        now: Micros,
    ) {
        let Some((target, mut draft)) = self.offer else { return };
        self.visit(objects, target, |own, limiter| {
            limiter.take_reply(&mut draft, reply, priority, &mut own.ticket, now);
            if own.queue != Some(target) {
                own.wake_waiters(limiter, target);
            }
        });
        self.offer = Some((target, draft));
    }
}

/// If all of these targets are benched, the obstacle of the one that may be back first.
fn soonest_back(objects: &mut dyn Objects, targets: u32, now: Micros) -> Option<Obstacle> {
    let mut soonest: Option<Obstacle> = None;
    for target in each(if objects.targets() > 0 { targets } else { 0 }) {
        let obstacle = with(objects, target, |limiter| limiter.check_target(now))?.err()?;
        let other = soonest.unwrap_or(obstacle);
        let first = if other.next_chance() <= obstacle.next_chance() { other } else { obstacle };
        soonest = Some(Obstacle { due: other.due.min(obstacle.due), ..first });
    }
    soonest
}
