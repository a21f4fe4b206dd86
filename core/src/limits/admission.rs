//! The admitter of a call with shared objects. Each target that the call may use is offered the attempt in turn, and
//! the first that can take it now does. If none can, the call waits for the soonest, or stops.

use super::Cost;
use super::fleet::{FleetLimiter, Purpose, Question};
use super::obstacle::{ASK_AGAIN, Obstacle};
use super::take::Take;
use crate::call::admitter::AttemptResult;
use crate::call::{Action, Admit, Admitter, Answer, Refusal, Release, Retry, Role, Wait};
use crate::facts::ServiceResponse;
use crate::permit::{Caller, Permit};
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// The shared objects and the targets of a call, which its driver owns and locks.
pub trait Objects {
    /// How many targets there are. With none, the objects are those of target 0.
    fn targets(&self) -> usize;

    /// Lends the objects that an attempt on this target uses. Two of these calls are never nested.
    fn lend<T>(&mut self, target: usize, visit: impl FnOnce(&mut FleetLimiter<'_>) -> T) -> T;
}

fn each(targets: u32) -> impl Iterator<Item = u8> + Clone {
    (0..32 - targets.leading_zeros() as u8).filter(move |target| targets & (1 << target) != 0)
}

fn take_lowest(targets: &mut u32) -> Option<usize> {
    let target = (*targets != 0).then(|| targets.trailing_zeros())?;
    *targets &= !(1 << target);
    Some(target as usize)
}

/// An attempt, from its admission until its permit has been given back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Admitted {
    pub(super) attempt: u32,
    pub(super) target: u8,
    pub(super) permit: Permit,
    /// The call's cost, as far as that has been settled for this attempt.
    pub(super) cost: Cost,
}

/// How far one look at the targets has come. It is kept, since a fleet's reply interrupts it.
#[derive(Clone, Copy, Debug, Default)]
struct Search {
    /// One bit for each target that cannot take the attempt now.
    refused: u32,
    /// The one of those that the call would rather wait for.
    soonest: Option<(u8, Obstacle)>,
    /// The call has decided to wait for that one.
    has_settled: bool,
}

/// The limiter's side of one call. It is `Copy` and holds no pointer.
#[derive(Clone, Copy, Debug)]
pub struct Admission {
    /// What each attempt costs.
    pub cost: Cost,
    /// A call of higher priority goes first in a pacer's queue.
    pub priority: i32,
    pub(super) take: Option<Take>,
    pub(super) caller: Caller,
    /// An attempt and its hedge.
    pub(super) admitted: [Option<Admitted>; 2],
    /// The target in whose pacer's queue the call is, and the last one that it waited for.
    pub(super) queue: Option<u8>,
    waited_for: Option<u8>,
    search: Search,
    /// The target whose fleets are being asked, and for what.
    pub(super) question: Option<(u8, Question)>,
    /// One bit for each target whose queue has moved, and for each whose objects may have news for a fleet.
    queues_to_wake: u32,
    fleets_to_tell: u32,
}

impl Admission {
    /// For a call that has not begun.
    pub fn new(cost: Cost, priority: i32) -> Self {
        Self {
            cost,
            priority,
            take: None,
            caller: Caller::NEW,
            admitted: [None; 2],
            queue: None,
            waited_for: None,
            search: Search::default(),
            question: None,
            queues_to_wake: 0,
            fleets_to_tell: 0,
        }
    }

    /// The admitter for one step.
    pub const fn with<'a, O: Objects>(&'a mut self, objects: &'a mut O) -> Limited<'a, O> {
        Limited { state: self, objects }
    }

    /// The next thing to do for other calls, which is [`Action::Wake`] or [`Action::Tell`]. A poll gives these too,
    /// so this is for a driver that settles a cost or hands a permit back while it awaits the attempt.
    pub fn next_action(&mut self) -> Option<Action> {
        self.next_wake()
            .or_else(|| take_lowest(&mut self.fleets_to_tell).map(|target| Action::Tell { target }))
    }

    fn next_wake(&mut self) -> Option<Action> {
        take_lowest(&mut self.queues_to_wake).map(|target| Action::Wake { target })
    }

    pub(super) fn admitted(&mut self, attempt: u32) -> Option<&mut Admitted> {
        self.admitted.iter_mut().flatten().find(|admitted| admitted.attempt == attempt)
    }

