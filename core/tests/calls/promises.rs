//! What must be true of any calls, whatever their options. It is all read from the records of what they did.

use ritenta::call::{Action, Conclusion, Event, Finding, Idempotence, Moment};
use ritenta::{BreakerState, Kind, Micros, Policy, Reason, SECOND};

use super::service::{Paced, Service};
use super::world::{Answer, Attempt, Ending, Order, Record, play};

/// The settings that the core does not show again once it has been given them.
#[derive(Debug)]
pub struct Terms {
    pub max_attempts: u64,
    pub deadline: Option<Micros>,
    pub reset_after: Option<Micros>,
    pub reserve: Option<u64>,
    pub hedges_in_100: Option<u64>,
}

pub fn check(terms: &Terms, policy: &Policy, service: &Service, records: &[Record]) {
    for record in records {
        has_one_ending(policy, service, record);
        repeats_no_effect(record);
        obeys_every_servers_wait(record);
        if terms.reset_after.is_none() {
            keeps_to_its_policy(terms, policy, service, record);
        }
    }
    for (index, paced) in service.pacers.iter().enumerate() {
        let attempts =
            records.iter().flat_map(|record| record.attempts.iter().map(move |attempt| (record, attempt)));
        let own = attempts.filter(|(_, attempt)| service.pacer_of(attempt.target) == Some(index));
        keeps_to_its_limits(paced, &own.collect::<Vec<_>>());
    }
    let hedges =
        records.iter().flat_map(|record| &record.attempts).filter(|attempt| attempt.is_hedge).count() as u64;
    // The first hedge is lent before any has been earned.
    let earned = terms.hedges_in_100.map_or(0, |share| (share * records.len() as u64 / 100).max(1));
    assert!(hedges <= earned, "{hedges} hedges for {} calls under {terms:?}", records.len());
    gives_everything_back(terms, service, records);
}

fn end_of(attempt: &Attempt) -> (Micros, Ending) {
    attempt.end.expect("nothing is left in flight")
}

fn has_one_ending(policy: &Policy, service: &Service, record: &Record) {
    let (end, conclusion) = record.end.expect("every call ends");
    assert!(record.attempts.iter().all(|attempt| end_of(attempt).0 <= end));
    let delivered: Vec<&Attempt> = record
        .attempts
        .iter()
        .filter(|attempt| attempt.content_at.is_some() || end_of(attempt).1 == Ending::Success)
        .collect();
    let reason = record.report().reason;
    match (conclusion, delivered.as_slice()) {
        (Conclusion::Succeeded(number), [only]) => assert!(only.number == number && reason.is_none()),
        (Conclusion::Raise, [] | [_]) => {
            assert!(matches!(reason, Some(Reason::Cancelled | Reason::Interrupted)))
        }
        (Conclusion::GaveUp, []) => assert!(reason.is_some()),
        _ => panic!("the ending does not fit the attempts: {:?}", record.attempts),
    }
    if let Some(content_at) = delivered.first().and_then(|attempt| attempt.content_at) {
        assert!(
            record.attempts.iter().all(|attempt| attempt.start <= content_at),
            "a stream is never repeated"
        );
    }
    let count = |wanted: &[Moment]| record.moments.iter().filter(|moment| wanted.contains(moment)).count();
    assert_eq!(count(&[Moment::Success, Moment::Recovery]), usize::from(reason.is_none()));
    assert_eq!(
        count(&[Moment::GiveUp]),
        usize::from(reason.is_some_and(|reason| reason != Reason::Cancelled))
    );

    let (mut call, mut service) = (record.call, service.clone());
    for late in [Event::Slept, Event::Succeeded { attempt: 1 }, Event::Cancelled { timed_out: true }] {
        call.handle(policy, &mut service, late, end + SECOND);
        assert_eq!(
            (call.poll(policy, &mut service, end + SECOND), call.call.report()),
            (Action::Finish(conclusion), record.report())
        );
    }
}

fn repeats_no_effect(record: &Record) {
    for (index, attempt) in record.attempts.iter().enumerate() {
        let may_have_taken_effect = match end_of(attempt).1 {
            Ending::NotYet => false,
            Ending::Failed(finding) => finding.doubt || finding.failure.unwrap().kind == Kind::Unknown,
            _ => true,
        };
        let mut later = record.attempts[index + 1..]
            .iter()
            .filter(|later| may_have_taken_effect || (later.is_hedge && later.start < end_of(attempt).0));
        match record.order.idempotence {
            Idempotence::No => assert!(later.next().is_none(), "{:?}", record.attempts),
            Idempotence::ByKey => {
                assert!(later.all(|later| later.target == attempt.target), "{:?}", record.attempts)
            }
            _ => {}
        }
        let beside = record.attempts[..index].iter().filter(|earlier| end_of(earlier).0 > attempt.start);
        assert!(beside.count() <= 1, "an attempt has at most one hedge");
    }
}

