//! Driving a run.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::{Failure, Kind, Outcome, Report, Run, Step};

use crate::crossing::{Opaque, RITENTA_NONE, given, init, open, open_mut, or_none, text, unless_none};
use crate::policy::ritenta_policy;
use crate::status::{RITENTA_ERROR_NUMBER, RITENTA_ERROR_ORDER, ritenta_status, status};

/// Make the call, then record its outcome.
pub const RITENTA_ACTION_ATTEMPT: u32 = 1;
/// Sleep, then ask again.
pub const RITENTA_ACTION_WAIT: u32 = 2;
/// Give up.
pub const RITENTA_ACTION_STOP: u32 = 3;
/// The operation succeeded.
pub const RITENTA_ACTION_DONE: u32 = 4;

/// The `kind` of an outcome that is no failure.
pub const RITENTA_OUTCOME_SUCCESS: u32 = 256;
/// The caller gave up. This may be recorded at any point of a run.
pub const RITENTA_OUTCOME_CANCELLED: u32 = 257;

/// One operation under a policy. Pass the same policy to each of its calls.
#[repr(C)]
pub struct ritenta_run {
    opaque: [MaybeUninit<u64>; 40],
}

impl Opaque for ritenta_run {
    type Value = Run;
    const TAG: [u8; 8] = *b"\xf7Rit-run";
}

/// How an attempt ended.
#[repr(C)]
pub struct ritenta_outcome {
    /// One of RITENTA_OUTCOME_*, or of RITENTA_KIND_* for a failure.
    pub kind: u32,
    /// The wait that the server asked for, or RITENTA_NONE.
    pub retry_after: u64,
    /// One of the policy's classes, or an empty text for the class named after the kind.
    pub class_name: *const c_char,
    pub class_length: usize,
}

impl ritenta_outcome {
    pub(crate) fn of(failure: Option<Failure<'_>>) -> Self {
        let class = failure.and_then(|failure| failure.class);
        Self {
            kind: failure.map_or(RITENTA_OUTCOME_SUCCESS, |failure| failure.kind as u32),
            retry_after: or_none(failure.and_then(|failure| failure.retry_after)),
            class_name: class.map_or(core::ptr::null(), |class| class.as_ptr().cast()),
            class_length: class.map_or(0, str::len),
        }
    }

    #[inline]
    pub(crate) unsafe fn read(&self) -> Result<Outcome<'_>, ritenta_status> {
        Ok(match self.kind {
            RITENTA_OUTCOME_SUCCESS => Outcome::Success,
            RITENTA_OUTCOME_CANCELLED => Outcome::Cancelled,
            kind => {
                let failure = Failure::new(Kind::from_number(kind).ok_or(RITENTA_ERROR_NUMBER)?);
                let class =
                    (self.class_length > 0).then(|| unsafe { text(self.class_name, self.class_length) });
                Outcome::Failure(
                    failure.with_retry_after(unless_none(self.retry_after)).with_class(class.transpose()?),
                )
            }
        })
    }
}

/// What to do now. A field that belongs to another action is 0, or RITENTA_NONE if it is a duration.
#[repr(C)]
pub struct ritenta_step {
    /// One of RITENTA_ACTION_*.
    pub action: u32,
    /// Attempt: 1 for the first call.
    pub number: u32,
    /// Wait: one of RITENTA_SOURCE_*.
    pub source: u32,
    /// Stop: one of RITENTA_REASON_*.
    pub reason: u32,
    /// Attempt: how long the call may take, or RITENTA_NONE.
    pub timeout: u64,
    /// Wait: how long to sleep.
    pub delay: u64,
    /// Stop: when to come back, or RITENTA_NONE.
    pub retry_after: u64,
}

