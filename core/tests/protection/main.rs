//! The budget, the breaker and the pacer with their default settings, in virtual time.
//! `cargo test -p ritenta --test protection -- --nocapture` prints the figures of `docs/measurements.md`.

mod breaker;
mod budget;
mod crowd;
mod limits;
mod pacer;
mod table;

use ritenta::{Failure, Kind, Micros, Outcome, Reason, Step};

const fn failed(kind: Kind) -> Outcome<'static> {
    Outcome::Failure(Failure::new(kind))
}

fn stop(step: Step) -> Option<(Reason, Option<Micros>)> {
    if let Step::Stop { reason, retry_after, .. } = step { Some((reason, retry_after)) } else { None }
}

const fn is_attempt(step: Step) -> bool {
    matches!(step, Step::Attempt { .. })
}
