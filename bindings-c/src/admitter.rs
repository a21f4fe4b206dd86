//! Which admitter a call gets.
//!
//! A call reaches the limiter only through a pointer, which the function that prepares a shared object sets. So the
//! linker leaves the limiter out of a bare program that prepares none.

use core::hint::black_box;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use ritenta::Micros;
use ritenta::call::{Admitter, Call, Unlimited};
use ritenta::limits::{LimitHeaders, LimitedCall};

use crate::context::Checked;
use crate::status::{RITENTA_ERROR_UNINITIALIZED, ritenta_status};

/// One step of a call, with its admitter.
type Step<'a> = &'a mut dyn FnMut(&mut Call, &mut dyn Admitter);

/// The limits that the reply to an attempt reports, with that attempt's number and the time.
pub(crate) type Reported = Option<(u32, LimitHeaders, Micros)>;

type LimitedStep = fn(&mut LimitedCall, &mut Checked<'_>, Reported, Step<'_>);

static LIMITED_STEP: LimitedStep = |machine, objects, reported, step| {
    if let Some((attempt, headers, now)) = reported {
        machine.report_limits(objects, attempt, headers, now);
    }
    step(&mut machine.call, &mut machine.admission.with(objects));
};

/// With an operating system it is set from the start, since another process may have prepared the objects.
static LINKED: AtomicPtr<LimitedStep> = AtomicPtr::new(if cfg!(feature = "std") {
    ptr::from_ref(&LIMITED_STEP).cast_mut()
} else {
    ptr::null_mut()
});

pub(crate) fn link_limiter() {
    // The optimizer would see that the pointer has one value, and call the limiter directly from every call.
    LINKED.store(black_box(ptr::from_ref(&LIMITED_STEP).cast_mut()), Ordering::Relaxed);
}

pub(crate) fn take_step(
    machine: &mut LimitedCall,
    objects: &mut Checked<'_>,
    reported: Reported,
    step: Step<'_>,
) -> Result<(), ritenta_status> {
    if objects.has_objects() {
        // SAFETY: the pointer is null or leads to a static that never changes.
        let limited_step =
            unsafe { LINKED.load(Ordering::Relaxed).as_ref() }.ok_or(RITENTA_ERROR_UNINITIALIZED)?;
        limited_step(machine, objects, reported, step);
    } else {
        step(&mut machine.call, &mut Unlimited);
    }
    Ok(())
}
