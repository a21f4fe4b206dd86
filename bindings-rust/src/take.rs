//! One turn at a pacer, outside any call. It is a call whose one attempt does nothing.

use std::convert::Infallible;
use std::fmt;
use std::future::ready;
use std::pin::Pin;
use std::time::Duration;

use ritenta::Policy;
use ritenta::limits::LimitedCall;
use tokio::time::Instant;

use crate::driver::Driver;
use crate::error::Error;
use crate::limits::{Cost, Objects, Pacer};
use crate::{clock, nesting, retry};

impl Pacer {
    /// Takes one turn outside any call, as for a limit on each user. The pacer learns nothing from it. Awaiting it
    /// gives an error at once if there is no turn, and that error's report says when to come back.
    pub fn take(&self) -> Take {
        Take { pacer: self.clone(), cost: Cost::default(), max_wait: Duration::ZERO }
    }
}

/// A turn that has not been asked for. See [`Pacer::take`].
#[derive(Debug)]
#[must_use = "nothing is taken until this is awaited"]
pub struct Take {
    pacer: Pacer,
    cost: Cost,
    max_wait: Duration,
}

impl Take {
    /// Says what the turn uses of the pacer's limits, beside its one request.
    pub const fn cost(mut self, cost: Cost) -> Self {
        self.cost = cost;
        self
    }

    /// Waits this long for the turn.
    pub const fn max_wait(mut self, max_wait: Duration) -> Self {
        self.max_wait = max_wait;
        self
    }

    async fn run(self) -> Result<Turn, Error<Infallible>> {
        let (policy, work) = (Policy::default(), |_| ready(Ok(())));
        let mut options = retry(&policy, work).pacer(&self.pacer).cost(self.cost).options;
        options.only_reads = true;
        let inherited = nesting::take_over(&options.objects).await;
        let mut driver = Driver::new(&policy, options, inherited, Instant::now());
        driver.only_take(clock::micros(self.max_wait)).map_err(Error::of_option)?;
        driver.run(work).await?;
        Ok(Turn { machine: Box::new(driver.machine), pacer: self.pacer.clone() })
    }
}

impl IntoFuture for Take {
    type Output = Result<Turn, Error<Infallible>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

/// A turn that has been taken.
pub struct Turn {
    machine: Box<LimitedCall>,
    pacer: Pacer,
}

impl Turn {
    /// Puts the real cost in the place of the estimate. An amount of 0 for `"requests"` gives the request back.
    pub fn settle(&mut self, cost: Cost) {
        let objects = &mut Objects { pacer: Some(&self.pacer), ..Objects::default() };
        self.machine.settle(objects, 1, &cost.0, clock::now());
        self.pacer.wake_first();
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Turn").finish_non_exhaustive()
    }
}
