//! What is asked of the finding in the register. A function that makes a finding leaves it there.

use js_sys::Array;
use ritenta::call::Finding;
use ritenta::host::{self, Node};
use ritenta::{Kind, stream};
use wasm_bindgen::prelude::*;

use crate::registers::registers;
use crate::values::{list, millis, node, refusal, refuse, text};

pub fn item(list: &JsValue, index: u32) -> JsValue {
    list.unchecked_ref::<Array>().get(index)
}

/// An error or a reply crosses as one JSON text, since each value that is read from here costs several calls.
pub fn description(text: &str) -> Result<Node, JsValue> {
    host::description(text).map_err(refuse)
}

/// Puts a finding in the register, and says whether there was one.
pub fn give(finding: Option<Finding>) -> bool {
    registers().finding = finding.unwrap_or_default();
    finding.is_some()
}

pub fn not_among(option: &str, value: &JsValue, names: &mut dyn Iterator<Item = &str>) -> JsValue {
    let names: Vec<&str> = names.collect();
    let shown = node(value).unwrap_or(Node::Null);
    refusal(&format!("{option} must be one of {}, but got {shown}", names.join(", ")), Some(option))
}

pub fn kind_named(kind: &JsValue) -> Result<Kind, JsValue> {
    let found = kind.as_string().and_then(|name| Kind::from_name(&name));
    found.ok_or_else(|| not_among("kind", kind, &mut Kind::ALL.iter().map(|each| each.name())))
}

/// The finding of a request that got no answer, or only a part of one.
#[wasm_bindgen]
pub fn unanswered() {
    registers().finding = stream::ended_early();
}

#[wasm_bindgen]
pub fn add_doubt() {
    registers().finding.doubt = true;
}

/// Gives the kind, the server's wait, and whether another target may serve the request.
#[wasm_bindgen]
pub fn classification() -> JsValue {
    let finding = registers().finding;
    let (kind, wait) =
        finding.classification().map(|failure| (failure.kind.name(), failure.retry_after)).unzip();
    list(&[text(kind), millis(wait.flatten()), finding.failover.into()])
}

#[wasm_bindgen]
pub fn judge_returned(method: &str, is_in_batch: bool) -> Option<bool> {
    registers().finding.judge_returned(method, is_in_batch)
}

#[wasm_bindgen]
pub fn is_recognised() -> bool {
    registers().finding.failure.is_some()
}

#[wasm_bindgen]
pub fn is_transient() -> bool {
    registers().finding.is_transient()
}

#[wasm_bindgen]
pub fn wants_choice() -> bool {
    registers().finding.wants_choice()
}
