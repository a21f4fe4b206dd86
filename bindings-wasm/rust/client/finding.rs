//! A [`Finding`] as JavaScript holds it: `[kind, retryAfter, flags, code]`.

use js_sys::Array;
use ritenta::call::{Code, Finding, Interruption, KeyState};
use ritenta::host::{self, Node};
use ritenta::{Failure, Kind, stream};
use wasm_bindgen::prelude::*;

use crate::micros;
use crate::values::{list, millis, node, refusal, refuse, text};

pub fn item(list: &JsValue, index: u32) -> JsValue {
    list.unchecked_ref::<Array>().get(index)
}

/// An error or a reply crosses as one JSON text, since each value that is read from here costs several calls.
pub fn description(text: &str) -> Result<Node, JsValue> {
    host::description(text).map_err(refuse)
}

pub fn export(finding: Finding) -> JsValue {
    let Finding {
        failure,
        doubt,
        rejected,
        local,
        failover,
        blameless,
        unavailable,
        only_reads,
        interruption,
        key_state,
        code,
    } = finding;
    let flags = [
        doubt,
        rejected,
        local,
        interruption == Some(Interruption::Abort),
        interruption == Some(Interruption::ControlFlow),
        failover,
        blameless,
        unavailable,
        key_state == Some(KeyState::Unsettled),
        key_state == Some(KeyState::Settled),
        only_reads,
    ];
    let bits = flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u32::from(flag));
    list(&[
        text(failure.map(|failure| failure.kind.name())),
        millis(failure.and_then(|failure| failure.retry_after)),
        bits.into(),
        text(code.as_ref().map(Code::text)),
    ])
}

pub fn import(found: &JsValue) -> Finding {
    let bits = item(found, 2).as_f64().unwrap_or(0.0) as u32;
    let flag = |place: u32| bits >> place & 1 == 1;
    let kind = item(found, 0).as_string().and_then(|name| Kind::from_name(&name));
    Finding {
        failure: kind.map(|kind| Failure::new(kind).with_retry_after(item(found, 1).as_f64().map(micros))),
        doubt: flag(0),
        rejected: flag(1),
        local: flag(2),
        interruption: flag(3).then_some(Interruption::Abort).or(flag(4).then_some(Interruption::ControlFlow)),
        failover: flag(5),
        blameless: flag(6),
        unavailable: flag(7),
        only_reads: flag(10),
        key_state: flag(8).then_some(KeyState::Unsettled).or(flag(9).then_some(KeyState::Settled)),
        code: item(found, 3).as_string().and_then(|code| Code::of(code.as_bytes())),
    }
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
pub fn unanswered() -> JsValue {
    export(stream::ended_early())
}

#[wasm_bindgen]
pub fn with_doubt(found: &JsValue) -> JsValue {
    export(Finding { doubt: true, ..import(found) })
}

/// Gives the kind, the server's wait, and whether another target may serve the request.
#[wasm_bindgen]
pub fn classification(found: &JsValue) -> JsValue {
    let finding = import(found);
    let (kind, wait) =
        finding.classification().map(|failure| (failure.kind.name(), failure.retry_after)).unzip();
    list(&[text(kind), millis(wait.flatten()), finding.failover.into()])
}

#[wasm_bindgen]
pub fn judge_returned(found: &JsValue, method: &str, is_in_batch: bool) -> Option<bool> {
    import(found).judge_returned(method, is_in_batch)
}

#[wasm_bindgen]
pub fn is_transient(found: &JsValue) -> bool {
    import(found).is_transient()
}

#[wasm_bindgen]
pub fn wants_choice(found: &JsValue) -> bool {
    import(found).wants_choice()
}
