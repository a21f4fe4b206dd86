//! Whole batches with any mix of settings and faults, held to the same promises as in the core's seeded test.
#![no_main]
#![allow(dead_code, reason = "the core's other tests use more of these modules")]

#[path = "../../core/tests/calls/service.rs"]
mod service;
#[path = "../../core/tests/batch/trial.rs"]
mod trial;
#[path = "../../core/tests/batch/world.rs"]
mod world;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Each byte makes one choice. Once they run out, only an outage makes an attempt fail.
    let mut choices = bytes.iter();
    trial::run(&mut |end| choices.next().map_or(0, |byte| u64::from(*byte) % end));
});
