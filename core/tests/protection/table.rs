//! Each shared object alone and all three together, beside plain retries, against each kind of service.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::{
    Breaker, Budget, Failure, Kind, MILLISECOND, Micros, Outcome, Pacer, Policy, PolicyOption, SECOND,
};

use crate::crowd::{Crowd, Tally};
use crate::failed;
use crate::limits::{Hint, Limit, Scheme};

const LATENCY: Micros = 50 * MILLISECOND;
const PLAIN: usize = 0;
const BUDGET: usize = 1;
const BREAKER: usize = 2;
const PACER: usize = 3;
const ALL: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Service {
    Healthy,
    /// This many attempts in a hundred get a 429 at random, with this wait.
    Noise(u32, Option<Micros>),
    /// One call in this many always gets one.
    Cursed(u64),
    Limited(Limit, u32),
    /// This many attempts in a hundred fail, at 20 calls a second.
    Flaky(u32),
    Outage,
    /// An outage of 3 s, a second into a batch that waits when it is refused.
    Blip,
    /// A spent daily quota, at one call a second for an hour.
    Spent,
}

impl Service {
    /// The calls, the workers, and the time between their starts.
    const fn load(self) -> (u64, usize, Micros) {
        match self {
            Self::Healthy | Self::Noise(..) | Self::Cursed(_) => (10_000, 50, 0),
            Self::Limited(..) | Self::Outage => (1_000, 50, 0),
            Self::Flaky(_) => (10_000, 10_000, SECOND / 20),
            Self::Blip => (2_000, 50, 0),
            Self::Spent => (3_600, 3_600, SECOND),
        }
    }

    fn run(self, objects: usize, seed: u64) -> Tally {
        let has = |object| objects == object || objects == ALL;
        let (calls, workers, stagger) = self.load();
        let mut policy = Policy::builder();
        if matches!(self, Self::Blip) {
            policy.set(PolicyOption::WhenRefused, "wait").unwrap();
        }
        let mut crowd = Crowd {
            policy: policy.build().unwrap(),
            budget: has(BUDGET).then(Budget::default),
            breaker: has(BREAKER).then(Breaker::default),
            pacer: has(PACER).then(Pacer::default),
            seed: seed << 32,
            timer_error: MILLISECOND,
            stagger,
            ..Crowd::default()
        };
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut limiter = if let Self::Limited(limit, _) = self { Some(limit.server()) } else { None };
        crowd.call_each(calls, workers, |now, call| {
            let outcome = match self {
                Self::Noise(share, wait) if random.random_ratio(share, 100) => {
                    Outcome::Failure(Failure::new(Kind::Throttled).with_retry_after(wait))
                }
                Self::Cursed(every) if call % every == 0 => failed(Kind::Throttled),
                Self::Limited(_, share) if random.random_ratio(share, 100) => failed(Kind::Throttled),
                Self::Limited(..) => limiter.as_mut().unwrap()(now),
                Self::Flaky(share) if random.random_ratio(share, 100) => failed(Kind::Unknown),
                Self::Outage => failed(Kind::Refused),
                Self::Blip if (SECOND..4 * SECOND).contains(&now) => failed(Kind::Refused),
                Self::Spent => failed(Kind::Quota),
                _ => Outcome::Success,
            };
            (outcome, LATENCY * random.random_range(90..=110) / 100)
        })
    }

    /// The goals, which hold for the object that they are about and for all three together.
    fn check(self, tallies: &[Tally]) -> bool {
        let (calls, plain) = (self.load().0, &tallies[PLAIN]);
        let both =
            |object: usize, holds: &dyn Fn(&Tally) -> bool| holds(&tallies[object]) && holds(&tallies[ALL]);
        match self {
            Self::Healthy => tallies.iter().all(|tally| tally.successes == calls && tally.sleeps == 0),
            Self::Noise(..) | Self::Cursed(_) => both(PACER, &|tally| {
                tally.time <= 2 * plain.time && tally.successes * 100 >= plain.successes * 99
            }),
            Self::Limited(limit, _) => {
                both(PACER, &|tally| tally.time * 2 <= limit.shortest(calls) * 3 && tally.successes >= 990)
            }
            Self::Flaky(_) => tallies[BREAKER].successes * 10 >= plain.successes * 9,
            // Every worker has a request on its way before the first failure comes back.
            Self::Outage => {
                both(BUDGET, &|tally| tally.requests <= 1_100) && both(BREAKER, &|tally| tally.requests <= 55)
            }
            Self::Blip => [BUDGET, BREAKER].iter().all(|object| {
                both(*object, &|tally| tally.successes == calls && tally.requests * 10 <= calls * 11)
            }),
            Self::Spent => both(PACER, &|tally| tally.requests <= 60),
        }
    }
}

