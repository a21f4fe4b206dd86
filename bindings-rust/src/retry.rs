//! `retry`, and the options of one call.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use ritenta::Policy;
use ritenta::call::{Idempotence, Inside};
use tokio::time::Instant;

use crate::attempt::Attempt;
use crate::doubts::{Counted, Doubts};
use crate::driver::Driver;
use crate::error::Error;
use crate::event::{Event, Hooks};
use crate::limits::{Breaker, Budget, Cost, Hedger, Objects, Pacer, Targets};
use crate::nesting;
use crate::verdict::Verdict;

/// Calls `work` until it succeeds or the policy stops it. Set options on the result, then await it.
///
/// An attempt that passes its timeout, or loses to its hedge, is dropped. Dropping the call cancels it, and gives
/// back all that it holds of the shared objects.
pub fn retry<T, E, Work, Fut>(policy: &Policy, work: Work) -> Retry<'_, T, E, Work>
where
    Work: FnMut(Attempt) -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    let options = Options {
        objects: Objects::default(),
        hooks: Hooks::NONE,
        on: None,
        until: None,
        idempotence: Idempotence::Yes,
        doubts: Doubts::new(false),
        cost: Cost::default(),
        priority: None,
        only_reads: false,
        is_accepted: None,
        seed: None,
        #[cfg(feature = "tracing")]
        name: None,
    };
    Retry { policy, work, options }
}

/// A call that has not started. See [`retry`].
#[must_use = "nothing is called until this is awaited"]
pub struct Retry<'a, T, E, Work> {
    policy: &'a Policy,
    work: Work,
    pub(crate) options: Options<'a, T, E>,
}

type Judge<'a, Subject, Answer> = Box<dyn FnMut(&Subject) -> Answer + Send + 'a>;

pub(crate) struct Options<'a, T, E> {
    pub(crate) objects: Objects<'a>,
    pub(crate) hooks: Hooks<'a, E>,
    pub(crate) on: Option<Judge<'a, E, Verdict>>,
    pub(crate) until: Option<Judge<'a, T, bool>>,
    pub(crate) idempotence: Idempotence,
    pub(crate) doubts: Doubts,
    pub(crate) cost: Cost,
    pub(crate) priority: Option<i32>,
    /// For a request: whether it changes nothing, and whether it has been redirected to a GET.
    pub(crate) only_reads: bool,
    pub(crate) is_accepted: Option<&'a (dyn Fn() -> bool + Sync)>,
    pub(crate) seed: Option<u64>,
    #[cfg(feature = "tracing")]
    pub(crate) name: Option<&'a str>,
}

impl<'a, T, E, Work> Retry<'a, T, E, Work> {
    /// Says which errors to retry, with a `bool`, a [`Kind`](crate::Kind) or a [`Verdict`]. Without it, every
    /// error is retried but those that are known to be futile.
    pub fn on<V: Into<Verdict>>(mut self, mut on: impl FnMut(&E) -> V + Send + 'a) -> Self {
        self.options.on = Some(Box::new(move |error| on(error).into()));
        self
    }

    /// Asks again until a result passes this check. That is polling, which shared objects do not count as failure.
    pub fn until(mut self, until: impl FnMut(&T) -> bool + Send + 'a) -> Self {
        self.options.until = Some(Box::new(until));
        self
    }

