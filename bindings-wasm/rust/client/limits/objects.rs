//! Making the shared objects, and reading their state from their registers. Each view starts with a time.

use js_sys::Array;
use ritenta::OptionError;
use ritenta::host::{Dialect, settings};
use ritenta::limits::{Bench, LimitedCall};
use wasm_bindgen::prelude::*;

use super::registers::{Paced, limiter, shared};
use crate::micros;
use crate::registers::{bytes_of, first_bytes_of};
use crate::values::{list, millis, node, refusal, refuse, text};

pub fn refuse_option(error: OptionError) -> JsValue {
    refusal(&error.to_string(), Some(error.option))
}

#[wasm_bindgen]
pub fn limits_budget_new(options: &JsValue) -> Result<JsValue, JsValue> {
    settings::budget(&node(options)?, Dialect::JavaScript).map(bytes_of).map_err(refuse)
}

#[wasm_bindgen]
pub fn limits_breaker_new(options: &JsValue) -> Result<JsValue, JsValue> {
    settings::breaker(&node(options)?, Dialect::JavaScript).map(bytes_of).map_err(refuse)
}

#[wasm_bindgen]
pub fn limits_pacer_new(options: &JsValue) -> Result<JsValue, JsValue> {
    let (pacer, limits) = settings::pacer(&node(options)?, Dialect::JavaScript).map_err(refuse)?;
    Ok(first_bytes_of(Paced(pacer, limits), size_of::<Paced>() - limits.unused_bytes()))
}

#[wasm_bindgen]
pub fn limits_hedger_new(options: &JsValue) -> Result<JsValue, JsValue> {
    settings::hedger(&node(options)?, Dialect::JavaScript).map(bytes_of).map_err(refuse)
}

#[wasm_bindgen]
pub fn limits_benches_new(names: &Array) -> Result<Array, JsValue> {
    let owned: Vec<String> =
        names.iter().take(Bench::MOST + 1).map(|name| name.as_string().unwrap_or_default()).collect();
    let names: Vec<&str> = owned.iter().map(String::as_str).collect();
    Bench::check_names(&names).map_err(refuse_option)?;
    Ok(names.into_iter().map(Bench::new).map(bytes_of).collect())
}

#[wasm_bindgen]
pub fn limits_check_beside_targets(has_both_pacers: bool, has_both_breakers: bool) -> Result<(), JsValue> {
    LimitedCall::check_beside_targets(has_both_pacers, has_both_breakers).map_err(refuse_option)
}

/// Gives `[retryAfter, tokens]`.
#[wasm_bindgen]
pub fn limits_budget_view(now: f64) -> JsValue {
    let budget = &shared().budget;
    list(&[millis(budget.retry_after(micros(now))), budget.tokens(micros(now)).into()])
}

/// Gives `[retryAfter, failures, state]`.
#[wasm_bindgen]
pub fn limits_breaker_view(now: f64) -> JsValue {
    let breaker = &shared().breaker;
    list(&[
        millis(breaker.retry_after(micros(now))),
        breaker.failures().into(),
        breaker.state().name().into(),
    ])
}

/// Gives `[retryAfter, waiting, interval]`.
#[wasm_bindgen]
pub fn limits_pacer_view(now: f64) -> JsValue {
    let pacer = &shared().pacer.0;
    list(&[
        millis(pacer.retry_after(micros(now))),
        pacer.waiting().into(),
        millis(pacer.interval(micros(now))),
    ])
}

/// Gives `[retryAfter]`.
#[wasm_bindgen]
pub fn limits_bench_view(now: f64) -> JsValue {
    list(&[millis(shared().bench.retry_after(micros(now)))])
}

/// Gives `[delay]`.
#[wasm_bindgen]
pub fn limits_hedger_view(_now: f64) -> JsValue {
    list(&[millis(shared().hedger.delay())])
}

/// Gives the attempts in flight, and then `[name, limit, span, used]` for each stated limit.
#[wasm_bindgen]
pub fn limits_pacer_usage(uses: u32, now: f64) -> JsValue {
    let shared = &mut *shared();
    let limiter = limiter(shared, uses);
    let stated = limiter.usage(micros(now)).map(|usage| {
        list(&[
            text(usage.name.text()),
            (usage.limit as f64).into(),
            millis(Some(usage.span)),
            (usage.used as f64).into(),
        ])
    });
    [limiter.in_flight(micros(now)).into()].into_iter().chain(stated).collect::<Array>().into()
}

#[wasm_bindgen]
pub fn limits_object_reset(uses: u32) {
    limiter(&mut shared(), uses).reset();
}

#[wasm_bindgen]
pub fn limits_object_is_idle(uses: u32, now: f64) -> bool {
    limiter(&mut shared(), uses).is_idle(micros(now))
}
