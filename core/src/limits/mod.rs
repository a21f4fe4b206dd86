//! State that all the calls to one service share. None of it locks: the caller does, around each call.

mod bench;
mod breaker;
mod budget;
mod cost;
pub mod fleet;
mod gauge;
mod guards;
mod hedger;
mod hold;
mod known;
mod line;
mod noise;
mod pacer;
mod rate;
mod streak;
mod timeline;
mod window;

pub use bench::Bench;
pub use breaker::{Breaker, BreakerState};
pub use budget::Budget;
pub use cost::Cost;
#[cfg(feature = "json")]
pub(crate) use cost::{REQUESTS, TOKENS};
pub use gauge::{Allowance, Level};
pub use guards::Guards;
pub(crate) use guards::{Holds, News, Protection, Refusal, Request, Token};
pub use hedger::Hedger;
pub use known::Limits;
pub use pacer::Pacer;
pub(crate) use pacer::{Place, Receipt};

/// The shared objects that a run uses, lent for one call. All their runs must read the same clock.
///
/// ```
/// use ritenta::{Budget, Policy, Run, Shared, Step};
///
/// let mut budget = Budget::default();
/// let mut shared = Shared::default();
/// shared.budget = Some(&mut budget);
/// let step = Run::new(7).next_with(&Policy::default(), &mut shared, 0);
/// assert!(matches!(step, Step::Attempt { number: 1, .. }));
/// ```
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Shared<'a> {
    /// Holds retries to a share of successes.
    pub budget: Option<&'a mut Budget>,
    /// Stops calls during an outage.
    pub breaker: Option<&'a mut Breaker>,
    /// Spaces calls under a rate limit.
    pub pacer: Option<&'a mut Pacer>,
}

impl Shared<'_> {
    pub(crate) fn guards(&mut self) -> Guards<'_> {
        Guards {
            budget: self.budget.as_deref_mut(),
            breaker: self.breaker.as_deref_mut(),
            pacer: self.pacer.as_deref_mut(),
            ..Guards::default()
        }
    }
}
