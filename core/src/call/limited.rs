//! A call together with the limiter that answers it.

use core::ops::{Deref, DerefMut};

use super::{Action, Call, Event, Moment, Output, Verdict};
use crate::limits::fleet::Role;
use crate::limits::{Admission, Cost, LimitHeaders, LimitName, Objects, Pending, Request};
use crate::policy::Policy;
use crate::time::Micros;

/// What a driver runs. It is `Copy` and holds no pointer. Pass the same policy and objects to every step.
#[derive(Clone, Copy, Debug)]
pub struct LimitedCall {
    call: Call,
    admission: Admission,
    /// Whether all that it held has been given back.
    has_left: bool,
}

impl Deref for LimitedCall {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl DerefMut for LimitedCall {
    fn deref_mut(&mut self) -> &mut Call {
        &mut self.call
    }
}

fn take_lowest(targets: &mut u32) -> Option<usize> {
    let target = (*targets != 0).then(|| targets.trailing_zeros())?;
    *targets &= !(1 << target);
    Some(target as usize)
}

impl LimitedCall {
    /// As [`Call::new`].
    pub fn new(seed: u64, now: Micros) -> Self {
        Self { call: Call::new(seed, now), admission: Admission::NEW, has_left: false }
    }

    /// A limit of one of the pacers that the call's cost does not name. Such a call would be refused.
    pub fn unpriced(&self, objects: &mut dyn Objects) -> Option<LimitName> {
        let mut unpriced = None;
        for target in 0..objects.targets().max(1) {
            objects.lend(target, &mut |limiter| {
                unpriced = unpriced
                    .or(limiter.limits.as_ref().and_then(|limits| limits.unpriced(&self.call.cost())));
            });
        }
        unpriced
    }

    /// Gives back, unspent, what an attempt holds of one object, because a call inside the attempt uses that object
    /// and would otherwise wait for its own caller. Says whether the attempt held anything of it.
    pub fn hand_back(&mut self, objects: &mut dyn Objects, attempt: u32, role: Role, now: Micros) -> bool {
        self.call.observe(now);
        let now = self.call.now;
        let Some(flight) = self.call.in_flight(attempt) else { return false };
        self.admission.hand_back(objects, &mut flight.permit, role, &flight.cost, now)
    }

    /// As [`Call::handle`]. What an attempt or a call gives back when it ends is back when this returns.
    pub fn handle(&mut self, policy: &Policy, objects: &mut dyn Objects, event: Event<'_>, now: Micros) {
        self.call.handle(policy, event, now);
        if matches!(event, Event::Woken) {
            self.admission.promote(objects);
        }
        if matches!(event, Event::Released(Verdict::StartOver | Verdict::OnceMore)) {
            self.admission.leave(objects, None, self.call.now);
            self.has_left = false;
        }
        self.admission.interrupt(objects, self.call.now);
        self.give_back(objects);
    }

    fn give_back(&mut self, objects: &mut dyn Objects) {
        let now = self.call.now;
        while let Some(Request::Release(permit, result)) = self.call.next_release() {
            self.admission.release(objects, &permit, result, now);
        }
        self.call.success_took.take().inspect(|took| Admission::time_success(objects, *took));
        if self.call.has_stopped() && !core::mem::replace(&mut self.has_left, true) {
            self.admission.leave(objects, self.call.left_at, now);
        }
    }

    /// Puts what an attempt really cost in the place of its estimate.
    pub fn settle(&mut self, objects: &mut dyn Objects, attempt: u32, real: &Cost, now: Micros) {
        self.call.observe(now);
        let now = self.call.now;
        let Some(flight) = self.call.in_flight(attempt) else { return };
        let reserved = flight.cost;
        flight.cost = reserved.settled(real);
        self.admission.settle(objects, &flight.permit, &reserved, &flight.cost, now);
    }

