use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::{Budget, Kind, MILLISECOND, Outcome, Pacer, Reason, Run, SECOND};

use crate::crowd::Crowd;
use crate::{failed, is_attempt, stop};

fn crowd() -> Crowd {
    Crowd { budget: Some(Budget::default()), ..Crowd::default() }
}

fn tokens(crowd: &Crowd) -> u32 {
    crowd.budget.unwrap().tokens(crowd.now)
}

#[test]
fn an_outage_adds_at_most_a_tenth_to_the_load() {
    let outage = |_| (failed(Kind::Refused), 10 * MILLISECOND);
    assert_eq!(Crowd::default().call(1000, 50, outage).requests, 5000);
    for (workers, latency) in [(1, 10 * MILLISECOND), (50, 10 * MILLISECOND), (1000, 0), (1, SECOND / 2)] {
        let tally = crowd().call(1000, workers, |_| (failed(Kind::Refused), latency));
        println!("budget: {} requests from {workers} workers, {latency} us a reply", tally.requests);
        assert!((1010..=1100).contains(&tally.requests), "{}", tally.requests);
        assert_eq!(tally.stops.len(), 1000);
    }
}

#[test]
fn rare_failures_are_still_retried() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let tally = crowd().call(100_000, 50, |_| {
        (if random.random_ratio(2, 100) { failed(Kind::Unknown) } else { Outcome::Success }, 10 * MILLISECOND)
    });
    println!("budget: {} of 100000 calls succeed when 2% of attempts fail", tally.successes);
    assert!(tally.successes >= 99_900 && tally.requests > 101_500, "{tally:?}");
}

#[test]
fn it_refills_with_successes_and_with_time() {
    let mut crowd = crowd();
    crowd.call(100, 100, |_| (failed(Kind::Refused), 0));
    assert_eq!(tokens(&crowd), 0);
    assert_eq!(crowd.budget.unwrap().tokens(crowd.now + 120 * SECOND), 10);
    crowd.call(50, 1, |_| (Outcome::Success, 0));
    assert_eq!(tokens(&crowd), 5);
    crowd.call(500, 1, |_| (Outcome::Success, 0));
    assert_eq!(tokens(&crowd), 10);
}

#[test]
fn an_empty_budget_allows_a_first_attempt_and_says_when_it_can_pay() {
    let mut crowd = Crowd { budget: Budget::default().with_reserve(1).ok(), ..Crowd::default() };
    let mut fail_once = |wait| {
        let mut run = Run::new(1);
        crowd.now += wait;
        assert!(is_attempt(crowd.next(&mut run)));
        stop(crowd.record(&mut run, failed(Kind::Refused)))
    };
    assert_eq!(fail_once(0), None);
    let Some((Reason::Budget, Some(wait))) = fail_once(0) else { panic!("the budget paid twice") };
    assert!(wait.abs_diff(120 * SECOND) <= 1);
    assert_eq!(fail_once(wait), None);
}

#[test]
fn a_retry_that_never_starts_costs_nothing() {
    let (mut crowd, mut cancelled, mut permanent) = (crowd(), Run::new(1), Run::new(2));
    crowd.next(&mut cancelled);
    crowd.record(&mut cancelled, failed(Kind::Refused));
    assert_eq!(tokens(&crowd), 9);
    crowd.record(&mut cancelled, Outcome::Cancelled);
    crowd.next(&mut permanent);
    crowd.record(&mut permanent, failed(Kind::Permanent));
    assert_eq!(tokens(&crowd), 10);
}

#[test]
fn a_throttled_retry_is_free_only_behind_a_pacer() {
    for (pacer, left) in [(None, 9), (Some(Pacer::default()), 10)] {
        let (mut crowd, mut run) = (Crowd { pacer, ..crowd() }, Run::new(1));
        crowd.next(&mut run);
        crowd.record(&mut run, failed(Kind::Throttled));
        assert_eq!(tokens(&crowd), left);
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    let budget = Budget::default();
    let refused = [budget.with_ratio(1_000_001), budget.with_reserve(0), budget.with_refill(0)];
    assert_eq!(refused.map(|result| result.unwrap_err().option), ["ratio", "reserve", "refill"]);
}
