//! The budget, the breaker and the pacer.

use core::mem::MaybeUninit;

use ritenta::{Breaker, Budget, Pacer, Shared};

use crate::admitter::link_limiter;
use crate::crossing::{Opaque, given, init, open, open_mut, or_none};
use crate::policy::ritenta_policy;
use crate::run::{ritenta_outcome, ritenta_run, ritenta_step};
use crate::status::{
    RITENTA_ERROR_NUMBER, RITENTA_ERROR_ORDER, explained, ritenta_error, ritenta_status, status,
};

/// The settings are grouped by their object and by the type of their value, so that C++ can refuse a wrong one.
#[repr(C)]
pub enum ritenta_budget_share {
    /// What a success earns, in millionths of a token. Default: 100000.
    RITENTA_SETTING_RATIO = 101,
}

#[repr(C)]
pub enum ritenta_budget_count {
    /// How many tokens the budget holds. Default: 10.
    RITENTA_SETTING_RESERVE = 102,
}

#[repr(C)]
pub enum ritenta_budget_duration {
    /// How long the budget takes to fill with no successes. Default: 2 minutes.
    RITENTA_SETTING_REFILL = 103,
}

#[repr(C)]
pub enum ritenta_breaker_count {
    /// How many failures in a row open the breaker. By default it goes by the recent rate of failures.
    RITENTA_SETTING_THRESHOLD = 201,
}

#[repr(C)]
pub enum ritenta_breaker_duration {
    /// How long the breaker stays open before a probe. Default: 30 s.
    RITENTA_SETTING_COOLDOWN = 202,
    /// How long a probe may stay unanswered. Default: 30 s.
    RITENTA_SETTING_PROBE_TIMEOUT = 203,
}

#[repr(C)]
pub enum ritenta_pacer_duration {
    /// The longest interval that the pacer learns. Default: 1 minute.
    RITENTA_SETTING_MAX_INTERVAL = 301,
    /// How long the pacer keeps a rate that is not needed. Default: 5 minutes.
    RITENTA_SETTING_FORGET_AFTER = 302,
}

// A setting crosses as a plain number, since a number that is no variant would be undefined behaviour in Rust.
pub(crate) const RATIO: u32 = ritenta_budget_share::RITENTA_SETTING_RATIO as u32;
const RESERVE: u32 = ritenta_budget_count::RITENTA_SETTING_RESERVE as u32;
const REFILL: u32 = ritenta_budget_duration::RITENTA_SETTING_REFILL as u32;
const THRESHOLD: u32 = ritenta_breaker_count::RITENTA_SETTING_THRESHOLD as u32;
const COOLDOWN: u32 = ritenta_breaker_duration::RITENTA_SETTING_COOLDOWN as u32;
const PROBE_TIMEOUT: u32 = ritenta_breaker_duration::RITENTA_SETTING_PROBE_TIMEOUT as u32;
const MAX_INTERVAL: u32 = ritenta_pacer_duration::RITENTA_SETTING_MAX_INTERVAL as u32;
const FORGET_AFTER: u32 = ritenta_pacer_duration::RITENTA_SETTING_FORGET_AFTER as u32;

/// Holds retries to a share of successes.
#[repr(C)]
pub struct ritenta_budget {
    opaque: [MaybeUninit<u64>; 16],
}

impl Opaque for ritenta_budget {
    type Value = Budget;
    const TAG: [u8; 8] = *b"\xf7Rbudget";
}

/// Refuses calls during an outage.
#[repr(C)]
pub struct ritenta_breaker {
    opaque: [MaybeUninit<u64>; 16],
}

impl Opaque for ritenta_breaker {
    type Value = Breaker;
    const TAG: [u8; 8] = *b"\xf7Rbreakr";
}

/// Spaces calls under a rate limit that it learns.
#[repr(C)]
pub struct ritenta_pacer {
    opaque: [MaybeUninit<u64>; 64],
}

impl Opaque for ritenta_pacer {
    type Value = Pacer;
    const TAG: [u8; 8] = *b"\xf7R-pacer";
}

/// The shared objects that a run uses. Any may be NULL. They do not lock: threads need a mutex around each call
/// that touches one. All their runs must read the same clock.
#[repr(C)]
pub struct ritenta_shared {
    pub budget: *mut ritenta_budget,
    pub breaker: *mut ritenta_breaker,
    pub pacer: *mut ritenta_pacer,
}

impl ritenta_shared {
    pub(crate) unsafe fn lend(&self) -> Result<Shared<'_>, ritenta_status> {
        fn optional<O: Opaque>(object: Option<&mut O>) -> Result<Option<&mut O::Value>, ritenta_status> {
            object.map(|object| open_mut(Some(object))).transpose()
        }
        let mut shared = Shared::default();
        shared.budget = optional(unsafe { self.budget.as_mut() })?;
        shared.breaker = optional(unsafe { self.breaker.as_mut() })?;
        shared.pacer = optional(unsafe { self.pacer.as_mut() })?;
        Ok(shared)
    }
}

/// A budget's state, for metrics.
#[repr(C)]
pub struct ritenta_budget_state {
    /// How many retries it can pay for.
    pub tokens: u64,
    /// When time alone will pay for a retry, or RITENTA_NONE if it can now.
    pub retry_after: u64,
}

/// A breaker's state. It changes at most once in each call of a run, so reading it after each shows every change.
#[repr(C)]
pub struct ritenta_breaker_state {
    /// One of RITENTA_BREAKER_*.
    pub state: u32,
    /// The failures since the last success.
    pub failures: u32,
    /// How long it will refuse calls at most, or RITENTA_NONE if it does not.
    pub retry_after: u64,
}

