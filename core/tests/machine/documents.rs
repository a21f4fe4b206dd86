//! Policy documents as people save them, and saved runs.

use ritenta::{Failure, Kind, Outcome, Policy, Reason, Run, SECOND, Step};

use crate::random::for_seeds;
use crate::{REFUSED, exhaust, fail, policy};

const POLICY_V1: &str = include_str!("../../../tests/fixtures/policy-v1.json");
const RUN_V1: &str = include_str!("../../../tests/fixtures/run-v1.json");
const SAVED_AT: u64 = 1_798_156_800 * SECOND;

fn refusal(policy: &Policy, text: &str) -> String {
    policy.resume(text, 0, SAVED_AT).unwrap_err().to_string()
}

#[test]
fn a_policy_reads_the_same_however_it_was_typed() {
    let plain = policy(r#"{"delays": ["30s", "1.5s"], "jitter": "equal", "maxRetryAfter": "2m"}"#);
    for typed in [
        "\u{feff}{\r\n\t\"delays\": [\"30s\", \"1.5s\"],\r\n\t\"jitter\": \"equal\"\r\n}\r\n",
        r#"{"delays": ["30 S", " 1500 ms "], "jitter": "Equal", "max_retry_after": "1m60s"}"#,
        r#"{"version": 1, "delays": ["30 seconds", "1.5sec"], "jitter": "EQUAL", "deadline": null}"#,
    ] {
        assert_eq!(policy(typed), plain, "{typed}");
    }
}

#[test]
fn a_policy_past_the_size_or_depth_is_refused() {
    let message = |text: String| Policy::from_json(&text).unwrap_err().to_string();
    assert!(message(" ".repeat(65_535) + "{}").contains("the limit is 65536"));
    assert!(message("[".repeat(60_000)).contains("nested too deeply"));
}

#[test]
fn the_version_1_samples_open_whole() {
    let policy = policy(POLICY_V1);
    let as_value = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(as_value(&policy.to_json()), as_value(POLICY_V1));

    // Seed 7, with a refusal and a deadlock behind it, saved 3 s into the run.
    let mut resumed = policy.resume(RUN_V1, 0, SAVED_AT).unwrap();
    let report = resumed.run.report();
    assert_eq!((resumed.key.as_deref(), report.attempts, report.elapsed), (Some("order-1"), 2, 3 * SECOND));
    let mut failures = [REFUSED, REFUSED.with_class(Some("deadlock"))].into_iter();
    let unbroken = exhaust(&mut Run::new(7), &policy, || failures.next().unwrap_or(REFUSED));
    assert_eq!(unbroken.len(), 5);
    assert_eq!(exhaust(&mut resumed.run, &policy, || REFUSED), unbroken[2..]);
}

#[test]
fn a_run_saved_after_every_step_gives_the_waits_of_an_unbroken_one() {
    for_seeds(1000, |random| {
        let (policy, seed) = (random.policy(), random.any());
        let failures: Vec<Failure<'_>> = (0..100).map(|_| random.failure()).collect();
        let (mut run, mut waits, mut unix, mut clock) = (Run::new(seed), Vec::new(), SAVED_AT, 0);
        while let Step::Wait { delay, .. } = fail(&mut run, &policy, failures[waits.len()], clock) {
            let text = run.save(&policy, None, clock, unix).unwrap();
            (unix, clock) = (unix + delay, random.any());
            run = policy.resume(&text, clock, unix).unwrap().run;
            waits.push(delay);
        }
        let mut again = failures.into_iter();
        assert_eq!(waits, exhaust(&mut Run::new(seed), &policy, || again.next().unwrap()));
    });
}

#[test]
fn time_away_counts_against_the_wait_and_the_deadline() {
    let (policy, mut run) = (policy(r#"{"delays": ["30s"], "deadline": "1m"}"#), Run::new(1));
    fail(&mut run, &policy, REFUSED, 0);
    let text = run.save(&policy, None, 0, SAVED_AT).unwrap();
    let after = |unix| policy.resume(&text, 5, unix).unwrap().run.next(&policy, 5);
    assert!(matches!(after(SAVED_AT - 9 * SECOND), Step::Wait { delay: 30_000_000, .. }));
    assert!(matches!(after(SAVED_AT + 10 * SECOND), Step::Wait { delay: 20_000_000, .. }));
    assert!(matches!(after(SAVED_AT + 60 * SECOND), Step::Stop { reason: Reason::Deadline, .. }));
}

#[test]
fn a_resumed_run_still_refuses_to_repeat_an_unknown_effect() {
    let (policy, mut run) = (policy("{}"), Run::new(1));
    run.set_idempotent(false);
    run.next(&policy, 0);
    let mut run = policy.resume(&run.save(&policy, None, 0, 0).unwrap(), 0, 0).unwrap().run;
    let step = run.record(&policy, Outcome::Failure(Failure::new(Kind::Unknown)), 0);
    assert!(matches!(step, Ok(Step::Stop { reason: Reason::Unsafe, .. })));
}

#[test]
fn a_saved_run_may_be_reordered_and_respaced() {
    let value: serde_json::Value = serde_json::from_str(RUN_V1).unwrap();
    assert_eq!(
        policy(POLICY_V1).resume(&format!("{value:#}"), 0, SAVED_AT).unwrap().run.report().attempts,
        2
    );
}

#[test]
fn a_saved_run_with_any_digit_changed_or_its_end_cut_is_refused() {
    let (policy, text) = (policy(POLICY_V1), RUN_V1.trim());
    for (at, letter) in text.char_indices() {
        assert!(refusal(&policy, &text[..at]).starts_with("the saved run"));
        if letter.is_ascii_digit() {
            let changed = format!("{}{}{}", &text[..at], if letter == '3' { 4 } else { 3 }, &text[at + 1..]);
            assert!(refusal(&policy, &changed).starts_with("the saved run"));
        }
    }
}

#[test]
fn a_refused_saved_run_says_why() {
    let own = policy(POLICY_V1);
    assert!(refusal(&policy("{}"), RUN_V1).contains("different policy"));
    assert!(refusal(&own, &RUN_V1.replace("\"version\":1", "\"version\":2")).contains("newer Ritenta"));
    assert!(refusal(&own, &RUN_V1.replace("\"attempts\":2", "\"attempts\":1")).contains("damaged"));
    assert!(refusal(&own, &(" ".repeat(4096) + RUN_V1)).contains("the limit is 4096"));
}
