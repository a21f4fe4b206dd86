//! Driving the call register. `uses` and `lend` are those of a [`Lender`]. The numbers of events and actions are
//! those of src/call/machine.ts.

use js_sys::Function;
use ritenta::call::{
    Action, Choice, Conclusion, Event, Explanation, Idempotence, Inside, LimitedCall, Verdict,
};
use ritenta::classify::javascript;
use ritenta::host::{Dialect, settings};
use ritenta::limits::Cost;
use ritenta::limits::fleet::{Reply, Role};
use ritenta::{Micros, WaitSource};
use wasm_bindgen::prelude::*;

use crate::finding::{self, description, item, kind_named};
use crate::micros;
use crate::registers::{Lender, Registers, bytes_of, registers};
use crate::run::report_fields;
use crate::values::{list, millis, node, refusal, refuse, text};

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

/// The cost must be plain data, since a getter could put another call in the register. `is_first_inside` is given if
/// an attempt around this call uses the same pacer, and that attempt's cost is then in its register.
#[wasm_bindgen]
pub fn call_new(
    now: f64,
    amounts: Option<js_sys::Object>,
    is_first_inside: Option<bool>,
    priority: i32,
    max_pause: Option<f64>,
) -> Result<(), JsValue> {
    let mut call = LimitedCall::new(0, micros(now));
    let own = amounts.map_or(Ok(Cost::default()), |amounts| cost("cost", &amounts))?;
    call.set_cost(is_first_inside.map_or(own, |is_first| own.inside(&registers().outer_cost, is_first)));
    call.set_priority(priority);
    if let Some(max_pause) = max_pause {
        call.join_batch(micros(max_pause));
    }
    registers().call = call;
    Ok(())
}

#[wasm_bindgen]
pub fn call_check_cost(uses: u32, lend: Option<Function>) -> Result<(), JsValue> {
    let unpriced = registers().call.unpriced(&mut Lender { uses, lend });
    unpriced.map_or(Ok(()), |name| Err(refusal(&settings::unpriced(name), Some("cost"))))
}

#[wasm_bindgen]
pub fn call_cost() -> JsValue {
    bytes_of(registers().call.cost())
}

#[wasm_bindgen]
pub fn call_hand_back(uses: u32, lend: Option<Function>, attempt: u32, role: u32, now: f64) -> bool {
    let objects = &mut Lender { uses, lend };
    Role::from_number(role)
        .is_some_and(|role| registers().call.hand_back(objects, attempt, role, micros(now)))
}

#[wasm_bindgen]
pub fn call_released(uses: u32, lend: Option<Function>, verdict: u32, now: f64) {
    handle(uses, lend, Event::Released(Verdict::from_number(verdict).unwrap_or(Verdict::GiveUp)), now);
}

/// `by_method` is absent for a function, and given for an HTTP request.
#[wasm_bindgen]
pub fn call_prepare(
    declared: Option<bool>,
    by_method: Option<bool>,
    has_key: bool,
    nested: bool,
    is_accepted: bool,
    seed: Option<u64>,
) {
    let call = &mut registers().call;
    call.set_idempotence(match by_method {
        Some(by_method) => Idempotence::of_request(declared, by_method, has_key),
        None => Idempotence::of_function(declared, has_key),
    });
    call.set_nested(nested);
    if is_accepted {
        call.note_accepted();
    }
    seed.into_iter().for_each(|seed| call.set_seed(seed));
}

#[wasm_bindgen]
pub fn call_set_inside(
    has_effect: bool,
    forbids_repeat: bool,
    has_doubtful_key: bool,
    declared: Option<bool>,
) {
    registers().call.set_inside(Inside { has_effect, forbids_repeat, has_doubtful_key }, declared);
}

#[wasm_bindgen]
pub fn call_inherit_doubt() {
    registers().call.inherit_doubt();
}