    /// With `false`, work that may have taken effect is never repeated or hedged. With `true`, it is repeated even if
    /// a call inside it must not be.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.options.idempotence = Idempotence::of_function(Some(idempotent), false);
        self.options.doubts = Doubts::new(idempotent);
        self
    }

    /// Says that the work is safe to repeat only because it sends an idempotency key. It then stays on a target
    /// that may have carried it out. If it stops in doubt, so does a call around it, whose next attempt might make
    /// another key. Give that call `idempotent(true)` if the key stays the same.
    pub fn idempotent_by_key(mut self) -> Self {
        self.options.idempotence = Idempotence::ByKey;
        self
    }

    /// Pays for each retry from this budget.
    pub fn budget(mut self, budget: &'a Budget) -> Self {
        self.options.objects.budget = Some(budget);
        self
    }

    /// Asks this breaker before each attempt.
    pub fn breaker(mut self, breaker: &'a Breaker) -> Self {
        self.options.objects.breaker = Some(breaker);
        self
    }

    /// Waits for this pacer before each attempt. A call that has a second pacer, or a target with its own, is refused.
    /// For a further limit, use [`Pacer::take`].
    pub fn pacer(mut self, pacer: &'a Pacer) -> Self {
        self.options.objects.has_second_pacer |= self.options.objects.pacer.replace(pacer).is_some();
        self
    }

    /// Says what each attempt costs under the pacer's limits.
    pub fn cost(mut self, cost: Cost) -> Self {
        self.options.cost = cost;
        self
    }

    /// A call of higher priority goes first in a pacer's queue. The default is 0.
    pub const fn priority(mut self, priority: i32) -> Self {
        self.options.priority = Some(priority);
        self
    }

    /// Sends each attempt to the first of these targets that can take it.
    pub fn targets(mut self, targets: &'a Targets) -> Self {
        self.options.objects.targets = Some(targets);
        self
    }

    /// Starts a second attempt beside one that this hedger finds slow.
    pub fn hedger(mut self, hedger: &'a Hedger) -> Self {
        self.options.objects.hedger = Some(hedger);
        self
    }

    /// Fixes the jitter, for a test.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// Names the call in its `tracing` events.
    #[cfg(feature = "tracing")]
    pub fn name(mut self, name: &'a str) -> Self {
        self.options.name = Some(name);
        self
    }

    /// Calls this before each retry, in place of any earlier hook for retries.
    pub fn on_retry(mut self, hook: impl FnMut(&Event<'_, E>) + Send + 'a) -> Self {
        self.options.hooks.on_retry = Some(Hooks::plain(hook));
        self
    }

    /// [`on_retry`](Self::on_retry) for a hook that gives a future. That runs beside the wait, which lasts until
    /// both are over.
    pub fn on_retry_async<Hook>(mut self, mut hook: impl FnMut(&Event<'_, E>) -> Hook + Send + 'a) -> Self
    where
        Hook: Future<Output = ()> + Send + 'a,
    {
        self.options.hooks.on_retry = Some(Box::new(move |event| Some(Box::pin(hook(event)))));
        self
    }

    /// Calls this when a shared object makes the call wait. It is told once, however often the call looks again.
    pub fn on_wait(mut self, hook: impl FnMut(&Event<'_, E>) + Send + 'a) -> Self {
        self.options.hooks.on_wait = Some(Hooks::plain(hook));
        self
    }

    /// Calls this when the call stops without a result. A call that is dropped does not call it.
    pub fn on_give_up(mut self, hook: impl FnMut(&Event<'_, E>) + Send + 'a) -> Self {
        self.options.hooks.on_give_up = Some(Hooks::plain(hook));
        self
    }

    /// Calls this when an attempt succeeds.
    pub fn on_success(mut self, hook: impl FnMut(&Event<'_, E>) + Send + 'a) -> Self {
        self.options.hooks.on_success = Some(Hooks::plain(hook));
        self
    }

    /// The call as a plain future. Use it for work that is not `Send`, or where a `Future` is needed.
    ///
    /// # Errors
    /// If the call stops without a result.
    pub async fn run<Fut>(self) -> Result<T, Error<E>>
    where
        Work: FnMut(Attempt) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: 'static,
    {
        let Self { policy, mut work, mut options } = self;
        options.objects.check().map_err(Error::of_option)?;
        let began = Instant::now();
        let is_plain = options.objects.is_empty()
            && options.until.is_none()
            && options.hooks.on_success.is_none()
            && options.idempotence != Idempotence::No;
        // Where nothing has a say before it, the call machine is told of a first attempt only if that fails.
        let first_error = if is_plain && policy.first_timeout().is_none() {
            let (mut first, mut counted) = (pin!(work(Attempt::FIRST)), Counted::default());
            counted.set(Inside {
                has_effect: !options.only_reads,
                forbids_repeat: options.idempotence == Idempotence::ByKey,
                has_doubtful_key: false,
            });
            match poll_fn(|context| options.doubts.watch(|| first.as_mut().poll(context))).await {
                Ok(result) => return Ok(result),
                Err(error) => {
                    counted.set(Inside::default());
                    Some(error)
                }
            }
        } else {
            None
        };
        let inherited = nesting::take_over(&options.objects).await;
        // On the heap, the machine does not make the future of every call large.
        let mut driver = Box::new(Driver::new(policy, options, inherited, began).after(first_error));
        Box::pin(driver.run(work)).await
    }
}

impl<'a, T, E, Work, Fut> IntoFuture for Retry<'a, T, E, Work>
where
    T: Send + 'a,
    E: Send + 'static,
    Work: FnMut(Attempt) -> Fut + Send + 'a,
    Fut: Future<Output = Result<T, E>> + Send + 'a,
{
    type Output = Result<T, Error<E>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
