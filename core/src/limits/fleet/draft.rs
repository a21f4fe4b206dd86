//! An attempt that the objects in this process would admit, while its fleets are being asked.

use super::{LEASE, Role};
use crate::limits::protocol::Grants;
use crate::limits::{Cost, Limiter, Window};
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub(in crate::limits) struct Draft {
    /// One bit for each role: those whose fleets have granted or been told, and those whose fleets are away.
    pub(crate) answered: u8,
    pub(crate) offline: u8,
    /// For each role, the number of its question while that is on its way or holds a grant, and otherwise zero.
    pub(crate) questions: [u32; 4],
    /// The roles that the question on its way is about.
    pub(crate) asking: Option<u8>,
    /// When the last question was written, and until when the pacer's grant may be used.
    pub(crate) asked_at: Micros,
    pub(crate) usable_until: Micros,
    pub(crate) grants: Grants,
    /// What the pacer is asked for, and whether the call would wait for it.
    pub(crate) cost: Cost,
    pub(crate) may_queue: bool,
    /// After a failure: whether the budget is asked for the retry's token.
    pub(crate) charges: bool,
}

impl Role {
    pub(super) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl Draft {
    pub(in crate::limits) const NEW: Self = Self {
        answered: 0,
        offline: 0,
        questions: [0; 4],
        asking: None,
        asked_at: 0,
        usable_until: 0,
        grants: Grants::NONE,
        cost: Cost::NONE,
        may_queue: false,
        charges: false,
    };

    pub(in crate::limits) const fn has_granted(&self, role: Role) -> bool {
        self.answered & role.bit() != 0
    }

    pub(in crate::limits) const fn is_offline(&self, role: Role) -> bool {
        self.offline & role.bit() != 0
    }

    pub(in crate::limits) fn is_probe(&self, role: Role) -> bool {
        if role == Role::Bench { self.grants.bench } else { self.grants.breaker }
            .is_some_and(|pass| pass.is_probe)
    }

    pub(super) fn pacer_question(&self) -> Option<u32> {
        self.grants.pacer.and(self.questions.last().copied())
    }

    pub(super) const fn is_open(&self, role: Role) -> bool {
        (self.answered | self.offline) & role.bit() == 0
    }
}

impl Limiter<'_> {
    /// The time of this object.
    pub(super) fn time_of(&mut self, role: Role, now: Micros) -> Micros {
        let timeline = match role {
            Role::Bench => self.bench.as_mut().map(|bench| &mut bench.breaker.timeline),
            Role::Breaker => self.breaker.as_mut().map(|breaker| &mut breaker.timeline),
            Role::Budget => self.budget.as_mut().map(|budget| &mut budget.timeline),
            Role::Pacer => self.pacer.as_mut().map(|pacer| &mut pacer.timeline),
        };
        timeline.map_or(0, |timeline| timeline.advance(now))
    }

    pub(super) fn times(&mut self, now: Micros) -> impl Fn(Role) -> Micros + use<> {
        let times =
            [Role::Bench, Role::Breaker, Role::Budget, Role::Pacer].map(|role| self.time_of(role, now));
        move |role| times.get(role as usize).copied().unwrap_or(0)
    }

    pub(in crate::limits) fn awaits_fleet(&mut self, role: Role, draft: &Draft) -> bool {
        draft.is_open(role) && self.replicas.each().any(|(own, _)| own == role)
    }

    /// The first object whose fleet has yet to be asked for the attempt.
    pub(in crate::limits) fn next_to_ask(&mut self, draft: &Draft) -> Option<Role> {
        self.replicas.each().map(|(role, _)| role).find(|role| draft.is_open(*role))
    }

    /// The first object whose fleet has yet to hear of a failure, or to be paid for its retry.
    pub(in crate::limits) fn next_to_tell(&mut self, draft: &Draft) -> Option<Role> {
        let mut open = self.replicas.each().filter(|(role, _)| draft.is_open(*role));
        let found = open.find(
            |(role, replica)| if *role == Role::Budget { draft.charges } else { replica.has_learned() },
        );
        found.map(|(role, _)| role)
    }

    /// Gives back what the fleets have granted, or may yet.
    pub(in crate::limits) fn void(&mut self, draft: &mut Draft, now: Micros) {
        self.void_roles(draft, u8::MAX, now);
        (draft.answered, draft.grants) = (0, Grants::NONE);
    }

    pub(super) fn void_roles(&mut self, draft: &mut Draft, roles: u8, now: Micros) {
        if draft.questions == [0; 4] {
            return;
        }
        let time = self.times(now);
        for (role, replica) in self.replicas.each().filter(|(role, _)| roles & role.bit() != 0) {
            if let Some(number @ 1..) = draft.questions.get_mut(role as usize).map(core::mem::take) {
                replica.void(number, time(role));
            }
        }
    }

    /// The fleet logged the attempt when it was asked. One that started much later, as after a pause of the process,
    /// would still count for the server when the fleet had forgotten it. So it asks again, and allows more time.
    pub(in crate::limits) fn void_if_late(&mut self, draft: &mut Draft, now: Micros) {
        let (true, Some(replica)) = (draft.has_granted(Role::Pacer), &mut self.replicas.pacer) else {
            return;
        };
        let (allowed, took) =
            (draft.usable_until.saturating_sub(draft.asked_at), now.saturating_sub(draft.asked_at));
        let is_late = took > allowed;
        let wanted = took.min(allowed).saturating_mul(2);
        replica.turns.slack = if is_late { wanted } else { replica.turns.slack / 4 * 3 + wanted / 4 };
        if is_late {
            replica.turns.look_again();
            self.void(draft, now);
        }
    }

    /// How long after it is asked for a grant can be used at no cost.
    pub(super) fn margin(&self) -> Micros {
        let windows = self.limits.as_ref().map_or(&[][..], |limits| limits.windows());
        windows.iter().map(Window::margin).min().unwrap_or(LEASE / 2)
    }

    pub(in crate::limits) fn are_replicas_idle(&mut self, now: Micros) -> bool {
        let time = self.times(now);
        self.replicas.each().all(|(role, replica)| replica.is_idle(time(role)))
    }

    /// How long until one of these objects has a message for its fleet.
    pub fn next_message(&mut self, now: Micros) -> Option<Micros> {
        let time = self.times(now);
        self.replicas
            .each()
            .filter_map(|(role, replica)| Some(replica.next_message()?.saturating_sub(time(role))))
            .min()
    }

    /// Says that the message which is due cannot be sent, since the store is away.
    pub fn postpone_message(&mut self, now: Micros) {
        let time = self.times(now);
        self.replicas.each().for_each(|(role, replica)| replica.postpone(time(role)));
    }
}
