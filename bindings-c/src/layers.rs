//! Calls inside calls: what an outer call must know of an inner one, and what it gives back to it.

use core::mem::MaybeUninit;

use ritenta::call::{Inside, Repeat, Role};

use crate::call::ritenta_call;
use crate::context::{Checked, ritenta_context};
use crate::crossing::{given, open, open_mut};
use crate::status::{ritenta_status, status};

/// What one or more calls have done, as a call around them must know it. Each field is 0 or 1.
#[repr(C)]
pub struct ritenta_effects {
    /// A call has taken effect, may have, or may yet.
    pub has_effect: u32,
    /// Another attempt of the outer call could repeat an effect that is in doubt.
    pub forbids_repeat: u32,
}

/// Reads what a call around this one must know of it now.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_call_effects(
    call: Option<&ritenta_call>,
    effects: Option<&mut MaybeUninit<ritenta_effects>>,
) -> ritenta_status {
    status(|| {
        let status = open(call)?.call.status();
        given(effects)?.write(ritenta_effects {
            has_effect: (status.report.reason.is_none() || status.report.may_have_taken_effect).into(),
            // No key is seen here, so nothing proves that another outer attempt would send the same one.
            forbids_repeat: (status.repeat != Repeat::Safe).into(),
        });
        Ok(())
    })
}

/// Tells a call what the calls inside its attempts have done so far. Do so before you handle each event. If they
/// forbid a repeat, the call stops as RITENTA_REASON_UNSAFE.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_call_set_inside(
    call: Option<&mut ritenta_call>,
    inside: Option<&ritenta_effects>,
) -> ritenta_status {
    status(|| {
        let ritenta_effects { has_effect, forbids_repeat } = *given(inside)?;
        let inside = Inside {
            has_effect: has_effect != 0,
            forbids_repeat: forbids_repeat != 0,
            has_doubtful_key: false,
        };
        open_mut(call)?.call.set_inside(inside, None);
        Ok(())
    })
}

/// Has an attempt of `outer` give back what it holds of each object that `inner` uses too, since `inner` would
/// otherwise wait for its own caller. `attempt` and `target` are those of the outer attempt's action.
///
/// Call it before the first poll of `inner`, once for each attempt around it, the nearest first. It changes only the
/// objects of `outer`. If the two share a pacer, `inner` takes over the outer cost, and `shares_pacer` gets 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_call_hand_back(
    outer: Option<&mut ritenta_call>,
    outer_context: Option<&ritenta_context>,
    attempt: u32,
    target: u32,
    inner: Option<&mut ritenta_call>,
    inner_context: Option<&ritenta_context>,
    now: u64,
    shares_pacer: Option<&mut MaybeUninit<u32>>,
) -> ritenta_status {
    status(|| {
        let (outer, inner, shares_pacer) =
            (open_mut(outer)?, open_mut(inner)?, given(shares_pacer)?.write(0));
        let (_, mut objects) = unsafe { ritenta_context::open(outer_context) }?;
        let wanted = unsafe { Checked::addresses(given(inner_context)?) }?;
        for role in [Role::Bench, Role::Breaker, Role::Pacer] {
            if !objects.shares(role, target as usize, &wanted) {
                continue;
            }
            let was_held = outer.hand_back(&mut objects, attempt, role, now);
            if role == Role::Pacer {
                inner.admission.cost = inner.admission.cost.inside(&outer.admission.cost, was_held);
                *shares_pacer = 1;
            }
        }
        Ok(())
    })
}

/// What the calls of ritenta_curl_perform on this thread have done since you last cleared this. Like `errno`, it is
/// the thread's own. Clear it before an attempt that makes such calls, and read it afterwards.
#[cfg(feature = "std")]
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_thread_effects() -> *mut ritenta_effects {
    use core::cell::Cell;

    thread_local! {
        static EFFECTS: Cell<ritenta_effects> =
            const { Cell::new(ritenta_effects { has_effect: 0, forbids_repeat: 0 }) };
    }
    EFFECTS.with(Cell::as_ptr)
}
