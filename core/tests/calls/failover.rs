//! Two targets, of which the first has trouble.

use ritenta::call::{Conclusion, Idempotence};
use ritenta::limits::Hedger;
use ritenta::{Kind, MILLISECOND, Micros, Policy, Reason, SECOND};

use crate::service::{Paced, Service};
use crate::world::{Answer, Ending, Order, Record, play};

const REPLY: Micros = 40 * MILLISECOND;
const HOUR: Micros = 3_600 * SECOND;
const SERVED: Answer = Answer::after(REPLY, Ending::Success);

fn twenty_a_second(calls: u64) -> impl Iterator<Item = Order> {
    (0..calls).map(|index| Order::at(index * 50 * MILLISECOND))
}

fn none_is_lost(records: &[Record]) -> bool {
    records.iter().all(|record| matches!(record.end, Some((_, Conclusion::Succeeded(_)))))
}

/// When each request to the first target started.
fn to_first(records: &[Record]) -> Vec<Micros> {
    let attempts = records.iter().flat_map(|record| &record.attempts);
    attempts.filter(|attempt| attempt.target == 0).map(|attempt| attempt.start).collect()
}

#[test]
fn a_spent_quota_costs_one_request_and_no_wait_and_the_target_returns_after_its_reset() {
    let orders = twenty_a_second(200).chain([HOUR - SECOND, HOUR + SECOND].map(Order::at));
    let records =
        play(&Policy::default(), &mut Service::with_targets(2), orders, |target, now| match target {
            0 if now < HOUR => Answer::after(REPLY, Ending::failed(Kind::Quota, Some(HOUR - now))),
            _ => SERVED,
        });
    assert!(none_is_lost(&records));
    assert_eq!(to_first(&records), [0, HOUR + SECOND]);
    assert!(records.iter().all(|record| record.report().elapsed == record.attempts.len() as u64 * REPLY));
}

#[test]
fn an_outage_of_a_minute_costs_at_most_15_requests_and_traffic_returns() {
    for (kind, takes) in [(Kind::Refused, 0), (Kind::Unknown, REPLY), (Kind::Unknown, 300 * MILLISECOND)] {
        let records =
            play(&Policy::default(), &mut Service::with_targets(2), twenty_a_second(2_000), |target, now| {
                match target {
                    0 if now < 60 * SECOND => Answer::after(takes, Ending::failed(kind, None)),
                    _ => SERVED,
                }
            });
        let during = to_first(&records).iter().filter(|start| **start < 60 * SECOND).count();
        println!("failures after {takes} µs: {during} requests to the target that is down");
        assert!(none_is_lost(&records) && during <= 15);
        assert!(records[1_600..].iter().all(|record| record.attempts[0].target == 0));
    }
}

#[test]
fn with_every_target_benched_a_call_waits_for_the_soonest_or_stops_with_that_time() {
    let server = |target, now| match [50 * SECOND, 20 * SECOND][target] {
        wait if now < wait => Answer::after(0, Ending::failed(Kind::Throttled, Some(wait - now))),
        _ => SERVED,
    };
    let orders = [0, 5 * SECOND].map(Order::at);
    let patient = play(&Policy::default(), &mut Service::with_targets(2), orders, server);
    assert!(none_is_lost(&patient));
    for last in patient.iter().map(|record| record.attempts.last().unwrap()) {
        assert!(last.target == 1 && (20 * SECOND..=21 * SECOND).contains(&last.start), "{last:?}");
    }

    let policy = Policy::from_json(r#"{"deadline": "10s"}"#).unwrap();
    let hurried = play(&policy, &mut Service::with_targets(2), orders, server);
    let stops = hurried
        .iter()
        .map(|record| record.report())
        .map(|stop| (stop.reason, stop.elapsed, stop.retry_after));
    assert!(stops.eq([20, 15].map(|seconds| (Some(Reason::Deadline), 0, Some(seconds * SECOND)))));
}

#[test]
fn an_attempt_that_may_have_taken_effect_is_followed_by_no_other_target_and_no_hedge() {
    let mut service = Service::with_targets(2);
    service.hedger = Some(Hedger::default().with_delay(SECOND).unwrap());
    let payment = Order { idempotence: Idempotence::No, ..Order::at(0) };
    let records = play(&Policy::default(), &mut service, [payment], |_, _| {
        Answer::after(9 * SECOND, Ending::failed(Kind::Unknown, None))
    });
    assert_eq!((records[0].attempts.len(), records[0].report().reason), (1, Some(Reason::Unsafe)));
}

#[test]
fn a_call_whose_turn_at_the_first_target_would_come_late_goes_to_the_next() {
    let mut service = Service::with_targets(2);
    service.pacers = vec![Paced::new(None, vec![("requests", 15, 60 * SECOND)])];
    service.targets[0].pacer = Some(0);
    let records = play(&Policy::default(), &mut service, twenty_a_second(100), |_, _| SERVED);
    assert_eq!(to_first(&records).len(), 15);
    assert!(records.iter().all(|record| record.report().elapsed == REPLY));
}
