//! The same seeded calls run twice, one after another: on the core's objects, and each in a new process of a fleet.
//! Every request must go to the same target at the same time, and every call must end in the same way. A fleet's
//! learner knows only roughly when the attempts started, and a small difference in a rate changes all that follows. So
//! where it learns one, the requests and the time of all the seeds together must agree within a tenth.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ritenta::call::Finding;
use ritenta::limits::{Bench, Cost, LimitHeaders, LimitReading, Limits};
use ritenta::{Breaker, Budget, Failure, Kind, MILLISECOND, Micros, Pacer, Policy, SECOND};

use crate::process::Process;
use crate::store::Store;
use crate::world::{Arrival, Reply, Request, World};

type Random = Xoshiro256PlusPlus;

fn pick<T: Copy>(random: &mut Random, items: &[T]) -> T {
    *items.choose(random).unwrap()
}

fn tokens(amount: u64) -> Cost {
    Cost::default().with("tokens", amount).unwrap()
}

/// A service whose mood changes now and then. Each mood has its own share and kinds of failures.
fn moody(seed: u64, kinds: &'static [Kind], reports_limits: bool) -> impl FnMut(Request) -> Reply {
    let mut random = Random::seed_from_u64(seed);
    let (mut share, mut kind, mut wait) = (0.0, kinds[0], None);
    move |_| {
        if random.random_bool(0.04) {
            (share, kind) = (pick(&mut random, &[0.0, 0.0, 0.1, 0.4, 1.0]), pick(&mut random, kinds));
            wait =
                pick(&mut random, &[None, None, Some(137 * MILLISECOND), Some(SECOND), Some(200 * SECOND)]);
        }
        let failure = Failure::new(kind).with_retry_after(wait);
        let rejected = kind == Kind::Permanent && random.random_bool(0.5);
        let mut level = |limit: u64| {
            let (remaining, reset) = (random.random_range(0..=limit / 2), random.random_range(1..3 * SECOND));
            reports_limits.then_some(LimitReading {
                limit,
                remaining,
                reset,
                refills: seed.is_multiple_of(2),
            })
        };
        let headers = LimitHeaders { requests: level(20), tokens: level(5000) };
        Reply {
            finding: random.random_bool(share).then_some(Finding { rejected, ..failure.into() }),
            takes: random.random_range(MILLISECOND..80 * MILLISECOND),
            real_cost: random.random_bool(0.3).then(|| tokens(random.random_range(0..600))),
            headers,
        }
    }
}

fn compare(kinds: &'static [Kind], reports_limits: bool, objects: impl Fn(&mut Random) -> Process) {
    let mut store = Store::start();
    let (mut eventful, mut totals) = (0, Vec::new());
    for seed in 0..12 {
        let mut random = Random::seed_from_u64(seed);
        let when_refused = pick(&mut random, &["stop", "wait"]);
        let policy =
            format!(r#"{{"initialDelay": "30ms", "deadline": "90s", "whenRefused": "{when_refused}"}}"#);
        let (policy, objects) = (Policy::from_json(&policy).unwrap(), objects(&mut random));
        let arrivals: Vec<Arrival> = (0..200)
            .map(|_| {
                let longest: Micros = pick(&mut random, &[1, 1, 1, 1, 100, 100, 20_000]) * MILLISECOND;
                Arrival::After(random.random_range(1..=longest), tokens(random.random_range(0..500)))
            })
            .collect();
        let mut run = |processes| {
            store.empty();
            World::new(policy, processes, &mut store).run(&arrivals, moody(seed, kinds, reports_limits))
        };
        // A new process does not know that the other targets are benched, and so draws its backoff at another step.
        let count = if objects.benches.is_empty() { arrivals.len() } else { 1 };
        let learns = objects.pacer.is_some() && kinds.contains(&Kind::Throttled);
        let (fleet, core) = (run(objects.fleet_of(count)), run(vec![objects]));
        if learns {
            totals.push([core.requests.len() as u64, fleet.requests.len() as u64, core.time, fleet.time]);
        } else {
            assert_eq!(
                (&core.requests, &core.endings, core.time),
                (&fleet.requests, &fleet.endings, fleet.time),
                "seed {seed}"
            );
        }
        eventful += u32::from(run(vec![Process::default()]).requests != core.requests);
    }
    let sum = |column: usize| totals.iter().map(|row| row[column]).sum::<u64>();
    for (core, fleet) in [(sum(0), sum(1)), (sum(2), sum(3))] {
        assert!(core.abs_diff(fleet) * 10 <= core, "requests and times, alone and in a fleet: {totals:?}");
    }
    assert!(eventful > 6, "the objects changed only {eventful} histories, so little was compared");
}

const OUTAGES: &[Kind] = &[Kind::Refused, Kind::Unknown, Kind::Permanent];
const EVERY_KIND: &[Kind] = &[Kind::Throttled, Kind::Throttled, Kind::Refused, Kind::Quota, Kind::Permanent];

fn budget(random: &mut Random) -> Option<Budget> {
    let budget = Budget::default().with_reserve(random.random_range(1..12)).unwrap();
    budget.with_ratio(pick(random, &[0, 100_000, 500_000])).ok()
}

fn breaker(random: &mut Random) -> Option<Breaker> {
    let breaker = Breaker::default().with_cooldown(pick(random, &[1, 5, 30]) * SECOND).unwrap();
    Some(pick(random, &[breaker, breaker, breaker.with_threshold(3).unwrap()]))
}

fn stated(random: &mut Random) -> Option<(Pacer, Limits)> {
    let mut limits = Limits::default();
    limits.add("requests", random.random_range(1..60), pick(random, &[1, 10]) * SECOND).unwrap();
    limits.add("tokens", random.random_range(480..20_000), pick(random, &[2, 60]) * SECOND).unwrap();
    Some((Pacer::default(), limits))
}

fn benches() -> Vec<Bench> {
    ["flash", "lite", "other"].map(Bench::new).into()
}

#[test]
fn a_budget() {
    compare(OUTAGES, false, |random| Process { budget: budget(random), ..Process::default() });
}

#[test]
fn a_breaker() {
    compare(OUTAGES, false, |random| Process { breaker: breaker(random), ..Process::default() });
}

#[test]
fn targets() {
    compare(EVERY_KIND, false, |_| Process { benches: benches(), ..Process::default() });
}

#[test]
fn stated_limits() {
    compare(OUTAGES, false, |random| Process { pacer: stated(random), ..Process::default() });
}

#[test]
fn limits_that_replies_report() {
    compare(OUTAGES, true, |_| Process { pacer: Some(Default::default()), ..Process::default() });
}

#[test]
fn a_pacer_that_learns() {
    compare(EVERY_KIND, false, |_| Process { pacer: Some(Default::default()), ..Process::default() });
}

#[test]
fn all_of_them_together() {
    compare(EVERY_KIND, false, |random| Process {
        budget: budget(random),
        breaker: breaker(random),
        pacer: stated(random),
        benches: if random.random_bool(0.5) { benches() } else { Vec::new() },
        ..Process::default()
    });
}
