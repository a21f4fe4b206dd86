//! A call with shared objects, and what its driver tells those objects beside the call's own events.

use super::{Admission, Cost, LimitHeaders, Objects};
use crate::call::{Action, Call, Event, LimitName, Role};
use crate::policy::Policy;
use crate::time::Micros;

/// It is `Copy` and holds no pointer. Pass the same policy and objects to every step.
///
/// The call comes first, so that a driver need keep no more than that of a call with no shared objects.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs)]
pub struct LimitedCall {
    pub call: Call,
    pub admission: Admission,
}

impl LimitedCall {
    /// As [`Call::new`], for a call that costs one request and has the usual priority.
    pub fn new(seed: u64, now: Micros) -> Self {
        Self { call: Call::new(seed, now), admission: Admission::new(Cost::NONE, 0) }
    }

    /// As [`Call::handle`].
    pub fn handle(&mut self, policy: &Policy, objects: &mut impl Objects, event: Event<'_>, now: Micros) {
        self.call.handle(policy, &mut self.admission.with(objects), event, now);
    }

    /// As [`Call::poll`].
    pub fn poll(&mut self, policy: &Policy, objects: &mut impl Objects, now: Micros) -> Action {
        self.call.poll(policy, &mut self.admission.with(objects), now)
    }

    /// A limit of one of the pacers that the call's cost does not name. Such a call would be refused.
    pub fn unpriced(&self, objects: &mut impl Objects) -> Option<LimitName> {
        (0..objects.targets().max(1)).find_map(|target| {
            objects.lend(target, |limiter| limiter.local.limits.as_ref()?.unpriced(&self.admission.cost))
        })
    }

    /// Gives back, unspent, what an attempt holds of one object, because a call inside the attempt uses that object
    /// and would otherwise wait for its own caller. Says whether the attempt held anything of it.
    pub fn hand_back(&mut self, objects: &mut impl Objects, attempt: u32, role: Role, now: Micros) -> bool {
        let now = self.call.observe(now);
        let Some(admitted) = self.admission.admitted(attempt) else { return false };
        let Some(part) = admitted.permit.split_off(role) else { return false };
        let (target, cost) = (admitted.target, admitted.cost);
        self.admission.with(objects).change(target, |state, limiter| {
            limiter.take_back(&part, &cost, now);
            state.wake_waiters(limiter, target);
        });
        true
    }

    /// Puts what an attempt really cost in the place of its estimate.
    pub fn settle(&mut self, objects: &mut impl Objects, attempt: u32, real: &Cost, now: Micros) {
        let now = self.call.observe(now);
        let Some(admitted) = self.admission.admitted(attempt) else { return };
        let (target, reserved) = (admitted.target, admitted.cost);
        let settled = reserved.settled(real);
        admitted.cost = settled;
        let Some(permit) = admitted.permit.pacer else { return };
        self.admission.with(objects).change(target, |state, limiter| {
            limiter.settle(&permit, &reserved, &settled, now);
            state.wake_waiters(limiter, target);
        });
    }

    /// Takes the limits that the headers of an attempt's reply report. Give them before the attempt's end.
    pub fn report_limits(
        &mut self,
        objects: &mut impl Objects,
        attempt: u32,
        headers: LimitHeaders,
        now: Micros,
    ) {
        let now = self.call.observe(now);
        let Some(&mut admitted) = self.admission.admitted(attempt) else { return };
        let Some(permit) = admitted.permit.pacer else { return };
        self.admission
            .with(objects)
            .change(admitted.target, |_, limiter| limiter.observe(permit, headers, &admitted.cost, now));
    }

    /// The message for [`Action::Ask`], as the one argument of the fleet's script. Take it only if it will be sent.
    #[cfg(feature = "json")]
    pub fn question(&mut self, objects: &mut impl Objects) -> Option<alloc::string::String> {
        let Admission { question, caller, .. } = &mut self.admission;
        let (target, question) = question.as_mut()?;
        Some(objects.lend((*target).into(), |limiter| limiter.ask(question, caller, self.call.now())))
    }

    /// Takes the fleet's reply to [`Action::Ask`]. `None` says that the store is away.
    #[cfg(feature = "json")]
    pub fn replied(&mut self, objects: &mut impl Objects, reply: Option<&super::fleet::Reply>, now: Micros) {
        let now = self.call.observe(now);
        let Some((target, mut question)) = self.admission.question else { return };
        self.admission.with(objects).change(target, |state, limiter| {
            limiter.take_reply(&mut question, reply, &mut state.caller, now);
            if state.queue != Some(target) {
                state.wake_waiters(limiter, target);
            }
        });
        self.admission.question = Some((target, question));
    }
}
