//! The clocks, the sleep and the seed of the hosted build.

use core::mem::MaybeUninit;
use std::time::{Duration, UNIX_EPOCH};

use crate::crossing::given;
use crate::status::{RITENTA_ERROR_RANDOM, ritenta_status, status};

/// Reads a monotonic clock, for `now`.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_now() -> u64 {
    monotonic()
}

// `Instant` has no zero, and keeping one would be global state.
#[cfg(unix)]
fn monotonic() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1_000
}

#[cfg(windows)]
fn monotonic() -> u64 {
    use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};

    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: each writes one integer, and neither can fail on any Windows since XP.
    unsafe {
        QueryPerformanceCounter(&raw mut ticks);
        QueryPerformanceFrequency(&raw mut per_second);
    }
    (i128::from(ticks) * 1_000_000 / i128::from(per_second)) as u64
}

/// Reads the wall clock, for `unix_now`.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_unix_now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64)
}

/// Sleeps for at least this long. Signals do not cut it short.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_sleep(delay: u64) {
    std::thread::sleep(Duration::from_micros(delay));
}

/// Takes a seed from the system's random source.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_random_seed(seed: Option<&mut MaybeUninit<u64>>) -> ritenta_status {
    status(|| {
        given(seed)?.write(getrandom::u64().map_err(|_| RITENTA_ERROR_RANDOM)?);
        Ok(())
    })
}
