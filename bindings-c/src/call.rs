//! Driving a call: events go in, and actions come out.

use core::mem::MaybeUninit;

use ritenta::call::Idempotence;
use ritenta::limits::LimitedCall;

use crate::action::ritenta_action;
use crate::admitter::take_step;
use crate::context::ritenta_context;
use crate::crossing::{Opaque, given, init, open, open_mut};
use crate::event::ritenta_event;
use crate::limits::{read_cost, ritenta_cost};
use crate::run::ritenta_report;
use crate::status::{RITENTA_ERROR_NUMBER, explained, ritenta_error, ritenta_status, status};

/// One operation, for an event loop. It does all that a ritenta_run does, and adds limits, targets, hedging and
/// streams. At most two of its attempts are in flight at once.
///
/// Poll it and carry out each action, until one says to wait, await or deliver. Then handle what happens next, and
/// poll again. The call is over once it says stop or done. Cancel it before you abandon it, or the places that it
/// holds under a concurrency limit are lost.
#[repr(C)]
pub struct ritenta_call {
    opaque: [MaybeUninit<u64>; 320],
}

impl Opaque for ritenta_call {
    type Value = LimitedCall;
    const TAG: [u8; 8] = *b"\xf7Ritcall";
}

/// Starts a call of an idempotent operation.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_call_init(call: Option<&mut ritenta_call>, seed: u64, now: u64) -> ritenta_status {
    status(|| init(call, LimitedCall::new(seed, now)))
}

/// Replaces the seed. It is first read when an attempt fails, so finding one can wait until then.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_call_set_seed(call: Option<&mut ritenta_call>, seed: u64) -> ritenta_status {
    status(|| open_mut(call).map(|machine| machine.call.set_seed(seed)))
}

/// Says with one of RITENTA_IDEMPOTENCE_* whether an attempt that may have taken effect can be made again.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_call_set_idempotence(
    call: Option<&mut ritenta_call>,
    idempotence: u32,
) -> ritenta_status {
    status(|| {
        open_mut(call)?
            .call
            .set_idempotence(Idempotence::from_number(idempotence).ok_or(RITENTA_ERROR_NUMBER)?);
        Ok(())
    })
}

/// Says what each attempt costs, in up to four parts. Do so before the first poll.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_call_set_cost(
    call: Option<&mut ritenta_call>,
    parts: *const ritenta_cost,
    count: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        open_mut(call)?.admission.cost = unsafe { read_cost(parts, count) }?;
        Ok(())
    })
}

/// Says what to do next. Asked again after an action that waits or ends the call, it gives that action again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_call_poll(
    call: Option<&mut ritenta_call>,
    context: Option<&ritenta_context>,
    action: Option<&mut MaybeUninit<ritenta_action>>,
) -> ritenta_status {
    status(|| {
        let (machine, action) = (open_mut(call)?, given(action)?);
        let (policy, mut objects) = unsafe { ritenta_context::open(context) }?;
        let mut next = None;
        take_step(machine, &mut objects, None, &mut |call, admitter| {
            // A driver that has let time pass since its last event says so with RITENTA_EVENT_SLEPT.
            let polled = call.poll(policy, admitter, call.last_reading());
            next = ritenta_action::of(polled, call.status().target);
        })?;
        action.write(next.ok_or(RITENTA_ERROR_NUMBER)?);
        Ok(())
    })
}

/// Takes in what happened.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_call_handle(
    call: Option<&mut ritenta_call>,
    context: Option<&ritenta_context>,
    event: Option<&ritenta_event>,
    now: u64,
) -> ritenta_status {
    status(|| {
        let (machine, event) = (open_mut(call)?, given(event)?);
        let (policy, mut objects) = unsafe { ritenta_context::open(context) }?;
        let read = unsafe { event.read() }?;
        let reported = event.reported().map(|headers| (event.attempt, headers, now));
        take_step(machine, &mut objects, reported, &mut |call, admitter| {
            call.handle(policy, admitter, read, now)
        })
    })
}

/// Says what an attempt really cost, so that the limits correct their count. Do so just before you handle its end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_call_settle(
    call: Option<&mut ritenta_call>,
    context: Option<&ritenta_context>,
    attempt: u32,
    parts: *const ritenta_cost,
    count: usize,
    now: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let ((_, mut objects), cost) = unsafe { (ritenta_context::open(context)?, read_cost(parts, count)?) };
        open_mut(call)?.settle(&mut objects, attempt, &cost, now);
        Ok(())
    })
}

/// Reads the call's state at its last event.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_call_report(
    call: Option<&ritenta_call>,
    report: Option<&mut MaybeUninit<ritenta_report>>,
) -> ritenta_status {
    status(|| {
        given(report)?.write(open(call)?.call.report().into());
        Ok(())
    })
}
