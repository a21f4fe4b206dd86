//! Calls inside an attempt, which use the same pacer or breaker, or must not be repeated.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::time::Duration;

use ritenta_tokio::{Attempt, Breaker, BreakerState, Pacer, Policy, Reason, retry};
use tokio::time::{sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

async fn serve(_: Attempt) -> io::Result<()> {
    Ok(())
}

async fn refuse(_: Attempt) -> io::Result<()> {
    Err(ErrorKind::ConnectionRefused.into())
}

#[tokio::test(start_paused = true)]
async fn an_inner_call_shares_the_outer_place_and_the_request_is_charged_once() {
    let pacer = Pacer::default().with_concurrency(1).unwrap().with_limit("requests", 100, HOUR).unwrap();
    let policy = Policy::default();
    let inner = || retry(&policy, serve).pacer(&pacer).run();
    let through_a_plain_call = || retry(&policy, |_| inner()).run();
    let outer = retry(&policy, |_| through_a_plain_call()).pacer(&pacer).run();
    timeout(SECOND, outer).await.unwrap().unwrap();
    let snapshot = pacer.snapshot();
    assert_eq!((snapshot.limits[0].used, snapshot.in_flight), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn inner_calls_side_by_side_use_every_place_and_no_more() {
    for places in 1..=3 {
        let (policy, pacer) = (Policy::default(), Pacer::default().with_concurrency(places).unwrap());
        let (flying, most) = (Cell::new(0), Cell::new(0));
        let work = async |attempt: Attempt| {
            flying.set(flying.get() + 1);
            most.set(most.get().max(flying.get()));
            sleep(SECOND).await;
            flying.set(flying.get() - 1);
            if attempt.number() == 1 { refuse(attempt).await } else { Ok(()) }
        };
        let inner = || retry(&policy, &work).pacer(&pacer).run();
        let four = async |_| tokio::try_join!(inner(), inner(), inner(), inner());
        let outer = || retry(&policy, &four).pacer(&pacer).run();
        timeout(20 * SECOND, async { tokio::try_join!(outer(), outer()) }).await.unwrap().unwrap();
        assert_eq!((most.get(), pacer.snapshot().in_flight), (places, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_call_that_is_dropped_passes_the_place_on() {
    let (policy, pacer) = (Policy::default(), Pacer::default().with_concurrency(1).unwrap());
    let hangs =
        || timeout(SECOND, retry(&policy, |_| std::future::pending::<io::Result<()>>()).pacer(&pacer).run());
    let both = async |_| {
        let (dropped, served) = tokio::join!(hangs(), retry(&policy, serve).pacer(&pacer).run());
        served.map(|()| dropped.is_err())
    };
    assert!(timeout(2 * SECOND, retry(&policy, &both).pacer(&pacer).run()).await.unwrap().unwrap());
}

#[tokio::test(start_paused = true)]
async fn an_inner_call_is_part_of_the_outer_probe() {
    let (policy, breaker) = (Policy::default(), Breaker::default().with_threshold(1).unwrap());
    retry(&policy, refuse).breaker(&breaker).await.unwrap_err();
    sleep(HOUR).await;
    let inner = |_| retry(&policy, serve).breaker(&breaker).run();
    retry(&policy, inner).breaker(&breaker).run().await.unwrap();
    assert_eq!(breaker.state(), BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn an_effect_in_doubt_is_repeated_only_on_the_outer_callers_word() {
    let (policy, timed) = (Policy::default(), Policy::from_json(r#"{"attemptTimeout": "1s"}"#).unwrap());
    // A call that hangs is dropped in flight by the outermost one's timeout.
    for (outer_policy, takes) in [(&policy, SECOND), (&timed, HOUR)] {
        for (declared, expected) in [(false, (1, Reason::Unsafe)), (true, (5, Reason::Attempts))] {
            let charges = Cell::new(0);
            let charge = async |_| -> io::Result<()> {
                charges.set(charges.get() + 1);
                sleep(takes).await;
                Err(ErrorKind::ConnectionReset.into())
            };
            let inner = async |_| retry(&policy, &charge).idempotent(false).run().await.map_err(|_| "hidden");
            let outer = retry(outer_policy, |_| retry(&policy, &inner).run());
            let stopped = if declared { outer.idempotent(true) } else { outer }.run().await.unwrap_err();
            assert_eq!((charges.get(), stopped.report().reason.unwrap()), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_doubt_stops_no_call_but_those_around_it() {
    let policy = Policy::from_json(r#"{"maxAttempts": 2}"#).unwrap();
    let lost = |_| async {
        sleep(SECOND).await;
        Err::<(), _>(io::Error::from(ErrorKind::ConnectionReset))
    };
    let certain = async |attempt| {
        retry(&policy, serve).idempotent(false).run().await.unwrap();
        retry(&policy, refuse).idempotent(false).run().await.unwrap_err();
        sleep(2 * SECOND).await;
        refuse(attempt).await
    };
    let (_, beside) =
        tokio::join!(retry(&policy, lost).idempotent(false).run(), retry(&policy, &certain).run());
    assert_eq!(beside.unwrap_err().report().reason, Some(Reason::Attempts));
}
