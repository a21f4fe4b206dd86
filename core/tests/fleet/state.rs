//! What is kept in Redis.

use ritenta::limits::Bench;
use ritenta::{Budget, Kind, MILLISECOND, Reason, SECOND};

use crate::crowds::{MINUTE, failing, healthy, most_in, paced, run, spaced};
use crate::process::Process;
use crate::store::Store;

#[test]
fn state_that_cannot_be_read_is_left_alone_and_the_limit_holds_in_the_process() {
    let mut store = Store::start();
    let objects = paced(|limits| limits.add("requests", 3, SECOND).unwrap());
    run(&mut store, objects.fleet_of(1), &spaced(1, 0), healthy);
    let whole = store.state();
    let newer = whole.replace("\"version\":2", "\"version\":3");
    for text in
        [&newer, &whole[..whole.len() / 2], &whole.replace("\"log\"", "\"lag\""), "null", "7", "[]", ""]
    {
        store.set_state(text);
        let history = run(&mut store, objects.fleet_of(1), &spaced(9, MILLISECOND), healthy);
        assert_eq!((history.requests.len(), most_in(SECOND, &history, |_| 1)), (9, 3), "{text}");
        assert_eq!(store.state(), text);
    }
}

#[test]
fn a_call_that_got_no_answer_asks_again_for_its_next_attempt() {
    let mut store = Store::start();
    store.set_state("damaged");
    let history = run(&mut store, paced(|_| {}).fleet_of(1), &spaced(1, 0), |_| failing(Kind::Refused, None));
    assert_eq!(history.requests.len(), 10);
    assert!(store.trips >= 10);
}

#[test]
fn state_expires_but_not_before_its_longest_limit() {
    let mut store = Store::start();
    for (limit, hours) in [("5/s", 1), ("5/d", 48)] {
        store.empty();
        run(
            &mut store,
            paced(|limits| limits.add_text("requests", limit).unwrap()).fleet_of(1),
            &spaced(1, 0),
            healthy,
        );
        assert_eq!((store.seconds_to_live() + 1800) / 3600, hours);
    }
}

#[test]
fn each_process_obeys_its_own_numbers_and_counts_the_attempts_of_all() {
    let stating = |most| paced(|limits| limits.add("requests", most, MINUTE).unwrap()).fleet_of(1);
    let processes = [stating(4), stating(10), paced(|_| {}).fleet_of(1)].concat();
    let history = run(&mut Store::start(), processes, &spaced(7, MILLISECOND), healthy);
    let late: Vec<usize> =
        history.requests.iter().filter(|each| each.at > MINUTE).map(|each| each.call).collect();
    assert_eq!(late, [6]);
}

#[test]
fn state_of_version_1_still_counts() {
    let mut store = Store::start();
    let objects = paced(|limits| limits.add("requests", 3, MINUTE).unwrap());
    store.set_state(include_str!("../../../tests/fixtures/fleet-v1.json"));
    let history = run(&mut store, objects.fleet_of(2), &spaced(2, MILLISECOND), healthy);
    assert_eq!(history.requests.iter().map(|request| request.at / MINUTE).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn version_1_s_empty_budget_server_s_wait_and_benched_target_carry_over() {
    let mut store = Store::start();
    let mut after_upgrade = |objects: Process, fails: bool| {
        store.empty();
        store.set_state(include_str!("../../../tests/fixtures/fleet-v1-waits.json"));
        let server = |request| if fails { failing(Kind::Refused, None) } else { healthy(request) };
        run(&mut store, objects.fleet_of(1), &spaced(1, 0), server)
    };
    let budget = Budget::default().with_reserve(3).unwrap().with_refill(1440 * MINUTE).ok();
    let spent = after_upgrade(Process { budget, ..Process::default() }, true);
    assert_eq!((spent.requests.len(), spent.endings), (1, vec![Some(Reason::Budget)]));
    assert_eq!(after_upgrade(paced(|_| {}), false).requests[0].at / SECOND, 50);
    let benches = ["flash", "lite"].map(Bench::new).into();
    assert_eq!(after_upgrade(Process { benches, ..Process::default() }, false).requests[0].target, 1);
}

#[test]
fn state_of_version_2_still_counts() {
    let mut store = Store::start();
    let objects = paced(|limits| limits.add("requests", 3, MINUTE).unwrap());
    store.set_state(include_str!("../../../tests/fixtures/fleet-v2.json"));
    let history = run(&mut store, objects.fleet_of(2), &spaced(2, MILLISECOND), healthy);
    assert_eq!(
        history.requests.iter().map(|request| request.at > MINUTE / 2).collect::<Vec<_>>(),
        [false, true]
    );
}
