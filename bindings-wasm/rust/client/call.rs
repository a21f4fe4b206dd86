//! Driving the call register. The numbers of events and actions are those of src/call/machine.ts.

use ritenta::call::{
    Action, Call, Choice, Conclusion, Event, Idempotence, Inside, Status, Unlimited, Verdict,
};
use ritenta::host::{Dialect, settings};
use ritenta::limits::Cost;
use ritenta::{Micros, WaitSource};
use wasm_bindgen::prelude::*;

use crate::finding::{item, kind_named};
use crate::micros;
use crate::registers::{Output, Registers, registers};
use crate::values::{node, refuse, text};

/// In the output, a negative number stands for one that is absent.
fn millis(time: Option<Micros>) -> f64 {
    time.map_or(-1.0, |time| time as f64 / 1e3)
}

pub fn cost(option: &str, amounts: &JsValue) -> Result<Cost, JsValue> {
    settings::cost(option, &node(amounts)?, Dialect::JavaScript).map_err(refuse)
}

#[wasm_bindgen]
pub fn check_cost(amounts: &JsValue) -> Result<(), JsValue> {
    cost("cost", amounts).map(drop)
}

#[wasm_bindgen]
pub fn random() -> Result<u64, JsValue> {
    getrandom::u64().map_err(|_| js_sys::Error::new("ritenta needs crypto.getRandomValues").into())
}

/// `max_pause` is given for the item of a batch.
#[wasm_bindgen]
pub fn call_new(now: f64, max_pause: Option<f64>) {
    let call = &mut registers().call.call;
    *call = Call::new(0, micros(now));
    if let Some(max_pause) = max_pause {
        call.join_batch(micros(max_pause));
    }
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
    let call = &mut registers().call.call;
    call.set_idempotence(match by_method {
        Some(by_method) => Idempotence::of_request(declared, by_method, has_key),
        None => Idempotence::of_function(declared, has_key),
    });
    call.set_nested(nested);
    if is_accepted {
        call.note_accepted();
    }
    if let Some(seed) = seed {
        call.set_seed(seed);
    }
}

#[wasm_bindgen]
pub fn call_set_inside(
    has_effect: bool,
    forbids_repeat: bool,
    has_doubtful_key: bool,
    declared: Option<bool>,
) {
    registers().call.call.set_inside(Inside { has_effect, forbids_repeat, has_doubtful_key }, declared);
}

#[wasm_bindgen]
pub fn call_inherit_doubt() {
    registers().call.call.inherit_doubt();
}

/// Gives the action's number, and writes its subject, its detail and its time to the output.
#[wasm_bindgen]
pub fn call_poll(now: f64) -> u8 {
    let Registers { call, policy, output, .. } = &mut *registers();
    export(call.call.poll(policy, &mut Unlimited, micros(now)), output)
}

pub fn export(action: Action, output: &mut Output) -> u8 {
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
    output[..3].copy_from_slice(&[subject, detail as f64, millis(time)]);
    number
}

fn handle(event: Event<'_>, now: f64) {
    let Registers { call, policy, .. } = &mut *registers();
    call.call.handle(policy, &mut Unlimited, event, micros(now));
}

/// For the events that carry no more than one number, which is an attempt's or a batch's verdict.
#[wasm_bindgen]
pub fn call_handle(event: u8, subject: u32, now: f64) {
    handle(event_of(event, subject), now);
}

pub fn event_of(event: u8, subject: u32) -> Event<'static> {
    match event {
        0 => Event::Slept,
        1 => Event::Woken,
        2 => Event::Succeeded { attempt: subject },
        3 => Event::Content { attempt: subject },
        4 => Event::Withheld,
        5 => Event::TimedOut { attempt: subject },
        8 => Event::Released(Verdict::from_number(subject).unwrap_or(Verdict::GiveUp)),
        _ => Event::Cancelled { timed_out: event == 7 },
    }
}

/// The finding of an error is in its register. `is_error` is false for a result that `until` turned down. `choice` is
/// a name, or the `[kind, retryAfter, class, failover]` that the caller described.
#[wasm_bindgen]
pub fn call_failed(attempt: u32, is_error: bool, choice: &JsValue, now: f64) -> Result<(), JsValue> {
    with_failure(attempt, is_error, choice, |event| handle(event, now))
}

/// Lends the event, which borrows the name of its class.
pub fn with_failure(
    attempt: u32,
    is_error: bool,
    choice: &JsValue,
    handle: impl FnOnce(Event<'_>),
) -> Result<(), JsValue> {
    let mut class = None;
    let choice = read_choice(choice, &mut class)?;
    let finding = registers().finding;
    handle(if is_error {
        Event::Failed { attempt, finding, choice }
    } else {
        Event::NotYet { attempt, choice }
    });
    Ok(())
}

fn read_choice<'a>(choice: &JsValue, class: &'a mut Option<String>) -> Result<Choice<'a>, JsValue> {
    Ok(match choice.as_string().as_deref() {
        Some("absent") => Choice::Absent,
        Some("transient") => Choice::Transient,
        Some("retry") => Choice::Retry,
        Some(_) => Choice::Stop,
        None => {
            *class = item(choice, 2).as_string();
            let kind = Some(item(choice, 0)).filter(|kind| !kind.is_null_or_undefined());
            Choice::Described {
                kind: kind.as_ref().map(kind_named).transpose()?,
                retry_after: item(choice, 1).as_f64().map(micros),
                class: class.as_deref(),
                failover: item(choice, 3).as_bool(),
            }
        }
    })
}

/// Writes the numbers of the call's status to the output, in the order that `Machine.status` reads them. Gives the
/// error's code and the limit's name with a space between them, if it has either.
#[wasm_bindgen]
pub fn call_status() -> JsValue {
    let Registers { call, output, .. } = &mut *registers();
    let status = call.call.status();
    let report = status.report;
    *output = [
        report.reason.map_or(0, |reason| reason as u8).into(),
        report.kind.map_or(0, |kind| kind as u8).into(),
        report.attempts.into(),
        millis(Some(report.elapsed)),
        millis(report.retry_after),
        u8::from(report.may_have_taken_effect).into(),
        status.target.map_or(-1.0, |target| target as f64),
        millis(status.limit.span()),
        (status.repeat as u8).into(),
        u8::from(status.gave_up_retrying).into(),
    ];
    let names = [status.code.as_ref().map_or("", |code| code.text()), status.limit.text().unwrap_or("")];
    text((names != ["", ""]).then(|| names.join(" ")).as_deref())
}

/// Why the call stopped, in words.
#[wasm_bindgen]
pub fn call_explanation() -> String {
    registers().call.call.status().to_string()
}

#[wasm_bindgen]
pub fn advice_on_keys() -> String {
    Status::SEND_A_KEY.into()
}
