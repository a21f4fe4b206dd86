//! The hedger.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::limits::Hedger;

use crate::admitter::link_limiter;
use crate::crossing::{Opaque, given, init, open, open_mut, or_none, text};
use crate::shared::RATIO;
use crate::status::{RITENTA_ERROR_NUMBER, explained, ritenta_error, ritenta_status, status};

/// Hedger: how long an attempt runs before it is hedged. Default: the 95th percentile of recent attempts.
pub const RITENTA_SETTING_AFTER: u32 = 501;

/// Gives a slow attempt a second one beside it, which is called a hedge. Keep one for each service.
#[repr(C)]
pub struct ritenta_hedger {
    opaque: [MaybeUninit<u64>; 96],
}

impl Opaque for ritenta_hedger {
    type Value = Hedger;
    const TAG: [u8; 8] = *b"\xf7Rhedger";
}

/// A hedger's state, for metrics.
#[repr(C)]
pub struct ritenta_hedger_state {
    /// How long an attempt runs before it is hedged, or RITENTA_NONE until enough attempts have been timed.
    pub delay: u64,
}

/// Prepares a hedger with the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_hedger_init(hedger: Option<&mut ritenta_hedger>) -> ritenta_status {
    link_limiter();
    status(|| init(hedger, Hedger::default()))
}

/// Sets RITENTA_SETTING_AFTER to a duration, or RITENTA_SETTING_RATIO to the share of calls that may be hedged,
/// in millionths. That share is 50000 by default.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_hedger_set(
    hedger: Option<&mut ritenta_hedger>,
    setting: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let hedger = open_mut(hedger)?;
        *hedger = match setting {
            RITENTA_SETTING_AFTER => hedger.with_delay(value)?,
            RATIO => hedger.with_ratio(value)?,
            _ => return Err(RITENTA_ERROR_NUMBER.into()),
        };
        Ok(())
    })
}

/// Sets RITENTA_SETTING_AFTER from text: a percentile such as "p99", or a duration such as "2s".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_hedger_set_text(
    hedger: Option<&mut ritenta_hedger>,
    setting: u32,
    value: *const c_char,
    length: usize,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let hedger = open_mut(hedger)?;
        *hedger = match setting {
            RITENTA_SETTING_AFTER => hedger.with_after(unsafe { text(value, length) }?)?,
            _ => return Err(RITENTA_ERROR_NUMBER.into()),
        };
        Ok(())
    })
}

/// Reads a hedger's state.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_hedger_read(
    hedger: Option<&ritenta_hedger>,
    state: Option<&mut MaybeUninit<ritenta_hedger_state>>,
) -> ritenta_status {
    status(|| {
        let delay = or_none(open(hedger)?.delay());
        given(state)?.write(ritenta_hedger_state { delay });
        Ok(())
    })
}
