//! What a call is told.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::call::{Choice, Event, Finding, KeyState};
use ritenta::limits::LimitHeaders;
use ritenta::{Failure, Outcome};

use crate::crossing::{Opaque, given, init, open};
use crate::reply::ritenta_reply;
use crate::run::ritenta_outcome;
use crate::status::{RITENTA_ERROR_NUMBER, ritenta_status, status};

/// The attempt succeeded. For a stream that was delivered: it ended well, or its reader left.
pub const RITENTA_EVENT_SUCCEEDED: u32 = 1;
/// The attempt failed, or its stream did after it was delivered.
pub const RITENTA_EVENT_FAILED: u32 = 2;
/// The attempt's timeout passed, or a delivered stream's, and you have aborted it.
pub const RITENTA_EVENT_TIMED_OUT: u32 = 3;
/// The attempt worked, and its result is not yet the one that you are polling for.
pub const RITENTA_EVENT_NOT_YET: u32 = 4;
/// The attempt's stream gave its first content.
pub const RITENTA_EVENT_CONTENT: u32 = 5;
/// The `delay` of a wait or an await is over.
pub const RITENTA_EVENT_SLEPT: u32 = 6;
/// A wait in a pacer's line was cut short by another call's RITENTA_ACTION_WAKE.
pub const RITENTA_EVENT_WOKEN: u32 = 7;
/// The caller gave up. This may come at any point, and gives back all that the call holds.
pub const RITENTA_EVENT_CANCELLED: u32 = 8;
/// The call must not begin, since a later attempt of the call around it may do the same work.
pub const RITENTA_EVENT_WITHHELD: u32 = 9;

/// The rate limits that the headers of a reply report. All zeros stand for none.
#[repr(C)]
pub struct ritenta_allowance {
    opaque: [u64; 16],
}

impl Opaque for ritenta_allowance {
    type Value = LimitHeaders;
    const TAG: [u8; 8] = *b"\xf7R-allow";
}

/// What happened. Start from all zeros, or have ritenta_reply_event or ritenta_scanner_event write it.
#[repr(C)]
pub struct ritenta_event {
    /// One of RITENTA_EVENT_*.
    pub event: u32,
    /// The attempt that it is about. An event about one that is no longer in flight is ignored.
    pub attempt: u32,
    /// Failed: what the error shows, with RITENTA_NONE unless the server asked for a wait. A `kind` of 0 is an
    /// error that shows nothing. That counts as unknown if it is retried, and otherwise not against the service.
    pub failure: ritenta_outcome,
    /// Failed: not 0 if an earlier request of the attempt may have been accepted, as when a redirect was followed.
    pub doubt: u32,
    /// Failed: not 0 if the key, the account or the model is at fault, so that another target may serve the call.
    pub rejected: u32,
    /// Failed: not 0 if the fault is in your own program, and so says nothing about the service.
    pub local: u32,
    /// Failed: not 0 if you do not want it retried. The shared objects still hear what the service did.
    pub declined: u32,
    /// Failed: not 0 if this target cannot serve this request, as when a prompt is too long for it, and another may.
    pub failover: u32,
    /// Failed: not 0 if the service works and this request alone failed, as when a content filter refused it.
    pub blameless: u32,
    /// Failed: not 0 if the service said that it is unavailable, as with a 503.
    pub unavailable: u32,
    /// Failed: not 0 if a receiver says that work has begun for the request's key, and cannot give its outcome.
    pub unsettled: u32,
    /// Failed: not 0 if a receiver has replayed this failure as the stored outcome of the request's key.
    pub settled: u32,
    /// For your messages: the reply's status or 0, and the service's short name for the error or an empty text.
    pub http_status: u32,
    pub code: [c_char; 48],
    pub allowance: ritenta_allowance,
}

impl ritenta_event {
    /// An event that is a failure if there is a finding, and otherwise a success.
    pub(crate) fn of(attempt: u32, finding: Option<Finding>) -> Self {
        let found = finding.unwrap_or_default();
        let mut code = [0; 48];
        let [room @ .., _] = &mut code;
        for (slot, byte) in room.iter_mut().zip(found.code.iter().flat_map(|code| code.text().bytes())) {
            *slot = byte as c_char;
        }
        Self {
            event: if finding.is_some() { RITENTA_EVENT_FAILED } else { RITENTA_EVENT_SUCCEEDED },
            attempt,
            failure: ritenta_outcome::of(found.failure),
            doubt: found.doubt.into(),
            rejected: found.rejected.into(),
            local: found.local.into(),
            declined: 0,
            failover: found.failover.into(),
            blameless: found.blameless.into(),
            unavailable: found.unavailable.into(),
            unsettled: (found.key_state == Some(KeyState::Unsettled)).into(),
            settled: (found.key_state == Some(KeyState::Settled)).into(),
            http_status: 0,
            code,
            allowance: ritenta_allowance { opaque: [0; 16] },
        }
    }

