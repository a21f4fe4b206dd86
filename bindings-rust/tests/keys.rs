//! Copies for each key, priorities, waits that can be seen, and snapshots.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ritenta_tokio::{Breaker, BreakerState, Budget, Pacer, Policy, Targets, WaitSource, retry};
use tokio::time::{Instant, sleep};

const MINUTE: Duration = Duration::from_secs(60);

fn one_a_minute() -> Pacer {
    Pacer::default().with_limit("requests", 1, MINUTE).unwrap()
}

async fn serve<T>(_: T) -> io::Result<()> {
    Ok(())
}

async fn refuse<T>(_: T) -> io::Result<()> {
    Err(ErrorKind::ConnectionRefused.into())
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_state_which_outlasts_any_number_of_idle_keys() {
    let (policy, pacer) = (Policy::default(), one_a_minute());
    let used = |pacer: &Pacer| pacer.snapshot().limits[0].used;
    retry(&policy, serve).pacer(&pacer).await.unwrap();
    retry(&policy, serve).pacer(&pacer.of("secret")).await.unwrap();
    let held = pacer.of("held");
    (0..1_000).for_each(|key| drop(pacer.of(&key.to_string())));
    retry(&policy, serve).pacer(&held).await.unwrap();
    assert_eq!(["secret", "held", "new"].map(|key| used(&pacer.of(key))), [1, 1, 0]);
    assert!(!format!("{pacer:?}").contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_shows_what_a_reset_clears() {
    let (policy, breaker, budget) = (Policy::default(), Breaker::default(), Budget::default());
    let targets = Targets::new(["only"]).unwrap();
    retry(&policy, refuse).breaker(&breaker).budget(&budget).targets(&targets).await.unwrap_err();
    let seen = |breaker: &Breaker, budget: &Budget, targets: &Targets| {
        (breaker.snapshot().state, budget.snapshot().tokens, targets.snapshot().benched.len())
    };
    let clear = (BreakerState::Closed, 10, 0);
    assert_eq!(seen(&breaker, &budget, &targets), (BreakerState::Open, 6, 1));
    assert_eq!(seen(&breaker.of("a"), &budget.of("a"), &targets.of("a")), clear);
    breaker.reset();
    budget.reset();
    targets.reset();
    assert_eq!(seen(&breaker, &budget, &targets), clear);
}

#[tokio::test(start_paused = true)]
async fn a_call_of_higher_priority_takes_the_next_turn_before_10_000_others_and_is_told_of_its_wait() {
    let (policy, pacer, start) = (Policy::default(), one_a_minute(), Instant::now());
    for pacer in std::iter::repeat_n(pacer.clone(), 10_001) {
        tokio::spawn(async move { retry(&policy, serve).pacer(&pacer).await });
    }
    sleep(MINUTE / 2).await;
    assert_eq!(pacer.waiting(), 10_000);
    let waits = Mutex::new(Vec::new());
    let call = retry(&policy, serve).pacer(&pacer).priority(1).on_wait(|event| {
        waits.lock().unwrap().push((event.wait_source, event.report.limit.clone(), event.wait.is_some()));
    });
    call.await.unwrap();
    assert!(start.elapsed() < MINUTE * 3 / 2);
    assert_eq!(*waits.lock().unwrap(), [(Some(WaitSource::Pacer), Some(Arc::from("requests")), true)]);

    pacer.reset();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(pacer.waiting(), 9_999);
}
