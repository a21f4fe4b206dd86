//! Making policies, and asking about the one in the register.

use js_sys::Array;
use ritenta::host::{self, Dialect, Node, settings};
use ritenta::{DocumentError, Policy};
use wasm_bindgen::prelude::*;

use crate::registers::{bytes_of, registers};
use crate::values::{list, millis, names, node, refusal, refuse};

/// Gives `[bytes, fingerprint, first timeout]`.
fn export(policy: Result<Policy, DocumentError>) -> Result<JsValue, JsValue> {
    let policy = policy.map_err(refuse)?;
    Ok(list(&[
        bytes_of(policy),
        host::fingerprint(&policy).to_string().into(),
        millis(policy.first_timeout()),
    ]))
}

/// `others` names the options that may stand beside a policy's, separated by spaces.
#[wasm_bindgen]
pub fn policy_from_options(options: &JsValue, others: &str) -> Result<JsValue, JsValue> {
    export(settings::policy(&node(options)?, Dialect::JavaScript, &names(others)))
}

#[wasm_bindgen]
pub fn policy_from_json(text: &str) -> Result<JsValue, JsValue> {
    export(Policy::from_json(text))
}

#[wasm_bindgen]
pub fn policy_covering(outage: &JsValue, options: &JsValue) -> Result<JsValue, JsValue> {
    export(settings::covering(&node(outage)?, &node(options)?, Dialect::JavaScript))
}

#[wasm_bindgen]
pub fn policy_with_one_attempt() -> Result<JsValue, JsValue> {
    let policy = host::one_attempt(&registers().policy);
    export(Ok(policy))
}

/// The policy comes as its document, since a getter among the options could put another in the register.
#[wasm_bindgen]
pub fn policy_replace(document: &str, options: &JsValue) -> Result<JsValue, JsValue> {
    let policy = Policy::from_json(document).map_err(refuse)?;
    export(settings::replace(&policy, &node(options)?, Dialect::JavaScript, &[]))
}

#[wasm_bindgen]
pub fn policy_capped(max_attempts: Option<u32>, max_wait: &JsValue) -> Result<JsValue, JsValue> {
    let policy = registers().policy;
    let given = Some(node(max_wait)?).filter(|wait| *wait != Node::Null);
    let max_wait = given.map(|wait| settings::duration("maxWait", &wait, Dialect::JavaScript)).transpose();
    export(max_wait.map(|max_wait| host::capped(&policy, max_attempts, max_wait)))
}

#[wasm_bindgen]
pub fn policy_to_json() -> String {
    registers().policy.to_json()
}

#[wasm_bindgen]
pub fn policy_schedule(seed: u64, limit: Option<usize>) -> Result<Array, JsValue> {
    let waits = host::schedule(&registers().policy, seed, limit);
    let waits = waits.map_err(|error| refusal(&error.to_string(), Some(error.option)))?;
    Ok(waits.into_iter().map(|wait| millis(Some(wait))).collect())
}

/// Gives `[attempts, minWait, maxWait, maxElapsed]`.
#[wasm_bindgen]
pub fn policy_bounds() -> JsValue {
    let bounds = registers().policy.bounds();
    list(&[
        bounds.attempts.into(),
        millis(bounds.min_wait),
        millis(bounds.max_wait),
        millis(bounds.max_elapsed),
    ])
}

#[wasm_bindgen]
pub fn duration(name: &str, value: &JsValue) -> Result<JsValue, JsValue> {
    Ok(millis(Some(settings::duration(name, &node(value)?, Dialect::JavaScript).map_err(refuse)?)))
}
