//! What an attempt came to.

use crate::time::Micros;

named_enum! {
    /// What a failure says about the call's effect, and about calling again.
    Kind {
        /// The call certainly had no effect.
        Refused = 1 "refused",
        /// A rate limit refused the call.
        Throttled = 2 "throttled",
        /// The call may have taken effect.
        Unknown = 3 "unknown",
        /// An allowance is spent.
        Quota = 4 "quota",
        /// The same call will fail again.
        Permanent = 5 "permanent",
    }
}

impl Kind {
    /// Whether calling again soon can succeed.
    pub const fn is_transient(self) -> bool {
        !matches!(self, Self::Quota | Self::Permanent)
    }
}

/// A failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure<'a> {
    /// What kind of failure it was.
    pub kind: Kind,
    /// The wait that the server asked for.
    pub retry_after: Option<Micros>,
    /// One of the policy's classes. Without one that the policy has, the kind's name is tried.
    pub class: Option<&'a str>,
}

impl<'a> Failure<'a> {
    /// A failure with no server wait and no class.
    pub const fn new(kind: Kind) -> Self {
        Self { kind, retry_after: None, class: None }
    }

    /// Sets the wait that the server asked for.
    #[must_use]
    pub const fn with_retry_after(self, retry_after: Option<Micros>) -> Self {
        Self { retry_after, ..self }
    }

    /// Sets the class.
    #[must_use]
    pub const fn with_class(self, class: Option<&'a str>) -> Self {
        Self { class, ..self }
    }

    /// The same failure, met after an earlier request of the attempt may have been accepted, as when a
    /// redirect was followed. A refusal then no longer proves that nothing happened.
    #[must_use]
    pub const fn after_redirect(self) -> Self {
        if self.kind.is_transient() { Self { kind: Kind::Unknown, ..self } } else { self }
    }
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome<'a> {
    /// It succeeded.
    Success,
    /// The caller gave up. This may be recorded at any point of a run.
    Cancelled,
    /// It failed.
    Failure(Failure<'a>),
}
