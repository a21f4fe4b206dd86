//! The batch machine, in virtual time.

mod limits;
#[path = "../seeds/mod.rs"]
mod seeds;
#[allow(dead_code, reason = "the tests of calls use more of it")]
#[path = "../calls/service.rs"]
mod service;
mod sweep;
mod trial;
mod world;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::{Failure, Kind, Micros, Policy, PolicyOption, SECOND};
use world::{Job, run};

const MINUTE: Micros = 60 * SECOND;

fn policy(option: PolicyOption, value: &str) -> Policy {
    Policy::builder().set(option, value).unwrap().build().unwrap()
}

fn fails(when: bool, kind: Kind) -> Option<Failure<'static>> {
    when.then_some(Failure::new(kind))
}

#[test]
fn an_outage_of_ten_minutes_loses_no_row_and_costs_few_requests() {
    let policies =
        [Policy::default(), policy(PolicyOption::MaxAttempts, "1"), policy(PolicyOption::Deadline, "2s")];
    for kind in [Kind::Refused, Kind::Unknown, Kind::Throttled] {
        for (concurrency, start) in [(1, MINUTE), (8, 0), (8, MINUTE), (100, 10 * SECOND)] {
            for policy in policies {
                let job = Job { concurrency, policy, ..Job::default() };
                let ending = run(&job, |_, now| fails((start..start + 10 * MINUTE).contains(&now), kind));
                assert_eq!((ending.given, ending.failed.len()), (5_000, 0), "{kind:?} {concurrency}");
                assert!(ending.requests < 5_300, "{kind:?} {concurrency}: {}", ending.requests);
                assert!(ending.took < 5_000 * SECOND / concurrency + 11 * MINUTE);
            }
        }
    }
}

#[test]
fn nothing_is_sent_during_a_wait_that_is_longer_than_a_call_would_obey() {
    let mut sent_during = 0;
    let ending = run(&Job { concurrency: 1, ..Job::default() }, |_, now| {
        let left = (4 * MINUTE).checked_sub(now).filter(|left| (1..=3 * MINUTE).contains(left))?;
        sent_during += 1;
        Some(Failure::new(Kind::Throttled).with_retry_after(Some(left)))
    });
    assert_eq!((ending.given, ending.failed.len(), sent_during), (5_000, 0, 1));
}

#[test]
fn a_limit_that_nobody_stated_loses_no_row() {
    let (mut minute, mut used) = (0, 0);
    let ending = run(&Job::default(), |_, now| {
        (minute, used) = (now / MINUTE, if now / MINUTE == minute { used + 1 } else { 1 });
        fails(used > 15, Kind::Throttled).map(|failure| failure.with_retry_after(Some(MINUTE - now % MINUTE)))
    });
    assert_eq!((ending.given, ending.failed.len()), (5_000, 0));
}

#[test]
fn rows_that_always_fail_are_listed_and_hold_up_nobody() {
    for kind in [Kind::Unknown, Kind::Refused, Kind::Permanent] {
        for latency in [SECOND / 10, SECOND] {
            let ending = run(&Job { latency, ..Job::default() }, |row, _| fails(row % 50 == 49, kind));
            assert!(ending.failed.iter().copied().eq((49..5_000).step_by(50)), "{kind:?}");
            // Nothing can show that the very last row is refused for its own sake, so the batch waits for that one.
            let (last_wait, probes) = if kind == Kind::Refused { (2 * MINUTE, 30) } else { (0, 0) };
            assert!(ending.took < 5_000 / 8 * latency * 13 / 10 + last_wait, "{kind:?}: {}", ending.took);
            let least = if kind == Kind::Permanent { 5_000 } else { 5_400 };
            assert!((least..=least + probes).contains(&ending.requests), "{kind:?}: {}", ending.requests);
        }
    }
}

#[test]
fn rows_that_failed_in_an_earlier_run_are_not_taken_for_an_outage() {
    let job = Job { rows: 100, failed_before: (0..100).collect(), ..Job::default() };
    let ending = run(&job, |_, _| fails(true, Kind::Unknown));
    assert_eq!((ending.failed.len(), ending.requests, ending.has_stopped), (100, 500, false));
    assert!(ending.took < MINUTE);

    let refused_at_first = run(&job, |_, now| fails(now < 10 * MINUTE, Kind::Refused));
    assert_eq!((refused_at_first.given, refused_at_first.failed.len()), (100, 0));
}

#[test]
fn a_run_of_bad_rows_is_passed() {
    let ending = run(&Job::default(), |row, _| fails((1_000..1_500).contains(&row), Kind::Unknown));
    assert!(ending.failed.iter().copied().eq(1_000..1_500) && ending.given == 5_000);
    assert!(ending.took < 15 * MINUTE, "{}", ending.took);
}

#[test]
fn a_row_that_is_always_told_to_wait_is_listed_in_the_end() {
    let wait = Failure::new(Kind::Throttled).with_retry_after(Some(3 * MINUTE));
    let ending = run(&Job::default(), |row, _| (row == 7).then_some(wait));
    assert_eq!((ending.given, ending.failed), (5_000, vec![7]));
}

#[test]
fn with_no_untried_row_left_it_waits_for_two_minutes_and_does_not_stop() {
    for rows in [1, 6] {
        let job = Job { rows, ..Job::default() };
        let short = run(&job, |_, now| fails(now < 2 * MINUTE, Kind::Refused));
        assert_eq!((short.given, short.failed.len()), (rows, 0));
        let long = run(&job, |_, _| fails(true, Kind::Refused));
        assert_eq!((long.failed.len() as u64, long.has_stopped, long.took < 3 * MINUTE), (rows, false, true));
    }
}

#[test]
fn a_row_that_is_refused_again_after_others_have_succeeded_is_listed_without_a_wait() {
    let ending = run(&Job { rows: 3, latency: 0, ..Job::default() }, |row, _| fails(row == 1, Kind::Refused));
    assert_eq!((ending.failed, ending.requests, ending.took < MINUTE), (vec![1], 7, true));
}

#[test]
fn the_batch_stops_after_its_longest_pause() {
    let ending = run(&Job::default(), |row, _| fails(row >= 100, Kind::Refused));
    assert!(ending.has_stopped && (60 * MINUTE..61 * MINUTE).contains(&ending.took));
    assert!(ending.failed.iter().copied().eq(100..ending.given));
}

#[test]
fn a_spent_quota_stops_the_batch_unless_it_is_one_rows_alone() {
    let spent = run(&Job::default(), |row, _| fails(row >= 100, Kind::Quota));
    assert!(spent.has_stopped && spent.requests < 120 && spent.took < MINUTE, "{spent:?}");
    let alone = run(&Job::default(), |row, _| fails(row == 100, Kind::Quota));
    assert_eq!((alone.has_stopped, alone.given, alone.failed), (false, 5_000, vec![100]));
}

#[test]
fn the_rows_kept_behind_a_slow_one_are_bounded() {
    let job = Job { rows: 20_000, policy: policy(PolicyOption::InitialDelay, "1h"), ..Job::default() };
    let ending = run(&job, |row, now| fails(row == 0 && now == 0, Kind::Unknown));
    assert_eq!((ending.given, ending.most_kept), (20_000, 8 * 256));
}

#[test]
fn under_any_faults_the_batch_ends_and_repeats_nothing_that_it_must_not() {
    for seed in 0..1_000 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        println!("seed {seed}");
        trial::run(&mut |end| random.random_range(0..end));
    }
}
