//! Making the shared objects, and reading their state from their registers. Each view starts with a time.

use js_sys::Array;
use ritenta::OptionError;
use ritenta::call::Bench;
use ritenta::host::{Dialect, settings};
use ritenta::limits::fleet::{self, Answer, Link};
use wasm_bindgen::prelude::*;

use crate::micros;
use crate::registers::{bytes_of, registers, shared};
use crate::values::{list, millis, node, refusal, refuse, text};

fn refuse_option(error: OptionError) -> JsValue {
    refusal(&error.to_string(), Some(error.option))
}

#[wasm_bindgen]
pub fn budget_new(options: &JsValue) -> Result<JsValue, JsValue> {
    settings::budget(&node(options)?, Dialect::JavaScript).map(bytes_of).map_err(refuse)
}

#[wasm_bindgen]
pub fn breaker_new(options: &JsValue) -> Result<JsValue, JsValue> {
    settings::breaker(&node(options)?, Dialect::JavaScript).map(bytes_of).map_err(refuse)
}

#[wasm_bindgen]
pub fn pacer_new(options: &JsValue) -> Result<JsValue, JsValue> {
    settings::pacer(&node(options)?, Dialect::JavaScript).map(bytes_of).map_err(refuse)
}

#[wasm_bindgen]
pub fn hedger_new(options: &JsValue) -> Result<JsValue, JsValue> {
    settings::hedger(&node(options)?, Dialect::JavaScript).map(bytes_of).map_err(refuse)
}

#[wasm_bindgen]
pub fn benches_new(names: &Array) -> Result<Array, JsValue> {
    let owned: Vec<String> =
        names.iter().take(Bench::MOST + 1).map(|name| name.as_string().unwrap_or_default()).collect();
    let names: Vec<&str> = owned.iter().map(String::as_str).collect();
    Bench::check_names(&names).map_err(refuse_option)?;
    Ok(names.into_iter().map(Bench::new).map(bytes_of).collect())
}

/// Gives `[retryAfter, tokens]`.
#[wasm_bindgen]
pub fn budget_view(now: f64) -> JsValue {
    let budget = &shared().budget;
    list(&[millis(budget.retry_after(micros(now))), budget.tokens(micros(now)).into()])
}

/// Gives `[retryAfter, failures, state]`.
#[wasm_bindgen]
pub fn breaker_view(now: f64) -> JsValue {
    let breaker = &shared().breaker;
    list(&[
        millis(breaker.retry_after(micros(now))),
        breaker.failures().into(),
        breaker.state().name().into(),
    ])
}

/// Gives `[retryAfter, waiting, interval]`.
#[wasm_bindgen]
pub fn pacer_view(now: f64) -> JsValue {
    let pacer = &shared().pacer.0;
    list(&[
        millis(pacer.retry_after(micros(now))),
        pacer.waiting().into(),
        millis(pacer.interval(micros(now))),
    ])
}

/// Gives `[retryAfter]`.
#[wasm_bindgen]
pub fn bench_view(now: f64) -> JsValue {
    list(&[millis(shared().bench.retry_after(micros(now)))])
}

/// Gives `[delay]`.
#[wasm_bindgen]
pub fn hedger_view(_now: f64) -> JsValue {
    list(&[millis(shared().hedger.delay())])
}

/// Gives the link, the fleet's key and its timeout.
#[wasm_bindgen]
pub fn link_new(name: &str, timeout: &JsValue) -> Result<JsValue, JsValue> {
    fleet::check_name(name).map_err(refuse_option)?;
    let timeout = settings::fleet_timeout(&node(timeout)?, Dialect::JavaScript).map_err(refuse)?;
    Ok(list(&[bytes_of(Link::default()), [fleet::KEY_PREFIX, name].concat().into(), millis(Some(timeout))]))
}

#[wasm_bindgen]
pub fn link_may_send(now: f64) -> bool {
    registers().link.may_send(micros(now))
}

/// Gives the event to log, if there is one.
#[wasm_bindgen]
pub fn link_record(answered: bool, now: f64) -> JsValue {
    text(registers().link.record(answered, micros(now)).map(|change| change.name()))
}

#[wasm_bindgen]
pub fn is_answer(text: &str) -> bool {
    Answer::parse(text).is_some()
}
