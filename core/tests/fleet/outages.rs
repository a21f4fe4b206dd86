//! What a fleet's limits still hold to while its store is away.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ritenta::limits::Cost;
use ritenta::{MILLISECOND, Micros, Policy, SECOND};

use crate::crowds::{MINUTE, healthy, paced, spaced};
use crate::store::Store;
use crate::sweep::sweep;
use crate::world::{Arrival, Caller, Fate, World};

/// Each instance has served a key of its own. Then the store goes away, and all are asked for one new key.
#[test]
fn a_new_key_gets_at_most_a_fifth_more_than_its_limit_beyond_one_call_for_each_instance() {
    sweep(|seed, store| {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (instances, most) = (random.random_range(1..=20), random.random_range(1..=30));
        let (span, spans) = (*[2 * SECOND, MINUTE].choose(random).unwrap(), random.random_range(1..=3));
        let away = 12 * SECOND..12 * SECOND + spans * span;
        let objects = paced(|limits| limits.add("requests", most, span).unwrap());
        let policy = Policy::from_json(r#"{"deadline": "1s"}"#).unwrap();
        let mut world = World::new(policy, objects.fleet_of(instances), store);

        let mut calls: Vec<(Micros, usize)> = Vec::new();
        for process in 0..instances {
            calls.push((random.random_range(0..3 * SECOND), world.add_copy(process, process)));
            let copy = world.add_copy(process, instances);
            let count = 3 * spans * most.div_ceil(instances as u64);
            calls.extend((0..count).map(|_| (random.random_range(away.clone()), copy)));
        }
        let arrivals: Vec<_> = calls.iter().map(|(at, _)| Arrival::At(*at, Cost::default())).collect();
        world.caller = Box::new(move |call| Caller { instance: Some(calls[call].1), ..Caller::default() });
        let is_away = away.clone();
        world.network = Box::new(move |_, now| {
            Fate(if is_away.contains(&now) { vec![] } else { vec![MILLISECOND] }, Some(MILLISECOND))
        });
        let went = world.run(&arrivals, healthy).successes(away) as u64;
        let expected = most * spans / 3..=most * spans * 6 / 5 + instances as u64;
        if expected.contains(&went) {
            Ok(())
        } else {
            Err(format!("{went} went, not {expected:?}, on {instances} instances"))
        }
    });
}

#[test]
fn after_a_quiet_spell_a_frozen_store_is_waited_for_no_longer_than_usual() {
    let mut store = Store::start();
    let mut world = World::new(Policy::default(), paced(|_| {}).fleet_of(1), &mut store);
    world.network = Box::new(|_, now| Fate(if now < SECOND { vec![0] } else { vec![] }, Some(0)));
    assert_eq!(world.run(&spaced(2, 35 * SECOND), healthy).requests[1].at, 35_250 * MILLISECOND);
}

#[test]
fn a_call_that_is_past_its_instances_share_of_a_day_goes_once_the_store_is_back() {
    let mut store = Store::start();
    let objects = paced(|limits| limits.add("requests", 5, 24 * 60 * MINUTE).unwrap());
    let policy = Policy::from_json(r#"{"deadline": "30s"}"#).unwrap();
    let mut world = World::new(policy, objects.fleet_of(3), &mut store);
    let calls = [(0, 1), (0, 2), (SECOND, 0), (2 * SECOND, 0), (6 * SECOND, 0)];
    world.caller = Box::new(move |call| Caller { instance: Some(calls[call].1), ..Caller::default() });
    world.network = Box::new(|_, now| {
        Fate(if (5 * SECOND..9 * SECOND).contains(&now) { vec![] } else { vec![0] }, Some(0))
    });
    let history = world.run(&calls.map(|(at, _)| Arrival::At(at, Cost::default())), healthy);
    assert!(history.endings.iter().all(Option::is_none));
}