    /// The limits that came with the event, which the machine must hear of first.
    pub(crate) fn reported(&self) -> Option<LimitHeaders> {
        open(Some(&self.allowance)).ok().copied()
    }

    pub(crate) unsafe fn read(&self) -> Result<Event<'_>, ritenta_status> {
        let attempt = self.attempt;
        Ok(match self.event {
            RITENTA_EVENT_SLEPT => Event::Slept,
            RITENTA_EVENT_WOKEN => Event::Woken,
            RITENTA_EVENT_CANCELLED => Event::Cancelled { timed_out: false },
            RITENTA_EVENT_WITHHELD => Event::Withheld,
            // No attempt has this number, so the call would wait for ever for the one that was meant.
            _ if attempt == 0 => return Err(RITENTA_ERROR_NUMBER),
            RITENTA_EVENT_SUCCEEDED => Event::Succeeded { attempt },
            RITENTA_EVENT_FAILED => unsafe { self.read_failure() }?,
            RITENTA_EVENT_TIMED_OUT => Event::TimedOut { attempt },
            RITENTA_EVENT_NOT_YET => Event::NotYet { attempt, choice: Choice::Absent },
            RITENTA_EVENT_CONTENT => Event::Content { attempt },
            _ => return Err(RITENTA_ERROR_NUMBER),
        })
    }

    unsafe fn read_failure(&self) -> Result<Event<'_>, ritenta_status> {
        let failure = match (self.failure.kind != 0).then(|| unsafe { self.failure.read() }).transpose()? {
            None => None,
            Some(Outcome::Failure(failure)) => Some(failure),
            Some(_) => return Err(RITENTA_ERROR_NUMBER),
        };
        let choice = match failure {
            _ if self.declined != 0 => Choice::Stop,
            Some(Failure { kind, retry_after, class: class @ Some(_), .. }) => {
                Choice::Described { kind: Some(kind), retry_after, class, failover: None }
            }
            _ => Choice::Absent,
        };
        let finding = Finding {
            failure: failure.map(|failure| Failure::new(failure.kind).with_retry_after(failure.retry_after)),
            doubt: self.doubt != 0,
            rejected: self.rejected != 0,
            local: self.local != 0,
            failover: self.failover != 0,
            blameless: self.blameless != 0,
            unavailable: self.unavailable != 0,
            key_state: (self.unsettled != 0)
                .then_some(KeyState::Unsettled)
                .or((self.settled != 0).then_some(KeyState::Settled)),
            ..Finding::default()
        };
        Ok(Event::Failed { attempt: self.attempt, finding, choice })
    }
}

/// The outcome for a ritenta_run, from an event that is a success or a failure. An outcome cannot express doubt, so
/// a refusal that is in doubt becomes RITENTA_KIND_UNKNOWN unless the operation is idempotent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_event_outcome(
    event: Option<&ritenta_event>,
    idempotent: u32,
    outcome: Option<&mut MaybeUninit<ritenta_outcome>>,
) -> ritenta_status {
    status(|| {
        let failure = match unsafe { given(event)?.read() }? {
            Event::Succeeded { .. } => None,
            Event::Failed { finding, choice, .. } if finding.doubt && idempotent == 0 => {
                Some(finding.summary(choice).after_redirect())
            }
            Event::Failed { finding, choice, .. } => Some(finding.summary(choice)),
            _ => return Err(RITENTA_ERROR_NUMBER),
        };
        given(outcome)?.write(ritenta_outcome::of(failure));
        Ok(())
    })
}

/// ritenta_reply_outcome for a call: the success or the failure that this reply is, with the limits that it
/// reports. Set `doubt` afterwards if a redirect was followed.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_reply_event(
    reply: Option<&ritenta_reply>,
    attempt: u32,
    unix_now: u64,
    event: Option<&mut MaybeUninit<ritenta_event>>,
) -> ritenta_status {
    ritenta_reply_curl_event(reply, 0, 0, 0, attempt, unix_now, event)
}

/// ritenta_reply_curl_outcome for a call. ritenta_curl.h calls this for you.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_reply_curl_event(
    reply: Option<&ritenta_reply>,
    code: u32,
    request_size: u64,
    redirects: u64,
    attempt: u32,
    unix_now: u64,
    event: Option<&mut MaybeUninit<ritenta_event>>,
) -> ritenta_status {
    status(|| {
        let reply = open(reply)?;
        let finding = reply.curl_finding(code, request_size, redirects, unix_now);
        let event = given(event)?.write(ritenta_event::of(attempt, finding));
        event.http_status = reply.status().into();
        reply.allowance(unix_now).map_or(Ok(()), |allowance| init(Some(&mut event.allowance), allowance))
    })
}