    pub(super) fn wake_waiters(&mut self, limiter: &FleetLimiter<'_>, target: u8) {
        self.queues_to_wake |= u32::from(limiter.local.has_waiters()) << target;
    }

    /// The question under way, which is now for this, or else a new one.
    fn question_for(&mut self, purpose: Purpose, may_queue: bool) -> Question {
        let Some((_, mut question)) = self.question.take() else {
            return Question::new(purpose, self.cost, self.priority, may_queue);
        };
        question.purpose = purpose;
        question
    }

    /// Gives an answer unless the target cannot take the attempt now, and otherwise notes why it cannot.
    fn try_target(
        &mut self,
        limiter: &mut FleetLimiter<'_>,
        admit: &Admit,
        target: u8,
        may_queue: bool,
        now: Micros,
    ) -> Option<Answer> {
        let mut question = self.question_for(Purpose::Attempt(*admit), may_queue);
        limiter.void_if_late(&mut question, now);
        let opens = match limiter.check(admit, &mut self.caller, &question, now) {
            Ok(opens) => opens,
            Err(obstacle) => {
                limiter.void(&mut question, now);
                self.note_obstacle(admit, target, obstacle);
                return None;
            }
        };
        if let Some(role) = limiter.next_to_ask(&question) {
            // The calls behind this one may ask the fleet too, while its question is on its way.
            if limiter.awaits_fleet(Role::Pacer, &question) && self.queue == Some(target) {
                self.queue = None;
                self.queues_to_wake |= 1 << target;
            }
            self.question = Some((target, question));
            return Some(Answer::AskFleet { target, role });
        }
        let permit = limiter.commit(&mut self.caller, &question, opens, now);
        let was_queued = self.queue.take_if(|queue| *queue == target).is_some();
        if was_queued || question.has_granted(Role::Pacer) {
            self.queues_to_wake |= 1 << target;
        }
        if let Some(free) = self.admitted.iter_mut().find(|slot| slot.is_none()) {
            *free = Some(Admitted { attempt: admit.attempt, target, permit, cost: self.cost });
        }
        let hedge_after = limiter.local.hedger.as_mut().and_then(|hedger| hedger.start(admit));
        Some(Answer::Granted { target, hedge_after })
    }

    /// Keeps the better of this obstacle and the best so far: one that the call can wait for, and then the sooner.
    fn note_obstacle(&mut self, admit: &Admit, target: u8, obstacle: Obstacle) {
        let stops = |(target, obstacle): (u8, Obstacle)| obstacle.wait_of(admit, target).is_err();
        let rank = |(target, obstacle): (u8, Obstacle)| match stops((target, obstacle)) {
            false => (false, obstacle.next_chance()),
            true => (true, obstacle.due.unwrap_or(Micros::MAX)),
        };
        let new = (target, obstacle);
        let old = self.search.soonest.unwrap_or(new);
        let ((better_target, better), (worse_target, worse)) =
            if rank(new) < rank(old) { (new, old) } else { (old, new) };

        // A call that hopped from one queue to a shorter one would wake the others for ever. So it stays in its
        // queue if it can wait there, and looks again when the other target may be free.
        let is_queued_at_worse = self.queue == Some(worse_target) && worse.source == WaitSource::Pacer;
        let stays = is_queued_at_worse && better.queues && !stops((worse_target, worse));
        self.search.soonest = Some(if stays {
            let nap = worse.nap.min(better.next_chance().max(ASK_AGAIN));
            (worse_target, Obstacle { nap, ..worse })
        } else {
            (better_target, better)
        });
        self.search.refused |= 1 << target;
    }
}

/// An [`Admission`] with its objects, lent for one step.
#[derive(Debug)]
pub struct Limited<'a, O> {
    pub(super) state: &'a mut Admission,
    pub(super) objects: &'a mut O,
}

