//! State that all the calls to one service share. None of it locks: the caller does, around each call.

mod breaker;
mod budget;
mod line;
mod pacer;
mod rate;
mod timeline;

pub use breaker::{Breaker, BreakerState};
pub use budget::Budget;
pub use pacer::Pacer;
pub(crate) use pacer::Turn;

use crate::outcome::{Failure, Kind};
use crate::time::Micros;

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

/// What a run has taken from the shared objects.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holds {
    /// A budget token, paid for a retry that has not started.
    token: bool,
    /// The breaker's pass for the attempt under way.
    pass: Option<u32>,
    place: pacer::Place,
}

impl Holds {
    pub(crate) const NONE: Self = Self { token: false, pass: None, place: pacer::Place::Outside };
}

/// What a run asks of the shared objects. The provided methods are for a run that has none, whose code then
/// has no trace of them.
pub(crate) trait Protection {
    /// How long the breaker will refuse calls, if it does now.
    fn breaker_refuses(&mut self, _now: Micros) -> Option<Micros> {
        None
    }

    /// Passes the pacer, or says how long to wait for it.
    fn take_turn(&mut self, _: &mut Holds, _now: Micros) -> Option<Turn> {
        None
    }

    fn begin_attempt(&mut self, _: &mut Holds, _now: Micros) {}

    fn end_attempt(&mut self, _: &mut Holds, _: Option<Failure<'_>>, _now: Micros) {}

    /// Pays for a retry, or says when the budget could.
    fn charge(&mut self, _: &mut Holds, _: Kind, _now: Micros) -> Result<(), Micros> {
        Ok(())
    }

    fn give_back(&mut self, _: &mut Holds) {}
}

impl Protection for () {}

impl Protection for Shared<'_> {
    #[inline]
    fn breaker_refuses(&mut self, now: Micros) -> Option<Micros> {
        self.breaker.as_mut()?.refuses(now)
    }

    #[inline]
    fn take_turn(&mut self, holds: &mut Holds, now: Micros) -> Option<Turn> {
        self.pacer.as_mut()?.take_turn(&mut holds.place, now)
    }

    #[inline]
    fn begin_attempt(&mut self, holds: &mut Holds, now: Micros) {
        holds.token = false;
        holds.pass = self.breaker.as_mut().map(|breaker| breaker.admit(now));
    }

    #[inline]
    fn end_attempt(&mut self, holds: &mut Holds, failure: Option<Failure<'_>>, now: Micros) {
        if let (Some(budget), None) = (&mut self.budget, failure) {
            budget.deposit();
        }
        if let (Some(breaker), Some(pass)) = (&mut self.breaker, holds.pass.take()) {
            breaker.record(pass, failure.map(|failure| failure.kind), now);
        }
        if let Some(pacer) = &mut self.pacer {
            pacer.record(&mut holds.place, failure, now);
        }
    }

    /// A throttled retry that a pacer spaces is free: it adds no load, and the burst that teaches the pacer its
    /// limit would otherwise empty the budget.
    #[inline]
    fn charge(&mut self, holds: &mut Holds, kind: Kind, now: Micros) -> Result<(), Micros> {
        let paced = kind == Kind::Throttled && self.pacer.is_some();
        if let Some(budget) = self.budget.as_mut().filter(|_| !paced) {
            budget.withdraw(now)?;
            holds.token = true;
        }
        Ok(())
    }

    fn give_back(&mut self, holds: &mut Holds) {
        let held = core::mem::replace(holds, Holds::NONE);
        if let (Some(budget), true) = (&mut self.budget, held.token) {
            budget.refund();
        }
        if let (Some(breaker), Some(pass)) = (&mut self.breaker, held.pass) {
            breaker.abandon(pass);
        }
        if let Some(pacer) = &mut self.pacer {
            pacer.leave(held.place);
        }
    }
}
