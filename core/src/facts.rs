//! The three facts about a failure: what the service did, whether an effect is possible, and what the caller
//! wants done.
//!
//! A [`Finding`] is what an error or a reply shows, and a [`Choice`] is what the caller's `on` said of it.
//! [`Finding::judge`] turns the two into [`Facts`]. Shared objects hear only the first fact, the stop reason
//! `unsafe` rests only on the second, and the choice can change only the third. A [`Kind`] is the one-word
//! summary that reports and classes use.

use crate::outcome::{Failure, Kind};
use crate::text::ShortText;
use crate::time::{FOREVER, Micros};

named_enum! {
    /// What the service did with an attempt. This is all that a shared object hears.
    ServiceResponse {
        /// It served the call.
        Served = 1 "served",
        /// It began a stream, which may still fail.
        Began = 2 "began",
        /// It is working, and found fault with the request.
        Declined = 3 "declined",
        /// It is working, and will not serve this key, account or model.
        Rejected = 4 "rejected",
        /// It could not be reached, broke, or did not answer.
        Down = 5 "down",
        /// Its rate limit refused the call.
        Throttled = 6 "throttled",
        /// Its quota is spent.
        Spent = 7 "spent",
        /// The attempt says nothing about it, as when it was cancelled or met a bug in the caller's code.
        Nothing = 8 "nothing",
    }
}

/// An error that is no failure of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// A framework is unwinding the stack. It ends the run, and `on` is not asked.
    ControlFlow,
    /// Something aborted the call. It ends the run unless `on` asks for a retry.
    Abort,
}

/// The service's or the system's short name for an error, such as `API_KEY_INVALID`. It is never a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(ShortText<{ Code::LONGEST }>);

impl Code {
    const LONGEST: usize = 47;

    /// `None` unless the text is one short word, which is safe to log.
    pub fn of(text: &[u8]) -> Option<Self> {
        let is_word = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte));
        (is_word && (1..=Self::LONGEST).contains(&text.len())).then(|| Self(ShortText::of(text)))
    }

    /// The name itself.
    pub fn text(&self) -> &str {
        self.0.text().unwrap_or("")
    }
}

/// What a receiver says of the work that it did for a request's idempotency key, whoever began that work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// The work has begun, and the receiver cannot give its outcome.
    Unsettled,
    /// This failure is the stored outcome of the work.
    Settled,
}

/// What an error or a failed reply shows, before the caller has a say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Finding {
    /// `None` if nothing was recognised.
    pub failure: Option<Failure<'static>>,
    /// An earlier request of the attempt may have been accepted, as when a redirect was followed.
    pub doubt: bool,
    /// The key, the account or the model is at fault, so another target may serve the same request.
    pub rejected: bool,
    /// The failure arose in the caller's own process, and says nothing about the service.
    pub local: bool,
    /// This target cannot serve this request, as when a prompt is too long for it, and another may.
    pub failover: bool,
    /// The service works, and what failed is this request alone: it was filtered, or its reply did not parse.
    /// With a temporary failure, it marks a model's own slip.
    pub blameless: bool,
    /// The service said that it is unavailable, as with a 503, so the request is not what failed.
    pub unavailable: bool,
    /// The request that failed only reads, as a poll does. Any effect of the attempt was another request's.
    pub only_reads: bool,
    /// Set if the error is no failure at all.
    pub interruption: Option<Interruption>,
    /// Set if a receiver has answered for the request's key.
    pub key_state: Option<KeyState>,
    /// The error's own name.
    pub code: Option<Code>,
}

/// What the caller's `on` said of a failure.
#[derive(Clone, Copy, Debug)]
pub enum Choice<'a> {
    /// There is no `on`: retry all but what is known to be futile.
    Absent,
    /// Retry only what is known to be temporary.
    Transient,
    /// Retry it.
    Retry,
    /// Do not retry it. A spent quota or a rejected key still moves on to another target.
    Stop,
    /// Do not retry it anywhere.
    Forbid,
    /// It gave a failure of its own. A kind or a wait that it left out comes from the error.
    Described {
        /// The failure's kind.
        kind: Option<Kind>,
        /// The server's wait.
        retry_after: Option<Micros>,
        /// The failure's class.
        class: Option<&'a str>,
        /// Whether this target cannot serve this request.
        failover: Option<bool>,
    },
}

