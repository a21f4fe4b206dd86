//! Many calls at once, from many processes, in virtual time.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::limits::{Bench, Cost, LimitHeaders, LimitReading, Limits};
use ritenta::{Breaker, Budget, Failure, Kind, MILLISECOND, Micros, Pacer, Policy, SECOND};

use crate::process::Process;
use crate::store::Store;
use crate::world::{Arrival, History, Reply, Request, World};

pub const MINUTE: Micros = 60 * SECOND;
const LATENCY: Micros = 40 * MILLISECOND;

pub fn paced(set: impl FnOnce(&mut Limits)) -> Process {
    let mut limits = Limits::default();
    set(&mut limits);
    Process { pacer: Some((Pacer::default(), limits)), ..Process::default() }
}

pub fn spaced(calls: u64, gap: Micros) -> Vec<Arrival> {
    (0..calls).map(|call| Arrival::At(call * gap, Cost::default())).collect()
}

pub fn healthy(_: Request) -> Reply {
    Reply { takes: LATENCY, ..Reply::default() }
}

pub fn failing(kind: Kind, wait: Option<Micros>) -> Reply {
    Reply {
        finding: Some(Failure::new(kind).with_retry_after(wait).into()),
        takes: LATENCY,
        ..Reply::default()
    }
}

pub fn run(
    store: &mut Store,
    processes: Vec<Process>,
    arrivals: &[Arrival],
    server: impl FnMut(Request) -> Reply,
) -> History {
    let policy = Policy::from_json(r#"{"maxAttempts": 10}"#).unwrap();
    World::new(policy, processes, store).run(arrivals, server)
}

/// The most that was spent in any span of this length.
pub fn most_in(span: Micros, history: &History, cost: impl Fn(&Request) -> u64) -> u64 {
    let from = |first: &Request| {
        history.requests.iter().filter(|each| (first.at..first.at + span).contains(&each.at)).map(&cost).sum()
    };
    history.requests.iter().map(from).max().unwrap()
}

#[test]
fn no_span_holds_more_than_a_stated_limit_and_little_of_it_goes_unused() {
    let mut store = Store::start();
    for (processes, requests, tokens) in
        [(12, 90, 20_000), (3, 200, 30_000), (40, 150, 100_000), (1, 7, 9000)]
    {
        store.empty();
        let cost_of = |call: usize| 1 + (call as u64 * 7919) % 500;
        let cost = |call| Cost::default().with("tokens", cost_of(call)).unwrap();
        let arrivals: Vec<Arrival> =
            (0..600).map(|call| Arrival::At(call as u64 * 900, cost(call))).collect();
        let objects = paced(|limits| {
            limits.add("requests", requests, MINUTE).unwrap();
            limits.add("tokens", tokens, MINUTE).unwrap();
        });
        let history = run(&mut store, objects.fleet_of(processes), &arrivals, healthy);
        assert_eq!(history.requests.len(), 600);
        assert!(most_in(MINUTE, &history, |_| 1) <= requests);
        assert!(most_in(MINUTE, &history, |request| cost_of(request.call)) <= tokens);
        // A call that does not fit leaves up to its own cost unused.
        let minutes = (600 / requests).max((0..600).map(cost_of).sum::<u64>() / (tokens - 250));
        assert!(history.time < minutes * MINUTE * 11 / 10, "{} minutes for {minutes}", history.time / MINUTE);
    }
}

#[test]
fn ten_times_the_waiters_take_no_more_trips_each_and_leave_as_much_state() {
    let mut store = Store::start();
    let objects = paced(|limits| limits.add("requests", 50, SECOND).unwrap());
    for calls in [300, 3000] {
        store.empty();
        run(&mut store, objects.fleet_of(12), &spaced(calls, 10), healthy);
        assert!(store.trips < 4 * calls, "{calls} calls took {} trips", store.trips);
        assert!(store.state().len() < 3000, "{}", store.state());
    }
}

#[test]
fn one_large_batch_does_not_book_the_limit_for_itself() {
    let mut arrivals = vec![Arrival::At(0, Cost::default()); 2000];
    // The calls of the second process come one at a time, so it has one waiter to the first one's thousand.
    for (call, arrival) in arrivals.iter_mut().enumerate().skip(1).step_by(2) {
        *arrival = Arrival::At(call as u64 * MINUTE, Cost::default());
    }
    let objects = paced(|limits| limits.add("requests", 10, SECOND).unwrap());
    let history = run(&mut Store::start(), objects.fleet_of(2), &arrivals, healthy);
    let newcomer = history.requests.iter().find(|request| request.call == 1).unwrap();
    assert!(newcomer.at < MINUTE + 5 * SECOND && history.requests[900].at > MINUTE + 30 * SECOND);
}

#[test]
fn concurrency_holds_across_processes_and_its_places_stay_in_use() {
    let mut store = Store::start();
    let objects = paced(|limits| limits.set_concurrency(5).unwrap());
    for calls in [100, 1000] {
        store.empty();
        let slow = |_| Reply { takes: SECOND, ..Reply::default() };
        let history = run(&mut store, objects.fleet_of(12), &spaced(calls, 10), slow);
        assert_eq!(most_in(SECOND, &history, |_| 1), 5);
        assert!(history.time < calls / 5 * SECOND * 13 / 10, "{calls} calls took {}", history.time);
        assert!(
            store.trips < 2 * calls + 12 * 3 * history.time / SECOND,
            "{calls} calls took {} trips",
            store.trips
        );
    }
}

#[test]
fn a_fleet_learns_a_limit_that_nobody_states() {
    let (mut store, mut total) = (Store::start(), 0.0);
    for (most, names_wait, workers) in [(10, true, 12), (10, false, 12), (40, true, 48), (25, false, 100)] {
        store.empty();
        let calls = most * 40;
        let arrivals = vec![Arrival::Worker(workers); calls];
        let (mut window, mut used) = (0, 0);
        let limited = |request: Request| {
            used = if request.at / SECOND == window { used + 1 } else { 1 };
            window = request.at / SECOND;
            if used <= most {
                healthy(request)
            } else {
                failing(Kind::Throttled, names_wait.then_some(SECOND))
            }
        };
        let history = run(&mut store, paced(|_| {}).fleet_of(12), &arrivals, limited);
        let (each, slower) = (history.requests.len() as f64 / calls as f64, history.time as f64 / 39e6);
        println!(
            "{most} a second, {workers} workers: {each:.2} requests a call, {slower:.2} times the shortest time"
        );
        assert!(history.endings.iter().all(Option::is_none) && each < 1.2 && slower < 1.5);
        total += slower;
    }
    // One worker more or less can move a single case by a fifth, so the tighter bound is on their mean.
    assert!(total / 4.0 < 1.3);
}

/// A token bucket of `most` a minute, whose replies report it with a reset in whole seconds.
fn reporting(most: u64) -> impl FnMut(Request) -> Reply {
    let (each, mut full_at) = (MINUTE / most, 0);
    move |request| {
        let is_refused = full_at + each > request.at + MINUTE;
        full_at = full_at.max(request.at) + if is_refused { 0 } else { each };
        let (reset, used) =
            ((full_at - request.at).next_multiple_of(SECOND), (full_at - request.at).div_ceil(each));
        let level = LimitReading { limit: most, remaining: most - used, reset, refills: true };
        let reply = if is_refused { failing(Kind::Throttled, Some(SECOND)) } else { healthy(request) };
        Reply { headers: LimitHeaders { requests: Some(level), tokens: None }, ..reply }
    }
}

#[test]
fn the_limit_that_replies_report_holds_in_whatever_order_a_crowd_arrives() {
    let arrivals = vec![Arrival::Worker(48); 600];
    // The first 48 calls arrive in another order than they were admitted in, and their replies come back in that order.
    let mut bucket = reporting(60);
    let first: Vec<Reply> = (0..48).map(|call| bucket(Request { call, at: 0, target: 0 })).collect();
    let server = |request: Request| match (request.at, (request.call * 29 + 8) % 48) {
        (0, place) => Reply { takes: LATENCY + place as u64, ..first[place] },
        _ => bucket(request),
    };
    let history = run(&mut Store::start(), paced(|_| {}).fleet_of(12), &arrivals, server);
    assert!(history.requests.len() <= 606, "{} requests", history.requests.len());
    assert!(history.time < 10 * MINUTE);
}

#[test]
fn a_rough_reading_of_an_ample_limit_delays_no_call_and_is_seldom_renewed() {
    let mut store = Store::start();
    let history =
        run(&mut store, paced(|_| {}).fleet_of(12), &spaced(3000, 200 * MILLISECOND), reporting(1000));
    assert!(history.requests.iter().all(|request| request.at == request.call as u64 * 200 * MILLISECOND));
    assert!(store.trips < 3030, "{} trips", store.trips);
}

#[test]
fn a_thousand_instances_in_an_outage_share_one_budget_and_one_probe() {
    let mut store = Store::start();
    let (arrivals, down) = (spaced(1000, 100 * MILLISECOND), |_| failing(Kind::Refused, None));
    let budget = Process { budget: Some(Budget::default()), ..Process::default() };
    assert!((1010..=1020).contains(&run(&mut store, budget.fleet_of(1000), &arrivals, down).requests.len()));

    store.empty();
    let breaker = Process { breaker: Some(Breaker::default()), ..Process::default() };
    let requests = run(&mut store, breaker.fleet_of(1000), &arrivals, down).requests;
    assert_eq!(requests.len(), 5 + 3);
    assert!(requests[4..].windows(2).all(|pair| pair[1].at - pair[0].at >= 30 * SECOND));
}

#[test]
fn a_fleet_s_breaker_stays_shut_while_only_some_attempts_fail() {
    let breaker = Process { breaker: Some(Breaker::default()), ..Process::default() };
    let mut store = Store::start();
    for percent in [5, 20, 40] {
        store.empty();
        let mut random = Xoshiro256PlusPlus::seed_from_u64(percent);
        let flaky = |request| match random.random_range(0..100) < percent {
            true => failing(Kind::Refused, None),
            false => healthy(request),
        };
        let history = run(&mut store, breaker.fleet_of(1000), &spaced(1000, 10 * MILLISECOND), flaky);
        assert!(history.endings.iter().filter(|ending| ending.is_none()).count() > 990, "{percent}%");
    }
}

#[test]
fn one_instance_s_spent_quota_benches_the_target_for_all_until_its_reset() {
    let objects = Process { benches: vec![Bench::new("flash"), Bench::new("lite")], ..Process::default() };
    let server = |request: Request| match request.target == 0 && request.at < 150 * SECOND {
        true => failing(Kind::Quota, Some(150 * SECOND - request.at)),
        false => healthy(request),
    };
    let history = run(&mut Store::start(), objects.fleet_of(200), &spaced(200, SECOND), server);
    let first: Vec<usize> =
        history.requests.iter().filter(|each| each.target == 0).map(|each| each.call).collect();
    assert_eq!(first, [0].into_iter().chain(151..200).collect::<Vec<_>>());
    assert!(history.endings.iter().all(Option::is_none));
}