fn obeys_every_servers_wait(record: &Record) {
    for (index, attempt) in record.attempts.iter().enumerate() {
        let (end, Ending::Failed(Finding { failure: Some(failure), .. })) = end_of(attempt) else { continue };
        let Some(wait) = failure.retry_after.filter(|_| failure.kind.is_transient()) else { continue };
        let mut later = record.attempts[index + 1..].iter().filter(|later| later.target == attempt.target);
        let is_early = |later: &Attempt| later.start < end + wait && !(later.is_hedge && later.start <= end);
        assert!(!later.any(is_early), "{:?}", record.attempts);
    }
}

/// A stream's attempt is over at its first content, as far as the policy goes.
fn keeps_to_its_policy(terms: &Terms, policy: &Policy, service: &Service, record: &Record) {
    let content_at = record.attempts.iter().find_map(|attempt| attempt.content_at);
    let took = content_at.unwrap_or(record.end.unwrap().0) - record.order.at;
    let (attempts, deadline) = (record.attempts.len() as u64, terms.deadline.unwrap_or(Micros::MAX));
    assert!(
        record.attempts.iter().all(|attempt| attempt.start - record.order.at < deadline),
        "{:?}",
        record.attempts
    );
    assert!(took <= deadline, "{terms:?} {:?}", record.attempts);
    assert!(attempts <= terms.max_attempts && attempts == u64::from(record.report().attempts));

    let bounds = policy.bounds();
    if service.targets.is_empty() && service.hedger.is_none() {
        assert!(attempts <= u64::from(bounds.attempts.unwrap()));
        assert!(service.pacer.is_some() || took <= bounds.max_elapsed.unwrap_or(Micros::MAX));
    }
}

fn keeps_to_its_limits(paced: &Paced, attempts: &[(&Record, &Attempt)]) {
    for (_, this) in attempts {
        let flying =
            attempts.iter().filter(|(_, other)| (other.start..end_of(other).0).contains(&this.start));
        assert!(flying.count() as u64 <= paced.concurrency.unwrap_or(u64::MAX));
        for (name, most, span) in &paced.stated {
            // What an attempt uses beyond its estimate is not known when it starts.
            let cost = |(record, attempt): &(&Record, &Attempt)| match *name {
                "tokens" => record.order.tokens.min(attempt.answer.settled_tokens.unwrap_or(u64::MAX)),
                _ => 1,
            };
            let within =
                attempts.iter().filter(|(_, other)| (this.start..this.start + span).contains(&other.start));
            assert!(within.map(cost).sum::<u64>() <= *most, "more than {most} {name} in {span} µs");
        }
    }
}

fn gives_everything_back(terms: &Terms, service: &Service, records: &[Record]) {
    let end = records.iter().map(|record| record.end.unwrap().0).max().unwrap();
    let own_breakers = service.targets.iter().filter_map(|target| target.breaker);
    for breaker in own_breakers.chain(service.breaker) {
        assert!(
            breaker.state() != BreakerState::HalfOpen || breaker.retry_after(end).is_none(),
            "a probe is lost"
        );
    }
    if let (Some(budget), Some(reserve)) = (service.budget, terms.reserve) {
        let retries: usize = records.iter().map(|record| record.attempts.len().saturating_sub(1)).sum();
        assert!(u64::from(budget.tokens(end)) + retries as u64 >= reserve, "a token paid for no retry");
    }
    for paced in &service.pacers {
        assert_eq!(paced.pacer.waiting(), 0);
        let Some(places) = paced.concurrency else { continue };
        // Days apart, no limit of rate holds a call back. A success first ends the pacer's memory of a spent quota.
        let mut alone = Service { pacer: Some(0), pacers: vec![paced.clone()], ..Service::default() };
        let days = |count: u64| end + count * 200_000 * SECOND;
        // With `resetAfter` the deadline ends the wait for a place, and does not cut the attempt that holds one.
        let policy = Policy::from_json(r#"{"deadline": "1s", "resetAfter": "1h"}"#).unwrap();
        play(&policy, &mut alone, [Order::at(days(1))], |_, _| Answer::after(0, Ending::Success));
        let orders = (0..places).map(|place| Order::at(days(2 + place)));
        let held = play(&policy, &mut alone, orders, |_, _| Answer::after(days(places), Ending::Success));
        assert!(held.iter().all(|record| record.attempts.len() == 1), "a place is lost");
    }
}
