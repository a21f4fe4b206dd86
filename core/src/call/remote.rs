//! The part of an attempt's admission and end that a fleet decides.
//!
//! Each fleet that an attempt's objects belong to is asked once before the attempt, and told once after a failure.
//! Every answer also shows the state of those objects, which their copies in this process adopt.

use super::ending::has_line;
use super::flight::{Flight, Payment, Stage};
use super::{Action, Call, Objects, Phase};
use crate::limits::fleet::{Answer, Roles};
use crate::limits::{News, Place, Token};
use crate::policy::Policy;
use crate::step::WaitSource;

impl Call {
    /// The next question for a fleet, if there is one.
    pub(super) fn consult(&mut self, objects: &mut impl Objects) -> Option<Action> {
        if let Some((slot, fleet)) = self.asking {
            if self.awaits_answer(slot) {
                return Some(Action::Ask { fleet });
            }
            self.tick_off(objects);
        }
        let slot = self.flights.iter().position(|flight| !flight.remote.pending.is_empty())?;
        let flight = self.flight(slot);
        let fleet =
            objects.lend(flight.target.into(), |guards| guards.fleets.first_of(flight.remote.pending));
        self.asking = Some((slot, fleet));
        Some(if self.awaits_answer(slot) { Action::Ask { fleet } } else { Action::Tell { fleet } })
    }

    /// Only an admission, and the failure that a decision rests on, are worth waiting for.
    fn awaits_answer(&mut self, slot: usize) -> bool {
        self.flight(slot).stage == Stage::Asking || (matches!(self.phase, Phase::Deciding(_)) && !self.alone)
    }

    /// Marks the question under way as dealt with, and gives its flight and the objects that it was about.
    fn tick_off(&mut self, objects: &mut impl Objects) -> Option<(usize, Roles)> {
        let (slot, fleet) = self.asking.take()?;
        let flight = self.flight(slot);
        let roles = objects.lend(flight.target.into(), |guards| guards.fleets.roles_in(fleet));
        flight.remote.pending = flight.remote.pending.except(roles);
        if flight.stage == Stage::Closing && flight.remote.pending.is_empty() {
            flight.stage = Stage::Free;
        }
        Some((slot, roles))
    }

    pub(super) fn take_answer(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        answer: Option<Answer>,
    ) {
        let Some((slot, roles)) = self.tick_off(objects) else { return };
        let now = self.now;
        let Flight { stage, target, .. } = *self.flight(slot);
        match &answer {
            Some(answer) => objects.lend(target.into(), |guards| answer.show(guards, now)),
            None => self.alone = true,
        }
        let paid = answer.and_then(|answer| answer.paid);
        if paid == Some(Ok(())) {
            self.token = Token::Paid;
        }
        if stage == Stage::Asking {
            self.flight(slot).remote.holds.borrowed |= paid == Some(Ok(()));
            self.take_admission(policy, objects, slot, roles, answer);
        } else if let Phase::Deciding(plan) = &mut self.phase {
            plan.paid = plan.paid.or(paid);
        }
    }

    fn take_admission(
        &mut self,
        policy: &Policy,
        objects: &mut impl Objects,
        slot: usize,
        roles: Roles,
        answer: Option<Answer>,
    ) {
        let (target, is_hedge) = (self.flight(slot).target, matches!(self.phase, Phase::Flying(_)));
        let Some(answer) = answer.filter(|answer| answer.refusal.is_none()) else {
            // With no answer the same target is offered the attempt again, on the objects' local state.
            self.close(objects, slot, News::NOTHING);
            match answer.and_then(|answer| answer.refusal) {
                _ if is_hedge => self.refund_hedge(objects),
                Some(refusal) => self.note_refusal(policy, target, refusal),
                None => {}
            }
            return;
        };
        let flight = self.flight(slot);
        let remote = &mut flight.remote;
        remote.granted = remote.granted.and(roles);
        remote.watched |= answer.watched;
        remote.wants_reading |= answer.wants_reading;
        remote.holds.pass = remote.holds.pass.or(answer.pass);
        remote.holds.bench_pass = remote.holds.bench_pass.or(answer.bench_pass);
        if let Some(receipt) = answer.receipt {
            (remote.holds.place, remote.wait) = (Place::Sent(receipt), answer.wait);
        }
        if remote.pending.is_empty() {
            let wait = remote.wait;
            flight.stage = if wait == 0 { Stage::Admitted } else { Stage::Reserved };
            if wait > 0 {
                self.sleep(wait, WaitSource::Pacer);
            }
        }
    }

    /// The attempt has started or never will, so another call of this process may ask the fleet for a time.
    pub(super) fn end_reservation(&mut self, objects: &mut impl Objects, slot: usize) {
        let flight = self.flight(slot);
        let target = flight.target;
        if core::mem::take(&mut flight.remote.is_reserving) {
            let has_line = objects.lend(target.into(), |guards| {
                guards
                    .limits
                    .iter_mut()
                    .for_each(|limits| limits.reserving = limits.reserving.saturating_sub(1));
                has_line(guards)
            });
            self.stirred |= u32::from(has_line) << target;
        }
    }

    /// Gives back the token of a retry that will not start.
    pub(super) fn refund_token(&mut self, objects: &mut impl Objects) {
        self.token = Token::None;
        let is_remote = objects.lend(0, |guards| {
            guards.budget.iter_mut().for_each(|budget| budget.refund());
            guards.fleets.roles().has(Roles::BUDGET) && !self.alone
        });
        if is_remote {
            let flight = &mut self.flights[1];
            if flight.stage == Stage::Free {
                *flight = Flight { stage: Stage::Closing, ..Flight::FREE };
            }
            flight.remote.pending = flight.remote.pending.and(Roles::BUDGET);
            flight.remote.payment = Payment::Refund;
        }
    }

    /// What to send for [`Action::Ask`] or [`Action::Tell`], as the one argument of the fleet's script. Take it
    /// before the next poll.
    #[cfg(feature = "json")]
    pub fn question(&self, policy: &Policy, objects: &mut impl Objects) -> Option<alloc::string::String> {
        use crate::limits::fleet::question::{Admission, Ending, Question};

        let (slot, fleet) = self.asking?;
        let flight = self.flights.get(slot)?;
        let remote = &flight.remote;
        let question = match flight.stage {
            Stage::Asking => Question::Admit(&Admission {
                longest_wait: remote.longest_wait,
                timeout: policy.timeout_at(self.run.elapsed),
                owes_token: self.token == Token::Owed,
                waited: self.paced,
            }),
            _ => Question::Hear(&Ending {
                news: remote.news,
                holds: remote.holds,
                real_cost: (flight.number > 0).then_some(flight.cost),
                allowance: remote.allowance,
                charges: remote.payment == Payment::Charge,
                refunds: remote.payment == Payment::Refund,
            }),
        };
        objects.lend(flight.target.into(), |guards| {
            let roles = guards.fleets.roles_in(fleet).among(remote.pending);
            Some(question.write(guards, roles, &self.cost, policy.max_retry_after))
        })
    }
}
