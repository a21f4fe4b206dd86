//! One jittered decision in Rust and in C, beside backon. A run is five failures: four waits and a stop. Its
//! whole cost, its start and its stop included, is divided by the four waits.

use std::hint::black_box;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use ritenta::{Failure, Kind, Outcome, Policy, Run, Step};

use crate::{Contender, race};

const RUNS: u64 = 100_000;
const WAITS: u64 = 4;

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

pub fn print() {
    assert_eq!(decide_in_rust(RUNS), decide_in_c(RUNS), "Rust and C must decide alike");
    let contenders: [Contender<'_>; 3] = [
        ("backon", &decide_in_backon),
        ("Ritenta, Rust", &decide_in_rust),
        ("Ritenta, C (shared library)", &|runs| decide_in_c(runs)),
    ];
    race("One jittered decision", RUNS, WAITS, &contenders);
}
