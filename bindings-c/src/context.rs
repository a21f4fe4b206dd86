//! The policy and the shared objects of a call, checked and lent to the call machine.

use core::ptr::null_mut;

use ritenta::Policy;
use ritenta::call::Role;
use ritenta::limits::fleet::FleetLimiter;
use ritenta::limits::{Limiter, Objects, QueuePosition};

use crate::crossing::{Opaque, given, items, open, open_mut};
use crate::hedger::ritenta_hedger;
use crate::limits::ritenta_limits;
use crate::policy::ritenta_policy;
use crate::shared::{ritenta_breaker, ritenta_budget, ritenta_pacer};
use crate::status::{RITENTA_ERROR_IGNORED, RITENTA_ERROR_NULL, RITENTA_ERROR_NUMBER, ritenta_status};
use crate::targets::{ritenta_bench, ritenta_target};

/// Where a call stands in the line of a pacer, or would stand if it joined.
#[repr(C)]
pub struct ritenta_position {
    /// How many calls are before it.
    pub ahead: u32,
    /// How many other calls are in the line.
    pub others: u32,
}

/// What a call works with. Pass the same to each of its functions. All but the policy may be NULL. The objects do
/// not lock: threads need a mutex around each function that is given them. All calls that share an object must
/// read the same clock.
#[repr(C)]
pub struct ritenta_context {
    pub policy: *const ritenta_policy,
    pub budget: *mut ritenta_budget,
    pub breaker: *mut ritenta_breaker,
    pub pacer: *mut ritenta_pacer,
    /// The pacer's limits. They need a pacer, and always the same one.
    pub limits: *mut ritenta_limits,
    pub hedger: *mut ritenta_hedger,
    /// The targets in order of preference, and the bench that was prepared from this list.
    pub targets: *const ritenta_target,
    pub target_count: usize,
    pub bench: *mut ritenta_bench,
    /// Without this, a pacer serves calls in the order that they came. A driver that orders each line itself gives
    /// the call's position for each target, or one position if there are no targets.
    pub positions: *const ritenta_position,
}

/// A context whose every pointer is NULL or leads to a value of its type.
pub(crate) struct Checked<'a> {
    context: &'a ritenta_context,
    targets: &'a [ritenta_target],
}

impl ritenta_context {
    /// # Safety
    /// Each pointer must be NULL or valid, and nothing else may use the objects while the result lives.
    pub(crate) unsafe fn open(context: Option<&Self>) -> Result<(&Policy, Checked<'_>), ritenta_status> {
        let context = given(context)?;
        // SAFETY: the caller's promise.
        unsafe {
            let targets = items(context.targets, context.target_count)?;
            check(context.budget)?;
            check(context.hedger)?;
            check_own(context.breaker, context.pacer, context.limits)?;
            targets.iter().try_for_each(|target| check_own(target.breaker, target.pacer, target.limits))?;
            let is_hidden = |target: &ritenta_target| {
                !(target.pacer.is_null() || context.pacer.is_null())
                    || !(target.breaker.is_null() || context.breaker.is_null())
            };
            if targets.iter().any(is_hidden) {
                return Err(RITENTA_ERROR_IGNORED);
            }
            let has_targets = !targets.is_empty() || !context.bench.is_null();
            if has_targets && open(context.bench.as_ref())?.count != targets.len() {
                return Err(RITENTA_ERROR_NUMBER);
            }
            Ok((open(context.policy.as_ref())?, Checked { context, targets }))
        }
    }
}

unsafe fn check<O: Opaque>(object: *mut O) -> Result<(), ritenta_status> {
    unsafe { object.as_ref() }.map_or(Ok(()), |object| open(Some(object)).map(drop))
}

/// Checks the objects of which a target may have its own. Limits with no pacer would silently do nothing.
unsafe fn check_own(
    breaker: *mut ritenta_breaker,
    pacer: *mut ritenta_pacer,
    limits: *mut ritenta_limits,
) -> Result<(), ritenta_status> {
    if pacer.is_null() && !limits.is_null() {
        return Err(RITENTA_ERROR_NULL);
    }
    unsafe { check(breaker).and(check(pacer)).and(check(limits)) }
}

impl Objects for Checked<'_> {
    fn targets(&self) -> usize {
        self.targets.len()
    }

    fn lend<T>(&mut self, index: usize, visit: impl FnOnce(&mut FleetLimiter<'_>) -> T) -> T {
        visit(&mut self.limiter(index).into())
    }
}

impl<'a> Checked<'a> {
    /// For comparing addresses alone, which needs none of the objects' locks.
    ///
    /// # Safety
    /// The list of targets must be valid, and the result must lend no object.
    pub(crate) unsafe fn addresses(context: &'a ritenta_context) -> Result<Self, ritenta_status> {
        Ok(Self { context, targets: unsafe { items(context.targets, context.target_count) }? })
    }

    /// Whether it has any shared object or target. Limits come only with a pacer, and targets only with a bench.
    pub(crate) const fn has_objects(&self) -> bool {
        let ritenta_context { budget, breaker, pacer, hedger, bench, .. } = self.context;
        !(budget.is_null() && breaker.is_null() && pacer.is_null() && hedger.is_null() && bench.is_null())
    }

    /// The address of the object that an attempt on this target uses in this role, which may be NULL.
    fn address(&self, role: Role, target: usize) -> *mut () {
        let (context, target) = (self.context, self.targets.get(target));
        match role {
            Role::Bench => context.bench.cast(),
            Role::Breaker if context.breaker.is_null() => target.map_or(null_mut(), |own| own.breaker).cast(),
            Role::Breaker => context.breaker.cast(),
            Role::Pacer if context.pacer.is_null() => target.map_or(null_mut(), |own| own.pacer).cast(),
            Role::Pacer => context.pacer.cast(),
            _ => null_mut(),
        }
    }

    /// Whether another call may use the object that this one's attempt on `target` uses in this role.
    pub(crate) fn shares(&self, role: Role, target: usize, other: &Checked<'_>) -> bool {
        let own = self.address(role, target);
        !own.is_null() && (0..other.targets.len().max(1)).any(|each| other.address(role, each) == own)
    }

    fn limiter(&mut self, index: usize) -> Limiter<'_> {
        let (context, target) = (self.context, self.targets.get(index));
        let own_breaker = target.map(|target| target.breaker).filter(|breaker| !breaker.is_null());
        let own_pacer =
            target.map(|target| (target.pacer, target.limits)).filter(|(pacer, _)| !pacer.is_null());
        let (pacer, limits) = own_pacer.unwrap_or((context.pacer, context.limits));
        let has_position = !context.positions.is_null() && index < self.targets.len().max(1);
        // SAFETY: the caller gives a position for each target.
        let position = has_position.then(|| unsafe { &*context.positions.add(index) });
        // SAFETY: `open` checked the pointers. One object of each type is lent at a time, so none is lent twice.
        unsafe {
            Limiter {
                budget: open_mut(context.budget.as_mut()).ok(),
                breaker: open_mut(own_breaker.unwrap_or(context.breaker).as_mut()).ok(),
                pacer: open_mut(pacer.as_mut()).ok(),
                limits: open_mut(limits.as_mut()).ok().map(|limits| limits as _),
                bench: open_mut(context.bench.as_mut()).ok().and_then(|benches| benches.each.get_mut(index)),
                hedger: open_mut(context.hedger.as_mut()).ok(),
                own_breaker: own_breaker.is_some(),
                shares_pacer: target.is_some() && own_pacer.is_none(),
                position: position.map(|&ritenta_position { ahead, others }| QueuePosition { ahead, others }),
            }
        }
    }
}
