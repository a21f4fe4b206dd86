//! Judging errors, replies and codes.

use std::cell::RefCell;

use js_sys::{Array, Object, Reflect};
use ritenta::call::{Finding, Repeat};
use ritenta::classify::diagnosis::MAX_CAUSES;
use ritenta::classify::javascript;
use ritenta::classify::sdk;
use ritenta::{Domain, Kind, Reason, Reply, WaitSource};
use wasm_bindgen::prelude::*;

use crate::finding::{description, give, not_among};
use crate::micros;
use crate::registers::registers;
use crate::values::{millis, text};

thread_local! {
    /// The findings of the members of a group, for the next diagnosis.
    static MEMBERS: RefCell<Vec<Finding>> = const { RefCell::new(Vec::new()) };
}

/// A list that has each name at its number.
fn by_number(names: &mut dyn Iterator<Item = (u32, &str)>) -> JsValue {
    let list = Array::new();
    for (number, name) in names {
        list.set(number, name.into());
    }
    list.into()
}

/// Gives the `Constants` of src/wasm/instance.ts.
#[wasm_bindgen]
pub fn constants() -> Result<Object, JsValue> {
    let constants = Object::new();
    for (name, value) in [
        ("maxCauses", MAX_CAUSES.into()),
        ("bodyLimit", Reply::BODY_LIMIT.into()),
        ("bodyTimeout", millis(Some(Reply::BODY_TIMEOUT))),
        ("sdkMemory", millis(Some(sdk::MEMORY))),
        ("sources", by_number(&mut WaitSource::ALL.iter().map(|each| (*each as u32, each.name())))),
        ("reasons", by_number(&mut Reason::ALL.iter().map(|each| (*each as u32, each.name())))),
        ("kinds", by_number(&mut Kind::ALL.iter().map(|each| (*each as u32, each.name())))),
        ("repeats", by_number(&mut Repeat::ALL.iter().map(|each| (*each as u32, each.name())))),
    ] {
        Reflect::set(&constants, &name.into(), &value)?;
    }
    Ok(constants)
}

/// Takes the finding in the register as that of a member of the error that is diagnosed next.
#[wasm_bindgen]
pub fn add_member() {
    MEMBERS.with_borrow_mut(|members| members.push(registers().finding));
}

#[wasm_bindgen]
pub fn diagnose(chain: &str, unix_now: f64) -> Result<(), JsValue> {
    let members = MEMBERS.take();
    registers().finding = javascript::diagnose(&description(chain)?, &members, micros(unix_now));
    Ok(())
}

/// Says whether the reply is a failure.
#[wasm_bindgen]
pub fn classify_reply(reply: &str, unix_now: f64) -> Result<bool, JsValue> {
    Ok(give(javascript::reply(&description(reply)?, micros(unix_now))))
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