impl<O: Objects> Limited<'_, O> {
    /// Lends a target's objects for a step that may change them, and so leave news for their fleets.
    pub(super) fn change<T>(
        &mut self,
        target: u8,
        step: impl FnOnce(&mut Admission, &mut FleetLimiter<'_>) -> T,
    ) -> T {
        self.objects.lend(target.into(), |limiter| {
            self.state.fleets_to_tell |= u32::from(limiter.replicas.each().next().is_some()) << target;
            step(self.state, limiter)
        })
    }

    fn offer(&mut self, admit: &Admit, target: u8, may_queue: bool, now: Micros) -> Option<Answer> {
        // A number in one pacer's queue means nothing to another's.
        let is_queued_here = self.state.queue == Some(target);
        let number_elsewhere = self.state.caller.number.take_if(|_| !is_queued_here);
        let answer =
            self.change(target, |state, limiter| state.try_target(limiter, admit, target, may_queue, now));
        self.state.caller.number = self.state.caller.number.or(number_elsewhere);
        if matches!(answer, Some(Answer::Granted { .. })) {
            self.leave_queue(now);
            self.state.search = Search::default();
        }
        answer
    }

    /// Offers the attempt to each target. If none can take it now, the call waits for the soonest, or stops.
    fn find_target(&mut self, admit: &Admit, now: Micros) -> Answer {
        let has_no_choice = admit.targets.is_power_of_two() || self.state.search.has_settled;
        for target in each(admit.targets & !self.state.search.refused) {
            let may_queue = has_no_choice || self.state.queue == Some(target);
            if let Some(answer) = self.offer(admit, target, may_queue, now) {
                return answer;
            }
        }
        let Some((target, obstacle)) = self.state.search.soonest else {
            // The call has ruled out every target.
            return Answer::Refused(Reason::Permanent.into());
        };
        let wait = obstacle.wait_of(admit, target);
        let queue = wait.ok().and_then(|wait| wait.queue);
        if queue.is_some() && queue != self.state.queue && !has_no_choice {
            // A fleet takes into its queue only a call that says that it will wait, so that target alone is asked again.
            self.state.search = Search { refused: !(1 << target), soonest: None, has_settled: true };
            return self.find_target(admit, now);
        }
        self.state.search = Search::default();
        if self.state.queue != queue {
            self.leave_queue(now);
        }
        match wait {
            Ok(wait) => {
                self.state.queue = queue;
                self.state.waited_for = Some(target);
                self.change(target, |state, limiter| limiter.begin_wait(&wait, &mut state.caller, now));
                Answer::NotYet(wait)
            }
            Err(refusal) => Answer::Refused(refusal),
        }
    }

    /// The targets after the slow attempt's own are offered a hedge, and its own last.
    fn admit_hedge(&mut self, admit: &Admit, slow: u8, now: Micros) -> Answer {
        let targets = each(admit.targets & !self.state.search.refused);
        let later = targets.clone().filter(|target| *target > slow);
        for target in later.chain(targets.filter(|target| *target <= slow)) {
            let mut has_room = |target: u8| {
                self.objects.lend(target.into(), |limiter| limiter.local.has_room_for_hedge(now))
            };
            if has_room(slow)
                && has_room(target)
                && let Some(answer) = self.offer(admit, target, false, now)
            {
                return answer;
            }
        }
        self.drop_question(now);
        // A call goes on without its hedge, so nobody reads this reason.
        Answer::Refused(Reason::Budget.into())
    }

    fn leave_queue(&mut self, now: Micros) {
        if let Some(target) = self.state.queue.take() {
            self.change(target, |state, limiter| limiter.leave_queue(&mut state.caller, now));
            self.state.queues_to_wake |= 1 << target;
        }
    }

    /// If all of these targets are benched, the obstacle of the one that may be back first.
    fn soonest_back(&mut self, targets: u32, now: Micros) -> Option<Obstacle> {
        let mut soonest: Option<Obstacle> = None;
        let count = self.objects.targets();
        for target in each(targets).map(usize::from).take_while(|target| *target < count) {
            let obstacle = self.objects.lend(target, |limiter| limiter.local.check_target(now)).err()?;
            let other = soonest.unwrap_or(obstacle);
            let first = if other.next_chance() <= obstacle.next_chance() { other } else { obstacle };
            soonest = Some(Obstacle { due: other.due.min(obstacle.due), ..first });
        }
        soonest
    }

    /// The policy's wait before a retry, or a longer one if every target is benched until after that.
    fn wait_before(&mut self, retry: &Retry, now: Micros) -> Result<Wait, Refusal> {
        let (delay, source) = retry.backoff?;
        let benched = self.soonest_back(retry.admit.targets, now).filter(|benched| benched.least > delay);
        let Some(benched) = benched else { return Ok(Wait::plain(delay, source)) };
        let source =
            if benched.stop == Some(Reason::RetryAfter) { WaitSource::Server } else { WaitSource::Targets };
        Ok(Wait::plain(benched.wait_of(&retry.admit, retry.failed_on)?.delay, source))
    }
}

