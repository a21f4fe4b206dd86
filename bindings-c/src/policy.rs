//! Building a policy, and planning with it.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::{Policy, PolicyBuilder, PolicyOption, Value};

use crate::crossing::{Opaque, given, init, init_in_place, items, open, open_mut, or_none, room, text};
use crate::status::{Fault, RITENTA_ERROR_NUMBER, explained, ritenta_error, ritenta_status, status};

/// The rules of a run. It never changes once built, so threads may share it.
#[repr(C)]
pub struct ritenta_policy {
    opaque: [MaybeUninit<u64>; 384],
}

impl Opaque for ritenta_policy {
    type Value = Policy;
    const TAG: [u8; 8] = *b"\xf7Rpolicy";
}

/// Collects the options of a policy. A refused value leaves it as it was.
#[repr(C)]
pub struct ritenta_builder {
    opaque: [MaybeUninit<u64>; 384],
}

impl Opaque for ritenta_builder {
    type Value = PolicyBuilder;
    const TAG: [u8; 8] = *b"\xf7Rbuildr";
}

/// The extremes of a run in which every attempt fails. Each is RITENTA_NONE where the policy sets no bound.
#[repr(C)]
pub struct ritenta_bounds {
    pub attempts: u64,
    /// The least and the most that backoff waits in all.
    pub min_wait: u64,
    pub max_wait: u64,
    /// The longest run, with the slowest attempts and the longest server waits that it obeys.
    pub max_elapsed: u64,
}

/// Starts from the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_builder_init(builder: Option<&mut ritenta_builder>) -> ritenta_status {
    let write = |place: &mut MaybeUninit<PolicyBuilder>| {
        // A constant is copied straight from flash, where a value would pass through the stack.
        place.write(const { Policy::builder() });
        Ok(())
    };
    // SAFETY: `write` always fills the place.
    status(|| unsafe { init_in_place(given(builder)?, write) })
}

fn set(
    builder: Option<&mut ritenta_builder>,
    class: Option<&str>,
    option: u32,
    value: Value<'_>,
) -> Result<(), Fault> {
    let (builder, option) =
        (open_mut(builder)?, PolicyOption::from_number(option).ok_or(RITENTA_ERROR_NUMBER)?);
    match class {
        Some(class) => builder.set_in_class(class, option, value)?,
        None => builder.set(option, value)?,
    };
    Ok(())
}

/// Sets one of RITENTA_OPTION_* to a count, a whole multiplier or a duration.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_builder_set(
    builder: Option<&mut ritenta_builder>,
    option: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || set(builder, None, option, Value::Number(value)))
}

/// Sets an option from text, such as "unlimited", "1.5", "2m30s" or "+30%".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_builder_set_text(
    builder: Option<&mut ritenta_builder>,
    option: u32,
    value: *const c_char,
    length: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || set(builder, None, option, Value::Text(unsafe { text(value, length) }?)))
}

/// Sets RITENTA_OPTION_DELAYS to a list of durations.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_builder_set_list(
    builder: Option<&mut ritenta_builder>,
    option: u32,
    values: *const u64,
    count: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || set(builder, None, option, Value::List(unsafe { items(values, count) }?)))
}

/// ritenta_builder_set for one class of failures, which is added if it is new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_builder_class_set(
    builder: Option<&mut ritenta_builder>,
    name: *const c_char,
    name_length: usize,
    option: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || set(builder, Some(unsafe { text(name, name_length) }?), option, Value::Number(value)))
}

/// ritenta_builder_set_text for one class.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_builder_class_set_text(
    builder: Option<&mut ritenta_builder>,
    name: *const c_char,
    name_length: usize,
    option: u32,
    value: *const c_char,
    length: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let (name, value) = unsafe { (text(name, name_length)?, text(value, length)?) };
        set(builder, Some(name), option, Value::Text(value))
    })
}

/// ritenta_builder_set_list for one class.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_builder_class_set_list(
    builder: Option<&mut ritenta_builder>,
    name: *const c_char,
    name_length: usize,
    option: u32,
    values: *const u64,
    count: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let (name, values) = unsafe { (text(name, name_length)?, items(values, count)?) };
        set(builder, Some(name), option, Value::List(values))
    })
}

/// Checks the options together and fills in the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_builder_build(
    builder: Option<&ritenta_builder>,
    policy: Option<&mut ritenta_policy>,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let builder = open(builder)?;
        // SAFETY: `build_in` fills the place unless it fails.
        Ok(unsafe { init_in_place(given(policy)?, |place| builder.build_in(place).map(drop)) }?)
    })
}

/// Builds the policy with the shortest delays whose last attempt starts after `outage`, whatever its jitter draws.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_builder_covering(
    builder: Option<&ritenta_builder>,
    outage: u64,
    policy: Option<&mut ritenta_policy>,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || Ok(init(policy, open(builder)?.covering(outage)?)?))
}

/// The first `capacity` waits of a run in which every attempt fails. `count` gets how many were written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_policy_schedule(
    policy: Option<&ritenta_policy>,
    seed: u64,
    waits: *mut u64,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> ritenta_status {
    status(|| {
        let (policy, count, room) =
            (open(policy)?, given(count)?.write(0), unsafe { room(waits, capacity) }?);
        for (slot, wait) in room.iter_mut().zip(policy.schedule(seed)) {
            slot.write(wait);
            *count += 1;
        }
        Ok(())
    })
}

/// Works out the bounds, without sampling.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_policy_bounds(
    policy: Option<&ritenta_policy>,
    bounds: Option<&mut MaybeUninit<ritenta_bounds>>,
) -> ritenta_status {
    status(|| {
        let found = open(policy)?.bounds();
        given(bounds)?.write(ritenta_bounds {
            attempts: or_none(found.attempts.map(u64::from)),
            min_wait: or_none(found.min_wait),
            max_wait: or_none(found.max_wait),
            max_elapsed: or_none(found.max_elapsed),
        });
        Ok(())
    })
}
