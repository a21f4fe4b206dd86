use ritenta::{Breaker, BreakerState, Kind, MILLISECOND, Outcome, Policy, PolicyOption, Reason, Run, SECOND};

use crate::crowd::Crowd;
use crate::{failed, is_attempt, stop};

fn crowd() -> Crowd {
    Crowd { breaker: Some(Breaker::default()), ..Crowd::default() }
}

/// Opened at time zero.
fn opened() -> Crowd {
    let mut crowd = crowd();
    for _ in 0..5 {
        assert_eq!(state(&crowd), BreakerState::Closed);
        attempt(&mut crowd, failed(Kind::Unknown));
    }
    assert_eq!(state(&crowd), BreakerState::Open);
    crowd
}

fn attempt(crowd: &mut Crowd, outcome: Outcome<'_>) {
    let mut run = Run::new(1);
    assert!(is_attempt(crowd.next(&mut run)));
    crowd.record(&mut run, outcome);
}

fn state(crowd: &Crowd) -> BreakerState {
    crowd.breaker.unwrap().state()
}

#[test]
fn an_outage_opens_it_and_the_calls_stop() {
    let tally = crowd().call(1000, 1, |_| (failed(Kind::Refused), 10 * MILLISECOND));
    println!("breaker: {} requests for 1000 calls in an outage", tally.requests);
    assert_eq!(tally.requests, 5);
    let last = tally.stops[999];
    assert_eq!((last.reason, last.attempts, last.retry_after), (Some(Reason::Breaker), 0, Some(30 * SECOND)));
}

#[test]
fn one_of_a_hundred_callers_probes_and_its_success_closes_it() {
    let mut crowd = opened();
    crowd.now = 30 * SECOND;
    let tally = crowd.call(100, 100, |_| (Outcome::Success, SECOND));
    assert_eq!((tally.requests, tally.stops.len(), state(&crowd)), (1, 99, BreakerState::Closed));
    assert_eq!(crowd.call(100, 100, |_| (Outcome::Success, SECOND)).successes, 100);
}

#[test]
fn a_failed_probe_opens_it_for_another_cooldown() {
    let mut crowd = opened();
    crowd.now = 31 * SECOND;
    attempt(&mut crowd, failed(Kind::Refused));
    assert_eq!(stop(crowd.next(&mut Run::new(1))), Some((Reason::Breaker, Some(30 * SECOND))));
}

#[test]
fn answers_such_as_404_and_429_never_open_it() {
    for kind in [Kind::Permanent, Kind::Throttled, Kind::Quota] {
        let mut crowd = crowd();
        let tally = crowd.call(100, 10, |_| (failed(kind), 0));
        assert!(tally.stops.iter().all(|report| report.reason != Some(Reason::Breaker)));
        assert_eq!(state(&crowd), BreakerState::Closed);
    }
}

#[test]
fn a_success_starts_the_count_again() {
    let mut crowd = crowd();
    for index in 1..=50 {
        attempt(&mut crowd, if index % 5 == 0 { Outcome::Success } else { failed(Kind::Refused) });
    }
    assert_eq!(state(&crowd), BreakerState::Closed);
}

#[test]
fn a_cancelled_probe_frees_its_slot_at_once_and_a_dropped_one_in_time() {
    let (mut crowd, mut probe) = (opened(), Run::new(1));
    crowd.now = 30 * SECOND;
    assert!(is_attempt(crowd.next(&mut probe)));
    crowd.record(&mut probe, Outcome::Cancelled);
    assert!(is_attempt(crowd.next(&mut Run::new(2))));
    crowd.now += 29 * SECOND;
    assert_eq!(stop(crowd.next(&mut Run::new(3))), Some((Reason::Breaker, Some(SECOND))));
    crowd.now += SECOND;
    assert!(is_attempt(crowd.next(&mut Run::new(4))));
}

#[test]
fn a_slow_success_from_before_the_outage_does_not_close_it() {
    let (mut crowd, mut slow) = (crowd(), Run::new(1));
    crowd.next(&mut slow);
    (0..5).for_each(|_| attempt(&mut crowd, failed(Kind::Refused)));
    crowd.record(&mut slow, Outcome::Success);
    assert_eq!(state(&crowd), BreakerState::Open);
}

#[test]
fn a_run_whose_wait_outlasts_the_cooldown_goes_on() {
    let policy = Policy::builder().set(PolicyOption::Delays, &[60 * SECOND]).unwrap().build().unwrap();
    let mut crowd = Crowd { policy, breaker: Breaker::default().with_threshold(1).ok(), ..Crowd::default() };
    let tally = crowd.call(1, 1, |now| (if now == 0 { failed(Kind::Refused) } else { Outcome::Success }, 0));
    assert_eq!((tally.successes, state(&crowd)), (1, BreakerState::Closed));
}

#[test]
fn a_clock_that_steps_back_does_not_lengthen_the_cooldown() {
    let mut crowd = Crowd { now: 3600 * SECOND, ..crowd() };
    (0..5).for_each(|_| attempt(&mut crowd, failed(Kind::Refused)));
    crowd.now = 0;
    assert_eq!(stop(crowd.next(&mut Run::new(1))), Some((Reason::Breaker, Some(30 * SECOND))));
    crowd.now = 30 * SECOND;
    assert!(is_attempt(crowd.next(&mut Run::new(1))));
}

#[test]
fn bad_settings_are_refused_by_name() {
    let breaker = Breaker::default();
    let refused = [breaker.with_threshold(0), breaker.with_cooldown(0), breaker.with_probe_timeout(0)];
    assert_eq!(refused.map(|result| result.unwrap_err().option), ["threshold", "cooldown", "probeTimeout"]);
}
