use ritenta::{
    Failure, Kind, MILLISECOND, Micros, Outcome, Pacer, Policy, PolicyOption, Reason, Run, SECOND, Step,
    WaitSource,
};

use crate::crowd::{Crowd, Tally};
use crate::limits::{Hint, Limit, Scheme};
use crate::{failed, is_attempt, stop};

const RATES: [(u64, Micros); 3] = [(10, SECOND), (40, SECOND), (15, 60 * SECOND)];

/// The time that version 0.1.0 takes in each case, in hundredths of the shortest. None may grow by over a tenth.
#[rustfmt::skip]
const NEAR: [u64; 27] = [
    100, 102, 100, 102, 104, 100, 100, 101, 100, 111, 118, 109, 117, 143, 109, 110, 113, 110,
    104, 106, 103, 114, 119, 103, 102, 110, 107,
];
#[rustfmt::skip]
const DISTANT: [u64; 27] = [
    104, 106, 100, 102, 114, 100, 113, 107, 100, 111, 122, 109, 120, 170, 107, 109, 127, 110,
    106, 106, 103, 114, 119, 102, 107, 115, 105,
];

fn crowd() -> Crowd {
    Crowd { pacer: Some(Pacer::default()), timer_error: MILLISECOND, ..Crowd::default() }
}

/// At time zero the server asked for this wait.
fn held(wait: Micros) -> Crowd {
    let (mut crowd, mut run) = (crowd(), Run::new(0));
    crowd.next(&mut run);
    crowd.record(&mut run, Outcome::Failure(Failure::new(Kind::Throttled).with_retry_after(Some(wait))));
    crowd
}

/// 1,000 calls from 50 workers. Each reply takes from three to five quarters of `latency`.
fn batch(mut crowd: Crowd, limit: Limit, latency: Micros) -> Tally {
    let (mut server, mut count) = (limit.server(), crowd.seed);
    crowd.call(1000, 50, |now| {
        count += 1;
        (server(now), latency * (75 + count * 37 % 50) / 100)
    })
}

#[test]
fn it_finds_a_limit_that_it_was_not_told() {
    check_every_limit([0, 1, 1, 20, 20, 20], NEAR);
}

#[test]
fn it_finds_the_limit_of_a_distant_server() {
    check_every_limit([50, 50, 100, 100, 100, 200], DISTANT);
}

/// One batch for each latency, in milliseconds.
fn check_every_limit(latencies: [u64; 6], released: [u64; 27]) {
    let mut released = released.into_iter();
    // Printed whole, since the tests run side by side.
    let mut table = format!("pacer, with replies that take about {latencies:?} ms\n");
    for scheme in [Scheme::Bucket, Scheme::Spacing, Scheme::Windows] {
        for hint in [Hint::Exact, Hint::WholeSeconds, Hint::None] {
            table += &format!("| {scheme:?} | {hint:?} |");
            for (count, period) in RATES {
                let limit = Limit { scheme, hint, count, period };
                let (mut requests, mut time) = (0, 0);
                for (phase, latency) in (0..).zip(latencies) {
                    let crowd = Crowd { seed: phase * 10_000, now: phase * period / 6, ..crowd() };
                    let tally = batch(crowd, limit, latency * MILLISECOND);
                    assert_eq!(tally.successes, 1000, "{limit:?}");
                    (requests, time) = (requests.max(tally.requests), time.max(tally.time));
                }
                let slowdown = time as f64 / limit.shortest(1000) as f64;
                table += &format!(" {:.2} / {slowdown:.2} |", requests as f64 / 1000.0);
                let allowed = released.next().unwrap() as f64 * 1.1 / 100.0;
                assert!(requests <= 1150 && slowdown <= allowed, "{table}");
            }
            table.push('\n');
        }
    }
    print!("{table}");
}

#[test]
fn without_it_the_same_batch_wastes_requests_and_loses_calls() {
    let limit = Limit { scheme: Scheme::Spacing, hint: Hint::None, count: 10, period: SECOND };
    let tally = batch(Crowd::default(), limit, MILLISECOND);
    println!("no pacer: {} requests, {} of 1000 calls succeed", tally.requests, tally.successes);
    assert!(tally.requests > 3000 && tally.successes < 900);
}

#[test]
fn slow_answers_do_not_mislead_it() {
    for hint in [Hint::Exact, Hint::WholeSeconds, Hint::None] {
        let limit = Limit { scheme: Scheme::Windows, hint, count: 15, period: 60 * SECOND };
        let mut server = limit.server();
        let tally = crowd().call(1000, 50, |now| match server(now) {
            Outcome::Success => (Outcome::Success, 10 * SECOND),
            refusal => (refusal, 50 * MILLISECOND),
        });
        assert!(tally.successes == 1000 && tally.requests <= 1150, "{hint:?} {tally:?}");
        assert!(tally.time <= limit.shortest(1000) * 13 / 10, "{hint:?} {tally:?}");
    }
}

#[test]
fn it_speeds_up_when_the_limit_is_lifted() {
    let (near, far) = (MILLISECOND, 100 * MILLISECOND);
    for (hint, latency) in
        [(Hint::WholeSeconds, near), (Hint::WholeSeconds, far), (Hint::None, near), (Hint::None, far)]
    {
        for (count, period) in RATES {
            let (mut crowd, mut server) =
                (crowd(), Limit { scheme: Scheme::Windows, hint, count, period }.server());
            crowd.call(500, 50, |now| (server(now), latency));
            let share = crowd.call(1000, 50, |_| (Outcome::Success, latency)).time * count / period / 10;
            println!(
                "lifted from {count} in {period} us, {hint:?}, {latency} us a reply: {share}% of the time"
            );
            assert!(share <= 55);
        }
    }
}