/// A pacer's state, for metrics.
#[repr(C)]
pub struct ritenta_pacer_state {
    /// The time between attempts, or RITENTA_NONE while it does nothing.
    pub interval: u64,
    /// How many runs wait for their turn.
    pub waiting: u64,
    /// What is left of the server's wait, or RITENTA_NONE.
    pub retry_after: u64,
}

/// Prepares a full budget with the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_budget_init(budget: Option<&mut ritenta_budget>) -> ritenta_status {
    link_limiter();
    status(|| init(budget, Budget::default()))
}

/// Changes one of a budget's RITENTA_SETTING_*.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_budget_set(
    budget: Option<&mut ritenta_budget>,
    setting: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let budget = open_mut(budget)?;
        *budget = match setting {
            RATIO => budget.with_ratio(value)?,
            RESERVE => budget.with_reserve(value)?,
            REFILL => budget.with_refill(value)?,
            _ => return Err(RITENTA_ERROR_NUMBER.into()),
        };
        Ok(())
    })
}

/// Reads a budget's state.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_budget_read(
    budget: Option<&ritenta_budget>,
    now: u64,
    state: Option<&mut MaybeUninit<ritenta_budget_state>>,
) -> ritenta_status {
    status(|| {
        let budget = open(budget)?;
        let (tokens, retry_after) = (budget.tokens(now).into(), or_none(budget.retry_after(now)));
        given(state)?.write(ritenta_budget_state { tokens, retry_after });
        Ok(())
    })
}

/// Prepares a closed breaker with the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_breaker_init(breaker: Option<&mut ritenta_breaker>) -> ritenta_status {
    link_limiter();
    status(|| init(breaker, Breaker::default()))
}

/// Changes one of a breaker's RITENTA_SETTING_*.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_breaker_set(
    breaker: Option<&mut ritenta_breaker>,
    setting: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let breaker = open_mut(breaker)?;
        *breaker = match setting {
            THRESHOLD => breaker.with_threshold(value)?,
            COOLDOWN => breaker.with_cooldown(value)?,
            PROBE_TIMEOUT => breaker.with_probe_timeout(value)?,
            _ => return Err(RITENTA_ERROR_NUMBER.into()),
        };
        Ok(())
    })
}

/// Reads a breaker's state.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_breaker_read(
    breaker: Option<&ritenta_breaker>,
    now: u64,
    state: Option<&mut MaybeUninit<ritenta_breaker_state>>,
) -> ritenta_status {
    status(|| {
        let breaker = open(breaker)?;
        given(state)?.write(ritenta_breaker_state {
            state: breaker.state() as u32,
            failures: breaker.failures(),
            retry_after: or_none(breaker.retry_after(now)),
        });
        Ok(())
    })
}

/// Prepares an idle pacer with the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_pacer_init(pacer: Option<&mut ritenta_pacer>) -> ritenta_status {
    link_limiter();
    status(|| init(pacer, Pacer::default()))
}

/// Changes one of a pacer's RITENTA_SETTING_*.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_pacer_set(
    pacer: Option<&mut ritenta_pacer>,
    setting: u32,
    value: u64,
    error: Option<&mut MaybeUninit<ritenta_error>>,
) -> ritenta_status {
    explained(error, || {
        let pacer = open_mut(pacer)?;
        *pacer = match setting {
            MAX_INTERVAL => pacer.with_max_interval(value)?,
            FORGET_AFTER => pacer.with_forget_after(value)?,
            _ => return Err(RITENTA_ERROR_NUMBER.into()),
        };
        Ok(())
    })
}

/// Reads a pacer's state.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_pacer_read(
    pacer: Option<&ritenta_pacer>,
    now: u64,
    state: Option<&mut MaybeUninit<ritenta_pacer_state>>,
) -> ritenta_status {
    status(|| {
        let pacer = open(pacer)?;
        given(state)?.write(ritenta_pacer_state {
            interval: or_none(pacer.interval(now)),
            waiting: pacer.waiting().into(),
            retry_after: or_none(pacer.retry_after(now)),
        });
        Ok(())
    })
}

/// ritenta_run_next for a run that uses shared objects. Pass the same ones to every call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_run_next_with(
    run: Option<&mut ritenta_run>,
    policy: Option<&ritenta_policy>,
    shared: Option<&ritenta_shared>,
    now: u64,
    step: Option<&mut MaybeUninit<ritenta_step>>,
) -> ritenta_status {
    status(|| {
        let mut shared = unsafe { given(shared)?.lend() }?;
        given(step)?.write(open_mut(run)?.next_with(open(policy)?, &mut shared, now).into());
        Ok(())
    })
}

/// ritenta_run_record for a run that uses shared objects. Record RITENTA_OUTCOME_CANCELLED before abandoning
/// such a run: that gives back at once what it holds, which otherwise comes back with time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_run_record_with(
    run: Option<&mut ritenta_run>,
    policy: Option<&ritenta_policy>,
    shared: Option<&ritenta_shared>,
    outcome: Option<&ritenta_outcome>,
    now: u64,
    step: Option<&mut MaybeUninit<ritenta_step>>,
) -> ritenta_status {
    status(|| {
        let (step, outcome, mut shared) =
            unsafe { (given(step)?, given(outcome)?.read()?, given(shared)?.lend()?) };
        let recorded = open_mut(run)?.record_with(open(policy)?, &mut shared, outcome, now);
        step.write(recorded.map_err(|_| RITENTA_ERROR_ORDER)?.into());
        Ok(())
    })
}
