//! What the scenario vectors cannot say: Rust's own errors, dropping, panics and threads.

use std::cell::Cell;
use std::error::Error as _;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use ritenta_tokio::{
    Breaker, Budget, Cost, Domain, Hedger, Kind, Pacer, Policy, PolicyOption, Reason, Target, Targets,
    Verdict, retry, transient,
};
use tokio::time::{Instant, sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);

fn policy(document: &str) -> Policy {
    Policy::from_json(document).unwrap()
}

fn refused() -> io::Error {
    ErrorKind::ConnectionRefused.into()
}

/// How a payment ends when every attempt gives this error.
async fn payment<E: 'static>(error: impl Fn() -> E) -> (u32, Option<Reason>) {
    let policy = Policy::default();
    let stopped = retry(&policy, |_| async { Err::<(), _>(error()) }).idempotent(false).run().await;
    let report = stopped.err().unwrap().report().clone();
    (report.attempts, report.reason)
}

#[tokio::test(start_paused = true)]
async fn a_payment_is_repeated_only_after_an_error_that_proves_no_effect() {
    let (repeated, stopped) = ((5, Some(Reason::Attempts)), (1, Some(Reason::Unsafe)));
    assert_eq!(payment(refused).await, repeated);
    assert_eq!(payment(|| io::Error::other(refused())).await, repeated);
    assert_eq!(payment(|| Box::<dyn std::error::Error>::from(refused())).await, repeated);
    assert_eq!(payment(|| io::Error::from(ErrorKind::ConnectionReset)).await, stopped);
    assert_eq!(payment(|| io::Error::new(ErrorKind::TimedOut, refused())).await, stopped);
    assert_eq!(payment(|| "connection refused").await, stopped);
}

