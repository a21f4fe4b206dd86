//! A list of targets is never worse than its first entry, and only evidence benches one.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::call::{Conclusion, Finding};
use ritenta::{Kind, MILLISECOND, Micros, Policy, Reason, Reply, SECOND};

use crate::service::Service;
use crate::world::{Answer, Ending, Order, play};

const BODIES: [&str; 6] = [
    "",
    r#"{"error": {"message": "Thinking is not supported."}}"#,
    r#"{"error": {"code": "model_not_found"}}"#,
    r#"{"error": {"code": "insufficient_quota"}}"#,
    r#"{"error": {"code": "tool_use_failed"}}"#,
    r#"{"error": {"code": "content_filter"}}"#,
];

fn reply(status: u16, wait: Option<&str>, body: &str) -> Ending {
    let mut reply = Reply::new(status);
    wait.inspect(|wait| reply.header(b"retry-after", wait.as_bytes()));
    reply.body(body.as_bytes());
    Ending::Failed(reply.finding(0).unwrap())
}

fn soon(ending: Ending) -> Answer {
    Answer::after(40 * MILLISECOND, ending)
}

#[test]
fn a_call_whose_first_target_recovers_is_answered_whatever_its_backups_do_unless_a_filter_refuses_it() {
    for seed in 0..5_000 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let wait = random.random_bool(0.5).then_some("1");
        let mut first = Some(reply([429, 500, 503, 529][random.random_range(0..4)], wait, ""));
        let mut service = Service::with_targets(random.random_range(1..=3));
        let mut was_filtered = false;
        let records = play(&Policy::default(), &mut service, [Order::at(0)], |target, _| {
            if target == 0 {
                return soon(first.take().unwrap_or(Ending::Success));
            }
            let (status, body) =
                (random.random_range(400..600), BODIES[random.random_range(0..BODIES.len())]);
            let bug = Finding { local: true, ..ritenta::Failure::new(Kind::Permanent).into() };
            let ending = match random.random_range(0..10) {
                0 => Ending::Failed(bug),
                1 => Ending::Failed(Finding::default()),
                _ => reply(status, [None, Some("2"), Some("7200")][random.random_range(0..3)], body),
            };
            was_filtered |=
                body.contains("content_filter") && matches!(ending, Ending::Failed(it) if it.blameless);
            soon(ending)
        });
        let is_answered = matches!(records[0].end, Some((_, Conclusion::Succeeded(_))));
        assert_eq!(is_answered, !was_filtered, "seed {seed}: {:?}", records[0].attempts);
    }
}

/// A hundred calls a second apart get `ending` from both targets, and one more call is served. Gives its targets.
fn good_call_after(ending: Ending, is_bad: impl Fn(Micros) -> bool) -> (Vec<usize>, Service) {
    let mut service = Service::with_targets(2);
    let orders = (0..=100).map(|index| Order::at(index * SECOND));
    let policy = Policy::builder().set(ritenta::PolicyOption::MaxAttempts, "2").unwrap().build().unwrap();
    let records = play(&policy, &mut service, orders, |_, now| {
        soon(if now < 100 * SECOND && is_bad(now / SECOND) { ending } else { Ending::Success })
    });
    assert_eq!(records[100].attempts[0].start, 100 * SECOND);
    (records[100].attempts.iter().map(|attempt| attempt.target).collect(), service)
}

#[test]
fn requests_that_are_refused_for_what_they_hold_bench_nobody() {
    for status in [400, 403, 404, 413, 422] {
        let ending = reply(status, None, r#"{"error": {"message": "The file abc was not found."}}"#);
        assert_eq!(good_call_after(ending, |_| true).0, [0], "{status}");
    }
}

#[test]
fn scattered_requests_that_break_both_targets_do_not_bench_the_backup() {
    let (_, service) = good_call_after(reply(500, None, ""), |call| call >= 75 && call % 5 == 4);
    assert_eq!(service.targets[1].bench.retry_after(100 * SECOND), None);
}

#[test]
fn a_call_that_no_target_can_serve_ends_with_the_failure_of_the_most_preferred() {
    let records = play(&Policy::default(), &mut Service::with_targets(3), [Order::at(0)], |target, _| {
        soon(if target == 0 { reply(429, Some("3600"), BODIES[3]) } else { reply(400, None, "") })
    });
    let (call, report) = (records[0].call, records[0].report());
    assert_eq!((report.attempts, call.call.status().target), (3, Some(0)));
    assert_eq!((report.reason, report.kind), (Some(Reason::Quota), Some(Kind::Quota)));
    assert_eq!(report.retry_after, Some(3_600 * SECOND - 80 * MILLISECOND));
}
