//! Making policies from options.

use ritenta::host::{self, Dialect, Node, settings};
use ritenta::idempotency::check_key;
use ritenta::stream::{Handover, ReadLimits};
use ritenta::{DocumentError, Policy};
use wasm_bindgen::prelude::*;

use crate::micros;
use crate::registers::{bytes_of, registers};
use crate::values::{list, millis, names, node, refusal, refuse};

/// Gives `[bytes, fingerprint, first timeout]`.
pub fn export(policy: Result<Policy, DocumentError>) -> Result<JsValue, JsValue> {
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
pub fn policy_with_one_attempt() -> Result<JsValue, JsValue> {
    let policy = host::one_attempt(&registers().policy);
    export(Ok(policy))
}

#[wasm_bindgen]
pub fn policy_capped(max_attempts: Option<u32>, max_wait: &JsValue) -> Result<JsValue, JsValue> {
    let policy = registers().policy;
    let given = Some(node(max_wait)?).filter(|wait| *wait != Node::Null);
    let max_wait = given.map(|wait| settings::duration("maxWait", &wait, Dialect::JavaScript)).transpose();
    export(max_wait.map(|max_wait| host::capped(&policy, max_attempts, max_wait)))
}

#[wasm_bindgen]
pub fn duration(name: &str, value: &JsValue) -> Result<JsValue, JsValue> {
    Ok(millis(Some(settings::duration(name, &node(value)?, Dialect::JavaScript).map_err(refuse)?)))
}

#[wasm_bindgen]
pub fn validate_key(key: &str) -> Result<(), JsValue> {
    check_key(key.as_bytes()).map_err(|error| refusal(&error.to_string(), Some("idempotencyKey")))
}

/// Gives `[silence, total, unread]` under the policy in the register.
#[wasm_bindgen]
pub fn read_limits(handover: &str, elapsed: f64) -> JsValue {
    let handover = Handover::from_name(handover).unwrap_or(Handover::Content);
    let ReadLimits { silence, total, unread } =
        ReadLimits::of(&registers().policy, handover, micros(elapsed));
    list(&[millis(silence), millis(total), millis(Some(unread))])
}
