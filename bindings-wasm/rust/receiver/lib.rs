//! The core's idempotency record, as functions that the TypeScript of `ritenta/idempotency` calls.
//!
//! A record's times cross as the table holds them, in microseconds. Waits and terms are in milliseconds.

#[path = "../values.rs"]
mod values;

use js_sys::Uint8Array;
use ritenta::host::receiver::{self, Ending, Refusal};
use ritenta::host::{Dialect, settings};
use ritenta::idempotency::{self, Decision, MAX_KEY_LENGTH, Record, Terms};
use ritenta::{Micros, OptionError};
use wasm_bindgen::prelude::*;

use values::{list, millis, names, node, refusal, refuse};

#[wasm_bindgen]
extern "C" {
    /// A row of the table.
    pub type Row;
    #[wasm_bindgen(method, getter)]
    fn format(row: &Row) -> f64;
    #[wasm_bindgen(method, getter)]
    fn fingerprint(row: &Row) -> Vec<u8>;
    #[wasm_bindgen(method, getter)]
    fn owner(row: &Row) -> Vec<u8>;
    #[wasm_bindgen(method, getter, js_name = leaseUntil)]
    fn lease_until(row: &Row) -> Option<f64>;
    #[wasm_bindgen(method, getter, js_name = expiresAt)]
    fn expires_at(row: &Row) -> f64;
}

fn error(message: &str) -> JsValue {
    js_sys::Error::new(message).into()
}

fn sized<const N: usize>(bytes: &[u8]) -> Result<[u8; N], JsValue> {
    bytes
        .try_into()
        .map_err(|_| error("the record is damaged: its fingerprint or owner has the wrong length"))
}

fn record(row: &Row) -> Result<Record, JsValue> {
    if row.format() != f64::from(receiver::FORMAT) {
        return Err(error("the record has a newer format, which needs a newer Ritenta"));
    }
    Ok(Record {
        fingerprint: sized(&row.fingerprint())?,
        owner: sized(&row.owner())?,
        lease_until: row.lease_until().map(|time| time as Micros),
        expires_at: row.expires_at() as Micros,
    })
}

fn micros(milliseconds: f64) -> Micros {
    (milliseconds * 1e3 + 0.5) as Micros
}

/// The terms from the numbers that [`read_terms`] gave.
fn terms(numbers: &[f64]) -> Result<Terms, JsValue> {
    let &[lease, retention, longest_hold, at_most_once] = numbers else { return Err(error("no such terms")) };
    let terms = Terms::default().with_at_most_once(at_most_once == 1.0).with_lease(micros(lease));
    let terms = terms.and_then(|terms| terms.with_retention(micros(retention)));
    terms.and_then(|terms| terms.with_renew_for(micros(longest_hold))).map_err(refuse_option)
}

/// Gives `[leaseUntil, expiresAt]`, or nothing if there is no record to write.
fn times(record: Option<Record>) -> JsValue {
    record.map_or(JsValue::UNDEFINED, |record| {
        list(&[record.lease_until.map(|time| time as f64).into(), (record.expires_at as f64).into()])
    })
}

fn refuse_option(error: OptionError) -> JsValue {
    refusal(&error.to_string(), None)
}

/// Gives `[lease, retention, longestHold, atMostOnce, renewEvery]`. The first four stand for the terms.
#[wasm_bindgen]
pub fn read_terms(options: &JsValue, others: &str) -> Result<JsValue, JsValue> {
    let terms = settings::terms(&node(options)?, Dialect::JavaScript, &names(others)).map_err(refuse)?;
    let [lease, retention, hold] =
        [terms.lease(), terms.retention(), terms.longest_hold()].map(|length| millis(Some(length)));
    Ok(list(&[lease, retention, hold, u8::from(terms.at_most_once()).into(), millis(terms.renew_every())]))
}

/// Gives `["run", times]`, `["rerun", times]`, `["replay"]`, `["in-progress", retryAfter]`, `["mismatch"]` or
/// `["unknown"]`.
#[wasm_bindgen]
pub fn claim(
    numbers: &[f64],
    stored: Option<Row>,
    fingerprint: &[u8],
    owner: &[u8],
    now: f64,
) -> Result<JsValue, JsValue> {
    let stored = stored.as_ref().map(record).transpose()?;
    Ok(match terms(numbers)?.decide(stored.as_ref(), sized(fingerprint)?, sized(owner)?, now as Micros) {
        Decision::Run { record, rerun, .. } => {
            list(&[if rerun { "rerun" } else { "run" }.into(), times(Some(record))])
        }
        Decision::Replay => list(&["replay".into()]),
        Decision::InProgress { retry_after, .. } => list(&["in-progress".into(), millis(Some(retry_after))]),
        Decision::Mismatch => list(&["mismatch".into()]),
        _ => list(&["unknown".into()]),
    })
}

