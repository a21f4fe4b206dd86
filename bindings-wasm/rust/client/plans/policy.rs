//! Other ways to make a policy, and questions about the one in the register.

use js_sys::Array;
use ritenta::Policy;
use ritenta::host::{self, Dialect, settings};
use wasm_bindgen::prelude::*;

use crate::policy::export;
use crate::registers::registers;
use crate::values::{list, millis, node, refusal};

#[wasm_bindgen]
pub fn plans_policy_from_json(text: &str) -> Result<JsValue, JsValue> {
    export(Policy::from_json(text))
}

#[wasm_bindgen]
pub fn plans_policy_covering(outage: &JsValue, options: &JsValue) -> Result<JsValue, JsValue> {
    export(settings::covering(&node(outage)?, &node(options)?, Dialect::JavaScript))
}

/// The policy is copied first, since a getter among the options could put another in the register.
#[wasm_bindgen]
pub fn plans_policy_replace(options: &JsValue) -> Result<JsValue, JsValue> {
    let policy = registers().policy;
    export(settings::replace(&policy, &node(options)?, Dialect::JavaScript, &[]))
}

#[wasm_bindgen]
pub fn plans_policy_to_json() -> String {
    registers().policy.to_json()
}

#[wasm_bindgen]
pub fn plans_policy_schedule(seed: u64, limit: Option<usize>) -> Result<Array, JsValue> {
    let waits = host::schedule(&registers().policy, seed, limit);
    let waits = waits.map_err(|error| refusal(&error.to_string(), Some(error.option)))?;
    Ok(waits.into_iter().map(|wait| millis(Some(wait))).collect())
}

/// Gives `[attempts, minWait, maxWait, maxElapsed]`.
#[wasm_bindgen]
pub fn plans_policy_bounds() -> JsValue {
    let bounds = registers().policy.bounds();
    list(&[
        bounds.attempts.into(),
        millis(bounds.min_wait),
        millis(bounds.max_wait),
        millis(bounds.max_elapsed),
    ])
}
