//! A fleet serves its calls in about the order, and about as soon, as one process would.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ritenta::limits::Cost;
use ritenta::{Kind, MILLISECOND, Micros, Policy, SECOND};

use crate::crowds::{MINUTE, failing, healthy, paced, spaced};
use crate::process::Process;
use crate::store::Store;
use crate::sweep::sweep;
use crate::world::{Arrival, Caller, Fate, History, Reply, Request, World};

fn tokens(amount: u64) -> Cost {
    Cost::default().with("tokens", amount).unwrap()
}

fn play(store: &mut Store, processes: Vec<Process>, calls: &[(Arrival, usize)], takes: Micros) -> History {
    store.empty();
    let count = processes.len();
    let mut world = World::new(Policy::default(), processes, store);
    world.caller = Box::new(|call| Caller { instance: Some(calls[call].1 % count), ..Caller::default() });
    world.network = Box::new(|_, _| Fate(vec![MILLISECOND / 2], Some(MILLISECOND / 2)));
    let arrivals: Vec<Arrival> = calls.iter().map(|(arrival, _)| *arrival).collect();
    world.run(&arrivals, |request| Reply {
        takes: takes * (90 + request.call as u64 * 7 % 21) / 100,
        real_cost: Some(tokens(100)),
        ..Reply::default()
    })
}

fn start_of(history: &History, call: usize) -> Micros {
    history.requests.iter().find(|request| request.call == call).unwrap().at
}

#[test]
fn no_call_waits_more_than_twice_as_long_as_in_one_process_plus_a_second() {
    sweep(|seed, store| {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (size, takes) = (random.random_range(1..=5), random.random_range(50..700) * MILLISECOND);
        // `gap` is the time for each call at full load. Exactly there, any delay adds up without bound, so no load is that.
        let (objects, takes, gap) = match random.random_range(0..3) {
            0 => (paced(|limits| limits.set_concurrency(size).unwrap()), takes, takes / size),
            1 => (
                paced(|limits| limits.add("requests", size * 2, SECOND).unwrap()),
                takes,
                550 * MILLISECOND / size,
            ),
            _ => {
                // So many estimates fit at once, beside the settled costs of a span.
                let gap = 150 * MILLISECOND + takes / 3;
                (paced(|limits| limits.add("tokens", size * 1000 + 900, SECOND).unwrap()), gap * size, gap)
            }
        };
        // The first instance begins with a backlog, and may also get most of the later calls.
        let (instances, backlog) = (random.random_range(2..=8), *[0, 5, 40].choose(random).unwrap());
        let (load, skew) = (*[40, 70, 200].choose(random).unwrap(), *[0.0, 0.9].choose(random).unwrap());
        let mut times: Vec<Micros> = (0..80).map(|_| random.random_range(0..80 * gap * 100 / load)).collect();
        times.sort_unstable();
        times[..backlog].fill(0);
        let mut instance =
            |at| if at == 0 || random.random_bool(skew) { 0 } else { random.random_range(0..instances) };
        let calls: Vec<_> = times.iter().map(|at| (Arrival::At(*at, tokens(1000)), instance(*at))).collect();

        let alone = play(store, vec![objects.clone()], &calls, takes);
        let fleet = play(store, objects.fleet_of(instances), &calls, takes);
        times.iter().enumerate().try_for_each(|(call, came)| {
            let (fair, waited) = (start_of(&alone, call) - came, start_of(&fleet, call) - came);
            let scene = format!(
                "{instances} instances, size {size}, attempts of {takes} µs, one each {gap} µs, load {load}%"
            );
            if waited <= 2 * fair + SECOND {
                Ok(())
            } else {
                Err(format!("call {call} waited {waited} µs, not {fair}: {scene}"))
            }
        })
    });
}

#[test]
fn instances_with_one_call_each_are_soon_served_beside_a_busy_one() {
    let objects = paced(|limits| limits.set_concurrency(2).unwrap());
    let others = (1..=6).map(|instance| (Arrival::At(SECOND, Cost::default()), instance));
    let calls: Vec<_> = others.chain([(Arrival::Worker(10), 0); 600]).collect();
    let history = play(&mut Store::start(), objects.fleet_of(7), &calls, 50 * MILLISECOND);
    let last = (0..6).map(|call| start_of(&history, call)).max().unwrap();
    assert!(last < 2200 * MILLISECOND, "{last}");
}

