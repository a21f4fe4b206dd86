//! The futures of a call that are under way: an attempt, its hedge, and async hooks. They all run inside the
//! call's own future, so nothing is spawned and they may borrow.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::attempt::Attempt;
use crate::doubts::Doubts;
use crate::event::HookFuture;
use crate::nesting::Holder;

pub(crate) enum Ending<T> {
    Returned(T),
    TimedOut,
}

/// What ends a wait for the attempts in flight.
pub(crate) enum News<T> {
    /// The attempt's future has been dropped.
    Ended(Attempt, Ending<T>),
    /// The attempt has left notes, and goes on.
    Noted(Attempt),
    TimeIsUp,
}

/// A timer that may be absent, and then never fires.
struct Timer(Option<Pin<Box<Sleep>>>);

impl Timer {
    fn at(time: Option<Instant>) -> Self {
        Self(time.map(|time| Box::pin(sleep_until(time))))
    }

    fn has_fired(&mut self, context: &mut Context<'_>) -> bool {
        self.0.as_mut().is_some_and(|sleep| sleep.as_mut().poll(context).is_ready())
    }
}

struct Flight<Fut> {
    attempt: Attempt,
    work: Pin<Box<Fut>>,
    timeout: Timer,
    holder: Option<Arc<Holder>>,
}

impl<Fut: Future> Flight<Fut> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Fut::Output> {
        let mut poll = || self.work.as_mut().poll(context);
        match &self.holder {
            Some(holder) => holder.enter(poll),
            None => poll(),
        }
    }
}

pub(crate) struct Flights<'a, Fut> {
    attempts: Vec<Flight<Fut>>,
    hooks: Vec<HookFuture<'a>>,
}

impl<'a, Fut> Flights<'a, Fut> {
    pub(crate) const fn new() -> Self {
        Self { attempts: Vec::new(), hooks: Vec::new() }
    }

    pub(crate) fn start(
        &mut self,
        attempt: Attempt,
        work: Fut,
        limit: Option<Instant>,
        holder: Option<Arc<Holder>>,
    ) {
        self.attempts.push(Flight { attempt, work: Box::pin(work), timeout: Timer::at(limit), holder });
    }

    pub(crate) fn abort(&mut self, number: u32) {
        self.attempts.retain(|flight| flight.attempt.number() != number);
    }

    pub(crate) fn abort_all(&mut self) -> Vec<Attempt> {
        self.attempts.drain(..).map(|flight| flight.attempt).collect()
    }

    pub(crate) fn add_hook(&mut self, hook: Option<HookFuture<'a>>) {
        self.hooks.extend(hook);
    }

    pub(crate) async fn finish_hooks(&mut self) {
        while let Some(hook) = self.hooks.pop() {
            hook.await;
        }
    }

    pub(crate) async fn next_news(&mut self, time: Option<Instant>, doubts: &mut Doubts) -> News<Fut::Output>
    where
        Fut: Future,
    {
        let mut timer = Timer::at(time);
        poll_fn(|context| {
            self.hooks.retain_mut(|hook| hook.as_mut().poll(context).is_pending());
            for (index, flight) in self.attempts.iter_mut().enumerate() {
                let ending = match doubts.watch(|| flight.poll(context)) {
                    Poll::Ready(output) => Ending::Returned(output),
                    Poll::Pending if flight.timeout.has_fired(context) => Ending::TimedOut,
                    Poll::Pending if flight.attempt.has_notes() => {
                        return Poll::Ready(News::Noted(flight.attempt.clone()));
                    }
                    Poll::Pending => continue,
                };
                return Poll::Ready(News::Ended(self.attempts.remove(index).attempt, ending));
            }
            if timer.has_fired(context) { Poll::Ready(News::TimeIsUp) } else { Poll::Pending }
        })
        .await
    }
}
