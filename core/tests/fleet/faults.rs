//! Particular ways in which limits could stop serving, or stop limiting.

use ritenta::limits::{Cost, LimitHeaders, LimitReading};
use ritenta::{Breaker, Budget, Kind, MILLISECOND, Micros, Policy, Reason, SECOND};

use crate::crowds::{MINUTE, failing, healthy, paced, run, spaced};
use crate::process::{Instance, Process};
use crate::store::Store;
use crate::world::{Arrival, Caller, Fate, Mishap, Reply, Request, START, World};

const ALWAYS: std::ops::Range<Micros> = 0..Micros::MAX;

fn policy(json: &str) -> Policy {
    Policy::from_json(json).unwrap()
}

fn limited(limit: &str) -> Process {
    paced(|limits| limits.add_text("requests", limit).unwrap())
}

fn places(count: u64) -> Process {
    paced(|limits| limits.set_concurrency(count).unwrap())
}

fn taking(takes: Micros) -> impl FnMut(Request) -> Reply {
    move |_| Reply { takes, ..Reply::default() }
}

fn at(times: impl IntoIterator<Item = Micros>) -> Vec<Arrival> {
    times.into_iter().map(|time| Arrival::At(time, Cost::default())).collect()
}

/// One process alone, a fleet of four, and a fleet in which each call has a new instance.
fn layouts(objects: &Process, calls: usize) -> [Vec<Process>; 3] {
    [vec![objects.clone()], objects.fleet_of(4), objects.fleet_of(calls)]
}

