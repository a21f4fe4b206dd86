//! Driving the call register. `uses` and `lend` are those of a [`Lender`]. The numbers of events and actions are
//! those of src/call/machine.ts.

use js_sys::Function;
use ritenta::call::{Action, Call, Choice, Conclusion, Cost, Event, Idempotence};
use ritenta::classify::javascript;
use ritenta::host::{Dialect, settings};
use ritenta::limits::fleet::Answer;
use ritenta::{Micros, WaitSource};
use wasm_bindgen::prelude::*;

use crate::finding::{self, item, kind_named};
use crate::micros;
use crate::registers::{Lender, Registers, registers};
use crate::run::report_fields;
use crate::values::{list, node, refuse};

fn cost(option: &str, amounts: &JsValue) -> Result<Cost, JsValue> {
    settings::cost(option, &node(amounts)?, Dialect::JavaScript).map_err(refuse)
}

fn handle(uses: u32, lend: Option<Function>, event: Event<'_>, now: f64) {
    let Registers { call, policy, .. } = &mut *registers();
    call.handle(policy, &mut Lender { uses, lend }, event, micros(now));
}

#[wasm_bindgen]
pub fn check_cost(amounts: &JsValue) -> Result<(), JsValue> {
    cost("cost", amounts).map(drop)
}

/// `amounts` must be plain data, since a getter could put another call in the register.
#[wasm_bindgen]
pub fn call_new(now: f64, amounts: Option<js_sys::Object>) -> Result<(), JsValue> {
    let mut call = Call::new(0, micros(now));
    if let Some(amounts) = amounts {
        call.set_cost(cost("cost", &amounts)?);
    }
    registers().call = call;
    Ok(())
}

/// `by_method` is absent for a function, and given for an HTTP request.
#[wasm_bindgen]
pub fn call_prepare(
    declared: Option<bool>,
    by_method: Option<bool>,
    has_key: bool,
    nested: bool,
    has_unsafe_inner: bool,
    seed: Option<u64>,
) {
    let call = &mut registers().call;
    call.set_idempotence(match by_method {
        Some(by_method) => Idempotence::of_request(declared, by_method, has_key),
        None => Idempotence::of_function(declared, has_key),
    });
    call.set_nested(nested);
    if has_unsafe_inner {
        call.note_unsafe_inner(declared);
    }
    seed.into_iter().for_each(|seed| call.set_seed(seed));
}

/// Gives the action's number, and writes its subject, its detail and its time to the output.
#[wasm_bindgen]
pub fn call_poll(uses: u32, lend: Option<Function>) -> u8 {
    let Registers { call, policy, output, .. } = &mut *registers();
    let source = |source: WaitSource| source as usize;
    let (number, subject, detail, time): (u8, f64, usize, Option<Micros>) =
        match call.poll(policy, &mut Lender { uses, lend }) {
            Action::Start { attempt, target, timeout } => (0, attempt.into(), target, timeout),
            Action::Abort { attempt } => (1, attempt.into(), 0, None),
            Action::Notify { moment, wait } => {
                (2, (moment as u8).into(), wait.map_or(0, |(_, by)| source(by)), wait.map(|(delay, _)| delay))
            }
            Action::Wake { target } => (3, 0.0, target, None),
            Action::Tell { fleet } => (4, fleet.into(), 0, None),
            Action::Ask { fleet } => (5, fleet.into(), 0, None),
            Action::Sleep { delay, source: by, line } => {
                (6, line.map_or(-1.0, |line| line as f64), source(by), Some(delay))
            }
            Action::Await { timer } => (7, 0.0, 0, timer),
            Action::Deliver { attempt, idle_timeout } => (8, attempt.into(), 0, idle_timeout),
            Action::Finish(Conclusion::Succeeded(attempt)) => (9, attempt.into(), 0, None),
            Action::Finish(Conclusion::GaveUp) => (10, 0.0, 0, None),
            Action::Finish(Conclusion::Raise) => (11, 0.0, 0, None),
        };
    *output = [subject, detail as f64, time.map_or(-1.0, |time| time as f64 / 1e3)];
    number
}

