//! Policies, runs, replies and records, through the public API.

mod documents;
mod idempotency;
mod limits;
mod planning;
mod properties;
mod random;
mod vectors;

use ritenta::{Failure, Kind, Micros, Outcome, Policy, Run, Step};

const REFUSED: Failure<'static> = Failure::new(Kind::Refused);

fn policy(document: &str) -> Policy {
    Policy::from_json(document).unwrap()
}

/// Makes the next attempt and fails it, both at this time.
fn fail(run: &mut Run, policy: &Policy, failure: Failure<'_>, now: Micros) -> Step {
    assert!(matches!(run.next(policy, now), Step::Attempt { .. }));
    run.record(policy, Outcome::Failure(failure), now).unwrap()
}

/// Fails every attempt at once, on a clock that starts at zero, and gives the waits.
fn exhaust<'a>(run: &mut Run, policy: &Policy, mut failure: impl FnMut() -> Failure<'a>) -> Vec<Micros> {
    let (mut waits, mut now) = (Vec::new(), 0);
    loop {
        match run.next(policy, now) {
            Step::Attempt { .. } => match run.record(policy, Outcome::Failure(failure()), now).unwrap() {
                Step::Wait { delay, .. } => waits.push(delay),
                _ => return waits,
            },
            Step::Wait { delay, .. } => now += delay,
            _ => return waits,
        }
        assert!(waits.len() < 1_000_000, "the run does not end: {}", policy.to_json());
    }
}
