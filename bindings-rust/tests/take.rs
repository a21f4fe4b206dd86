//! A turn outside any call, and the objects that another would silence.

use std::time::Duration;

use ritenta_tokio::{Cost, Pacer, Policy, Reason, Target, Targets, retry};
use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn a_take_is_refused_at_once_unless_its_turn_comes_within_its_wait() {
    let (users, began) = (Pacer::default().with_limit("requests", 1, MINUTE).unwrap(), Instant::now());
    users.of("ann").take().await.unwrap();
    let refusal = users.of("ann").take().max_wait(MINUTE / 2).await.unwrap_err();
    assert_eq!(
        (refusal.report().retry_after, began.elapsed()),
        (Some(Duration::from_secs(61)), Duration::ZERO)
    );
    users.of("bob").take().await.unwrap();
    users.of("ann").take().max_wait(2 * MINUTE).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 61);
}

#[tokio::test(start_paused = true)]
async fn a_settled_turn_makes_room_and_holds_no_place() {
    let pacer = Pacer::default().with_limit("tokens", 1000, MINUTE).unwrap();
    let take = || pacer.take().cost(Cost::of("tokens", 900).unwrap());
    let mut turn = take().await.unwrap();
    assert!(take().await.is_err());
    turn.settle(Cost::of("tokens", 100).unwrap());
    take().await.unwrap();
    assert_eq!(pacer.snapshot().in_flight, 0);
}

#[tokio::test]
async fn what_would_be_ignored_is_refused_with_the_fix() {
    let (policy, pacer, other) = (Policy::default(), Pacer::default(), Pacer::default());
    let targets = Targets::new([Target::new("own").with_pacer(&other)]).unwrap();
    let call = || retry(&policy, |_| async { Ok::<(), String>(()) }).pacer(&pacer);
    for refused in [call().targets(&targets).await, call().pacer(&other).await] {
        let error = refused.unwrap_err();
        assert_eq!(error.report().reason, Some(Reason::Permanent));
        assert!(error.to_string().contains("take"), "{error}");
    }
    let error = pacer.with_concurrency(1).unwrap().take().await.unwrap_err();
    assert!(error.to_string().starts_with("concurrency"), "{error}");
}