/// For the events that carry no more than an attempt's number.
#[wasm_bindgen]
pub fn call_handle(uses: u32, lend: Option<Function>, event: u8, attempt: u32, now: f64) {
    let event = match event {
        0 => Event::Slept,
        1 => Event::Woken,
        2 => Event::Succeeded { attempt },
        3 => Event::Content { attempt },
        4 => Event::NotYet { attempt },
        5 => Event::TimedOut { attempt },
        _ => Event::Cancelled { timed_out: event == 7 },
    };
    handle(uses, lend, event, now);
}

/// `choice` is a name, or the `[kind, retryAfter, class]` that the caller described.
#[wasm_bindgen]
pub fn call_failed(
    uses: u32,
    lend: Option<Function>,
    attempt: u32,
    found: &JsValue,
    choice: &JsValue,
    now: f64,
) -> Result<(), JsValue> {
    let class;
    let choice = match choice.as_string().as_deref() {
        Some("absent") => Choice::Absent,
        Some("transient") => Choice::Transient,
        Some("retry") => Choice::Retry,
        Some(_) => Choice::Stop,
        None => {
            class = item(choice, 2).as_string();
            let kind = Some(item(choice, 0)).filter(|kind| !kind.is_null_or_undefined());
            let (kind, retry_after) =
                (kind.as_ref().map(kind_named).transpose()?, item(choice, 1).as_f64().map(micros));
            Choice::Described {
                kind,
                retry_after,
                class: class.as_deref(),
                failover: item(choice, 3).as_bool(),
            }
        }
    };
    handle(uses, lend, Event::Failed { attempt, finding: finding::import(found), choice }, now);
    Ok(())
}

/// `amounts` must be plain data.
#[wasm_bindgen]
pub fn call_settled(
    uses: u32,
    lend: Option<Function>,
    attempt: u32,
    amounts: &JsValue,
    now: f64,
) -> Result<(), JsValue> {
    handle(uses, lend, Event::Settled { attempt, cost: cost("settle", amounts)? }, now);
    Ok(())
}

#[wasm_bindgen]
pub fn call_reported(
    uses: u32,
    lend: Option<Function>,
    attempt: u32,
    reply: &JsValue,
    now: f64,
    unix_now: f64,
) -> Result<(), JsValue> {
    if let Some(allowance) = javascript::read_reply(&node(reply)?).allowance(micros(unix_now)) {
        handle(uses, lend, Event::Reported { attempt, allowance }, now);
    }
    Ok(())
}

#[wasm_bindgen]
pub fn call_question(uses: u32, lend: Option<Function>) -> String {
    let Registers { call, policy, .. } = &*registers();
    call.question(policy, &mut Lender { uses, lend }).unwrap_or_default()
}

#[wasm_bindgen]
pub fn call_answered(uses: u32, lend: Option<Function>, answer: Option<String>, now: f64) {
    handle(uses, lend, Event::Answered(answer.as_deref().and_then(Answer::parse)), now);
}

/// Gives the fields of the report, and then the index of its target.
#[wasm_bindgen]
pub fn call_report() -> JsValue {
    let call = &registers().call;
    let mut fields = report_fields(call.report()).to_vec();
    fields.push(call.target().into());
    list(&fields)
}

#[wasm_bindgen]
pub fn call_gave_up_retrying() -> bool {
    registers().call.gave_up_retrying()
}

#[wasm_bindgen]
pub fn call_forbids_repeat(key_outlives_call: bool) -> bool {
    registers().call.forbids_repeat(key_outlives_call)
}

#[wasm_bindgen]
pub fn call_is_new_work() -> bool {
    registers().call.is_new_work()
}

#[wasm_bindgen]
pub fn digest(head: &str, body: &[u8]) -> u64 {
    ritenta::host::digest(head, body)
}