#[tokio::test(start_paused = true)]
async fn on_chooses_what_is_retried() {
    async fn attempts(on: fn(&io::Error) -> Verdict, kind: ErrorKind) -> u32 {
        let policy = policy(r#"{"maxAttempts": 4, "classes": {"deadlock": {"maxAttempts": 2}}}"#);
        let stopped = retry(&policy, |_| async { Err::<(), _>(io::Error::from(kind)) }).on(on).await;
        stopped.unwrap_err().report().attempts
    }
    assert_eq!(attempts(transient, ErrorKind::BrokenPipe).await, 4);
    assert_eq!(attempts(transient, ErrorKind::NotFound).await, 1);
    assert_eq!(attempts(|_| false.into(), ErrorKind::BrokenPipe).await, 1);
    assert_eq!(attempts(|_| Kind::Quota.into(), ErrorKind::BrokenPipe).await, 1);
    assert_eq!(attempts(|_| Verdict::of_code(Domain::Postgres, "23505"), ErrorKind::Other).await, 1);
    assert_eq!(attempts(|_| Verdict::from(true).class("deadlock"), ErrorKind::Other).await, 2);
    assert_eq!(attempts(|_| Verdict::default().retry_after(Duration::MAX), ErrorKind::Other).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_cuts_an_attempt_keeps_the_earlier_error_and_proves_nothing_by_it() {
    let policy = Policy::builder().set(PolicyOption::Deadline, 5 * SECOND).unwrap().build().unwrap();
    let work = |attempt: ritenta_tokio::Attempt| async move {
        if attempt.number() == 1 { Err::<(), _>(refused()) } else { pending().await }
    };
    let error = retry(&policy, work).await.unwrap_err();
    assert!(error.timed_out());
    assert_eq!(error.last().map(io::Error::kind), Some(ErrorKind::ConnectionRefused));
    assert_eq!(error.source().unwrap().downcast_ref().map(io::Error::kind), Some(ErrorKind::TimedOut));
    let text = "the call stopped after 2 attempts (deadline): its deadline leaves no more time. \
         Its last attempt timed out, after an earlier error: connection refused";
    assert_eq!(error.to_string(), text);
}

#[tokio::test(start_paused = true)]
async fn work_may_borrow_and_need_not_be_send() {
    let policy = Policy::builder().set_delays(&[SECOND, 7 * SECOND]).unwrap().build().unwrap();
    let (calls, start) = (Rc::new(Cell::new(0)), Instant::now());
    let polled = retry(&policy, |_| async { Ok::<_, io::Error>(calls.replace(calls.get() + 1)) });
    assert_eq!(polled.until(|count| *count == 2).run().await.unwrap(), 2);
    assert_eq!(start.elapsed(), 8 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_probe_lets_the_next_call_probe() {
    let (once, breaker) = (policy(r#"{"maxAttempts": 1}"#), Breaker::default().with_threshold(1).unwrap());
    retry(&once, |_| async { Err::<(), _>(refused()) }).breaker(&breaker).await.unwrap_err();
    sleep(breaker.retry_after().unwrap()).await;
    timeout(SECOND, retry(&once, |_| pending::<io::Result<()>>()).breaker(&breaker)).await.unwrap_err();
    retry(&once, |_| async { io::Result::Ok(()) }).breaker(&breaker).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn shared_objects_show_their_state() {
    let (twice, breaker) = (policy(r#"{"maxAttempts": 2}"#), Breaker::default());
    let (budget, pacer) = (Budget::default().with_reserve(1).unwrap(), Pacer::default());
    assert_eq!((breaker.failures(), budget.retry_after(), pacer.retry_after()), (0, None, None));
    let failing = |_| async { Err::<(), _>(refused()) };
    retry(&twice, failing).budget(&budget).breaker(&breaker).await.unwrap_err();
    assert_eq!((breaker.failures(), budget.tokens()), (2, 0));
    sleep(budget.retry_after().unwrap()).await;
    assert_eq!(budget.tokens(), 1);

    let throttled = |_: &io::Error| Verdict::from(Kind::Throttled).retry_after(7 * SECOND);
    retry(&policy(r#"{"maxAttempts": 1}"#), failing).on(throttled).pacer(&pacer).await.unwrap_err();
    assert_eq!(pacer.retry_after(), Some(7 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_work_or_a_hook_gives_back_the_place_and_the_token() {
    let (budget, pacer) = (Budget::default(), Pacer::default().with_concurrency(1).unwrap());
    for panics_in_work in [true, false] {
        let (budget, pacer) = (budget.clone(), pacer.clone());
        let task = tokio::spawn(async move {
            let work =
                |_| async move { if panics_in_work { panic!("work") } else { Err::<(), _>(refused()) } };
            retry(&Policy::default(), work).budget(&budget).pacer(&pacer).on_retry(|_| panic!("hook")).await
        });
        assert!(task.await.unwrap_err().is_panic());
    }
    let (policy, start) = (Policy::default(), Instant::now());
    timeout(SECOND, retry(&policy, |_| async { io::Result::Ok(()) }).pacer(&pacer)).await.unwrap().unwrap();
    assert_eq!((budget.tokens(), start.elapsed()), (10, Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_loses_to_its_hedge_is_dropped_before_the_call_returns() {
    let (socket, hedger) = (Arc::new(()), Hedger::default().with_delay(SECOND).unwrap());
    let work = |attempt: ritenta_tokio::Attempt| {
        let socket = Arc::clone(&socket);
        async move {
            sleep(if attempt.number() == 1 { 100 * SECOND } else { SECOND }).await;
            drop(socket);
            io::Result::Ok(attempt.number())
        }
    };
    assert_eq!(retry(&Policy::default(), work).hedger(&hedger).await.unwrap(), 2);
    assert_eq!(Arc::strong_count(&socket), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_past_a_target_whose_own_pacer_is_busy_and_a_keyed_one_stays() {
    let pacer = Pacer::default().with_limit("requests", 1, 60 * SECOND).unwrap();
    let targets = Targets::new([Target::new("flash").with_pacer(&pacer), "lite".into()]).unwrap();
    let policy = Policy::default();
    for expected in [0, 1] {
        let call = retry(&policy, |attempt| async move { io::Result::Ok(attempt.target_index()) });
        assert_eq!(call.targets(&targets).await.unwrap(), expected);
    }

    let (targets, mut asked) = (Targets::new(["a", "b"]).unwrap(), String::new());
    let call = retry(&policy, |attempt| {
        asked += attempt.target().unwrap();
        async { Err::<(), _>(io::Error::from(ErrorKind::ConnectionReset)) }
    });
    let error = call.targets(&targets).idempotent_by_key().await.unwrap_err();
    assert_eq!((asked.as_str(), error.report().target.as_deref()), ("aaaaa", Some("a")));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_no_target_can_serve_ends_with_the_error_of_the_first() {
    let (policy, targets) = (Policy::default(), Targets::new(["a", "b"]).unwrap());
    let call = retry(&policy, |attempt| async move { Err::<(), _>(attempt.target_index()) });
    let error = call.targets(&targets).on(|_| Verdict::from(Kind::Permanent).failover()).await.unwrap_err();
    let report = error.report();
    assert_eq!((error.last(), report.target.as_deref(), report.attempts), (Some(&0), Some("a"), 2));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_on_many_threads_never_pass_the_concurrency_limit() {
    let (pacer, flying) = (Pacer::default().with_concurrency(3).unwrap(), Arc::new(AtomicU32::new(0)));
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..300 {
        let (pacer, flying) = (pacer.clone(), Arc::clone(&flying));
        tasks.spawn(async move {
            let work = |_| async {
                let seen = flying.fetch_add(1, SeqCst) + 1;
                tokio::task::yield_now().await;
                flying.fetch_sub(1, SeqCst);
                io::Result::Ok(seen)
            };
            retry(&Policy::default(), work).pacer(&pacer).await.unwrap()
        });
    }
    assert!(tasks.join_all().await.iter().all(|seen| *seen <= 3));
    assert_eq!(pacer.waiting(), 0);
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let refusals = [
        (Budget::default().with_ratio(f64::NAN).unwrap_err(), "ratio"),
        (Hedger::default().with_ratio(-0.1).unwrap_err(), "ratio"),
        (Breaker::default().with_cooldown(Duration::MAX).unwrap_err(), "cooldown"),
        (Pacer::default().with_limit("requests", 0, SECOND).unwrap_err(), "limits"),
        (Cost::of("tokens", u64::MAX).unwrap_err(), "cost"),
        (Targets::new(["a", "a"]).unwrap_err(), "targets"),
        (Targets::new([""; 0]).unwrap_err(), "targets"),
        (Policy::builder().set_delays(&[SECOND; 17]).unwrap_err(), "delays"),
        (Policy::builder().set(PolicyOption::Deadline, Duration::MAX).unwrap_err(), "deadline"),
    ];
    refusals.iter().for_each(|(error, option)| assert_eq!(error.option, *option));
}
