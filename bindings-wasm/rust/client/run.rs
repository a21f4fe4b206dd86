//! Driving the run register. `uses` has a bit for each shared register: 1 budget, 2 breaker, 4 pacer.
//!
//! A step crosses as `["attempt", number, timeout]`, `["wait", delay, source]`, `["stop", reason, retryAfter]`
//! or `["done"]`.

use ritenta::idempotency::check_key;
use ritenta::{Failure, Kind, OutOfOrder, Outcome, Policy, Reason, Run, Shared, Step, host};
use wasm_bindgen::prelude::*;

use crate::failures::kind_named;
use crate::micros;
use crate::registers::{Registers, registers};
use crate::values::{list, millis, refusal, refuse, text};

fn parts(registers: &mut Registers, uses: u8) -> (&mut Run, &Policy, Shared<'_>) {
    let mut shared = Shared::default();
    shared.budget = (uses & 1 != 0).then_some(&mut registers.budget);
    shared.breaker = (uses & 2 != 0).then_some(&mut registers.breaker);
    shared.pacer = (uses & 4 != 0).then_some(&mut registers.pacer);
    (&mut registers.run, &registers.policy, shared)
}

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

fn record(uses: u8, outcome: Outcome<'_>, now: f64) -> Result<JsValue, JsValue> {
    let mut registers = registers();
    let (run, policy, mut shared) = parts(&mut registers, uses);
    let step = run.record_with(policy, &mut shared, outcome, micros(now));
    step.map(export).map_err(|_| js_sys::Error::new(OutOfOrder::MESSAGE).into())
}

#[wasm_bindgen]
pub fn random() -> Result<u64, JsValue> {
    getrandom::u64().map_err(|_| js_sys::Error::new("ritenta needs crypto.getRandomValues").into())
}

#[wasm_bindgen]
pub fn run_new(seed: u64, idempotent: bool, now: Option<f64>) {
    let mut run = Run::new(seed);
    run.set_idempotent(idempotent);
    if let Some(now) = now {
        host::start_at(&mut run, micros(now));
    }
    registers().run = run;
}

#[wasm_bindgen]
pub fn run_set_seed(seed: u64) {
    registers().run.set_seed(seed);
}

#[wasm_bindgen]
pub fn run_next(uses: u8, slept: bool, now: f64) -> JsValue {
    let mut registers = registers();
    let (run, policy, mut shared) = parts(&mut registers, uses);
    if slept {
        run.slept(micros(now));
    }
    export(run.next_with(policy, &mut shared, micros(now)))
}

#[wasm_bindgen]
pub fn run_end(uses: u8, succeeded: bool, now: f64) -> Result<JsValue, JsValue> {
    record(uses, if succeeded { Outcome::Success } else { Outcome::Cancelled }, now)
}

#[wasm_bindgen]
pub fn run_fail(
    uses: u8,
    kind: &JsValue,
    retry_after: Option<f64>,
    class: Option<String>,
    nested: bool,
    now: f64,
) -> Result<JsValue, JsValue> {
    let failure = Failure::new(kind_named(kind)?).with_retry_after(retry_after.map(micros));
    registers().run.set_nested(nested);
    record(uses, Outcome::Failure(failure.with_class(class.as_deref())), now)
}

/// Gives `[reason, kind, attempts, elapsed, retryAfter]`.
#[wasm_bindgen]
pub fn run_report() -> JsValue {
    let report = registers().run.report();
    list(&[
        text(report.reason.map(Reason::name)),
        text(report.kind.map(Kind::name)),
        report.attempts.into(),
        millis(Some(report.elapsed)),
        millis(report.retry_after),
    ])
}

#[wasm_bindgen]
pub fn gave_up_retrying(reason: &str) -> bool {
    !matches!(reason, "cancelled" | "permanent" | "quota" | "unsafe")
}

#[wasm_bindgen]
pub fn run_save(key: &str, now: f64, unix_now: f64) -> Result<String, JsValue> {
    let Registers { run, policy, .. } = &*registers();
    run.save(policy, Some(key), micros(now), micros(unix_now)).map_err(refuse)
}

/// Gives the key that was saved with the run.
#[wasm_bindgen]
pub fn run_resume(saved: &str, now: f64, unix_now: f64) -> Result<Option<String>, JsValue> {
    let mut registers = registers();
    let resumed = registers.policy.resume(saved, micros(now), micros(unix_now)).map_err(refuse)?;
    registers.run = resumed.run;
    Ok(resumed.key)
}

#[wasm_bindgen]
pub fn validate_key(key: &str) -> Result<(), JsValue> {
    check_key(key.as_bytes()).map_err(|error| refusal(&error.to_string(), Some("idempotencyKey")))
}
