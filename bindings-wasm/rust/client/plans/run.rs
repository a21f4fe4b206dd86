//! Driving the run register, for a caller's own loop.
//!
//! A step crosses as `["attempt", number, timeout]`, `["wait", delay, source]`, `["stop", reason, retryAfter]`
//! or `["done"]`.

use ritenta::{Failure, Kind, OutOfOrder, Outcome, Policy, Reason, Run, Step, host};
use wasm_bindgen::prelude::*;

use crate::finding::kind_named;
use crate::micros;
use crate::registers::{Registers, bytes_of, registers};
use crate::values::{list, millis, refuse, text};

pub fn export(step: Step) -> JsValue {
    match step {
        Step::Attempt { number, timeout, .. } => list(&["attempt".into(), number.into(), millis(timeout)]),
        Step::Wait { delay, source, .. } => list(&["wait".into(), millis(Some(delay)), source.name().into()]),
        Step::Stop { reason, retry_after, .. } => {
            list(&["stop".into(), reason.name().into(), millis(retry_after)])
        }
        Step::Done => list(&["done".into()]),
    }
}

pub fn export_recorded(step: Result<Step, OutOfOrder>) -> Result<JsValue, JsValue> {
    step.map(export).map_err(|_| js_sys::Error::new(OutOfOrder::MESSAGE).into())
}

pub const fn ending(succeeded: bool) -> Outcome<'static> {
    if succeeded { Outcome::Success } else { Outcome::Cancelled }
}

pub fn failure<'a>(
    kind: &JsValue,
    retry_after: Option<f64>,
    class: Option<&'a str>,
) -> Result<Outcome<'a>, JsValue> {
    Ok(Outcome::Failure(
        Failure::new(kind_named(kind)?).with_retry_after(retry_after.map(micros)).with_class(class),
    ))
}

fn record(outcome: Outcome<'_>, now: f64) -> Result<JsValue, JsValue> {
    let Registers { run, policy, .. } = &mut *registers();
    export_recorded(run.record(policy, outcome, micros(now)))
}

#[wasm_bindgen]
pub fn plans_run_new(seed: u64, idempotent: bool, now: Option<f64>) -> JsValue {
    let mut run = Run::new(seed);
    run.set_idempotent(idempotent);
    if let Some(now) = now {
        host::start_at(&mut run, micros(now));
    }
    bytes_of(run)
}

#[wasm_bindgen]
pub fn plans_run_next(now: f64) -> JsValue {
    let Registers { run, policy, .. } = &mut *registers();
    export(run.next(policy, micros(now)))
}

#[wasm_bindgen]
pub fn plans_run_end(succeeded: bool, now: f64) -> Result<JsValue, JsValue> {
    record(ending(succeeded), now)
}

#[wasm_bindgen]
pub fn plans_run_fail(
    kind: &JsValue,
    retry_after: Option<f64>,
    class: Option<String>,
    now: f64,
) -> Result<JsValue, JsValue> {
    record(failure(kind, retry_after, class.as_deref())?, now)
}

/// Gives the reason, the kind, the attempts, the elapsed time, the time to come back, and whether it may have taken
/// effect.
#[wasm_bindgen]
pub fn plans_run_report() -> JsValue {
    let report = registers().run.report();
    list(&[
        text(report.reason.map(Reason::name)),
        text(report.kind.map(Kind::name)),
        report.attempts.into(),
        millis(Some(report.elapsed)),
        millis(report.retry_after),
        report.may_have_taken_effect.into(),
    ])
}

#[wasm_bindgen]
pub fn plans_run_save(key: &str, now: f64, unix_now: f64) -> Result<String, JsValue> {
    let Registers { run, policy, .. } = &*registers();
    run.save(policy, Some(key), micros(now), micros(unix_now)).map_err(refuse)
}

/// Gives the run, and the key that was saved with it.
#[wasm_bindgen]
pub fn plans_run_resume(saved: &str, adopts: bool, now: f64, unix_now: f64) -> Result<JsValue, JsValue> {
    let open = if adopts { Policy::adopt } else { Policy::resume };
    let resumed = open(&registers().policy, saved, micros(now), micros(unix_now)).map_err(refuse)?;
    Ok(list(&[bytes_of(resumed.run), text(resumed.key.as_deref())]))
}