#[test]
fn a_settled_cost_makes_room_for_other_instances_from_the_first_span_on() {
    let objects = paced(|limits| limits.add("tokens", 2000, SECOND).unwrap());
    let calls: Vec<_> = (0..80).map(|call| (Arrival::At(0, tokens(1000)), call)).collect();
    let [alone, fleet] = [vec![objects.clone()], objects.fleet_of(8)].map(|processes| {
        play(&mut Store::start(), processes, &calls, 40 * MILLISECOND).successes(0..4 * SECOND)
    });
    assert!(fleet * 10 >= alone * 9, "{fleet} calls, and {alone} in one process");
}

#[test]
fn an_inner_call_keeps_the_position_of_its_outer_call_before_the_calls_of_other_instances() {
    let objects = paced(|limits| limits.set_concurrency(1).unwrap());
    let store = &mut Store::start();
    let mut world = World::new(Policy::default(), objects.fleet_of(6), store);
    world.caller = Box::new(|call| Caller { nests: call == 1, ..Caller::default() });
    let history = world.run(&spaced(6, SECOND), |request| Reply {
        takes: if request.call == 0 { 6 * SECOND } else { 200 * MILLISECOND },
        ..Reply::default()
    });
    assert!(start_of(&history, 1) < start_of(&history, 3), "{:?}", history.requests);
}

/// While the service is slow, a call that has waited could not end in time, so none waits. Calls come in bursts, of
/// which half must wait.
#[test]
fn calls_wait_for_their_turns_again_once_a_slow_service_has_recovered() {
    sweep(|seed, store| {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (size, gap) = (random.random_range(1..=4), random.random_range(5..100) * SECOND);
        let objects = match random.random() {
            true => paced(|limits| limits.set_concurrency(size).unwrap()),
            false => paced(|limits| limits.add("requests", size, SECOND).unwrap()),
        };
        let (slow, quick) = (random.random_range(2000..3900), random.random_range(50..500));
        let (bursts, burst) = (30, 2 * size);
        let arrivals: Vec<_> =
            (0..bursts * burst).map(|call| Arrival::At(call / burst * gap, Cost::default())).collect();
        let policy = Policy::from_json(r#"{"deadline": "4s"}"#).unwrap();
        let processes = objects.fleet_of(random.random_range(1..=8));
        let history = World::new(policy, processes, store).run(&arrivals, |request| Reply {
            takes: if request.at < 3 * gap { slow } else { quick } * MILLISECOND,
            ..Reply::default()
        });
        let failed = history.endings.iter().rev().take(burst as usize).flatten().count();
        if failed == 0 { Ok(()) } else { Err(format!("{failed} of the last {burst} calls failed")) }
    });
}

/// The service allows a few calls a minute, which the pacer is not told, and callers cannot wait long.
#[test]
fn a_lone_caller_who_comes_back_when_told_is_let_through() {
    sweep(|seed, store| {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (allowed, names_wait, has_fleet) =
            (random.random_range(1..5), random.random_bool(0.7), random.random());
        let objects = Process { shared: [has_fleet; 4], ..paced(|_| {}) };
        let policy =
            Policy::from_json(&format!(r#"{{"deadline": "{}s"}}"#, random.random_range(2..40))).unwrap();
        let mut times: Vec<Micros> =
            (0..random.random_range(2..16)).map(|_| random.random_range(0..2 * MINUTE)).collect();
        times.sort_unstable();
        let mut run = |times: &[Micros]| {
            store.empty();
            let mut served: Vec<Micros> = Vec::new();
            let server = |request: Request| {
                served.retain(|at| at + MINUTE > request.at);
                if served.len() >= allowed {
                    return failing(Kind::Throttled, names_wait.then(|| served[0] + MINUTE - request.at));
                }
                served.push(request.at);
                healthy(request)
            };
            let arrivals: Vec<_> = times.iter().map(|at| Arrival::At(*at, Cost::default())).collect();
            World::new(policy, vec![objects.clone()], store).run(&arrivals, server)
        };
        let (before, last) = (run(&times), times.len() - 1);
        let is_alone =
            before.requests.iter().all(|request| request.call == last || request.at + SECOND < times[last]);
        let Some(&back_at) = before.back_at.get(&last).filter(|at| is_alone && **at >= before.time) else {
            return Ok(());
        };
        times.push(back_at);
        let went = run(&times).requests.iter().find(|request| request.call > last).map(|request| request.at);
        went.filter(|at| *at <= back_at + SECOND)
            .map(drop)
            .ok_or(format!("it came back at {back_at}, and went at {went:?}"))
    });
}
