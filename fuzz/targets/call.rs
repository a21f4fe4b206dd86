//! Whole calls with any mix of options and answers, held to the same promises as in the core's seeded test.
#![no_main]
#![allow(dead_code, reason = "the core's other tests use more of these modules")]

#[path = "../../core/tests/calls/promises.rs"]
mod promises;
#[path = "../../core/tests/calls/service.rs"]
mod service;
#[path = "../../core/tests/calls/trial.rs"]
mod trial;
#[path = "../../core/tests/calls/world.rs"]
mod world;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Each byte makes one choice. Once they run out every attempt succeeds, so that the calls end.
    let mut choices = bytes.iter();
    trial::run(&mut |end| choices.next().map_or(0, |byte| u64::from(*byte) % end));
});