const fn limited(scheme: Scheme, hint: Hint, count: u64, noise: u32) -> Service {
    Service::Limited(Limit { scheme, hint, count, period: SECOND }, noise)
}

const ROWS: &[(&str, Service)] = &[
    ("healthy", Service::Healthy),
    ("1% get a 429 at random", Service::Noise(1, None)),
    ("5% get a 429 at random", Service::Noise(5, None)),
    ("10% get a 429 at random", Service::Noise(10, None)),
    ("30% get a 429 at random", Service::Noise(30, None)),
    ("1 call in 100 always gets a 429", Service::Cursed(100)),
    ("a bucket of 10 a second", limited(Scheme::Bucket, Hint::None, 10, 0)),
    ("the same, and 5% noise", limited(Scheme::Bucket, Hint::None, 10, 5)),
    ("windows of 40 a second, and 10% noise", limited(Scheme::Windows, Hint::WholeSeconds, 40, 10)),
    ("10% of attempts fail", Service::Flaky(10)),
    ("30% of attempts fail", Service::Flaky(30)),
    ("50% of attempts fail", Service::Flaky(50)),
    ("a total outage", Service::Outage),
    ("a 3 s outage, with `whenRefused: \"wait\"`", Service::Blip),
    ("a spent daily quota", Service::Spent),
];

#[test]
fn the_table_in_the_docs_meets_its_goals() {
    let mut table = String::new();
    for (name, service) in ROWS {
        let tallies: Vec<Tally> = (PLAIN..=ALL).map(|objects| service.run(objects, 1)).collect();
        table += &format!("| {name} | {} |", service.load().0);
        for Tally { successes, requests, time, .. } in &tallies {
            table += &format!(" {successes} / {requests} / {:.0} s |", *time as f64 / SECOND as f64);
        }
        table.push('\n');
        assert!(service.check(&tallies), "{table}");
    }
    print!("{table}");
    assert!(
        include_str!("../../../docs/measurements.md").contains(&table),
        "docs/measurements.md has another table"
    );
}

/// The mean and the worst time over some seeds, against `baseline`.
fn slowdowns(service: Service, baseline: impl Fn(u64) -> Micros) -> (f64, f64) {
    let each: Vec<f64> =
        (2..10).map(|seed| service.run(PACER, seed).time as f64 / baseline(seed) as f64).collect();
    (each.iter().sum::<f64>() / each.len() as f64, each.iter().copied().fold(0.0, f64::max))
}

#[test]
fn noise_of_other_shares_and_seeds_costs_little_time() {
    let random = [1, 2, 3, 7, 12, 20, 30].map(|share| Service::Noise(share, None));
    let asking = [1, 5, 20].map(|share| Service::Noise(share, Some(SECOND)));
    let mut lines = String::new();
    for service in random.into_iter().chain(asking).chain([20, 300].map(Service::Cursed)) {
        let (mean, worst) = slowdowns(service, |seed| service.run(PLAIN, seed).time);
        lines += &format!("{service:?}: {mean:.2} times the unpaced time, {worst:.2} at worst\n");
        // Until noise that names a wait is known for noise, each such wait holds every call.
        let names_waits = matches!(service, Service::Noise(_, Some(_)));
        assert!(worst <= if names_waits { 3.0 } else { 2.0 }, "{lines}");
    }
    print!("{lines}");
}

#[test]
fn every_kind_of_limit_is_found_through_noise() {
    let (mut lines, mut holds) = (String::new(), true);
    for scheme in [Scheme::Bucket, Scheme::Spacing, Scheme::Windows] {
        for hint in [Hint::Exact, Hint::WholeSeconds, Hint::None] {
            lines += &format!("{scheme:?} {hint:?}:");
            for (count, period, noise) in [(10, 1, 5), (10, 1, 10), (40, 1, 5), (40, 1, 10), (15, 60, 7)] {
                let limit = Limit { scheme, hint, count, period: period * SECOND };
                let (mean, worst) = slowdowns(Service::Limited(limit, noise), |_| limit.shortest(1_000));
                lines += &format!(" {mean:.2} ({worst:.2})");
                // A fast limit with no burst is the weak case, as it is without noise.
                let is_weak = (scheme, count) == (Scheme::Spacing, 40);
                holds &= mean <= if is_weak { 2.1 } else { 1.5 };
            }
            lines.push('\n');
        }
    }
    print!("{lines}");
    assert!(holds);
}
