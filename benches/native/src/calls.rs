//! A whole async call, beside backon and tokio-retry. Each allows five attempts with jittered exponential backoff.

use std::cell::Cell;
use std::hint::black_box;
use std::io;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use ritenta_tokio::{Policy, retry};
use tokio_retry::strategy::{ExponentialBackoff, jitter};

use crate::{Contender, race};

/// Work that is refused this many times, and then succeeds.
async fn work(failures: &Cell<u32>) -> io::Result<u64> {
    let Some(left) = black_box(failures.get()).checked_sub(1) else { return Ok(1) };
    failures.set(left);
    Err(io::ErrorKind::ConnectionRefused.into())
}

/// Where attempts fail the clock is paused, so that a wait costs only its timer.
fn repeat(calls: u64, failures: u32, call: impl AsyncFn(&Cell<u32>) -> u64) -> u64 {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(failures > 0).build().unwrap().block_on(async {
        let mut total = 0;
        for _ in 0..calls {
            total += call(&Cell::new(failures)).await;
        }
        total
    })
}

pub fn print() {
    let policy = Policy::default();
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(4).with_jitter();
    let strategy = || ExponentialBackoff::from_millis(2).factor(250).map(jitter).take(4);
    for (title, calls, failures) in
        [("The first try succeeds", 20_000, 0), ("4 failures, then success", 2_000, 4)]
    {
        let contenders: [Contender<'_>; 3] = [
            ("ritenta-tokio", &|calls| {
                repeat(calls, failures, async |left| retry(&policy, |_| work(left)).run().await.unwrap())
            }),
            ("backon", &|calls| {
                repeat(calls, failures, async |left| (|| work(left)).retry(backoff).await.unwrap())
            }),
            ("tokio-retry", &|calls| {
                repeat(calls, failures, async |left| {
                    tokio_retry::Retry::start(strategy(), || work(left)).await.unwrap()
                })
            }),
        ];
        race(title, calls, 1, &contenders);
    }
}
