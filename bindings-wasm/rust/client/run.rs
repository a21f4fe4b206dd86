//! Driving the run register, for a caller's own loop. `uses` says which shared registers are filled.
//!
//! A step crosses as `["attempt", number, timeout]`, `["wait", delay, source]`, `["stop", reason, retryAfter]`
//! or `["done"]`.

use ritenta::idempotency::check_key;
use ritenta::{Failure, Kind, OutOfOrder, Outcome, Policy, Reason, Report, Run, Step, host};
use wasm_bindgen::prelude::*;

use crate::finding::kind_named;
use crate::micros;
use crate::registers::{Registers, bytes_of, limiter, registers, shared};
use crate::values::{list, millis, refusal, refuse, text};

fn export(step: Step) -> JsValue {
    match step {
        Step::Attempt { number, timeout, .. } => list(&["attempt".into(), number.into(), millis(timeout)]),
        Step::Wait { delay, source, .. } => list(&["wait".into(), millis(Some(delay)), source.name().into()]),
        Step::Stop { reason, retry_after, .. } => {
            list(&["stop".into(), reason.name().into(), millis(retry_after)])
        }
        Step::Done => list(&["done".into()]),
    }
}

fn record(uses: u32, outcome: Outcome<'_>, now: f64) -> Result<JsValue, JsValue> {
    let Registers { run, policy, .. } = &mut *registers();
    let step = run.record_limited(policy, &mut limiter(&mut shared(), uses), outcome, micros(now));
    step.map(export).map_err(|_| js_sys::Error::new(OutOfOrder::MESSAGE).into())
}

#[wasm_bindgen]
pub fn random() -> Result<u64, JsValue> {
    getrandom::u64().map_err(|_| js_sys::Error::new("ritenta needs crypto.getRandomValues").into())
}

#[wasm_bindgen]
pub fn run_new(seed: u64, idempotent: bool, now: Option<f64>) -> JsValue {
    let mut run = Run::new(seed);
    run.set_idempotent(idempotent);
    if let Some(now) = now {
        host::start_at(&mut run, micros(now));
    }
    bytes_of(run)
}

#[wasm_bindgen]
pub fn run_next(uses: u32, now: f64) -> JsValue {
    let Registers { run, policy, .. } = &mut *registers();
    export(run.next_limited(policy, &mut limiter(&mut shared(), uses), micros(now)))
}

#[wasm_bindgen]
pub fn run_end(uses: u32, succeeded: bool, now: f64) -> Result<JsValue, JsValue> {
    record(uses, if succeeded { Outcome::Success } else { Outcome::Cancelled }, now)
}

#[wasm_bindgen]
pub fn run_fail(
    uses: u32,
    kind: &JsValue,
    retry_after: Option<f64>,
    class: Option<String>,
    now: f64,
) -> Result<JsValue, JsValue> {
    let failure = Failure::new(kind_named(kind)?).with_retry_after(retry_after.map(micros));
    record(uses, Outcome::Failure(failure.with_class(class.as_deref())), now)
}

/// The reason, the kind, the attempts, the elapsed time, the time to come back, and whether it may have taken effect.
pub fn report_fields(report: Report) -> [JsValue; 6] {
    [
        text(report.reason.map(Reason::name)),
        text(report.kind.map(Kind::name)),
        report.attempts.into(),
        millis(Some(report.elapsed)),
        millis(report.retry_after),
        report.may_have_taken_effect.into(),
    ]
}

#[wasm_bindgen]
pub fn run_report() -> JsValue {
    list(&report_fields(registers().run.report()))
}

#[wasm_bindgen]
pub fn run_save(key: &str, now: f64, unix_now: f64) -> Result<String, JsValue> {
    let Registers { run, policy, .. } = &*registers();
    run.save(policy, Some(key), micros(now), micros(unix_now)).map_err(refuse)
}

/// Gives the run, and the key that was saved with it.
#[wasm_bindgen]
pub fn run_resume(saved: &str, adopts: bool, now: f64, unix_now: f64) -> Result<JsValue, JsValue> {
    let open = if adopts { Policy::adopt } else { Policy::resume };
    let resumed = open(&registers().policy, saved, micros(now), micros(unix_now)).map_err(refuse)?;
    Ok(list(&[bytes_of(resumed.run), text(resumed.key.as_deref())]))
}

#[wasm_bindgen]
pub fn validate_key(key: &str) -> Result<(), JsValue> {
    check_key(key.as_bytes()).map_err(|error| refusal(&error.to_string(), Some("idempotencyKey")))
}
