//! A hedger with its default settings, in front of a service whose replies take 80 to 120 ms.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::limits::Hedger;
use ritenta::{Kind, MILLISECOND, Micros, Policy, SECOND};

use crate::service::{Paced, Service};
use crate::world::{Answer, Ending, Order, play};

const CALLS: usize = 5_000;

/// The 99th percentile of the time to an answer or to first content, and the requests beyond one for each call.
/// `slowness` is given the time and a number below 100, and says how many times as long the reply takes.
fn measure(
    hedger: Option<Hedger>,
    streams_for: Option<Micros>,
    slowness: impl Fn(Micros, u64) -> u64,
) -> (Micros, usize) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let orders = (0..CALLS as u64).map(|index| Order::at(index * 50 * MILLISECOND));
    let records =
        play(&Policy::default(), &mut Service { hedger, ..Service::default() }, orders, |_, now| {
            let takes = random.random_range(80_000..120_000) * slowness(now, random.random_range(0..100));
            Answer { streams_for, ..Answer::after(takes, Ending::Success) }
        });
    let mut times: Vec<Micros> =
        records.iter().map(|record| record.report().elapsed - streams_for.unwrap_or(0)).collect();
    times.sort();
    (times[CALLS * 99 / 100], records.iter().map(|record| record.attempts.len() - 1).sum())
}

#[test]
fn a_slow_two_percent_no_longer_set_the_99th_percentile() {
    let slowness = |_, draw| if draw < 2 { 50 } else { 1 };
    for streams_for in [None, Some(10 * SECOND)] {
        let (plain, _) = measure(None, streams_for, slowness);
        let (hedged, extra) = measure(Some(Hedger::default()), streams_for, slowness);
        println!("the 99th percentile falls from {plain} to {hedged} µs, for {extra} more requests");
        assert!(hedged * 5 <= plain && extra <= CALLS / 20);
    }
}

#[test]
fn when_every_reply_turns_slow_hedges_stay_within_their_share() {
    let fixed = Hedger::default().with_delay(200 * MILLISECOND).unwrap();
    for (hedger, slow_from) in [(fixed, 0), (Hedger::default(), 0), (Hedger::default(), 100 * SECOND)] {
        let (_, extra) = measure(Some(hedger), None, |now, _| if now >= slow_from { 50 } else { 1 });
        println!("every reply is slow from {slow_from} µs: {extra} more requests");
        assert!(extra <= CALLS / 20);
    }
}

#[test]
fn the_loser_of_a_hedge_and_a_cancelled_pair_are_aborted_and_their_places_go_to_those_who_wait() {
    for (cancel_at, freed_at) in [(None, 5 * SECOND), (Some(3 * SECOND), 3 * SECOND)] {
        let hedger = Some(Hedger::default().with_delay(SECOND).unwrap());
        let mut service = Service {
            hedger,
            pacer: Some(0),
            pacers: vec![Paced::new(Some(2), Vec::new())],
            ..Service::default()
        };
        let orders = [Order { cancel_at, ..Order::at(0) }, Order::at(2 * SECOND), Order::at(2 * SECOND)];
        let records = play(&Policy::default(), &mut service, orders, |_, now| {
            Answer::after(if now == 0 { 60 * SECOND } else { 4 * SECOND }, Ending::Success)
        });
        assert_eq!(records[0].attempts[0].end, Some((freed_at, Ending::Aborted)));
        assert!(records[1..].iter().all(|record| record.attempts[0].start == freed_at));
    }
}

#[test]
fn the_wait_that_a_hedge_was_asked_for_holds_though_the_slow_attempt_fails_after_it() {
    let hedger = Some(Hedger::default().with_delay(SECOND).unwrap());
    let server = |_, now| match now {
        0 => Answer::after(5 * SECOND, Ending::failed(Kind::Unknown, None)),
        SECOND => Answer::after(0, Ending::failed(Kind::Throttled, Some(30 * SECOND))),
        _ => Answer::after(0, Ending::Success),
    };
    let records =
        play(&Policy::default(), &mut Service { hedger, ..Service::default() }, [Order::at(0)], server);
    assert!(records[0].attempts[2].start >= 31 * SECOND);
}

#[test]
fn no_hedge_is_sent_during_a_servers_wait() {
    let hedger = Hedger::default().with_delay(SECOND).unwrap().with_ratio(1_000_000).unwrap();
    let orders = [0, 1, 40 * SECOND].map(Order::at);
    let records = play(
        &Policy::default(),
        &mut Service { hedger: Some(hedger), ..Service::default() },
        orders,
        |_, now| match now {
            0 => Answer::after(MILLISECOND, Ending::failed(Kind::Throttled, Some(30 * SECOND))),
            _ => Answer::after(5 * SECOND, Ending::Success),
        },
    );
    assert_eq!([records[1].attempts.len(), records[2].attempts.len()], [1, 2]);
}
