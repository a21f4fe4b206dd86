//! The call machine, in virtual time. `--nocapture` prints the figures of failover and hedging.

mod failover;
mod hedging;
mod lists;
mod promises;
mod service;
mod trial;
mod world;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

#[test]
fn every_promise_holds_with_all_the_options_together() {
    for seed in 0..5_000 {
        let result = std::panic::catch_unwind(|| {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            trial::run(&mut |end| random.random_range(0..end));
        });
        assert!(result.is_ok(), "failed with seed {seed}");
    }
}