/// What the caller wants after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RetryIntent {
    Retry,
    /// The call worked, and its result is not yet the wanted one.
    Poll,
    /// Only another target is worth trying.
    Elsewhere,
    /// It is not worth another try. If a backup gave it, that says nothing of the other targets.
    Stop,
    /// No target may be asked again.
    Forbid,
}

/// A judged failure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts<'a> {
    pub(crate) response: ServiceResponse,
    /// The request itself may have caused the failure, as with a 500 and unlike a refused connection.
    pub(crate) may_be_own_fault: bool,
    pub(crate) effect_possible: bool,
    pub(crate) key_state: Option<KeyState>,
    pub(crate) intent: RetryIntent,
    /// It is a model's own slip, which is asked for again only once.
    pub(crate) is_slip: bool,
    /// The summary, with the server's wait and the class.
    pub(crate) failure: Failure<'a>,
}

impl<'a> Facts<'a> {
    /// A result that `until` turned down, so the service works. Asking again is what the caller wants, even of an
    /// operation that is not idempotent, unless it describes a failure that says otherwise.
    pub(crate) fn of_result(choice: Choice<'a>) -> Self {
        let not_yet = Finding::from(Failure::new(Kind::Refused));
        let failure = not_yet.summary(choice);
        let intent = match choice {
            Choice::Described { failover: Some(true), .. } => RetryIntent::Elsewhere,
            Choice::Described { kind: Some(_), .. } => {
                return not_yet.judge(choice, true).unwrap_or(Self::from(failure));
            }
            _ => RetryIntent::Poll,
        };
        Self { response: ServiceResponse::Served, effect_possible: false, intent, ..Self::from(failure) }
    }

    /// An attempt that ran out of time.
    pub(crate) const TIMED_OUT: Self = Self {
        response: ServiceResponse::Down,
        may_be_own_fault: true,
        effect_possible: true,
        key_state: None,
        intent: RetryIntent::Retry,
        is_slip: false,
        failure: Failure::new(Kind::Unknown),
    };
}

/// A caller who records a failure states all three facts in its kind.
impl<'a> From<Failure<'a>> for Facts<'a> {
    #[inline]
    fn from(failure: Failure<'a>) -> Self {
        Self {
            response: response_of(failure.kind),
            may_be_own_fault: failure.kind != Kind::Refused,
            effect_possible: failure.kind == Kind::Unknown,
            key_state: None,
            intent: if failure.kind.is_transient() { RetryIntent::Retry } else { RetryIntent::Stop },
            is_slip: false,
            failure: failure.with_retry_after(failure.retry_after.map(|wait| wait.min(FOREVER))),
        }
    }
}

const fn response_of(kind: Kind) -> ServiceResponse {
    match kind {
        Kind::Refused | Kind::Unknown => ServiceResponse::Down,
        Kind::Throttled => ServiceResponse::Throttled,
        Kind::Quota => ServiceResponse::Spent,
        Kind::Permanent => ServiceResponse::Declined,
    }
}

