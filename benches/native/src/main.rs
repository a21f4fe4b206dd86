//! One jittered decision in Rust and in C, beside backon. A run is five failures: four waits and a stop. Its
//! whole cost, its start and its stop included, is divided by the four waits.

use std::hint::black_box;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use ritenta::{Failure, Kind, Outcome, Policy, Run, Step};

const RUNS: u64 = 100_000;
const WAITS: u64 = 4;
const ROUNDS: usize = 51;

/// Gives the sum of the waits of this many runs.
type Decide = fn(u64) -> u64;

unsafe extern "C" {
    safe fn decide_in_c(runs: u64) -> u64;
}

fn decide_in_rust(runs: u64) -> u64 {
    let (policy, mut total) = (Policy::default(), 0);
    for seed in 0..runs {
        let (policy, mut run) = (black_box(&policy), Run::new(seed));
        loop {
            black_box(run.next(policy, total));
            let outcome = black_box(Outcome::Failure(Failure::new(Kind::Refused)));
            let Ok(Step::Wait { delay, .. }) = run.record(policy, outcome, total) else { break };
            total += delay;
        }
    }
    total
}

fn decide_in_backon(runs: u64) -> u64 {
    let builder =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(4).with_jitter();
    let waits = (0..runs).flat_map(|seed| black_box(&builder).with_jitter_seed(seed).build());
    waits.map(|wait| u64::from(black_box(wait).subsec_nanos())).sum()
}

fn main() {
    assert_eq!(decide_in_rust(RUNS), decide_in_c(RUNS), "Rust and C must decide alike");
    let contenders: [(&str, Decide); 3] = [
        ("backon", decide_in_backon),
        ("Ritenta, Rust", decide_in_rust),
        ("Ritenta, C (shared library)", |runs| decide_in_c(runs)),
    ];
    let mut times = contenders.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, decide), times) in contenders.iter().zip(&mut times) {
            let start = Instant::now();
            black_box(decide(black_box(RUNS)));
            times.push(start.elapsed());
        }
    }
    let medians = times.map(|mut times| {
        times.sort();
        times[ROUNDS / 2].as_nanos() as f64 / (RUNS * WAITS) as f64
    });
    println!("| One jittered decision | ns | Speed against backon |\n|---|---:|---:|");
    for ((name, _), median) in contenders.iter().zip(medians) {
        println!("| {name} | {median:.1} | {:.2} |", medians[0] / median);
    }
}