/// Gives the completed record's `expiresAt`, or nothing if the key is lost.
#[wasm_bindgen]
pub fn complete(numbers: &[f64], stored: &Row, owner: &[u8], now: f64) -> Result<Option<f64>, JsValue> {
    let completed = terms(numbers)?.complete(&record(stored)?, sized(owner)?, now as Micros);
    Ok(completed.map(|record| record.expires_at as f64))
}

#[wasm_bindgen]
pub fn renew(
    numbers: &[f64],
    stored: &Row,
    owner: &[u8],
    claimed_at: f64,
    now: f64,
) -> Result<JsValue, JsValue> {
    Ok(times(terms(numbers)?.renew(&record(stored)?, sized(owner)?, claimed_at as Micros, now as Micros)))
}

#[wasm_bindgen]
pub fn abandon(numbers: &[f64], stored: &Row, owner: &[u8], now: f64) -> Result<JsValue, JsValue> {
    Ok(times(terms(numbers)?.abandon(&record(stored)?, sized(owner)?, now as Micros)))
}

#[wasm_bindgen]
pub fn release(numbers: &[f64], claim: &Row, rerun: bool, now: f64) -> Result<JsValue, JsValue> {
    Ok(times(terms(numbers)?.release(&record(claim)?, rerun, now as Micros)))
}

#[wasm_bindgen]
pub fn has_lapsed(stored: &Row, now: f64) -> Result<bool, JsValue> {
    Ok(record(stored)?.has_lapsed(now as Micros))
}

/// Gives `"record"`, `"release"` or `"abandon"`.
#[wasm_bindgen]
pub fn settlement(
    numbers: &[f64],
    ending: &str,
    status: Option<u16>,
    troubled: bool,
) -> Result<String, JsValue> {
    let ending = Ending::from_name(ending).ok_or_else(|| error("no such ending"))?;
    Ok(ending.settlement(&terms(numbers)?, status, troubled).name().into())
}

#[wasm_bindgen]
pub fn finishing_time(numbers: &[f64], held_for: f64) -> Result<f64, JsValue> {
    Ok(receiver::finishing_time(&terms(numbers)?, micros(held_for)) as f64 / 1e3)
}

#[wasm_bindgen]
pub fn transaction_time(numbers: &[f64], held_for: f64) -> Result<f64, JsValue> {
    Ok(receiver::transaction_time(&terms(numbers)?, micros(held_for)) as f64 / 1e3)
}

#[wasm_bindgen]
pub fn store_pause(failures: u32) -> f64 {
    receiver::store_pause(failures) as f64 / 1e3
}

#[wasm_bindgen]
pub fn begin_pause(failures: u32) -> Option<f64> {
    receiver::begin_pause(failures).map(|pause| pause as f64 / 1e3)
}

#[wasm_bindgen]
pub fn request_lines(method: &str, target: &str) -> JsValue {
    let lines = receiver::request_lines(method, target.as_bytes());
    list(&lines.iter().map(|line| Uint8Array::from(line.as_slice()).into()).collect::<Vec<_>>())
}

#[wasm_bindgen]
pub fn form_without_boundary(content_type: &str, body: &[u8]) -> Option<Vec<u8>> {
    receiver::form_without_boundary(content_type.as_bytes(), body)
}

#[wasm_bindgen]
pub fn check_key(key: &str) -> Result<(), JsValue> {
    idempotency::check_key(key.as_bytes()).map_err(refuse_option)
}

#[wasm_bindgen]
pub fn parse_key(header: &str) -> Option<String> {
    let mut buffer = [0; MAX_KEY_LENGTH];
    String::from_utf8(idempotency::parse_key(header.as_bytes(), &mut buffer).ok()?.into()).ok()
}

/// Gives `[status, title]` for a refusal's code.
#[wasm_bindgen]
pub fn answer(code: &str) -> Result<JsValue, JsValue> {
    let (status, title) = Refusal::from_name(code).ok_or_else(|| error("no such refusal"))?.answer();
    Ok(list(&[status.into(), title.into()]))
}

#[wasm_bindgen]
pub fn retry_after_seconds(wait: f64) -> f64 {
    receiver::retry_after_seconds(micros(wait)) as f64
}

#[wasm_bindgen]
pub fn releases_key(status: u16) -> bool {
    idempotency::releases_key(status)
}

#[wasm_bindgen]
pub fn is_safe(method: &str) -> bool {
    receiver::is_safe(method)
}

#[wasm_bindgen]
pub fn is_replayed_header(name: &str) -> bool {
    receiver::is_replayed_header(name)
}

/// The constants of [`receiver`], in the order that `idempotency/core.ts` names them.
#[wasm_bindgen]
pub fn constants() -> JsValue {
    list(&[
        receiver::FORMAT.into(),
        receiver::SQLITE_SCHEMA.into(),
        receiver::POSTGRES_SCHEMA.into(),
        receiver::MAX_SCOPE.into(),
        receiver::MAX_REQUEST.into(),
        receiver::MAX_RESULT.into(),
        receiver::PURGE_BATCH.into(),
        receiver::PURGE_EVERY.into(),
        millis(Some(receiver::STORE_RETRY_AFTER)),
    ])
}
