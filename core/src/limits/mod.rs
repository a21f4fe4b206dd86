//! State that all the calls to one service share, and the [admitter](crate::call::Admitter) that asks it.
//! None of it locks: the caller does, around each step. What the crate's root does not export is for drivers, and is outside the
//! compatibility promise.

#[macro_use]
mod stored;

mod admission;
mod bench;
mod breaker;
mod budget;
mod call;
mod cost;
pub mod fleet;
mod hedger;
mod known;
mod limiter;
mod noise;
mod numbered_queue;
mod obstacle;
mod own_loop;
mod pacer;
mod pause;
#[cfg(feature = "json")]
mod queue;
mod rate;
mod release;
mod reported;
mod streak;
mod take;
mod timeline;
mod timing;
mod tuning;
mod window;

pub use crate::classify::http::allowance::{LimitHeaders, LimitReading};
pub use admission::{Admission, Limited, Objects};
pub use bench::Bench;
pub use breaker::{Breaker, BreakerState};
pub use budget::Budget;
pub use call::{Inheritance, LimitedCall};
pub use cost::Cost;
pub use hedger::Hedger;
pub use known::{Limits, Usage};
pub use limiter::{Limiter, QueuePosition};
pub use pacer::Pacer;
#[cfg(feature = "json")]
pub use queue::{QueueKey, WaitQueue};
pub use window::Window;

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
    pub(crate) fn limiter(&mut self) -> fleet::FleetLimiter<'_> {
        fleet::FleetLimiter::from(Limiter {
            budget: self.budget.as_deref_mut(),
            breaker: self.breaker.as_deref_mut(),
            pacer: self.pacer.as_deref_mut(),
            ..Limiter::default()
        })
    }
}
