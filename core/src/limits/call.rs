//! A call with shared objects, and what its driver tells those objects beside the call's own events.

use super::take::Take;
use super::{Admission, Cost, LimitHeaders, Objects};
use crate::call::admitter::AttemptResult;
use crate::call::{Action, Admitter, Call, Event, LimitName, Release, Role};
use crate::error::OptionError;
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

/// What a call takes over from an attempt around it that uses the same pacer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inheritance {
    cost: Cost,
    /// The time since the outermost such call began.
    age: Micros,
    /// Whether the attempt has only now handed its turn back, so that the inner call is charged its cost.
    is_first: bool,
}

impl LimitedCall {
    /// As [`Call::new`], for a call that costs one request and has the usual priority.
    pub fn new(seed: u64, now: Micros) -> Self {
        Self { call: Call::new(seed, now), admission: Admission::new(Cost::NONE, 0) }
    }

    /// Refuses a call's own pacer or breaker that a target with one of its own would silence.
    ///
    /// # Errors
    /// If either is true.
    pub fn check_beside_targets(has_both_pacers: bool, has_both_breakers: bool) -> Result<(), OptionError> {
        let of_pacer = "would be ignored on a target that has its own; leave it out, and for a limit in front of the \
                        targets, call that pacer's take before the call";
        let of_breaker = "would be ignored on a target that has its own; give each target its own, or only the call. \
                          For a limit in front of the targets, call a pacer's take before the call";
        OptionError::unless(!has_both_pacers, "pacer", of_pacer)?;
        OptionError::unless(!has_both_breakers, "breaker", of_breaker)
    }

    /// Refuses a call that was given more than one pacer.
    ///
    /// # Errors
    /// If it was.
    pub fn check_one_pacer(has_several: bool) -> Result<(), OptionError> {
        let fix = "must be one pacer; for each further limit, call that pacer's take before the call";
        OptionError::unless(!has_several, "pacer", fix)
    }

    /// Makes this a call that only takes a turn at its pacer, and waits this long for it at most. Its driver makes
    /// an attempt that does nothing, and may settle that attempt's cost at any time after it.
    ///
    /// # Errors
    /// If the pacer has a `concurrency`, which a turn would escape.
    pub fn only_take(&mut self, objects: &mut impl Objects, max_wait: Micros) -> Result<(), OptionError> {
        let has_places = objects
            .lend(0, |limiter| limiter.local.limits.as_ref().is_some_and(|limits| limits.concurrency > 0));
        let fix =
            "cannot limit a take, which has no end; give this pacer to the call, or take from one without it";
        OptionError::unless(!has_places, "concurrency", fix)?;
        self.admission.take = Some(Take::new(max_wait));
        Ok(())
    }

    /// Gives back all that the call holds, for a call that its host has stopped running. If it turns out to live, it
    /// goes on without its places.
    pub fn forfeit(&mut self, objects: &mut impl Objects, now: Micros) {
        let now = self.call.observe(now);
        let admitted = if self.admission.take.is_some() { [None; 2] } else { self.admission.admitted };
        let mut admitter = self.admission.with(objects);
        for attempt in admitted.iter().flatten().map(|admitted| admitted.attempt) {
            admitter.release(&Release { attempt, result: AttemptResult::NOTHING, answered_after: None }, now);
        }
        admitter.leave(None, now);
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

    /// What a call inside one of this call's attempts takes over, if the two use one pacer. `is_first` is what
    /// [`Self::hand_back`] said of that pacer.
    pub fn inheritance(&self, is_first: bool) -> Inheritance {
        let Admission { cost, caller, .. } = self.admission;
        Inheritance { cost, age: self.call.age().saturating_add(caller.head_start), is_first }
    }

    /// Takes over the cost of an attempt around this call, and its position in a fleet's queue. The position in this
    /// process's queue is the driver's, as [`QueueKey::inside`](super::QueueKey::inside).
    pub fn inherit(&mut self, outer: &Inheritance) {
        self.admission.cost = self.admission.cost.inside(&outer.cost, outer.is_first);
        self.admission.caller.head_start = outer.age;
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

    /// The message for [`Action::Ask`], as the one argument of the fleet's script. Take it only as it is sent.
    #[cfg(feature = "json")]
    pub fn question(
        &mut self,
        objects: &mut impl Objects,
        stamp: &super::fleet::Stamp,
    ) -> Option<alloc::string::String> {
        let now = self.call.observe(stamp.now);
        let Admission { question, caller, .. } = &mut self.admission;
        let (target, question) = question.as_mut()?;
        let stamp = super::fleet::Stamp { now, ..*stamp };
        Some(objects.lend((*target).into(), |limiter| limiter.ask(question, caller, &stamp)))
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