#[test]
fn under_overload_the_capacity_goes_to_calls_that_succeed_and_no_breaker_opens() {
    let mut store = Store::start();
    let mut holds = true;
    for (name, objects, capacity) in [("2 places", places(2), 80), ("4/s", limited("4/s"), 73)] {
        let objects = Process { breaker: Some(Breaker::default()), ..objects };
        for (load, has_deadline) in [(2, true), (2, false), (10, true), (10, false)] {
            let arrivals = spaced(80 * load, 250 * MILLISECOND / load);
            for processes in layouts(&objects, arrivals.len()) {
                store.empty();
                let (count, policy) =
                    (processes.len(), policy(if has_deadline { r#"{"deadline": "2s"}"# } else { "{}" }));
                let mut world = World::new(policy, processes, &mut store);
                world.caller = Box::new(|_| Caller {
                    leaves_after: (!has_deadline).then_some(2 * SECOND),
                    ..Caller::default()
                });
                world.network = Box::new(|_, _| Fate(vec![MILLISECOND], Some(MILLISECOND)));
                let history = world.run(&arrivals, taking(500 * MILLISECOND));
                let used = history.successes(0..20 * SECOND) * 100 / capacity;
                println!(
                    "{name}, {load} times the capacity, deadline {has_deadline}, {count} instances: {used}%"
                );
                holds &= used >= 85 && !history.breaker_opened;
            }
        }
    }
    assert!(holds);
}

#[test]
fn a_cancelled_batch_delays_nobody() {
    let mut store = Store::start();
    for objects in [places(2), limited("2/s")] {
        store.empty();
        let arrivals = at([0; 2000].into_iter().chain([7 * SECOND]));
        let mut world = World::new(Policy::default(), objects.fleet_of(3), &mut store);
        world.caller = Box::new(|call| Caller {
            leaves_after: (call < 2000).then_some(5 * SECOND),
            ..Caller::default()
        });
        let last = *world.run(&arrivals, taking(500 * MILLISECOND)).requests.last().unwrap();
        assert_eq!((last.call, last.at), (2000, 7 * SECOND));
    }
}

#[test]
fn callers_who_leave_take_nothing_from_those_who_stay() {
    let mut store = Store::start();
    for processes in layouts(&limited("10/m"), 150) {
        store.empty();
        let mut world = World::new(Policy::default(), processes, &mut store);
        world.caller = Box::new(|_| Caller { leaves_after: Some(30 * SECOND), ..Caller::default() });
        let history = world.run(&spaced(150, 2 * SECOND), healthy);
        assert!(history.successes(ALWAYS) >= 48 && history.most_starts(MINUTE, ALWAYS) == 10);
    }
}

#[test]
fn a_cancelled_wait_under_a_daily_limit_leaves_room_for_a_small_call() {
    let objects = paced(|limits| limits.add_text("tokens", "1000/d").unwrap());
    let arrivals = [(0, 600), (SECOND, 600), (10 * SECOND, 10)]
        .map(|(at, tokens)| Arrival::At(at, Cost::default().with("tokens", tokens).unwrap()));
    let requests = Some(LimitReading { limit: 100, remaining: 40, reset: SECOND, refills: true });
    let mut store = Store::start();
    let mut world = World::new(Policy::default(), objects.fleet_of(2), &mut store);
    world.caller =
        Box::new(|call| Caller { leaves_after: (call == 1).then_some(SECOND), ..Caller::default() });
    let history = world.run(&arrivals, |request| Reply {
        headers: LimitHeaders { requests, tokens: None },
        ..healthy(request)
    });
    assert_eq!(history.requests.iter().map(|request| request.at).collect::<Vec<_>>(), [0, 10 * SECOND]);
}

#[test]
fn of_200_cold_instances_under_10_a_minute_10_go() {
    let mut store = Store::start();
    let mut world = World::new(policy(r#"{"deadline": "5s"}"#), limited("10/m").fleet_of(200), &mut store);
    world.network = Box::new(|_, _| Fate(vec![300 * MILLISECOND], Some(MILLISECOND)));
    assert_eq!(world.run(&spaced(200, MILLISECOND), healthy).requests.len(), 10);
}

#[test]
fn while_the_store_is_away_each_instance_keeps_to_its_share_and_loses_no_call() {
    let mut store = Store::start();
    for (instances, away) in [(6, 5 * SECOND..15 * SECOND), (12, 5 * SECOND..8 * SECOND)] {
        store.empty();
        let mut world = World::new(Policy::default(), limited("20/s").fleet_of(instances), &mut store);
        let is_away = away.clone();
        world.network = Box::new(move |_, now| {
            Fate(if is_away.contains(&now) { vec![] } else { vec![MILLISECOND] }, Some(MILLISECOND))
        });
        let history = world.run(&spaced(600, 0), healthy);
        let (most, went) = (history.most_starts(SECOND, ALWAYS), history.successes(away.clone()) as u64);
        println!("{instances} instances: at most {most} a second, and {went} while the store was away");
        assert!(
            most <= 24
                && went >= 10 * (away.end - away.start) / SECOND
                && history.endings.iter().all(Option::is_none)
        );
    }
}

#[test]
fn a_settled_cost_makes_room_in_a_fleet_as_it_does_in_a_process() {
    let (objects, mut store) =
        (paced(|limits| limits.add_text("tokens", "12000/m").unwrap()), Store::start());
    let tokens = |amount| Cost::default().with("tokens", amount).unwrap();
    for processes in layouts(&objects, 200) {
        store.empty();
        let settling = |request| Reply { real_cost: Some(tokens(100)), ..healthy(request) };
        let went =
            run(&mut store, processes, &[Arrival::At(0, tokens(1000)); 200], settling).successes(0..MINUTE);
        assert!((105..=111).contains(&went), "{went}");
    }
}

#[test]
fn a_living_attempt_keeps_its_place_and_a_dead_one_loses_it() {
    let mut store = Store::start();
    let history = run(&mut store, places(2).fleet_of(8), &spaced(8, 0), taking(200 * SECOND));
    assert_eq!(history.most_in_flight(ALWAYS), 2);

    store.empty();
    let mut world = World::new(Policy::default(), places(1).fleet_of(2), &mut store);
    world.strike(0, 20 * SECOND, Mishap::Dies);
    let second = world.run(&spaced(2, SECOND), taking(200 * SECOND)).requests[1].at;
    assert!((20 * SECOND..31 * SECOND).contains(&second));
}

#[test]
fn the_probe_of_a_dead_instance_goes_to_another() {
    let breaker = Breaker::default().with_threshold(1).unwrap().with_cooldown(SECOND).unwrap();
    let (objects, mut store) = (Process { breaker: Some(breaker), ..Process::default() }, Store::start());
    let mut world = World::new(policy(r#"{"maxAttempts": 1}"#), objects.fleet_of(4), &mut store);
    world.strike(1, 15 * SECOND, Mishap::Dies);
    let server = |request: Request| {
        if request.call == 0 { failing(Kind::Refused, None) } else { taking(MINUTE)(request) }
    };
    let history = world.run(&at([0, 2 * SECOND, 14 * SECOND, 26 * SECOND]), server);
    assert_eq!(history.requests.iter().map(|request| request.call).collect::<Vec<_>>(), [0, 1, 3]);
}

#[test]
fn nothing_starts_after_its_deadline_or_on_a_grant_from_before_a_pause() {
    let mut store = Store::start();
    for limit in [r#"{"deadline": "100ms"}"#, r#"{"keyLifetime": "100ms"}"#] {
        let mut world = World::new(policy(limit), limited("2/s").fleet_of(1), &mut store);
        world.network = Box::new(|_, _| Fate(vec![100 * MILLISECOND], Some(100 * MILLISECOND)));
        assert!(world.run(&spaced(1, 0), healthy).requests.is_empty());
    }
    store.empty();
    let mut world = World::new(Policy::default(), limited("2/s").fleet_of(2), &mut store);
    world.network = Box::new(|_, _| Fate(vec![MILLISECOND], Some(MILLISECOND)));
    world.strike(0, MILLISECOND, Mishap::PausesFor(3 * SECOND));
    assert_eq!(world.run(&spaced(20, 0), healthy).most_starts(SECOND, ALWAYS), 2);
}

#[test]
fn evenly_spread_calls_just_under_a_daily_limit_never_wait() {
    let mut store = Store::start();
    for processes in [vec![limited("1500/d")], limited("1500/d").fleet_of(1)] {
        let history = run(&mut store, processes, &spaced(3 * 1440, MINUTE), healthy);
        assert!(history.requests.iter().all(|request| request.at == request.call as u64 * MINUTE));
    }
}

#[test]
fn a_call_whose_cost_does_not_name_a_limit_is_refused() {
    let objects = paced(|limits| limits.add_text("rpm", "2/m").unwrap());
    assert_eq!(
        run(&mut Store::start(), vec![objects], &spaced(1, 0), healthy).endings,
        [Some(Reason::Permanent)]
    );
}

#[test]
fn an_attempt_that_a_fleet_s_breaker_refuses_spends_nothing_of_a_local_limit() {
    let breaker = Breaker::default().with_threshold(1).unwrap().with_cooldown(5 * SECOND).unwrap();
    let objects = Process { breaker: Some(breaker), shared: [false, true, false, false], ..limited("2/h") };
    let server =
        |request: Request| if request.call == 0 { failing(Kind::Refused, None) } else { healthy(request) };
    let mut store = Store::start();
    let mut world = World::new(policy(r#"{"maxAttempts": 1}"#), vec![objects], &mut store);
    let history = world.run(&at([0, 2 * SECOND, 4 * SECOND, 6 * SECOND]), server);
    assert_eq!(history.requests.last().map(|request| request.at), Some(6 * SECOND));
}

#[test]
fn a_call_of_higher_priority_takes_the_next_turn_from_10_000_that_wait() {
    let mut store = Store::start();
    for objects in [limited("1/s"), places(1)] {
        for processes in [vec![objects.clone()], objects.fleet_of(4)] {
            store.empty();
            let (count, came) = (processes.len(), 5_300 * MILLISECOND);
            let mut world = World::new(Policy::default(), processes, &mut store);
            world.caller = Box::new(|call| match call {
                10_000 => Caller { instance: Some(count - 1), priority: 1, ..Caller::default() },
                _ => Caller {
                    instance: Some(call % count.min(3)),
                    leaves_after: Some(9 * SECOND),
                    ..Caller::default()
                },
            });
            let history = world.run(&at([0; 10_000].into_iter().chain([came])), taking(SECOND));
            assert_eq!(history.requests.iter().find(|request| request.at >= came).unwrap().call, 10_000);
        }
    }
}

#[test]
fn steady_load_takes_one_trip_an_attempt_and_a_waiting_process_asks_a_few_times_a_second() {
    let mut store = Store::start();
    run(&mut store, limited("20/s").fleet_of(4), &spaced(600, 100 * MILLISECOND), healthy);
    assert_eq!(store.trips, 600);
    store.empty();
    let history = run(&mut store, places(1).fleet_of(2), &spaced(20, 0), taking(10 * SECOND));
    assert!(store.trips * SECOND / history.time <= 2 * 5, "{} trips", store.trips);
}

#[test]
fn a_charge_of_the_budget_that_arrives_twice_is_paid_once() {
    let budget = Budget::default().with_reserve(4).unwrap().with_refill(60 * MINUTE).ok();
    let (objects, mut store) = (Process { budget, ..Process::default() }, Store::start());
    let mut world = World::new(policy(r#"{"maxAttempts": 9}"#), objects.fleet_of(1), &mut store);
    world.network = Box::new(|_, _| Fate(vec![MILLISECOND, 20 * MILLISECOND], Some(MILLISECOND)));
    assert_eq!(world.run(&spaced(1, 0), |_| failing(Kind::Refused, None)).requests.len(), 5);
}

#[test]
fn a_reset_that_arrives_again_clears_nothing() {
    let (objects, mut store) = (limited("2/m").fleet_of(1), Store::start());
    let mut operator = Instance::new(objects[0].clone(), store.new_ids(1));
    let stamp = operator.stamp(0);
    let reset = operator.limiter(0, None).message(true, &stamp);
    store.ask(None, &reset, START);
    run(&mut store, objects, &spaced(2, 0), healthy);
    assert!(store.ask(None, &reset, START + SECOND).contains(r#""used":[2]"#));
}

#[test]
fn a_call_that_has_waited_does_not_start_with_a_moment_left_before_any_attempt_has_been_timed() {
    let mut store = Store::start();
    for processes in [vec![limited("1/9s")], limited("1/9s").fleet_of(1)] {
        let mut world = World::new(policy(r#"{"deadline": "19900ms"}"#), processes, &mut store);
        let history = world.run(&spaced(1, 0), |_| failing(Kind::Refused, None));
        assert_eq!((history.requests.len(), history.endings[0]), (2, Some(Reason::Deadline)));
    }
}
