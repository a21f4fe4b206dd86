//! One trial with a random mix of every option, of calls and of answers. The fuzz target `call` runs this too.

use ritenta::call::{Finding, Idempotence};
use ritenta::limits::Hedger;
use ritenta::{Breaker, Budget, Failure, Kind, MILLISECOND, Micros, Policy, PolicyOption, SECOND};

use super::promises::{self, Terms};
use super::service::{Paced, Service};
use super::world::{Answer, Ending, Order, play};

/// Gives a number below the one that it is given.
struct Dice<'a>(&'a mut dyn FnMut(u64) -> u64);

impl Dice<'_> {
    fn below(&mut self, end: u64) -> u64 {
        (self.0)(end)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    fn one_in<T>(&mut self, odds: u64, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(odds) == odds - 1).then(|| make(self))
    }

    /// Round times often fall together, which is where mistakes of order show.
    fn time(&mut self) -> Micros {
        (1 + self.below(9)) * self.pick(&[100 * MILLISECOND, SECOND, 10 * MILLISECOND, 10 * SECOND])
    }

    fn breaker(&mut self) -> Breaker {
        Breaker::default().with_threshold(1 + self.below(4)).unwrap().with_cooldown(self.time()).unwrap()
    }

    fn pacer(&mut self) -> Paced {
        let requests = self.one_in(2, |dice| ("requests", 1 + dice.below(5), dice.time()));
        let tokens = self.one_in(2, |dice| ("tokens", 50 + dice.below(200), dice.time()));
        Paced::new(self.one_in(2, |dice| 1 + dice.below(3)), requests.into_iter().chain(tokens).collect())
    }

    fn terms(&mut self) -> Terms {
        Terms {
            max_attempts: 1 + self.below(6),
            deadline: self.one_in(2, Self::time),
            reset_after: self.one_in(6, Self::time),
            reserve: self.one_in(2, |dice| 1 + dice.below(8)),
            hedges_in_100: self.one_in(2, |dice| dice.pick(&[100, 50, 5])),
        }
    }

    fn policy(&mut self, terms: &Terms) -> Policy {
        use PolicyOption::*;
        let mut builder = Policy::builder();
        builder.set(Jitter, self.pick(&["none", "equal", "full"])).unwrap();
        builder.set(WhenRefused, self.pick(&["stop", "wait"])).unwrap();
        let options = [
            (MaxAttempts, Some(terms.max_attempts)),
            (Deadline, terms.deadline),
            (ResetAfter, terms.reset_after),
            (InitialDelay, self.one_in(2, Self::time)),
            (AttemptTimeout, self.one_in(2, Self::time)),
            (MaxRetryAfter, self.one_in(3, Self::time)),
        ];
        for (option, value) in options.into_iter().filter_map(|(option, value)| Some((option, value?))) {
            builder.set(option, value).unwrap();
        }
        if let Some(most) = self.one_in(4, |dice| 1 + dice.below(3)) {
            builder.set_in_class("throttled", MaxAttempts, most).unwrap();
        }
        builder.build().unwrap()
    }

    fn service(&mut self, terms: &Terms) -> Service {
        let mut service = Service::with_targets(self.below(4) as usize);
        service.pacers = vec![self.pacer(), self.pacer()];
        service.pacer = self.one_in(2, |_| 0);
        service.breaker = self.one_in(3, Self::breaker);
        for target in &mut service.targets {
            target.pacer = self.one_in(3, |dice| dice.below(2) as usize);
            target.breaker = self.one_in(3, Self::breaker);
        }
        let budget = Budget::default().with_refill(self.pick(&[SECOND, 600 * SECOND])).unwrap();
        service.budget = terms.reserve.map(|reserve| budget.with_reserve(reserve).unwrap());
        let hedger = Hedger::default().with_delay(self.time()).unwrap();
        service.hedger = terms.hedges_in_100.map(|share| hedger.with_ratio(share * 10_000).unwrap());
        service
    }

    fn order(&mut self) -> Order {
        let at = self.one_in(2, Self::time).unwrap_or(0);
        Order {
            cancel_at: self.one_in(5, |dice| at + dice.time()),
            idempotence: self.pick(&[
                Idempotence::Yes,
                Idempotence::Yes,
                Idempotence::ByKey,
                Idempotence::No,
            ]),
            tokens: self.below(60),
            ..Order::at(at)
        }
    }

    fn answer(&mut self) -> Answer {
        let kind = self.pick(&[Kind::Refused, Kind::Unknown, Kind::Throttled, Kind::Quota, Kind::Permanent]);
        let failure = Failure::new(kind).with_retry_after(self.one_in(3, Self::time));
        let rejected = kind == Kind::Permanent && self.below(2) == 1;
        let failed = Ending::Failed(Finding { rejected, doubt: self.below(9) == 8, ..failure.into() });
        let ending =
            self.pick(&[Ending::Success, Ending::Success, failed, failed, failed, failed, Ending::NotYet]);
        Answer {
            streams_for: self.one_in(6, Self::time).filter(|_| ending != Ending::NotYet),
            settled_tokens: self.one_in(3, |dice| dice.below(60)),
            ..Answer::after(self.one_in(4, |_| 0).unwrap_or_else(|| self.time()), ending)
        }
    }
}

/// Panics if a promise is broken. `below` makes every choice, by giving a number below the one that it is given.
pub fn run(below: &mut dyn FnMut(u64) -> u64) {
    let mut dice = Dice(below);
    let terms = dice.terms();
    let (policy, mut service) = (dice.policy(&terms), dice.service(&terms));
    let orders: Vec<Order> = (0..=dice.below(12)).map(|_| dice.order()).collect();
    let records = play(&policy, &mut service, orders, |_, _| dice.answer());
    promises::check(&terms, &policy, &service, &records);
}