impl From<Step> for ritenta_step {
    #[inline]
    fn from(step: Step) -> Self {
        let blank = |action| Self {
            action,
            number: 0,
            source: 0,
            reason: 0,
            timeout: RITENTA_NONE,
            delay: RITENTA_NONE,
            retry_after: RITENTA_NONE,
        };
        match step {
            Step::Attempt { number, timeout, .. } => {
                Self { number, timeout: or_none(timeout), ..blank(RITENTA_ACTION_ATTEMPT) }
            }
            Step::Wait { delay, source, .. } => {
                Self { delay, source: source as u32, ..blank(RITENTA_ACTION_WAIT) }
            }
            Step::Stop { reason, retry_after, .. } => Self {
                reason: reason as u32,
                retry_after: or_none(retry_after),
                ..blank(RITENTA_ACTION_STOP)
            },
            Step::Done => blank(RITENTA_ACTION_DONE),
        }
    }
}

/// A run's state at its last reading of the clock.
#[repr(C)]
pub struct ritenta_report {
    /// One of RITENTA_REASON_*, or 0 unless the run has stopped.
    pub reason: u32,
    /// The last failure's RITENTA_KIND_*, or 0 if there was none.
    pub kind: u32,
    /// The calls made so far.
    pub attempts: u64,
    pub elapsed: u64,
    /// When to come back, or RITENTA_NONE.
    pub retry_after: u64,
    /// 1 if some attempt may have been carried out, and nothing has settled that since. Otherwise 0.
    pub may_have_taken_effect: u32,
}

impl From<Report> for ritenta_report {
    fn from(report: Report) -> Self {
        Self {
            reason: report.reason.map_or(0, |reason| reason as u32),
            kind: report.kind.map_or(0, |kind| kind as u32),
            attempts: report.attempts.into(),
            elapsed: report.elapsed,
            retry_after: or_none(report.retry_after),
            may_have_taken_effect: report.may_have_taken_effect.into(),
        }
    }
}

/// Prepares a run of an idempotent operation. Its time starts at the first `now` that it is given.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_run_init(run: Option<&mut ritenta_run>, seed: u64) -> ritenta_status {
    status(|| init(run, Run::new(seed)))
}

/// Replaces the seed. It is first read when a failure is recorded, so finding one can wait until then.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_run_set_seed(run: Option<&mut ritenta_run>, seed: u64) -> ritenta_status {
    status(|| open_mut(run).map(|run| run.set_seed(seed)))
}

/// With 0, the call is not repeated after a failure of kind RITENTA_KIND_UNKNOWN.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_run_set_idempotent(
    run: Option<&mut ritenta_run>,
    idempotent: u32,
) -> ritenta_status {
    status(|| open_mut(run).map(|run| run.set_idempotent(idempotent != 0)))
}

/// Says what to do now. Asked again during an attempt, it gives that attempt again.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_run_next(
    run: Option<&mut ritenta_run>,
    policy: Option<&ritenta_policy>,
    now: u64,
    step: Option<&mut MaybeUninit<ritenta_step>>,
) -> ritenta_status {
    status(|| {
        given(step)?.write(open_mut(run)?.next(open(policy)?, now).into());
        Ok(())
    })
}

/// Records how the attempt ended. `step` gets what follows: the whole wait (even of zero), a stop, or done.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_run_record(
    run: Option<&mut ritenta_run>,
    policy: Option<&ritenta_policy>,
    outcome: Option<&ritenta_outcome>,
    now: u64,
    step: Option<&mut MaybeUninit<ritenta_step>>,
) -> ritenta_status {
    status(|| {
        let (step, outcome) = (given(step)?, unsafe { given(outcome)?.read() }?);
        step.write(
            open_mut(run)?.record(open(policy)?, outcome, now).map_err(|_| RITENTA_ERROR_ORDER)?.into(),
        );
        Ok(())
    })
}

/// Says that the last wait was slept in full. It then counts even if the clock did not move.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_run_slept(run: Option<&mut ritenta_run>, now: u64) -> ritenta_status {
    status(|| open_mut(run).map(|run| run.slept(now)))
}

/// Reads the run's state.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_run_report(
    run: Option<&ritenta_run>,
    report: Option<&mut MaybeUninit<ritenta_report>>,
) -> ritenta_status {
    status(|| {
        given(report)?.write(open(run)?.report().into());
        Ok(())
    })
}
