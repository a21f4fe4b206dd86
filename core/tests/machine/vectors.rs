//! The vectors that every language runs. `tests/vectors/README.md` describes them.

use ritenta::{Domain, Failure, Kind, Outcome, Policy, Reply, Run, Step};
use serde_json::{Value, json};

fn cases(name: &str) -> Vec<Value> {
    let path = format!("{}/../tests/vectors/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(!cases.is_empty());
    cases
}

fn policy(case: &Value) -> Policy {
    crate::policy(&case["policy"].to_string())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn schedules_are_exact() {
    for case in cases("schedules") {
        let waits: Vec<u64> = policy(&case).schedule(text(&case["seed"]).parse().unwrap()).collect();
        assert_eq!(json!(waits), case["waits"], "{}", case["name"]);
    }
}

#[test]
fn runs_take_the_documented_steps() {
    for case in cases("runs") {
        let (policy, mut run) = (policy(&case), Run::new(text(&case["seed"]).parse().unwrap()));
        run.set_idempotent(case["idempotent"] == true);
        for step in case["steps"].as_array().unwrap() {
            let (now, record) = (step["now"].as_u64().unwrap(), &step["record"]);
            if record.is_null() {
                assert_eq!(described(run.next(&policy, now)), step["next"], "{} at {now}", case["name"]);
            } else {
                run.record(&policy, outcome(record), now).unwrap();
            }
        }
    }
}

fn outcome(record: &Value) -> Outcome<'_> {
    match record.as_str() {
        Some("success") => Outcome::Success,
        Some("cancelled") => Outcome::Cancelled,
        _ => Outcome::Failure(
            Failure::new(Kind::from_name(text(&record["kind"])).unwrap())
                .with_retry_after(record["retryAfter"].as_u64())
                .with_class(record["class"].as_str()),
        ),
    }
}

fn described(step: Step) -> Value {
    match step {
        Step::Attempt { number, timeout, .. } => {
            json!({"action": "attempt", "number": number, "timeout": timeout})
        }
        Step::Wait { delay, .. } => json!({"action": "wait", "delay": delay}),
        Step::Stop { reason, retry_after, .. } => {
            json!({"action": "stop", "reason": reason.name(), "retryAfter": retry_after})
        }
        Step::Done => json!({"action": "done"}),
    }
}

#[test]
fn bounds_are_as_worked_out() {
    for case in cases("bounds") {
        let bounds = policy(&case).bounds();
        let found = json!({
            "attempts": bounds.attempts,
            "minWait": bounds.min_wait,
            "maxWait": bounds.max_wait,
            "maxElapsed": bounds.max_elapsed,
        });
        assert_eq!(found, case["bounds"], "{}", case["name"]);
    }
}

#[test]
fn bad_policies_are_refused_with_the_cause() {
    for case in cases("bad-policies") {
        let message = Policy::from_json(text(&case["text"])).expect_err(text(&case["name"])).to_string();
        for piece in case["mentions"].as_array().unwrap() {
            assert!(message.contains(text(piece)), "{}: {message}", case["name"]);
        }
    }
}

#[test]
fn replies_give_their_kind_and_wait() {
    const CHRISTMAS_2026: u64 = 1_798_156_800_000_000;
    for case in cases("replies") {
        let mut reply = Reply::new(case["status"].as_u64().unwrap().try_into().unwrap());
        for (name, value) in case["headers"].as_object().into_iter().flatten() {
            reply.header(name.as_bytes(), text(value).as_bytes());
        }
        reply.body(case["body"].as_str().unwrap_or("").as_bytes());
        let failure = reply.failure(CHRISTMAS_2026);
        let found =
            (failure.map(|failure| failure.kind.name()), failure.and_then(|failure| failure.retry_after));
        let wait = case["retryAfterMs"].as_f64().map(|wait| (wait * 1000.0).round() as u64);
        assert_eq!(found, (case["kind"].as_str(), wait), "{}", case["name"]);
        let finding = reply.finding(CHRISTMAS_2026).unwrap_or_default();
        let expected = ["rejected", "failover", "blameless"].map(|flag| case[flag] == true);
        assert_eq!([finding.rejected, finding.failover, finding.blameless], expected, "{}", case["name"]);
    }
}

fn with_headers(status: u16, lines: &[&str]) -> Reply {
    let mut reply = Reply::new(status);
    lines.iter().for_each(|line| reply.header_line(line.as_bytes()));
    reply
}

#[test]
fn the_limits_of_a_cached_reply_or_of_a_side_resource_are_not_the_services() {
    let spent =
        |status, last| with_headers(status, &["x-ratelimit-remaining: 0", "x-ratelimit-reset: 50", last]);
    for (last, counts) in [
        ("x-ratelimit-resource: core", true),
        ("x-ratelimit-resource: search", false),
        ("age: 0", true),
        ("age: 31", false),
        ("x-cache: Miss from cloudfront", true),
        ("cf-cache-status: HIT", false),
    ] {
        assert_eq!(spent(200, last).allowance(0).is_some(), counts, "{last}");
    }
    assert!(spent(403, "x-ratelimit-resource: search").finding(0).unwrap().local);
    assert!(!spent(403, "x-ratelimit-resource: core").finding(0).unwrap().local);
}

#[test]
fn anthropics_limit_on_output_is_watched_when_it_runs_low() {
    for (left, watched) in [(7_000, 40_000), (100, 8_000)] {
        let lines = [
            "anthropic-ratelimit-input-tokens-limit: 40000",
            "anthropic-ratelimit-input-tokens-remaining: 39000",
            "anthropic-ratelimit-input-tokens-reset: 2",
            "anthropic-ratelimit-output-tokens-limit: 8000",
            &format!("anthropic-ratelimit-output-tokens-remaining: {left}"),
            "anthropic-ratelimit-output-tokens-reset: 50",
        ];
        assert_eq!(with_headers(200, &lines).allowance(0).unwrap().tokens.unwrap().limit, watched);
    }
}

#[test]
fn codes_give_their_kind() {
    for case in cases("codes") {
        let kind = Domain::from_name(text(&case["domain"])).unwrap().classify(text(&case["code"]));
        assert_eq!(kind.map(Kind::name), case["kind"].as_str(), "{case}");
    }
}
