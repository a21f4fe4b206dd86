//! Judging errors, replies and codes.

use js_sys::{Array, Object, Reflect};
use ritenta::call::{advice, route};
use ritenta::classify::diagnosis::MAX_CAUSES;
use ritenta::classify::javascript;
use ritenta::classify::sdk;
use ritenta::{Domain, Kind, Reply, WaitSource};
use wasm_bindgen::prelude::*;

use crate::finding::{description, export, import, not_among};
use crate::micros;
use crate::values::{list, millis, node, text};

/// Gives the `Constants` of src/wasm/instance.ts.
#[wasm_bindgen]
pub fn constants() -> Result<Object, JsValue> {
    let sources: Array = (0..=WaitSource::ALL.len() as u32)
        .map(|number| text(WaitSource::from_number(number).map(WaitSource::name)))
        .collect();
    let constants = Object::new();
    for (name, value) in [
        ("maxCauses", MAX_CAUSES.into()),
        ("bodyLimit", Reply::BODY_LIMIT.into()),
        ("bodyTimeout", millis(Some(Reply::BODY_TIMEOUT))),
        ("sdkMemory", millis(Some(sdk::MEMORY))),
        ("sources", sources.into()),
    ] {
        Reflect::set(&constants, &name.into(), &value)?;
    }
    Ok(constants)
}

#[wasm_bindgen]
pub fn diagnose(chain: &str, members: Vec<JsValue>, unix_now: f64) -> Result<JsValue, JsValue> {
    let members: Vec<_> = members.iter().map(import).collect();
    Ok(export(javascript::diagnose(&description(chain)?, &members, micros(unix_now))))
}

/// Gives the status, the title and the seconds of `Retry-After` that a route answers with.
#[wasm_bindgen]
pub fn answer_for(stop: &JsValue, found: &JsValue) -> Result<JsValue, JsValue> {
    let (status, title, seconds) = route::answer(&node(stop)?, &import(found));
    Ok(list(&[status.into(), title.into(), seconds.map(|seconds| seconds as f64).into()]))
}

#[wasm_bindgen]
pub fn advice_for(stop: &JsValue, found: &JsValue) -> Result<String, JsValue> {
    Ok(advice::for_user(&node(stop)?, &import(found)))
}

#[wasm_bindgen]
pub fn classify_reply(reply: &str, unix_now: f64) -> Result<JsValue, JsValue> {
    Ok(javascript::reply(&description(reply)?, micros(unix_now)).map_or(JsValue::UNDEFINED, export))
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