impl<O: Objects> Admitter for Limited<'_, O> {
    fn targets(&self) -> usize {
        self.objects.targets()
    }

    fn admit(&mut self, admit: &Admit, now: Micros) -> Answer {
        if let Some(slow) = admit.beside {
            return self.admit_hedge(admit, slow, now);
        }
        let admit = self.state.take.map_or(*admit, |take| take.terms(admit, now));
        let answer = self.find_target(&admit, now);
        if let Some(take) = &mut self.state.take {
            take.note(&answer, now);
        }
        answer
    }

    fn retry(&mut self, retry: &Retry, now: Micros) -> Answer {
        let (admit, target) = (&retry.admit, retry.failed_on);
        let moves_on = retry.untried != 0 && self.soonest_back(retry.untried, now).is_none();
        let wait = self.wait_before(retry, now);
        self.change(target, |state, limiter| {
            // The failure reaches its fleets before the call goes on, together with the price of the retry.
            let will_retry = !moves_on
                && wait.is_ok_and(|wait| limiter.local.check_breaker_after(admit, wait.delay, now).is_ok());
            let charges = will_retry && limiter.local.costs_token(retry.response);
            let question = state.question_for(Purpose::Retry { charges }, false);
            if let Some(role) = limiter.next_to_ask(&question) {
                state.question = Some((target, question));
                return Answer::AskFleet { target, role };
            }
            if moves_on {
                return Answer::MoveOn;
            }
            let paid = wait.and_then(|wait| {
                limiter.allow_retry(admit, retry.response, wait.delay, &mut state.caller, now)?;
                Ok(wait)
            });
            paid.map_or_else(Answer::Refused, Answer::NotYet)
        })
    }

    fn release(&mut self, release: &Release, now: Micros) {
        let Release { attempt, result, answered_after } = *release;
        let Some(&mut Admitted { target, permit, .. }) = self.state.admitted(attempt) else { return };
        if self.state.take.is_some() {
            // Its permit stays with the call, so that its cost can still be settled.
            return self.change(target, |state, limiter| {
                limiter.release(&permit, AttemptResult::NOTHING, &mut state.caller, now);
                if let Some(permit) = &permit.pacer {
                    limiter.give_up_probe(permit, now);
                }
            });
        }
        let has_ended = result.response != ServiceResponse::Began;
        self.change(target, |state, limiter| {
            limiter.release(&permit, result, &mut state.caller, now);
            if let (Some(hedger), Some(took)) = (&mut limiter.local.hedger, answered_after) {
                hedger.sample(took);
            }
            if has_ended {
                state.wake_waiters(limiter, target);
            }
        });
        for slot in &mut self.state.admitted {
            slot.take_if(|admitted| has_ended && admitted.attempt == attempt);
        }
    }

    fn drop_question(&mut self, now: Micros) {
        if let Some((target, mut question)) = self.state.question.take() {
            self.change(target, |state, limiter| {
                limiter.void(&mut question, now);
                state.wake_waiters(limiter, target);
            });
            self.state.waited_for = Some(target);
        }
        self.state.search = Search::default();
    }

    fn promote(&mut self) {
        let (Some(target), Some(number)) = (self.state.queue, self.state.caller.number) else { return };
        self.objects.lend(target.into(), |limiter| {
            if let Some(pacer) = &mut limiter.local.pacer {
                pacer.queue.promote(number);
            }
        });
    }

    fn leave(&mut self, left_at: Option<Micros>, now: Micros) {
        self.drop_question(now);
        let left_at = left_at.filter(|_| self.state.take.is_none());
        let target = self.state.waited_for.take().unwrap_or(0);
        self.change(target, |state, limiter| limiter.leave(&mut state.caller, left_at, now));
        if let Some(target) = self.state.queue.take() {
            self.state.queues_to_wake |= 1 << target;
        }
    }

    fn all_benched_for(&mut self, now: Micros) -> Option<Micros> {
        self.soonest_back(u32::MAX, now)?.due
    }

    fn turn_in(&mut self, now: Micros) -> Micros {
        let (cost, targets) = (self.state.cost, 0..self.objects.targets().max(1));
        targets
            .map(|target| self.objects.lend(target, |limiter| limiter.local.turn_in(&cost, now)))
            .min()
            .unwrap_or(0)
    }

    fn next_wake(&mut self) -> Option<Action> {
        self.state.next_wake()
    }

    fn next_action(&mut self) -> Option<Action> {
        self.state.next_action()
    }
}
