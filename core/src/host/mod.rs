//! Options and policies as the TypeScript and Python bindings give them. Nothing here is promised to other crates.

mod request;
pub mod settings;

pub use crate::documents::fields::Dialect;
pub use crate::json::Node;
pub use crate::policy::options::{Row, Shape, row};
pub use request::RequestDigest;

use alloc::vec::Vec;

use crate::{DocumentError, Micros, OptionError, Policy, Run};

/// The most waits that a binding's `schedule` lists when it is not told how many.
pub const SCHEDULE_LIMIT: usize = 1_000;

/// Reads options that a binding wrote out as JSON.
pub fn parse(text: &str) -> Result<Node, DocumentError> {
    Node::document("the options", text, 64 * 1024)
}

/// Reads the description of an error or a reply, which a binding wrote out as JSON.
pub fn description(text: &str) -> Result<Node, DocumentError> {
    Node::document("the description", text, usize::MAX)
}

/// Equal for policies that decide alike. With the operation's name, it identifies a layer of nested runs.
pub fn fingerprint(policy: &Policy) -> u64 {
    policy.fingerprint()
}

/// Starts the run's clock without asking for an attempt.
pub fn start_at(run: &mut Run, now: Micros) {
    run.observe(now);
}

/// The last reading of the clock that the run was given.
pub const fn last_reading(run: &Run) -> Micros {
    run.last_reading
}

/// The waits of [`Policy::schedule`], up to `limit` of them. Without one, a longer schedule than
/// [`SCHEDULE_LIMIT`] is refused, since a list cut short would pass for the whole.
pub fn schedule(policy: &Policy, seed: u64, limit: Option<usize>) -> Result<Vec<Micros>, OptionError> {
    OptionError::unless(limit.is_none_or(|limit| limit <= 1_000_000), "limit", "must be at most 1000000")?;
    let waits: Vec<Micros> = policy.schedule(seed).take(limit.unwrap_or(SCHEDULE_LIMIT + 1)).collect();
    let whole = limit.is_some() || waits.len() <= SCHEDULE_LIMIT;
    OptionError::unless(
        whole,
        "limit",
        "is needed: this policy has more than 1000 waits, so say how many to list",
    )?;
    Ok(waits)
}

/// A policy under the caps of a test or a staging switch. A server's wait past `max_wait` stops the run, since
/// cutting it short would disobey the server.
pub fn capped(policy: &Policy, max_attempts: Option<u32>, max_wait: Option<Micros>) -> Policy {
    let mut capped = *policy;
    let max_wait = max_wait.unwrap_or(Micros::MAX);
    capped.base.max_attempts = capped.base.max_attempts.min(max_attempts.unwrap_or(u32::MAX).max(1));
    capped.max_retry_after = capped.max_retry_after.min(max_wait);
    for schedule in capped.schedules_mut() {
        schedule.max_delay = schedule.max_delay.min(max_wait);
    }
    capped
}

/// The policy for a request whose body can be sent only once. Its failure keeps its kind and its wait.
pub fn one_attempt(policy: &Policy) -> Policy {
    let mut single = *policy;
    single.base.max_attempts = 1;
    single
}

/// A number that is the same for equal names. It is no defence against forgery.
pub fn digest(name: &str, more: &[u8]) -> u64 {
    crate::digest::Digest::NEW.bytes(name.as_bytes()).bytes(more).0
}
