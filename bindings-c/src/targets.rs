//! The targets that a call can fail over to.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::limits::Bench;

use crate::admitter::link_limiter;
use crate::crossing::{Opaque, given, init, items, open, or_none, text};
use crate::limits::ritenta_limits;
use crate::shared::{ritenta_breaker, ritenta_pacer};
use crate::status::{RITENTA_ERROR_NUMBER, explained, ritenta_error, ritenta_status, status};

/// A model, key or provider that can serve a call. Its own objects may be NULL. If it has a pacer or a breaker,
/// the context must not have one too.
#[repr(C)]
pub struct ritenta_target {
    pub name: *const c_char,
    pub name_length: usize,
    pub breaker: *mut ritenta_breaker,
    pub pacer: *mut ritenta_pacer,
    /// The limits of its own pacer.
    pub limits: *mut ritenta_limits,
}

/// Remembers which targets of a list are benched, which means set aside while they are down, throttled or spent.
/// Keep one for each list.
#[repr(C)]
pub struct ritenta_bench {
    opaque: [MaybeUninit<u64>; 768],
}

#[derive(Clone, Copy)]
pub(crate) struct Benches {
    pub(crate) count: usize,
    pub(crate) each: [Bench; Bench::MOST],
}

impl Opaque for ritenta_bench {
    type Value = Benches;
    const TAG: [u8; 8] = *b"\xf7R-bench";
}

/// A target's state, for metrics.
#[repr(C)]
pub struct ritenta_target_state {
    /// How much longer it is benched, or RITENTA_NONE if it is not.
    pub retry_after: u64,
}

/// Checks a list of 1 to 32 targets, each with a name of its own, and starts with none of them benched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_bench_init(
    bench: Option<&mut ritenta_bench>,
    targets: *const ritenta_target,
    count: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    link_limiter();
    explained(error, || {
        // With room for one name too many, the core refuses a long list in its own words.
        let mut names = [""; Bench::MOST + 1];
        for (name, target) in names.iter_mut().zip(unsafe { items(targets, count) }?) {
            *name = unsafe { text(target.name, target.name_length) }?;
        }
        Bench::check_names(names.get(..count).unwrap_or(&names))?;
        let [names @ .., _] = names;
        Ok(init(bench, Benches { count, each: names.map(Bench::new) })?)
    })
}

/// Reads the state of the target that has this index in the list.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_bench_read(
    bench: Option<&ritenta_bench>,
    target: usize,
    now: u64,
    state: Option<&mut MaybeUninit<ritenta_target_state>>,
) -> ritenta_status {
    status(|| {
        let benches = open(bench)?;
        let bench = benches.each.iter().take(benches.count).nth(target).ok_or(RITENTA_ERROR_NUMBER)?;
        given(state)?.write(ritenta_target_state { retry_after: or_none(bench.retry_after(now)) });
        Ok(())
    })
}
