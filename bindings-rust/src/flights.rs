//! The futures of a call that are under way: an attempt, its hedge, and async hooks. They all run inside the
//! call's own future, so nothing is spawned and they may borrow.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::attempt::Attempt;
use crate::doubts::Doubts;
use crate::event::HookFuture;
use crate::nesting::Scope;

pub(crate) enum Ending<T> {
    Returned(T),
    TimedOut,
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
    scope: Option<Scope>,
}

impl<Fut: Future> Flight<Fut> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Fut::Output> {
        let mut poll = || self.work.as_mut().poll(context);
        match &self.scope {
            Some(scope) => scope.enter(poll),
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
        scope: Option<Scope>,
    ) {
        self.attempts.push(Flight { attempt, work: Box::pin(work), timeout: Timer::at(limit), scope });
    }

    pub(crate) const fn is_flying(&self) -> bool {
        !self.attempts.is_empty()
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

    /// The first attempt to end, whose future is dropped, or `None` if the time comes first.
    pub(crate) async fn first_to_end(
        &mut self,
        time: Option<Instant>,
        doubts: &mut Doubts,
    ) -> Option<(Attempt, Ending<Fut::Output>)>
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
                    Poll::Pending => continue,
                };
                return Poll::Ready(Some((self.attempts.remove(index).attempt, ending)));
            }
            if timer.has_fired(context) { Poll::Ready(None) } else { Poll::Pending }
        })
        .await
    }
}
