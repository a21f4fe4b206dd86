//! Driving the call register, for a call with shared objects. `uses` and `lend` are those of a [`Lender`]. A function
//! that has a namesake in the base takes the same parameters before those.

use js_sys::Function;
use ritenta::call::{Event, Role};
use ritenta::classify::javascript;
use ritenta::host::settings;
use ritenta::limits::fleet::Reply;
use ritenta::limits::{Admission, Cost};
use wasm_bindgen::prelude::*;

use super::fleet::stamp;
use super::objects::refuse_option;
use super::registers::{Lender, shared};
use crate::call::{cost, event_of, export, with_failure};
use crate::finding::description;
use crate::micros;
use crate::registers::{Registers, bytes_of, registers};
use crate::values::refusal;

fn handle(objects: &mut Lender, event: Event<'_>, now: f64) {
    let Registers { call, policy, .. } = &mut *registers();
    call.handle(policy, objects, event, micros(now));
}

/// The cost must be plain data, since a getter could put another call in the register. `inherits` says that an
/// attempt around this call uses the same pacer, and what it hands on is then in its register.
#[wasm_bindgen]
pub fn limits_call_set_terms(
    amounts: Option<js_sys::Object>,
    inherits: bool,
    priority: i32,
) -> Result<(), JsValue> {
    let own = amounts.map_or(Ok(Cost::default()), |amounts| cost("cost", &amounts))?;
    let call = &mut registers().call;
    call.admission = Admission::new(own, priority);
    if inherits {
        call.inherit(&shared().inheritance);
    }
    Ok(())
}

#[wasm_bindgen]
pub fn limits_call_check_cost(uses: u32, lend: Option<Function>) -> Result<(), JsValue> {
    let unpriced = registers().call.unpriced(&mut Lender { uses, lend });
    unpriced.map_or(Ok(()), |name| Err(refusal(&settings::unpriced(name), Some("cost"))))
}

#[wasm_bindgen]
pub fn limits_call_inheritance(is_first: bool) -> JsValue {
    bytes_of(registers().call.inheritance(is_first))
}

#[wasm_bindgen]
pub fn limits_call_poll(now: f64, uses: u32, lend: Option<Function>) -> u8 {
    let Registers { call, policy, output, .. } = &mut *registers();
    export(call.poll(policy, &mut Lender { uses, lend }, micros(now)), output)
}

/// The same for what a settled cost or a permit that was handed back leaves to do, if anything.
#[wasm_bindgen]
pub fn limits_call_next_action() -> Option<u8> {
    let Registers { call, output, .. } = &mut *registers();
    call.admission.next_action().map(|action| export(action, output))
}

#[wasm_bindgen]
pub fn limits_call_handle(event: u8, subject: u32, now: f64, uses: u32, lend: Option<Function>) {
    handle(&mut Lender { uses, lend }, event_of(event, subject), now);
}

#[wasm_bindgen]
pub fn limits_call_failed(
    attempt: u32,
    is_error: bool,
    choice: &JsValue,
    now: f64,
    uses: u32,
    lend: Option<Function>,
) -> Result<(), JsValue> {
    with_failure(attempt, is_error, choice, |event| handle(&mut Lender { uses, lend }, event, now))
}

#[wasm_bindgen]
pub fn limits_call_hand_back(attempt: u32, role: u32, now: f64, uses: u32, lend: Option<Function>) -> bool {
    let objects = &mut Lender { uses, lend };
    Role::from_number(role)
        .is_some_and(|role| registers().call.hand_back(objects, attempt, role, micros(now)))
}

/// `amounts` must be plain data.
#[wasm_bindgen]
pub fn limits_call_settled(
    attempt: u32,
    amounts: &JsValue,
    now: f64,
    uses: u32,
    lend: Option<Function>,
) -> Result<(), JsValue> {
    let real = cost("settle", amounts)?;
    registers().call.settle(&mut Lender { uses, lend }, attempt, &real, micros(now));
    Ok(())
}

#[wasm_bindgen]
pub fn limits_call_reported(
    attempt: u32,
    reply: &str,
    now: f64,
    unix_now: f64,
    uses: u32,
    lend: Option<Function>,
) -> Result<(), JsValue> {
    if let Some(allowance) = javascript::read_reply(&description(reply)?).allowance(micros(unix_now)) {
        registers().call.report_limits(&mut Lender { uses, lend }, attempt, allowance, micros(now));
    }
    Ok(())
}

#[wasm_bindgen]
pub fn limits_call_question(
    now: f64,
    unix_now: f64,
    uses: u32,
    lend: Option<Function>,
) -> Result<Option<String>, JsValue> {
    Ok(registers().call.question(&mut Lender { uses, lend }, &stamp(now, unix_now)?))
}

#[wasm_bindgen]
pub fn limits_call_only_take(max_wait: f64, uses: u32) -> Result<(), JsValue> {
    registers().call.only_take(&mut Lender { uses, lend: None }, micros(max_wait)).map_err(refuse_option)
}

#[wasm_bindgen]
pub fn limits_call_forfeit(now: f64, uses: u32, lend: Option<Function>) {
    registers().call.forfeit(&mut Lender { uses, lend }, micros(now));
}

#[wasm_bindgen]
pub fn limits_call_replied(reply: Option<String>, now: f64, uses: u32, lend: Option<Function>) {
    let reply = reply.as_deref().and_then(Reply::parse);
    registers().call.replied(&mut Lender { uses, lend }, reply.as_ref(), micros(now));
}
