//! The loop that drives the core's call machine: it carries out each action, and reports what came of it.

use std::future::pending;

use ritenta::call::{Action, Choice, Conclusion, Event, Inside, Moment, Repeat, Unlimited};
use ritenta::limits::LimitedCall;
use ritenta::{Micros, OptionError, Policy, WaitSource};
use tokio::time::{Instant, sleep_until};

use crate::attempt::{Attempt, Note};
use crate::doubts::Counted;
use crate::error::{Error, Report};
use crate::flights::{Ending, Flights, News};
use crate::limits::Waiter;
use crate::nesting::{Holder, Inheritance};
use crate::retry::Options;
use crate::verdict::Verdict;
use crate::{clock, event};

pub(crate) struct Driver<'a, T, E, Fut> {
    policy: &'a Policy,
    options: Options<'a, T, E>,
    pub(crate) machine: LimitedCall,
    /// When the machine last heard of an event. Its waits count from then, so a slow hook does not add to them.
    heard_at: Instant,
    flights: Flights<'a, Fut>,
    waiter: Option<Waiter>,
    last_error: Option<E>,
    /// The target of that error, and the errors that other targets gave before it.
    last_target: Option<usize>,
    earlier_errors: Vec<(Option<usize>, E)>,
    timed_out: bool,
    is_over: bool,
}

impl<'a, T, E: 'static, Fut: Future<Output = Result<T, E>>> Driver<'a, T, E, Fut> {
    /// Takes over from a first attempt that was made without the machine, if there was one.
    pub(crate) fn after(mut self, first_error: Option<E>) -> Self {
        if let Some(error) = first_error {
            while !matches!(self.poll(), Action::Await { .. } | Action::Finish(_)) {}
            self.judge(&Attempt::FIRST, Ending::Returned(Err(error)));
        }
        self
    }

    pub(crate) fn only_take(&mut self, max_wait: Micros) -> Result<(), OptionError> {
        self.machine.only_take(&mut self.options.objects, max_wait)
    }

    pub(crate) async fn run(&mut self, mut work: impl FnMut(Attempt) -> Fut) -> Result<T, Error<E>> {
        let (mut result, mut counted) = (None, Counted::default());
        let conclusion = loop {
            let action = self.poll();
            counted.set(self.shown_outside(action));
            match action {
                Action::Start { attempt, target, timeout, is_new_work } => {
                    if is_new_work {
                        self.options.doubts.begin_new_work();
                    }
                    let objects = &self.options.objects;
                    let attempt = Attempt::new(attempt, timeout, target, objects);
                    let holder = Holder::new(&attempt, objects, self.options.cost);
                    let limit = timeout.map(|timeout| clock::after(self.heard_at, timeout));
                    self.flights.start(attempt.clone(), work(attempt), limit, holder);
                }
                Action::Abort { attempt } => self.flights.abort(attempt),
                Action::Notify { moment, wait } => {
                    if moment == Moment::GiveUp {
                        self.recall_error();
                    }
                    self.notify(moment, wait);
                    // No sleep follows on the way to another target, so the hook's time is counted here.
                    if matches!((moment, wait), (Moment::Retry, Some((0, _)))) {
                        self.flights.finish_hooks().await;
                        self.heard_at = Instant::now();
                    }
                }
                Action::Wake { target } => self.wake(target),
                Action::Sleep { delay, queue, .. } => self.sleep(delay, queue).await,
                Action::Await { timer } => {
                    let timer = timer.map(|timer| clock::after(self.heard_at, timer));
                    match self.flights.next_news(timer, &mut self.options.doubts).await {
                        News::Ended(attempt, ending) => result = self.judge(&attempt, ending),
                        News::Noted(attempt) => self.pass_on_notes(&attempt),
                        News::TimeIsUp => self.handle(Event::Slept),
                    }
                }
                Action::Finish(conclusion) => break conclusion,
                Action::Ask { .. } | Action::Tell { .. } | Action::Deliver { .. } | Action::Hold => {
                    unreachable!("this driver has no fleets, streams or batches")
                }
            }
        };
        self.is_over = true;
        self.flights.finish_hooks().await;
        match (conclusion, result) {
            (Conclusion::Succeeded(_), Some(result)) => Ok(result),
            _ => Err(Error::new(
                self.report(),
                self.machine.call.status().to_string(),
                self.last_error.take(),
                self.timed_out,
            )),
        }
    }

    /// What a call around this one must know of it. This driver never sees a key, so it has no proof that another
    /// outer attempt would send the same one.
    fn shown_outside(&self, action: Action) -> Inside {
        let status = self.machine.call.status();
        let had_no_effect =
            action == Action::Finish(Conclusion::GaveUp) && !status.report.may_have_taken_effect;
        Inside {
            has_effect: !self.options.only_reads && !had_no_effect,
            forbids_repeat: status.repeat != Repeat::Safe,
            has_doubtful_key: false,
        }
    }

    /// Tells the machine how an attempt ended, and gives its result if that is a success.
    fn judge(&mut self, ended: &Attempt, ending: Ending<Result<T, E>>) -> Option<T> {
        let attempt = ended.number();
        self.pass_on_notes(ended);
        self.timed_out = matches!(ending, Ending::TimedOut);
        match ending {
            Ending::TimedOut => self.fail(Event::TimedOut { attempt }),
            Ending::Returned(Ok(result)) => {
                self.last_error = None;
                if self.options.until.as_mut().is_none_or(|until| until(&result)) {
                    self.handle(Event::Succeeded { attempt });
                    return Some(result);
                }
                self.fail(Event::NotYet { attempt, choice: Choice::Absent });
            }
            Ending::Returned(Err(error)) => {
                let verdict = self.options.on.as_mut().map_or_else(Verdict::default, |on| on(&error));
                let finding = verdict.finding(&error);
                self.fail(Event::Failed { attempt, finding, choice: verdict.choice() });
                self.keep_error(error);
            }
        }
        None
    }

    fn keep_error(&mut self, error: E) {
        let target = self.machine.call.status().target;
        self.earlier_errors.retain(|(other, _)| *other != target);
        if let Some(earlier) = self.last_error.replace(error).filter(|_| self.last_target != target) {
            self.earlier_errors.push((self.last_target, earlier));
        }
        self.last_target = target;
    }

    /// A call that a backup could not serve ends with the error of a more preferred target.
    fn recall_error(&mut self) {
        let target = self.machine.call.status().target;
        if let Some(index) = self.earlier_errors.iter().position(|(other, _)| *other == target) {
            self.last_error = Some(self.earlier_errors.swap_remove(index).1);
        }
    }

    /// Only a failure makes it worth a system call to find a seed.
    fn fail(&mut self, event: Event<'_>) {
        let seed = self.options.seed.get_or_insert_with(|| getrandom::u64().unwrap_or_else(|_| clock::now()));
        self.machine.call.set_seed(*seed);
        self.handle(event);
    }

    async fn sleep(&mut self, delay: Micros, queue: Option<usize>) {
        if let Some(pacer) = queue.and_then(|target| self.options.objects.pacer_of(target))
            && self.waiter.is_none()
        {
            self.waiter = Some(pacer.join(self.options.objects.queue_key));
        }
        let waiter = &self.waiter;
        let woken = async { if let Some(waiter) = waiter { waiter.woken().await } else { pending().await } };
        let end = clock::after(self.heard_at, delay);
        self.flights.finish_hooks().await;
        let event = tokio::select! {
            biased;
            () = woken => Event::Woken,
            () = sleep_until(end) => Event::Slept,
        };
        self.handle(event);
    }

    fn notify(&mut self, moment: Moment, wait: Option<(Micros, WaitSource)>) {
        let report = self.report();
        let error = self.last_error.as_ref().filter(|_| !self.timed_out);
        let event = event::Event::new(&report, error, wait);
        #[cfg(feature = "tracing")]
        event.trace(moment, self.options.name);
        self.flights.add_hook(self.options.hooks.call(moment, &event));
    }

    fn report(&self) -> Report {
        let status = self.machine.call.status();
        Report::new(&status, status.target.and_then(|target| self.options.objects.name_of(target)))
    }
}

