//! A batch with any mix of settings and faults. The seeded test and the fuzzer make its choices.

use std::collections::BTreeSet;

use ritenta::call::Idempotence;
use ritenta::{Failure, Kind, Policy, PolicyOption, SECOND};

use super::world::{self, Job};

/// Panics unless the batch ends, and repeats nothing that it must not. `below` picks a number under the one it is given.
pub fn run(below: &mut dyn FnMut(u64) -> u64) {
    let attempts = ["1", "2", "5"][below(3) as usize];
    let job = Job {
        rows: below(250),
        concurrency: 1 + below(20),
        policy: Policy::builder().set(PolicyOption::MaxAttempts, attempts).unwrap().build().unwrap(),
        idempotence: [Idempotence::Yes, Idempotence::No][below(2) as usize],
        failed_before: (0..[0, 0, 0, 0, 250][below(5) as usize]).collect(),
        ..Job::default()
    };
    let start = below(60) * SECOND;
    let outage = start..start + below(240) * 20 * SECOND;
    let (noise, kinds) = (below(50), 1 + below(Kind::ALL.len() as u64));
    let mut may_have_effect = BTreeSet::new();
    let ending = world::run(&job, |row, now| {
        assert!(!may_have_effect.contains(&row), "row {row} is repeated");
        let fails = outage.contains(&now) || below(100) + noise >= 100;
        let kind = fails.then(|| Kind::ALL[below(kinds) as usize]);
        if kind.is_none_or(|kind| kind == Kind::Unknown && job.idempotence == Idempotence::No) {
            may_have_effect.insert(row);
        }
        Some(Failure::new(kind?).with_retry_after((below(10) == 9).then(|| below(250) * SECOND)))
    });
    assert!(ending.has_stopped || ending.given == job.rows, "a row has no result");
}
