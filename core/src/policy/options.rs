//! The table of policy options. Validation, the TypeScript and Python types, the C constants and the options
//! page all come from it: run `cargo xtask generate` after a change.

named_enum! {
    /// An option of a policy. `docs/options.md` gives each one's values and default.
    PolicyOption {
        /// Calls, the first included.
        MaxAttempts = 1 "maxAttempts",
        /// How the wait grows.
        Backoff = 2 "backoff",
        /// The first wait.
        InitialDelay = 3 "initialDelay",
        /// The growth of exponential backoff.
        Multiplier = 4 "multiplier",
        /// The cap on a wait.
        MaxDelay = 5 "maxDelay",
        /// The waits, written out.
        Delays = 6 "delays",
        /// How waits are spread.
        Jitter = 7 "jitter",
        /// The limit on the whole run.
        Deadline = 8 "deadline",
        /// The limit on one attempt.
        AttemptTimeout = 9 "attemptTimeout",
        /// The longest server wait that is obeyed.
        MaxRetryAfter = 10 "maxRetryAfter",
        /// How long the server remembers an idempotency key.
        KeyLifetime = 11 "keyLifetime",
        /// Named overrides, set through [`PolicyBuilder::set_in_class`](crate::PolicyBuilder::set_in_class).
        Classes = 12 "classes",
        /// What to do when the breaker or the budget refuses.
        WhenRefused = 13 "whenRefused",
        /// How long an attempt must last to count as a healthy session.
        ResetAfter = 14 "resetAfter",
        /// The limit on a silence in a stream.
        IdleTimeout = 15 "idleTimeout",
    }
}

/// The values that an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "host"), allow(unreachable_pub))]
pub enum Shape {
    /// A count, or `"unlimited"`.
    Attempts,
    /// The name of a backoff.
    Backoff,
    /// A number of at least 1.
    Factor,
    /// A duration, zero included.
    Wait,
    /// A duration above zero.
    Limit,
    /// A list of durations.
    Waits,
    /// The name of a jitter, or a range.
    Jitter,
    /// Names, each with the options that a class may override.
    Classes,
    /// `"stop"` or `"wait"`.
    Refusal,
}

impl Shape {
    /// What to say of a value that does not fit.
    pub(crate) const fn fix(self) -> &'static str {
        match self {
            Self::Attempts => {
                "must be a whole number from 1 to 4294967294 (it counts the first call), or \"unlimited\""
            }
            Self::Backoff => "must be \"exponential\", \"linear\" or \"constant\"",
            Self::Factor => "must be a number from 1 to 1000",
            Self::Wait => {
                "must be a duration from zero to 100 years, such as \"250ms\", \"1.5s\" or \"2m30s\""
            }
            Self::Limit => {
                "must be a duration above zero and up to 100 years, such as \"1.5s\"; leave it out for none"
            }
            Self::Waits => "must be a list of 1 to 16 durations, such as [\"30s\", \"2m\"]",
            Self::Jitter => {
                "must be \"none\", \"full\", \"equal\", \"decorrelated\", or a range of up to 100% such as \"+30%\", \
                 \"-25%\", \"+-20%\" or \"+-500ms\""
            }
            Self::Classes => {
                "must hold up to 8 classes, each with a name of 1 to 32 bytes and options of its own"
            }
            Self::Refusal => "must be \"stop\" or \"wait\"",
        }
    }
}

/// One row of the table.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "host"), allow(unreachable_pub, dead_code))]
pub struct Row {
    /// The values that it takes.
    pub shape: Shape,
    /// Whether a class may override it.
    pub in_class: bool,
    /// Its default as a user would write it, or empty for none. A test holds the builder to this.
    pub default: &'static str,
    /// What it means, for the docs and the types.
    pub meaning: &'static str,
}

#[rustfmt::skip]
#[inline(always)] // Lets the linker drop the prose from builds that only validate.
#[cfg_attr(not(feature = "host"), allow(unreachable_pub))]
/// The row of one option.
pub const fn row(option: PolicyOption) -> Row {
    use PolicyOption::*;
    let (shape, in_class, default, meaning) = match option {
        MaxAttempts => (Shape::Attempts, true, "5",
            "Calls, the first included. Only `\"unlimited\"` lifts the limit. The default rises to the largest class limit."),
        Backoff => (Shape::Backoff, true, "exponential",
            "How the wait grows: by `multiplier`, by `initialDelay` each time, or not at all."),
        InitialDelay => (Shape::Wait, true, "500ms",
            "The first wait. Zero stays zero."),
        Multiplier => (Shape::Factor, true, "2",
            "The growth of exponential backoff, kept to six decimal places."),
        MaxDelay => (Shape::Wait, true, "60s",
            "The cap on a wait, jitter included. It never shortens a server's wait. The default rises to 16 times `initialDelay`, and does not apply to `delays`."),
        Delays => (Shape::Waits, true, "",
            "Up to 16 waits, used as written; the last repeats. `maxAttempts` then defaults to one more than their number, and `jitter` to `\"none\"`."),
        Jitter => (Shape::Jitter, true, "equal",
            "How waits are spread, so that clients do not return together."),
        Deadline => (Shape::Limit, false, "",
            "The limit on the whole run, attempts included."),
        AttemptTimeout => (Shape::Limit, false, "",
            "The limit on one attempt, cut to what is left of `deadline`."),
        MaxRetryAfter => (Shape::Wait, false, "120s",
            "The longest server wait that is obeyed, inclusive. A longer one stops the run and is reported."),
        KeyLifetime => (Shape::Limit, false, "",
            "How long the server remembers an idempotency key. No attempt starts after it."),
        Classes => (Shape::Classes, false, "",
            "Up to 8 named overrides of attempts and delays. A failure belongs to the class that its classifier names, else to the one named after its kind."),
        WhenRefused => (Shape::Refusal, false, "stop",
            "What a run does when a breaker or a budget refuses it. With `\"wait\"` it waits for them, within `deadline`, and uses no attempt. That suits batch work."),
        ResetAfter => (Shape::Limit, false, "",
            "An attempt that lasted this long before it failed was a healthy session, so the attempts, the schedule and `deadline` start again. `deadline` then limits only when an attempt may start."),
        IdleTimeout => (Shape::Limit, false, "",
            "The longest silence in a stream after its first content. Without it, `attemptTimeout` applies."),
    };
    Row { shape, in_class, default, meaning }
}

#[cfg(test)]
mod tests {
    use super::{PolicyOption, row};
    use crate::Policy;

    #[test]
    fn each_stated_default_is_the_real_one() {
        for option in PolicyOption::ALL.iter().filter(|option| !row(**option).default.is_empty()) {
            let stated = Policy::builder().set(*option, row(*option).default).unwrap().build().unwrap();
            assert_eq!(stated, Policy::default(), "{}", option.name());
        }
    }
}