/// Gives the action's number, and writes its subject, its detail and its time to the output.
#[wasm_bindgen]
pub fn call_poll(uses: u32, lend: Option<Function>, now: f64) -> u8 {
    let Registers { call, policy, output, .. } = &mut *registers();
    export(call.poll(policy, &mut Lender { uses, lend }, micros(now)), output)
}

/// The same for what a settled cost or a permit that was handed back leaves to do, if anything.
#[wasm_bindgen]
pub fn call_pending() -> Option<u8> {
    let Registers { call, output, .. } = &mut *registers();
    call.pending_action().map(|action| export(action, output))
}

fn export(action: Action, output: &mut [f64; 3]) -> u8 {
    let source = |source: WaitSource| source as usize;
    let (number, subject, detail, time): (u8, f64, usize, Option<Micros>) = match action {
        Action::Start { attempt, target, timeout, is_new_work } => {
            (if is_new_work { 12 } else { 0 }, attempt.into(), target, timeout)
        }
        Action::Abort { attempt } => (1, attempt.into(), 0, None),
        Action::Notify { moment, wait } => (
            2,
            (moment as u8).into(),
            wait.map_or(0, |(_, by)| source(by)),
            wait.map(|(delay, _)| delay).filter(|delay| *delay < Micros::MAX),
        ),
        Action::Wake { target } => (3, 0.0, target, None),
        Action::Tell { target } => (4, 0.0, target, None),
        Action::Ask { target, role, within } => (5, (role as u8).into(), target, within),
        Action::Sleep { delay, source: by, queue } => {
            (6, queue.map_or(-1.0, |target| target as f64), source(by), Some(delay))
        }
        Action::Hold => (13, 0.0, 0, None),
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
        4 => Event::Withheld,
        5 => Event::TimedOut { attempt },
        _ => Event::Cancelled { timed_out: event == 7 },
    };
    handle(uses, lend, event, now);
}

/// `choice` is a name, or the `[kind, retryAfter, class]` that the caller described. `found` is absent
/// for a result that `until` turned down.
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
    let event = if found.is_undefined() {
        Event::NotYet { attempt, choice }
    } else {
        Event::Failed { attempt, finding: finding::import(found), choice }
    };
    handle(uses, lend, event, now);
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
    let real = cost("settle", amounts)?;
    registers().call.settle(&mut Lender { uses, lend }, attempt, &real, micros(now));
    Ok(())
}

#[wasm_bindgen]
pub fn call_reported(
    uses: u32,
    lend: Option<Function>,
    attempt: u32,
    reply: &str,
    now: f64,
    unix_now: f64,
) -> Result<(), JsValue> {
    if let Some(allowance) = javascript::read_reply(&description(reply)?).allowance(micros(unix_now)) {
        registers().call.report_limits(&mut Lender { uses, lend }, attempt, allowance, micros(now));
    }
    Ok(())
}

#[wasm_bindgen]
pub fn call_question(uses: u32, lend: Option<Function>) -> String {
    let Registers { call, policy, .. } = &mut *registers();
    call.question(policy, &mut Lender { uses, lend }).unwrap_or_default()
}

#[wasm_bindgen]
pub fn call_replied(uses: u32, lend: Option<Function>, reply: Option<String>, now: f64) {
    let Registers { call, policy, .. } = &mut *registers();
    call.replied(
        policy,
        &mut Lender { uses, lend },
        reply.as_deref().and_then(Reply::parse).as_ref(),
        micros(now),
    );
}

/// Gives the fields of the report, and then the index of its target and the name and span of its limit.
#[wasm_bindgen]
pub fn call_report() -> JsValue {
    let call = &registers().call;
    let mut fields = report_fields(call.report()).to_vec();
    fields.extend([call.target().into(), text(call.limit()), millis(call.span())]);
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
pub fn call_explanation() -> String {
    registers().call.explanation().to_string()
}

#[wasm_bindgen]
pub fn advice_on_keys() -> String {
    Explanation::SEND_A_KEY.into()
}
