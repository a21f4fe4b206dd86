//! Schedules and limits at their edges.

use std::collections::HashSet;

use ritenta::{Failure, Kind, Outcome, Reason, Reply, Run, SECOND, Step, WaitSource};

use crate::{REFUSED, exhaust, fail, policy};

#[test]
fn a_run_fits_in_304_bytes() {
    assert!(size_of::<Run>() <= 304, "{}", size_of::<Run>());
}

#[test]
fn late_attempts_get_the_capped_wait() {
    for growth in [r#""multiplier": 1000"#, r#""backoff": "linear""#] {
        let policy = policy(&format!(
            r#"{{"maxAttempts": "unlimited", "initialDelay": "1s", "jitter": "none", {growth}}}"#
        ));
        for attempt in [64, 1025, 100_000] {
            assert_eq!(policy.schedule(0).nth(attempt), Some(60 * SECOND));
        }
    }
}

#[test]
fn waits_at_the_cap_still_spread() {
    for jitter in ["full", "equal", "decorrelated", "+30%", "-25%", "±20%", "±500us"] {
        let policy = policy(&format!(
            r#"{{"maxAttempts": "unlimited", "initialDelay": "1ms", "maxDelay": "3ms", "jitter": "{jitter}"}}"#
        ));
        let waits: Vec<u64> = policy.schedule(7).skip(10).take(10_000).collect();
        assert!(waits.iter().all(|wait| *wait <= 3000), "{jitter}");
        assert!(waits.iter().filter(|wait| **wait == 3000).count() < 100, "{jitter}");
        assert!(waits.iter().collect::<HashSet<_>>().len() > 500, "{jitter}");
    }
}

#[test]
fn neighbouring_seeds_share_no_waits() {
    let policy = policy(r#"{"backoff": "constant", "initialDelay": "1h", "maxAttempts": 11}"#);
    assert_eq!((0..100).flat_map(|seed| policy.schedule(seed)).collect::<HashSet<_>>().len(), 1000);
}

#[test]
fn each_class_counts_its_own_attempts() {
    let policy = policy(r#"{"classes": {"transient": {"maxAttempts": 5}, "deadlock": {"maxAttempts": 3}}}"#);
    let calls = |failure| {
        let mut run = Run::new(1);
        exhaust(&mut run, &policy, || failure);
        run.report().attempts
    };
    let failures = [
        REFUSED.with_class(Some("transient")),
        REFUSED.with_class(Some("deadlock")),
        Failure::new(Kind::Permanent),
    ];
    assert_eq!(failures.map(calls), [5, 3, 1]);
}

#[test]
fn a_servers_wait_gains_up_to_a_tenth_and_at_most_five_seconds() {
    let policy = policy("{}");
    for (asked, most) in [(10 * SECOND, 11 * SECOND), (120 * SECOND, 125 * SECOND)] {
        let wait = |seed| match fail(&mut Run::new(seed), &policy, REFUSED.with_retry_after(Some(asked)), 0) {
            Step::Wait { delay, source: WaitSource::Server, .. } => delay,
            other => panic!("{other:?}"),
        };
        let (least, longest) = ((0..500).map(wait).min().unwrap(), (0..500).map(wait).max().unwrap());
        assert!(
            (asked..asked + SECOND / 10).contains(&least) && (most - SECOND / 10..=most).contains(&longest)
        );
    }
}

#[test]
fn a_server_wait_of_400_digits_stops_the_run() {
    let mut reply = Reply::new(503);
    reply.header(b"retry-after", &[b'9'; 400]);
    let step = fail(&mut Run::new(1), &policy("{}"), reply.failure(1_798_156_800 * SECOND).unwrap(), 0);
    assert!(matches!(step, Step::Stop { reason: Reason::RetryAfter, retry_after: Some(_), .. }));
}

#[test]
fn a_finished_sleep_counts_even_if_the_clock_stood_still() {
    let (policy, mut run) =
        (policy(r#"{"delays": ["4s"], "maxAttempts": 9, "deadline": "10s"}"#), Run::new(1));
    while let Step::Wait { .. } = fail(&mut run, &policy, REFUSED, 0) {
        run.slept(0);
    }
    let report = run.report();
    assert_eq!((report.reason, report.attempts, report.elapsed), (Some(Reason::Deadline), 3, 8 * SECOND));
}

#[test]
fn an_outcome_with_no_attempt_is_an_error_that_changes_nothing() {
    let (policy, mut run) = (policy("{}"), Run::new(1));
    assert!(run.record(&policy, Outcome::Success, 0).is_err());
    let wait = fail(&mut run, &policy, REFUSED, 0);
    assert!(run.record(&policy, Outcome::Failure(REFUSED), 0).is_err());
    assert_eq!(run.next(&policy, 0), wait);
}

#[test]
fn a_nested_run_makes_one_attempt() {
    let mut run = Run::new(1);
    run.set_nested(true);
    assert!(matches!(fail(&mut run, &policy("{}"), REFUSED, 0), Step::Stop { reason: Reason::Nested, .. }));
}

#[test]
fn a_status_line_forgets_the_reply_before_it() {
    let mut reply = Reply::default();
    for line in ["HTTP/1.1 307 Moved\r\n", "Retry-After: 9\r\n", "\r\n", "HTTP/2 429 \r\n", "server: x\r\n"] {
        reply.header_line(line.as_bytes());
    }
    assert_eq!(reply.failure(0), Some(Failure::new(Kind::Throttled)));
}

#[test]
fn a_huge_or_deep_body_adds_nothing() {
    let spent = r#"{"error": {"type": "insufficient_quota", "more": X}}"#;
    let kind = |more: &str| {
        let mut reply = Reply::new(429);
        reply.body(spent.replace('X', more).as_bytes());
        reply.failure(0).unwrap().kind
    };
    assert_eq!(kind("1"), Kind::Quota);
    assert_eq!(kind(&format!("{:?}", "x".repeat(Reply::BODY_LIMIT))), Kind::Throttled);
    assert_eq!(kind(&("[".repeat(20_000) + &"]".repeat(20_000))), Kind::Throttled);
}
