//! Laying changed options over a policy.

use super::builder::{PolicyBuilder, check_together};
use super::{Policy, PolicyOption};

impl PolicyBuilder {
    /// These options, and those that `policy` was given, unless they are `named` here or would contradict these.
    pub(crate) fn over(mut self, policy: &Policy, named: impl Fn(PolicyOption) -> bool) -> Self {
        for option in PolicyOption::ALL.iter().copied().filter(|option| !named(*option)) {
            let mut merged = self;
            merged.copy(option, policy);
            if check_together(&merged.0.base).is_ok() {
                self = merged;
            }
        }
        self
    }

    fn copy(&mut self, option: PolicyOption, from: &Policy) {
        let to = &mut self.0;
        if option != PolicyOption::Classes && !from.base.has(option) {
            return;
        }
        to.base.given |= from.base.given & (1 << option as u32);
        match option {
            PolicyOption::MaxAttempts => to.base.max_attempts = from.base.max_attempts,
            PolicyOption::Backoff => to.base.backoff = from.base.backoff,
            PolicyOption::InitialDelay => to.base.initial_delay = from.base.initial_delay,
            PolicyOption::Multiplier => to.base.multiplier = from.base.multiplier,
            PolicyOption::MaxDelay => to.base.max_delay = from.base.max_delay,
            PolicyOption::Delays => {
                (to.base.delays, to.base.delay_count) = (from.base.delays, from.base.delay_count)
            }
            PolicyOption::Jitter => to.base.jitter = from.base.jitter,
            PolicyOption::Deadline => to.deadline = from.deadline,
            PolicyOption::AttemptTimeout => to.attempt_timeout = from.attempt_timeout,
            PolicyOption::MaxRetryAfter => to.max_retry_after = from.max_retry_after,
            PolicyOption::KeyLifetime => to.key_lifetime = from.key_lifetime,
            PolicyOption::Classes => (to.classes, to.class_count) = (from.classes, from.class_count),
            PolicyOption::WhenRefused => to.waits_when_refused = from.waits_when_refused,
            PolicyOption::ResetAfter => to.reset_after = from.reset_after,
            PolicyOption::IdleTimeout => to.idle_timeout = from.idle_timeout,
        }
    }
}
