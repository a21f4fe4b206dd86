//! Seeded batches that mix bad rows, an outage and noise, with an oracle that knows which rows are good.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::Micros;
use ritenta::call::Finding;

use super::MINUTE;
use super::seeds::seeds;
use super::service::{Paced, Service};
use super::world::{Ending, Job, play};

/// The default `maxAttempts`.
const ATTEMPTS: u64 = 5;
/// Even a bad row that outages and pauses excuse gets no more requests than this.
const MOST_REQUESTS: u64 = 10 * ATTEMPTS;

#[derive(Debug)]
struct Scene {
    rows: u64,
    concurrency: u64,
    latency: Micros,
    bad: BTreeSet<u64>,
    bad_status: u16,
    bad_latency: Micros,
    outage: Range<Micros>,
    outage_status: u16,
    /// The percentage of the good rows' requests that fail at random.
    noise: u64,
    per_minute: Option<u64>,
    targets: usize,
    /// How many rows an earlier run has been through.
    checkpoint: u64,
}

impl Scene {
    fn draw(random: &mut Xoshiro256PlusPlus) -> Self {
        let mut scale = |low: f64, high: f64| random.random_range(low.ln()..=high.ln()).exp().round() as u64;
        let (rows, concurrency, latency) = (scale(10., 5e3), scale(1., 32.), scale(1e5, 5e6));
        let count = scale(1., 30.).min(rows / 3);
        let start = random.random_range(0..rows - count);
        let bad = match random.random_range(0..4) {
            0 => BTreeSet::new(),
            1 => (0..count).map(|_| random.random_range(0..rows)).collect(),
            2 => (start..start + count).collect(),
            _ => (rows - count..rows).collect(),
        };
        let begins = random.random_range(0..rows * latency / concurrency);
        let lasts = if random.random_bool(0.7) { random.random_range(0..=10 * MINUTE) } else { 0 };
        Self {
            rows,
            concurrency,
            latency,
            bad,
            bad_status: [500, 503, 429, 403][random.random_range(0..4)],
            bad_latency: if random.random() { latency / 10 } else { latency * 3 },
            outage: begins..begins + lasts,
            outage_status: [500, 503, 429, 521][random.random_range(0..4)],
            noise: if random.random_bool(0.4) { random.random_range(0..=30) } else { 0 },
            per_minute: random.random_bool(0.25).then(|| random.random_range(60..=6_000)),
            targets: if random.random_bool(0.25) { 2 } else { 0 },
            checkpoint: if random.random_bool(0.25) { random.random_range(0..=rows) } else { 0 },
        }
    }

    fn job(&self) -> Job {
        let mut objects = Service::with_targets(self.targets);
        objects.pacers.extend(self.per_minute.map(|most| Paced::new(None, vec![("requests", most, MINUTE)])));
        objects.pacer = self.per_minute.map(|_| 0);
        let (failed_before, finished) = (0..self.checkpoint).partition(|row| self.bad.contains(row));
        Job {
            rows: self.rows,
            concurrency: self.concurrency,
            objects,
            finished,
            failed_before,
            ..Job::default()
        }
    }

    /// The time of the requests that the policy allows with no outage, on a batch whose slots are never idle.
    fn work(&self) -> Micros {
        let good = (self.checkpoint..self.rows).filter(|row| !self.bad.contains(row)).count() as u64;
        let of_good = good * 100 / (100 - self.noise);
        let of_bad = self.bad.len() as u64 * if self.bad_status == 403 { 1 } else { ATTEMPTS };
        let in_slots = (of_good * self.latency + of_bad * self.bad_latency) / self.concurrency;
        in_slots.max(self.per_minute.map_or(0, |most| (of_good + of_bad) * MINUTE / most))
    }
}

/// What the server saw of one row.
#[derive(Default)]
struct History {
    requests: u64,
    noisy: u64,
    is_served: bool,
}

fn finding(status: u16) -> Option<Finding> {
    ritenta::Reply::new(status).finding(0)
}

