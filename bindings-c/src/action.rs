//! What a call asks its driver to do.

use ritenta::call::{Action, Conclusion};

use crate::crossing::{RITENTA_NONE, or_none};
use crate::run::{RITENTA_ACTION_ATTEMPT, RITENTA_ACTION_DONE, RITENTA_ACTION_STOP, RITENTA_ACTION_WAIT};

/// Wait for an attempt in flight to end. Handle RITENTA_EVENT_SLEPT if `delay` passes first.
pub const RITENTA_ACTION_AWAIT: u32 = 5;
/// Abort this attempt, and poll on.
pub const RITENTA_ACTION_ABORT: u32 = 6;
/// Log this moment if you like, and poll on.
pub const RITENTA_ACTION_NOTIFY: u32 = 7;
/// The line of this target's pacer has moved, and this call is not in it. Give RITENTA_EVENT_WOKEN to the call
/// that has been in that line the longest, and poll on. If you do not, that call goes a little later by itself.
pub const RITENTA_ACTION_WAKE: u32 = 8;
/// Pass this attempt's stream on to its reader. When the stream ends, handle that as the attempt's end.
pub const RITENTA_ACTION_DELIVER: u32 = 9;

/// What to do now. A field that belongs to another action is 0, or RITENTA_NONE if it is a duration.
#[repr(C)]
pub struct ritenta_action {
    /// One of RITENTA_ACTION_*. After an attempt has been started, poll on. After a wait, handle
    /// RITENTA_EVENT_SLEPT.
    pub action: u32,
    /// Attempt, abort, deliver and done: the attempt's number, which is 1 for the first.
    pub attempt: u32,
    /// The index of a target: that of the attempt, of the line, or else of the call's last attempt.
    pub target: u32,
    /// Notify: one of RITENTA_MOMENT_*.
    pub moment: u32,
    /// Wait, and notify of a retry: one of RITENTA_SOURCE_*.
    pub source: u32,
    /// Wait: 1 if the call is in the line of the target's pacer. It keeps its place from one wait to the next.
    pub in_line: u32,
    /// Attempt: 1 if it follows a poll or a healthy session, and so repeats nothing of the attempts before it.
    pub is_new_work: u32,
    /// Attempt: how long it may take. Deliver: how long the stream may stay silent. Either may be RITENTA_NONE.
    pub timeout: u64,
    /// Wait, await, and notify of a retry or a wait: for how long, counted from the last event. An await may have
    /// none, and so may the notice of a wait whose end nobody can tell.
    pub delay: u64,
}

impl ritenta_action {
    /// `None` for the questions to a fleet, which no object of this library belongs to.
    pub(crate) fn of(action: Action, last_target: Option<usize>) -> Option<Self> {
        let blank = |action| Self {
            action,
            attempt: 0,
            target: last_target.unwrap_or(0) as u32,
            moment: 0,
            source: 0,
            in_line: 0,
            is_new_work: 0,
            timeout: RITENTA_NONE,
            delay: RITENTA_NONE,
        };
        Some(match action {
            Action::Start { attempt, target, timeout, is_new_work } => Self {
                attempt,
                is_new_work: is_new_work.into(),
                target: target as u32,
                timeout: or_none(timeout),
                ..blank(RITENTA_ACTION_ATTEMPT)
            },
            Action::Abort { attempt } => Self { attempt, ..blank(RITENTA_ACTION_ABORT) },
            Action::Notify { moment, wait } => Self {
                moment: moment as u32,
                delay: or_none(wait.map(|(delay, _)| delay)),
                source: wait.map_or(0, |(_, source)| source as u32),
                ..blank(RITENTA_ACTION_NOTIFY)
            },
            Action::Wake { target } => Self { target: target as u32, ..blank(RITENTA_ACTION_WAKE) },
            Action::Sleep { delay, source, queue } => Self {
                delay,
                source: source as u32,
                in_line: queue.is_some().into(),
                target: queue.or(last_target).unwrap_or(0) as u32,
                ..blank(RITENTA_ACTION_WAIT)
            },
            Action::Await { timer } => Self { delay: or_none(timer), ..blank(RITENTA_ACTION_AWAIT) },
            Action::Deliver { attempt, idle_timeout } => {
                Self { attempt, timeout: or_none(idle_timeout), ..blank(RITENTA_ACTION_DELIVER) }
            }
            Action::Finish(Conclusion::Succeeded(attempt)) => Self { attempt, ..blank(RITENTA_ACTION_DONE) },
            Action::Finish(Conclusion::GaveUp | Conclusion::Raise) => blank(RITENTA_ACTION_STOP),
            Action::Ask { .. } | Action::Tell { .. } | Action::Hold => return None,
        })
    }
}
