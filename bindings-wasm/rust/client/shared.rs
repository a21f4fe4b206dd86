//! Filling the budget, breaker and pacer registers, and reading their state.

use ritenta::host::{Dialect, settings};
use wasm_bindgen::prelude::*;

use crate::micros;
use crate::registers::registers;
use crate::values::{list, millis, node, refuse};

#[wasm_bindgen]
pub fn budget_new(options: &JsValue) -> Result<(), JsValue> {
    let budget = settings::budget(&node(options)?, Dialect::JavaScript).map_err(refuse)?;
    registers().budget = budget;
    Ok(())
}

#[wasm_bindgen]
pub fn breaker_new(options: &JsValue) -> Result<(), JsValue> {
    let breaker = settings::breaker(&node(options)?, Dialect::JavaScript).map_err(refuse)?;
    registers().breaker = breaker;
    Ok(())
}

#[wasm_bindgen]
pub fn pacer_new(options: &JsValue) -> Result<(), JsValue> {
    let pacer = settings::pacer(&node(options)?, Dialect::JavaScript).map_err(refuse)?;
    registers().pacer = pacer.0;
    Ok(())
}

/// Gives `[retryAfter, tokens]`.
#[wasm_bindgen]
pub fn budget_view(now: f64) -> JsValue {
    let budget = registers().budget;
    list(&[millis(budget.retry_after(micros(now))), budget.tokens(micros(now)).into()])
}

/// Gives `[retryAfter, failures, state]`.
#[wasm_bindgen]
pub fn breaker_view(now: f64) -> JsValue {
    let breaker = registers().breaker;
    list(&[
        millis(breaker.retry_after(micros(now))),
        breaker.failures().into(),
        breaker.state().name().into(),
    ])
}

/// Gives `[retryAfter, waiting, interval]`.
#[wasm_bindgen]
pub fn pacer_view(now: f64) -> JsValue {
    let pacer = registers().pacer;
    list(&[
        millis(pacer.retry_after(micros(now))),
        pacer.waiting().into(),
        millis(pacer.interval(micros(now))),
    ])
}