    /// Takes the limits that the headers of an attempt's reply report. Give them before the attempt's end.
    pub fn report_limits(
        &mut self,
        objects: &mut dyn Objects,
        attempt: u32,
        headers: LimitHeaders,
        now: Micros,
    ) {
        self.call.observe(now);
        let now = self.call.now;
        let Some(flight) = self.call.in_flight(attempt) else { return };
        self.admission.observe(objects, &flight.permit, headers, &flight.cost, now);
    }

    /// The next thing to do for other calls, which is [`Action::Wake`] or [`Action::Tell`]. A poll gives these too,
    /// so this is for a driver that settles a cost or hands a permit back while it awaits the attempt.
    pub fn pending_action(&mut self) -> Option<Action> {
        let wake = take_lowest(&mut self.admission.queues_to_wake).map(|target| Action::Wake { target });
        wake.or_else(|| take_lowest(&mut self.admission.fleets_to_tell).map(|target| Action::Tell { target }))
    }

    /// As [`Call::poll`], with its requests answered.
    pub fn poll(&mut self, policy: &Policy, objects: &mut dyn Objects, now: Micros) -> Action {
        self.call.set_targets(objects.targets());
        loop {
            if let Some(target) = take_lowest(&mut self.admission.queues_to_wake) {
                return Action::Wake { target };
            }
            let answer = match self.call.poll(policy, now) {
                Output::Request(Request::Admit(admit)) => {
                    self.admission.admit(objects, &admit, self.call.now)
                }
                Output::Request(Request::Retry(retry)) => {
                    self.admission.retry(objects, &retry, self.call.now)
                }
                Output::Request(Request::Release(permit, result)) => {
                    self.admission.release(objects, &permit, result, self.call.now);
                    continue;
                }
                Output::Action(action) => return self.pass_on(action, objects),
            };
            match answer {
                Ok(answer) => {
                    self.call.answer(policy, answer);
                    self.give_back(objects);
                }
                Err(_) if self.admission.queues_to_wake != 0 => {}
                Err(Pending { target, role }) => {
                    let within = Some(self.call.time_to_ask(policy)).filter(|left| *left < Micros::MAX / 2);
                    return Action::Ask { target: target.into(), role, within };
                }
            }
        }
    }

    /// Other calls and fleets hear their news before this call waits or ends.
    fn pass_on(&mut self, action: Action, objects: &mut dyn Objects) -> Action {
        match action {
            Action::Notify { moment: Moment::GiveUp, .. } | Action::Hold if self.call.has_stopped() => {
                self.give_back(objects);
                let benched_for = Admission::all_benched_for(objects, self.call.lineup.all, self.call.now);
                benched_for.inspect(|wait| self.call.come_back_after(*wait));
                if action == Action::Hold { self.pending_action().unwrap_or(action) } else { action }
            }
            Action::Start { .. } | Action::Abort { .. } | Action::Notify { .. } => action,
            Action::Await { .. } => {
                // A hedge may have been ruled out while its fleet was asked, and its place would then stay taken.
                self.admission.interrupt(objects, self.call.now);
                self.pending_action().unwrap_or(action)
            }
            _ => self.pending_action().unwrap_or(action),
        }
    }

    /// The message for [`Action::Ask`], as the one argument of the fleet's script. Take it only if it will be sent.
    #[cfg(feature = "json")]
    pub fn question(&mut self, policy: &Policy, objects: &mut dyn Objects) -> Option<alloc::string::String> {
        let admit = if let Request::Admit(admit) = self.call.request(policy)? { Some(admit) } else { None };
        self.admission.question(objects, admit.as_ref(), self.call.now)
    }

    /// Takes the fleet's reply to [`Action::Ask`]. `None` says that the store is away.
    #[cfg(feature = "json")]
    pub fn replied(
        &mut self,
        policy: &Policy,
        objects: &mut dyn Objects,
        reply: Option<&crate::limits::fleet::Reply>,
        now: Micros,
    ) {
        self.call.observe(now);
        let priority = if let Some(Request::Admit(admit)) = self.call.request(policy) {
            Some(admit.priority)
        } else {
            None
        };
        self.admission.take_reply(objects, reply, priority, self.call.now);
    }
}
