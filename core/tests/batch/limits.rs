//! Seeded batches with no pacer, against a rate limit that nobody has stated.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::{Failure, Kind, MILLISECOND, Micros, SECOND};

use super::MINUTE;
use super::seeds::seeds;
use super::world::{Job, run};

/// Gives the requests for each row, in tenths.
fn check(seed: u64) -> u64 {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    // Under a limit of one, every turn can go to a new row, and the rows that were turned away then look like bad ones.
    let (most, span) = (random.random_range(2..60), [SECOND, 10 * SECOND, MINUTE][random.random_range(0..3)]);
    let (is_sliding, names_wait): (bool, bool) = (random.random(), random.random());
    let job = Job {
        rows: random.random_range(50..900),
        concurrency: random.random_range(1..=32),
        latency: random.random_range(50..3000) * MILLISECOND,
        ..Job::default()
    };
    let mut served: Vec<Micros> = Vec::new();
    let ending = run(&job, |_, now| {
        served.retain(|at| at + span > now);
        if served.len() < most {
            served.push(if is_sliding { now } else { now - now % span });
            return None;
        }
        Some(Failure::new(Kind::Throttled).with_retry_after(names_wait.then(|| served[0] + span - now)))
    });
    assert_eq!((ending.given, ending.failed), (job.rows, vec![]), "seed {seed}");
    ending.requests * 10 / job.rows
}

#[test]
fn no_row_is_lost_to_a_limit_and_few_batches_keep_running_into_it() {
    let mut tenths: Vec<u64> = seeds().map(check).collect();
    tenths.sort_unstable();
    let [median, ninth_decile, worst] =
        [50, 90, 100].map(|percent| tenths[(tenths.len() - 1) * percent / 100]);
    println!("tenths of a request for each row: median {median}, ninth decile {ninth_decile}, worst {worst}");
    assert!(tenths.len() < 100 || ninth_decile <= 70, "{ninth_decile}");
}
