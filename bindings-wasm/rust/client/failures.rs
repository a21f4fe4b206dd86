//! Judging errors, replies and codes. A failure crosses as `[kind, retryAfter]`.

use ritenta::call::{Choice, Interruption};
use ritenta::host::Node;
use ritenta::host::diagnosis::{Clue, Diagnosis, MAX_CAUSES};
use ritenta::host::javascript;
use ritenta::{Domain, Failure, Kind, Reply};
use wasm_bindgen::prelude::*;

use crate::micros;
use crate::values::{list, millis, node, refusal, text};

fn export(failure: Option<Failure<'_>>) -> JsValue {
    failure.map_or(JsValue::UNDEFINED, |failure| {
        list(&[failure.kind.name().into(), millis(failure.retry_after)])
    })
}

fn not_among(option: &str, value: &JsValue, names: &mut dyn Iterator<Item = &str>) -> JsValue {
    let mut message = format!("{option} must be one of ");
    for name in names {
        message += name;
        message += ", ";
    }
    refusal(&format!("{message}but got {}", node(value).unwrap_or(Node::Null)), Some(option))
}

pub fn kind_named(kind: &JsValue) -> Result<Kind, JsValue> {
    let found = kind.as_string().and_then(|name| Kind::from_name(&name));
    found.ok_or_else(|| not_among("kind", kind, &mut Kind::ALL.iter().map(|each| each.name())))
}

/// Gives `[MAX_CAUSES, BODY_LIMIT, BODY_TIMEOUT, NOT_YET, TIMED_OUT]`.
#[wasm_bindgen]
pub fn constants() -> JsValue {
    list(&[
        MAX_CAUSES.into(),
        Reply::BODY_LIMIT.into(),
        millis(Some(Reply::BODY_TIMEOUT)),
        export(Some(Failure::new(Kind::Refused))),
        export(Some(Failure::new(Kind::Unknown))),
    ])
}

/// Gives `[failure, interruption]`.
#[wasm_bindgen]
pub fn diagnose(chain: &JsValue, unix_now: f64) -> Result<JsValue, JsValue> {
    let finding = javascript::diagnose(&node(chain)?, micros(unix_now));
    let interruption = finding.interruption.map(|interruption| match interruption {
        Interruption::ControlFlow => "control-flow",
        Interruption::Abort => "abort",
    });
    Ok(list(&[export(finding.failure), text(interruption)]))
}

/// Weighs what was found against what `on` said: whether to retry, and the kind and wait that it gave.
#[wasm_bindgen]
pub fn weigh(
    found_kind: &JsValue,
    found_wait: Option<f64>,
    retry: Option<bool>,
    kind: &JsValue,
    wait: Option<f64>,
) -> Result<JsValue, JsValue> {
    let optional = |kind: &JsValue| (!kind.is_null_or_undefined()).then(|| kind_named(kind)).transpose();
    let mut diagnosis = Diagnosis::default();
    if let Some(kind) = optional(found_kind)? {
        diagnosis.add(Clue::Certain(Failure::new(kind).with_retry_after(found_wait.map(micros))));
    }
    Ok(export(Some(diagnosis.finding().summary(match retry {
        None => Choice::Absent,
        Some(false) => Choice::Stop,
        Some(true) => Choice::Described { kind: optional(kind)?, retry_after: wait.map(micros), class: None },
    }))))
}

#[wasm_bindgen]
pub fn after_redirect(kind: &JsValue) -> Result<JsValue, JsValue> {
    Ok(Failure::new(kind_named(kind)?).after_redirect().kind.name().into())
}

#[wasm_bindgen]
pub fn is_transient(kind: &JsValue) -> Result<bool, JsValue> {
    Ok(kind_named(kind)?.is_transient())
}

#[wasm_bindgen]
pub fn classify_reply(reply: &JsValue, unix_now: f64) -> Result<JsValue, JsValue> {
    Ok(export(javascript::reply(&node(reply)?, micros(unix_now)).and_then(|finding| finding.failure)))
}

#[wasm_bindgen]
pub fn classify_code(domain: &JsValue, code: &str) -> Result<JsValue, JsValue> {
    let found = domain.as_string().and_then(|name| Domain::from_name(&name));
    let found =
        found.ok_or_else(|| not_among("domain", domain, &mut Domain::ALL.iter().map(|each| each.name())))?;
    Ok(text(found.classify(code).map(Kind::name)))
}

/// Whether the status alone makes a reply a failure, so that a success need not have its headers copied.
#[wasm_bindgen]
pub fn status_fails(status: u16) -> bool {
    Reply::new(status).failure(0).is_some()
}

#[wasm_bindgen]
pub fn wants_body(status: u16) -> bool {
    Reply::new(status).wants_body()
}

#[wasm_bindgen]
pub fn is_idempotent(method: &str, has_key: bool) -> bool {
    ritenta::is_idempotent(method, has_key)
}