impl From<Failure<'static>> for Finding {
    fn from(failure: Failure<'static>) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

impl Finding {
    /// The service works, and its model wrote something that nobody can read.
    pub fn slip() -> Self {
        Self { blameless: true, ..Failure::new(Kind::Unknown).into() }
    }

    /// Whether the failure is known to be temporary.
    pub fn is_transient(&self) -> bool {
        self.interruption.is_none() && self.failure.is_some_and(|failure| failure.kind.is_transient())
    }

    /// The failure as `classifyError` gives it, which assumes that the call is not idempotent.
    pub fn classification(&self) -> Option<Failure<'static>> {
        self.failure.map(|failure| if self.doubt { failure.after_redirect() } else { failure })
    }

    /// Whether the failure is a mistake in the caller's own program, which may have struck at any point of it.
    pub(crate) fn is_bug(&self) -> bool {
        self.local && self.failure.is_some_and(|failure| failure.kind == Kind::Permanent)
    }

    fn proves_no_effect(&self) -> bool {
        !self.is_bug() && self.failure.is_some_and(|failure| failure.kind != Kind::Unknown)
    }

    /// Whether a driver should put the failure to the caller's `on`.
    pub fn wants_choice(&self) -> bool {
        self.interruption != Some(Interruption::ControlFlow)
    }

    /// `None` if the error ends the run as cancelled.
    pub(crate) fn judge<'a>(&self, choice: Choice<'a>, idempotent: bool) -> Option<Facts<'a>> {
        if self.only_reads && !idempotent {
            return Self { doubt: true, only_reads: false, ..*self }.judge(choice, idempotent);
        }
        let insists = matches!(choice, Choice::Retry | Choice::Described { .. });
        if self.interruption.is_some() && !(insists && self.wants_choice()) {
            return None;
        }
        let found = self.failure.map(|failure| failure.kind);
        let mut facts = Facts::from(self.summary(choice));
        let stated = matches!(choice, Choice::Described { kind: Some(kind), .. } if kind != Kind::Permanent);
        let failover = match choice {
            Choice::Described { failover: Some(failover), .. } => failover,
            // A caller who asks for a retry of its own accord wants one on any target.
            _ => self.failover && !insists,
        };
        if failover {
            facts.response = ServiceResponse::Declined;
        } else if !stated {
            facts.response = match found {
                _ if self.local || self.interruption.is_some() => ServiceResponse::Nothing,
                _ if self.blameless || self.failover => ServiceResponse::Declined,
                _ if self.rejected => ServiceResponse::Rejected,
                Some(kind) => response_of(kind),
                // An error that nobody knows counts against the service only if the caller retries it.
                None if facts.intent == RetryIntent::Retry => ServiceResponse::Down,
                None => ServiceResponse::Nothing,
            };
        }
        let is_movable = matches!(facts.response, ServiceResponse::Spent | ServiceResponse::Rejected);
        let is_filtered = self.blameless && found == Some(Kind::Permanent);
        facts.intent = match facts.intent {
            _ if matches!(choice, Choice::Forbid) => RetryIntent::Forbid,
            _ if failover => RetryIntent::Elsewhere,
            RetryIntent::Stop if is_movable => RetryIntent::Elsewhere,
            RetryIntent::Stop if is_filtered => RetryIntent::Forbid,
            intent => intent,
        };
        // A choice not to retry cannot prove that a call had no effect, unless it states the failure's kind.
        let is_vouched_for = matches!(choice, Choice::Described { kind: Some(_), .. });
        facts.effect_possible |= self.doubt || !(is_vouched_for || self.proves_no_effect());
        facts.key_state = self.key_state;
        facts.is_slip = self.blameless && found == Some(Kind::Unknown) && !insists;
        facts.may_be_own_fault &= !self.unavailable;
        if self.doubt && !idempotent {
            facts.failure = facts.failure.after_redirect();
        }
        Some(facts)
    }

    /// The kind, wait and class that a report shows. A choice to retry cannot prove that a call had no effect.
    pub fn summary<'a>(&self, choice: Choice<'a>) -> Failure<'a> {
        let found = self.failure.map(|failure| failure.kind);
        let wait = self.failure.and_then(|failure| failure.retry_after);
        let retried = match found {
            Some(Kind::Quota) => Kind::Throttled,
            Some(Kind::Permanent) | None => Kind::Unknown,
            Some(kind) => kind,
        };
        let (kind, wait, class) = match choice {
            Choice::Absent => (found.unwrap_or(Kind::Unknown), wait, None),
            Choice::Transient => (found.unwrap_or(Kind::Permanent), wait, None),
            Choice::Retry => (retried, wait, None),
            Choice::Stop | Choice::Forbid => {
                (found.filter(|kind| !kind.is_transient()).unwrap_or(Kind::Permanent), wait, None)
            }
            Choice::Described { kind: None, retry_after, class, failover: Some(true) } => {
                (found.unwrap_or(Kind::Permanent), retry_after.or(wait), class)
            }
            Choice::Described { kind, retry_after, class, .. } => {
                (kind.unwrap_or(retried), retry_after.or(wait), class)
            }
        };
        Failure::new(kind).with_retry_after(wait).with_class(class)
    }
}