#[test]
fn it_slows_down_when_the_limit_falls() {
    for scheme in [Scheme::Bucket, Scheme::Spacing, Scheme::Windows] {
        for (calls, lower) in [(1000, 2), (100, 5), (300, 10), (1000, 20)] {
            let mut crowd = crowd();
            for (calls, count) in [(calls, 40), (1000, lower)] {
                let limit = Limit { scheme, hint: Hint::None, count, period: SECOND };
                let mut server = limit.server();
                let Tally { successes, requests, .. } =
                    crowd.call(calls, 50, |now| (server(now), MILLISECOND));
                assert!(successes == calls && requests <= calls + 200, "{limit:?} {successes} {requests}");
            }
        }
    }
}

#[test]
fn a_long_line_wakes_each_run_a_bounded_number_of_times() {
    // After one success the rate is still a guess, and these failures teach nothing more.
    let policy = Policy::builder().set(PolicyOption::MaxAttempts, 1).unwrap().build().unwrap();
    let mut crowd = Crowd { policy, ..held(SECOND) };
    crowd.call(1, 1, |_| (Outcome::Success, 0));
    let tally = crowd.call(5000, 5000, |_| (failed(Kind::Refused), 0));
    assert!(tally.requests == 5000 && tally.sleeps <= 200 * 5000, "{}", tally.sleeps);
}

#[test]
fn it_does_nothing_until_a_call_is_throttled() {
    let mut crowd = crowd();
    assert_eq!(crowd.call(1000, 50, |_| (Outcome::Success, 0)).time, 0);
    crowd.call(10, 10, |_| (failed(Kind::Refused), 0));
    assert_eq!(crowd.pacer.unwrap().interval(crowd.now), None);
}

#[test]
fn every_call_honours_one_calls_server_wait_and_uses_no_attempt_for_it() {
    let policy = Policy::builder().set(PolicyOption::MaxAttempts, 1).unwrap().build().unwrap();
    let mut crowd = Crowd { policy, ..held(7 * SECOND) };
    let tally = crowd.call(20, 20, |now| {
        assert!(now >= 7 * SECOND);
        (Outcome::Success, 0)
    });
    assert_eq!(tally.successes, 20);
}

#[test]
fn calls_are_served_in_the_order_that_they_came() {
    let (mut crowd, mut served) = (held(SECOND), Vec::new());
    let mut runs: Vec<(Micros, usize, Run)> =
        (0..30).map(|index| (index as u64, index, Run::new(1))).collect();
    while let Some(first) = (0..runs.len()).min_by_key(|at| runs[*at].0) {
        let (wake, index, run) = &mut runs[first];
        crowd.now = *wake;
        if let Step::Wait { delay, source, .. } = crowd.next(run) {
            assert_eq!(source, WaitSource::Pacer);
            *wake += delay;
        } else {
            crowd.record(run, Outcome::Success);
            served.push(*index);
            runs.remove(first);
        }
    }
    assert!(served.into_iter().eq(0..30));
}

#[test]
fn a_turn_past_the_deadline_or_the_longest_server_wait_stops_the_run_at_once() {
    let policy = Policy::builder().set(PolicyOption::Deadline, "5s").unwrap().build().unwrap();
    let mut crowd = Crowd { policy, ..held(7 * SECOND) };
    assert_eq!(stop(crowd.next(&mut Run::new(1))), Some((Reason::Deadline, Some(7 * SECOND))));
    assert_eq!(crowd.pacer.unwrap().waiting(), 0);
    assert_eq!(
        stop(held(121 * SECOND).next(&mut Run::new(1))),
        Some((Reason::RetryAfter, Some(121 * SECOND)))
    );
}

#[test]
fn cancelled_runs_give_up_their_places() {
    let (mut crowd, mut runs) = (held(SECOND), [Run::new(1); 200]);
    runs.iter_mut().for_each(|run| assert!(!is_attempt(crowd.next(run))));
    let [cancelled @ .., last] = &mut runs;
    for run in cancelled {
        crowd.record(run, Outcome::Cancelled);
    }
    assert_eq!(crowd.pacer.unwrap().waiting(), 1);
    crowd.now = SECOND;
    assert!(is_attempt(crowd.next(last)));
}

#[test]
fn a_run_that_vanishes_from_the_line_costs_one_turn() {
    let mut crowd = held(SECOND);
    crowd.next(&mut Run::new(1));
    assert!(crowd.call(1, 1, |_| (Outcome::Success, 0)).time <= 2 * SECOND + MILLISECOND);
    crowd.now += 10 * SECOND;
    assert!(is_attempt(crowd.next(&mut Run::new(2))));
    assert_eq!(crowd.pacer.unwrap().waiting(), 0);
}

#[test]
fn it_forgets_a_rate_that_is_no_longer_needed() {
    let mut crowd = held(SECOND);
    assert!(crowd.pacer.unwrap().interval(300 * SECOND).is_some());
    crowd.now = 301 * SECOND;
    assert_eq!(crowd.call(100, 50, |_| (Outcome::Success, 0)).time, 0);
}

#[test]
fn bad_settings_are_refused_by_name() {
    let refused = [Pacer::default().with_max_interval(0), Pacer::default().with_forget_after(0)];
    assert_eq!(refused.map(|result| result.unwrap_err().option), ["maxInterval", "forgetAfter"]);
}
