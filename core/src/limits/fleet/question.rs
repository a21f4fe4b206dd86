//! What one call asks of its objects and their fleets, until all of them have answered. Without a fleet that is at once.

use super::{FleetLimiter, LEASE};
use crate::call::{Admit, Role};
use crate::limits::{Cost, Window};
use crate::permit::Permit;
use crate::time::Micros;

/// What the fleets are asked for.
#[derive(Clone, Copy, Debug)]
pub(in crate::limits) enum Purpose {
    /// An attempt that the objects in this process would admit.
    Attempt(Admit),
    /// They are told of a failure, and the budget may be asked for the retry's token.
    Retry { charges: bool },
}

#[derive(Clone, Copy, Debug)]
pub(in crate::limits) struct Question {
    pub(in crate::limits) purpose: Purpose,
    pub(in crate::limits) cost: Cost,
    pub(super) priority: i32,
    /// Whether the call would wait for the attempt.
    pub(super) may_queue: bool,
    /// One bit for each role: those whose fleets have granted or been told, and those whose fleets are away.
    pub(super) answered: u8,
    pub(super) offline: u8,
    /// For each role, the number of its message while that is on its way or holds a grant, and otherwise zero.
    pub(super) numbers: [u32; 4],
    /// The roles that the message on its way is about.
    pub(super) asking: Option<u8>,
    /// When the last message was written, and until when the pacer's grant may be used.
    pub(super) asked_at: Micros,
    pub(super) usable_until: Micros,
    /// The parts of the permit that fleets have granted.
    pub(super) granted: Permit,
}

impl Role {
    pub(super) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl Question {
    pub(in crate::limits) const fn new(purpose: Purpose, cost: Cost, priority: i32, may_queue: bool) -> Self {
        Self {
            purpose,
            cost,
            priority,
            may_queue,
            answered: 0,
            offline: 0,
            numbers: [0; 4],
            asking: None,
            asked_at: 0,
            usable_until: 0,
            granted: Permit::NONE,
        }
    }

    pub(in crate::limits) const fn has_granted(&self, role: Role) -> bool {
        self.answered & role.bit() != 0
    }

    pub(in crate::limits) const fn is_offline(&self, role: Role) -> bool {
        self.offline & role.bit() != 0
    }

    pub(in crate::limits) fn is_probe(&self, role: Role) -> bool {
        let granted = if role == Role::Bench { self.granted.bench } else { self.granted.breaker };
        granted.is_some_and(|permit| permit.is_probe)
    }

    /// The number of the message in whose reply the pacer's fleet granted the attempt, if it did.
    pub(super) fn pacer_grant(&self) -> Option<u32> {
        self.granted.pacer.and(self.numbers.last().copied())
    }

    pub(super) const fn is_open(&self, role: Role) -> bool {
        (self.answered | self.offline) & role.bit() == 0
    }
}

impl FleetLimiter<'_> {
    /// The time of this object.
    pub(super) fn time_of(&mut self, role: Role, now: Micros) -> Micros {
        let timeline = match role {
            Role::Bench => self.local.bench.as_mut().map(|bench| &mut bench.breaker.timeline),
            Role::Breaker => self.local.breaker.as_mut().map(|breaker| &mut breaker.timeline),
            Role::Budget => self.local.budget.as_mut().map(|budget| &mut budget.timeline),
            Role::Pacer => self.local.pacer.as_mut().map(|pacer| &mut pacer.timeline),
        };
        timeline.map_or(0, |timeline| timeline.advance(now))
    }

    pub(super) fn times(&mut self, now: Micros) -> impl Fn(Role) -> Micros + use<> {
        let times =
            [Role::Bench, Role::Breaker, Role::Budget, Role::Pacer].map(|role| self.time_of(role, now));
        move |role| times.get(role as usize).copied().unwrap_or(0)
    }

    pub(in crate::limits) fn awaits_fleet(&mut self, role: Role, question: &Question) -> bool {
        question.is_open(role) && self.replicas.each().any(|(own, _)| own == role)
    }

    /// The first object whose fleet has yet to be asked for the attempt. After a failure, it is the first whose fleet
    /// has yet to hear of that, or to be paid for the retry.
    pub(in crate::limits) fn next_to_ask(&mut self, question: &Question) -> Option<Role> {
        let found = self.replicas.each().find(|(role, replica)| {
            let has_business = match question.purpose {
                Purpose::Attempt(_) => true,
                Purpose::Retry { charges } if *role == Role::Budget => charges,
                Purpose::Retry { .. } => replica.has_learned(),
            };
            question.is_open(*role) && has_business
        });
        found.map(|(role, _)| role)
    }

    /// Gives back what the fleets have granted, or may yet.
    pub(in crate::limits) fn void(&mut self, question: &mut Question, now: Micros) {
        self.void_roles(question, u8::MAX, now);
        question.answered = 0;
        question.granted = Permit::NONE;
    }

    pub(super) fn void_roles(&mut self, question: &mut Question, roles: u8, now: Micros) {
        if question.numbers == [0; 4] {
            return;
        }
        let time = self.times(now);
        for (role, replica) in self.replicas.each().filter(|(role, _)| roles & role.bit() != 0) {
            if let Some(number @ 1..) = question.numbers.get_mut(role as usize).map(core::mem::take) {
                replica.void(number, time(role));
            }
        }
    }

    /// The fleet logged the attempt when it was asked. One that started much later, as after a pause of the process,
    /// would still count for the server when the fleet had forgotten it. So it asks again, and allows more time.
    pub(in crate::limits) fn void_if_late(&mut self, question: &mut Question, now: Micros) {
        let (true, Some(replica)) = (question.has_granted(Role::Pacer), &mut self.replicas.pacer) else {
            return;
        };
        let allowed = question.usable_until.saturating_sub(question.asked_at);
        let took = now.saturating_sub(question.asked_at);
        let is_late = took > allowed;
        let wanted = took.min(allowed).saturating_mul(2);
        replica.turns.slack = if is_late { wanted } else { replica.turns.slack / 4 * 3 + wanted / 4 };
        if is_late {
            replica.turns.look_again();
            self.void(question, now);
        }
    }

    /// How long after it is asked for a grant can be used at no cost.
    pub(super) fn margin(&self) -> Micros {
        let windows = self.local.limits.as_ref().map_or(&[][..], |limits| limits.windows());
        windows.iter().map(Window::margin).min().unwrap_or(LEASE / 2)
    }

    /// How long until one of these objects has a message for its fleet.
    pub fn next_message(&mut self, now: Micros) -> Option<Micros> {
        let time = self.times(now);
        self.replicas
            .each()
            .filter_map(|(role, replica)| Some(replica.next_message()?.saturating_sub(time(role))))
            .min()
    }

    /// Whether that message has news, which a host must stay awake for. A renewal is of use only while its call lives.
    pub fn owes_message(&mut self) -> bool {
        self.replicas.each().any(|(_, replica)| replica.due.is_some())
    }

    /// Says that the message which is due cannot be sent, since the store is away.
    pub fn postpone_message(&mut self, now: Micros) {
        let time = self.times(now);
        for (role, replica) in self.replicas.each() {
            replica.postpone(time(role));
        }
    }
}