/// Gives the ending, each row's history, and when the last untried row was sent.
fn serve(scene: &Scene, random: &mut Xoshiro256PlusPlus) -> (Ending, BTreeMap<u64, History>, Micros) {
    let (mut histories, mut last_untried) = (BTreeMap::<u64, History>::new(), 0);
    let ending = play(&scene.job(), |row, now| {
        let history = histories.entry(row).or_default();
        assert!(
            !history.is_served && (row >= scene.checkpoint || scene.bad.contains(&row)),
            "{row} is repeated"
        );
        last_untried = if history.requests == 0 { now } else { last_untried };
        history.requests += 1;
        if scene.outage.contains(&now) {
            (scene.latency / 10, finding(scene.outage_status))
        } else if scene.bad.contains(&row) {
            (scene.bad_latency, finding(scene.bad_status))
        } else if random.random_range(0..100) < scene.noise {
            history.noisy += 1;
            (scene.latency / 10, finding([500, 503][random.random_range(0..2)]))
        } else {
            history.is_served = true;
            (scene.latency * random.random_range(50..=150) / 100, None)
        }
    });
    (ending, histories, last_untried)
}

/// The seeds that missed each goal.
#[derive(Debug, Default)]
struct Tally {
    /// A row that noise had failed before another's success was blamed for an outage that began in the last seconds.
    lost_noisy_rows: Vec<u64>,
    slow: Vec<u64>,
    /// A pacer takes each 429 with no wait for a sign of a lower limit, and slows down.
    slowed_by_pacer: Vec<u64>,
}

fn check(seed: u64, tally: &mut Tally) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let scene = Scene::draw(&mut random);
    let (ending, histories, last_untried) = serve(&scene, &mut random);
    assert_eq!((ending.has_stopped, ending.given), (false, scene.rows), "seed {seed}: {scene:?}");
    assert!(scene.bad.iter().all(|row| ending.failed.contains(row)), "seed {seed}");
    assert!(histories.values().all(|history| history.requests <= MOST_REQUESTS), "seed {seed}: {scene:?}");
    for (row, report) in &ending.reports {
        let requests = histories.get(row).map_or(0, |history| history.requests);
        assert_eq!(u64::from(report.attempts), requests, "seed {seed}");
        assert_ne!(report.reason, Some(ritenta::Reason::Cancelled), "seed {seed}");
    }

    let ends_in_time = scene.outage.end <= last_untried + 2 * MINUTE;
    let mut lost: Vec<_> =
        ending.failed.iter().filter(|row| ends_in_time && !scene.bad.contains(row)).collect();
    lost.retain(|row| histories.get(row).is_none_or(|history| history.noisy < ATTEMPTS));
    let met_no_noise = lost.iter().filter(|row| histories.get(row).is_none_or(|history| history.noisy == 0));
    let last_four = if scene.outage_status == 500 { 4 } else { 0 };
    assert!(met_no_noise.count() <= last_four, "seed {seed} lost {lost:?}: {scene:?}");
    if lost.len() > last_four {
        tally.lost_noisy_rows.push(seed);
    }
    if ending.took > scene.work() + (scene.outage.end - scene.outage.start) + 5 * MINUTE {
        let slows_pacer =
            scene.per_minute.is_some() && [scene.bad_status, scene.outage_status].contains(&429);
        if slows_pacer { &mut tally.slowed_by_pacer } else { &mut tally.slow }.push(seed);
    }
}

#[test]
fn bad_rows_are_listed_and_good_rows_outlast_an_outage() {
    let (seeds, mut tally) = (seeds(), Tally::default());
    seeds.clone().for_each(|seed| check(seed, &mut tally));
    let Tally { lost_noisy_rows, slow, slowed_by_pacer } = &tally;
    println!(
        "lost: {}, slow: {}, slowed by the pacer: {}",
        lost_noisy_rows.len(),
        slow.len(),
        slowed_by_pacer.len()
    );
    let share = |percent: usize| 1 + seeds.clone().count() * percent / 100;
    assert!(
        lost_noisy_rows.len() <= share(1) / 2 && slow.len() <= share(3) && slowed_by_pacer.len() <= share(5),
        "{tally:?}"
    );
}

#[test]
fn bad_rows_that_keep_benching_their_targets_are_listed_in_the_end() {
    for seed in [7963, 9923, 3843] {
        check(seed, &mut Tally::default());
    }
}

#[test]
fn a_row_that_always_gets_a_429_is_listed_though_the_rows_behind_it_fill_the_batch() {
    for seed in [4814, 5936, 1805] {
        check(seed, &mut Tally::default());
    }
}