impl<'a, T, E, Fut> Driver<'a, T, E, Fut> {
    pub(crate) fn new(
        policy: &'a Policy,
        mut options: Options<'a, T, E>,
        inherited: Option<Inheritance>,
        heard_at: Instant,
    ) -> Self {
        options.objects.take_number(options.priority.unwrap_or(0));
        if let Some(Inheritance { queue_key, cost, is_first }) = inherited {
            options.objects.queue_key =
                options.objects.queue_key.inside(queue_key, options.priority.is_some());
            options.cost.0 = options.cost.0.inside(&cost.0, is_first);
        }
        let mut machine = LimitedCall::new(0, clock::reading(heard_at));
        machine.call.set_idempotence(options.idempotence);
        machine.admission.priority = options.objects.queue_key.priority.0;
        machine.admission.cost = options.cost.0;
        let flights = Flights::new();
        Self {
            policy,
            options,
            machine,
            heard_at,
            flights,
            waiter: None,
            last_error: None,
            last_target: None,
            earlier_errors: Vec::new(),
            timed_out: false,
            is_over: false,
        }
    }

    fn poll(&mut self) -> Action {
        let (objects, now) = (&mut self.options.objects, clock::reading(self.heard_at));
        if objects.is_empty() {
            self.machine.call.poll(self.policy, &mut Unlimited, now)
        } else {
            self.machine.poll(self.policy, objects, now)
        }
    }

    fn handle(&mut self, event: Event<'_>) {
        self.heard_at = Instant::now();
        if self.options.is_accepted.is_some_and(|is_accepted| is_accepted()) {
            self.machine.call.note_accepted();
        }
        self.machine.call.set_inside(self.options.doubts.inside(), None);
        let (objects, now) = (&mut self.options.objects, clock::reading(self.heard_at));
        if objects.is_empty() {
            self.machine.call.handle(self.policy, &mut Unlimited, event, now);
        } else {
            self.machine.handle(self.policy, objects, event, now);
        }
    }

    fn pass_on_notes(&mut self, attempt: &Attempt) {
        let (number, objects) = (attempt.number(), &mut self.options.objects);
        for note in attempt.take_notes() {
            match note {
                Note::Settled(cost) => self.machine.settle(objects, number, &cost.0, clock::now()),
                Note::Reported(headers) => self.machine.report_limits(objects, number, headers, clock::now()),
                Note::HandBack(role) => _ = self.machine.hand_back(objects, number, role, clock::now()),
            }
        }
    }

    fn wake(&mut self, target: usize) {
        if let Some(pacer) = self.options.objects.pacer_of(target) {
            self.waiter.take_if(|waiter| waiter.waits_for(pacer));
            pacer.wake_first();
        }
    }
}

/// A call that is dropped, or that panics, gives back its token, its probe and its places.
impl<T, E, Fut> Drop for Driver<'_, T, E, Fut> {
    fn drop(&mut self) {
        if self.is_over {
            return;
        }
        for attempt in self.flights.abort_all() {
            self.pass_on_notes(&attempt);
        }
        self.handle(Event::Cancelled { timed_out: false });
        loop {
            match self.poll() {
                Action::Wake { target } => self.wake(target),
                Action::Finish(_) => break,
                _ => {}
            }
        }
    }
}
