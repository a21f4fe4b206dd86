//! The steps of [`plans::run`](crate::plans::run), for a run with shared objects. `uses` says which of their registers
//! are filled.

use ritenta::Outcome;
use wasm_bindgen::prelude::*;

use super::registers::{limiter, shared};
use crate::micros;
use crate::plans::run::{ending, export, export_recorded, failure};
use crate::registers::{Registers, registers};

fn record(outcome: Outcome<'_>, now: f64, uses: u32) -> Result<JsValue, JsValue> {
    let Registers { run, policy, .. } = &mut *registers();
    export_recorded(run.record_limited(policy, &mut limiter(&mut shared(), uses), outcome, micros(now)))
}

#[wasm_bindgen]
pub fn limits_run_next(now: f64, uses: u32) -> JsValue {
    let Registers { run, policy, .. } = &mut *registers();
    export(run.next_limited(policy, &mut limiter(&mut shared(), uses), micros(now)))
}

#[wasm_bindgen]
pub fn limits_run_end(succeeded: bool, now: f64, uses: u32) -> Result<JsValue, JsValue> {
    record(ending(succeeded), now, uses)
}

#[wasm_bindgen]
pub fn limits_run_fail(
    kind: &JsValue,
    retry_after: Option<f64>,
    class: Option<String>,
    now: f64,
    uses: u32,
) -> Result<JsValue, JsValue> {
    record(failure(kind, retry_after, class.as_deref())?, now, uses)
}
