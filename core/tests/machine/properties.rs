//! What holds for every policy and every order of calls.

use ritenta::{Breaker, Budget, Failure, Kind, Outcome, Pacer, Policy, Reply, Run, Shared, Step};

use crate::random::for_seeds;
use crate::{exhaust, policy};

#[test]
fn no_wait_passes_the_cap() {
    for_seeds(2000, |random| {
        let (cap, jitter) =
            (1000 + random.below(100_000), random.pick(&["equal", "decorrelated", "+100%", "±9s"]));
        let policy = policy(&format!(
            r#"{{"maxAttempts": 20, "initialDelay": "1ms", "maxDelay": "{cap}us", "jitter": "{jitter}"}}"#
        ));
        assert_eq!(policy.schedule(random.any()).filter(|wait| *wait <= cap).count(), 19);
    });
}

#[test]
fn a_servers_wait_is_never_shortened() {
    for_seeds(5000, |random| {
        let (policy, asked) = (random.policy(), random.below(3_000_000));
        let waits =
            exhaust(&mut Run::new(random.any()), &policy, || random.failure().with_retry_after(Some(asked)));
        assert!(waits.iter().all(|wait| *wait >= asked));
    });
}

#[test]
fn every_run_ends_inside_its_bounds() {
    for_seeds(5000, |random| {
        let policy = random.policy();
        let bounds = policy.bounds();
        for _ in 0..10 {
            let (mut run, fixed, mixed) = (Run::new(random.any()), random.failure(), random.below(2) == 0);
            let waits = exhaust(&mut run, &policy, || if mixed { random.failure() } else { fixed });
            let (total, shown) = (waits.iter().sum(), policy.to_json());
            assert!(
                run.report().reason.is_some() && run.report().attempts <= bounds.attempts.unwrap(),
                "{shown}"
            );
            assert!(
                (bounds.min_wait.unwrap()..=bounds.max_wait.unwrap()).contains(&total),
                "{total} {bounds:?} {shown}"
            );
        }
    });
}

#[test]
fn the_slowest_attempts_and_longest_server_waits_stay_inside_max_elapsed() {
    for_seeds(5000, |random| {
        let policy = random.policy();
        let Some(longest) = policy.bounds().max_elapsed else { return };
        let (mut run, mut now) = (Run::new(random.any()), 0);
        loop {
            match run.next(&policy, now) {
                Step::Attempt { timeout, .. } => {
                    now += random.pick(&[0, timeout.unwrap(), timeout.unwrap()]);
                    let asked = random.pick(&[0, 40_000, 30_000_000, 120_000_000]);
                    let failure = random.failure().with_retry_after(Some(asked));
                    run.record(&policy, Outcome::Failure(failure), now).unwrap();
                }
                Step::Wait { delay, .. } => now += delay,
                _ => break,
            }
        }
        assert!(now <= longest, "{now} {longest} {}", policy.to_json());
    });
}

#[test]
fn a_policy_survives_being_written_and_read() {
    for_seeds(3000, |random| {
        let written = random.policy();
        let read = policy(&written.to_json());
        assert!(
            read == written
                && read.to_json() == written.to_json()
                && read.schedule(1).eq(written.schedule(1))
        );
    });
}

#[test]
fn calls_in_any_order_on_any_clock_never_panic_or_revive_a_run() {
    for_seeds(1000, |random| {
        let (policy, mut runs) = (random.policy(), [Run::new(random.any()); 3]);
        let (mut budget, mut breaker, mut pacer) = (Budget::default(), Breaker::default(), Pacer::default());
        let mut shared = Shared::default();
        (shared.budget, shared.breaker, shared.pacer) =
            (Some(&mut budget), Some(&mut breaker), Some(&mut pacer));
        for _ in 0..200 {
            let (run, now) = (&mut runs[random.below(3) as usize], random.any());
            let before = run.report();
            let failure = Failure::new(random.pick(Kind::ALL)).with_retry_after(Some(random.any()));
            let outcomes = [Outcome::Failure(failure), Outcome::Failure(random.failure()), Outcome::Success];
            match random.below(12) {
                0..5 => drop(run.next_with(&policy, &mut shared, now)),
                5..9 => drop(run.record_with(&policy, &mut shared, random.pick(&outcomes), now)),
                9 => drop(run.record_with(&policy, &mut shared, Outcome::Cancelled, now)),
                _ => run.slept(now),
            }
            let after = run.report();
            assert!(after.elapsed >= before.elapsed && after.attempts - before.attempts <= 1);
            assert!(
                before.reason.is_none() || (after.reason, after.attempts) == (before.reason, before.attempts)
            );
            if before.reason.is_some() || random.below(10) == 0 {
                *run = Run::new(random.any());
            }
        }
    });
}

#[test]
fn a_damaged_body_never_hides_the_status_and_headers() {
    let body = br#"{"error":{"code":429,"message":"Please retry in 1.5s.","details":[{"retryDelay":"1s"}]}}"#;
    for_seeds(5000, |random| {
        let mut damaged = body[..random.below(body.len() as u64) as usize].to_vec();
        damaged.insert(random.below(damaged.len() as u64 + 1) as usize, random.below(256) as u8);
        let mut reply = Reply::new(429);
        reply.header(b"Retry-After", b"7");
        reply.body(&damaged);
        assert_eq!(reply.failure(0), Some(Failure::new(Kind::Throttled).with_retry_after(Some(7_000_000))));
    });
}

#[test]
fn a_damaged_policy_is_read_or_refused_in_one_line() {
    for_seeds(5000, |random| {
        let mut text: Vec<char> = random.policy().to_json().chars().collect();
        let at = random.below(text.len() as u64) as usize;
        text[at] = random.pick(&['"', '\\', '9', '-', ',', '{', '[', '\n', 'é', '\0', ' ', 'e', '.']);
        match Policy::from_json(&String::from_iter(text)) {
            Ok(read) => assert_eq!(policy(&read.to_json()), read),
            Err(error) => assert_eq!(error.to_string().lines().count(), 1),
        }
    });
}
