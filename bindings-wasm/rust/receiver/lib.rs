//! The core's idempotency record, as functions that the TypeScript of `ritenta/idempotency` calls.
//!
//! A record's times cross as the table holds them, in microseconds. Waits and terms are in milliseconds.

#[path = "../values.rs"]
mod values;

use ritenta::host::receiver::{self, Refusal};
use ritenta::host::{Dialect, settings};
use ritenta::idempotency::{self, Claim, MAX_KEY_LENGTH, Record, Terms};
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

fn terms(lease: f64, retention: f64) -> Result<Terms, JsValue> {
    let micros = |milliseconds: f64| (milliseconds * 1e3 + 0.5) as Micros;
    let terms = Terms::default().with_lease(micros(lease));
    terms.and_then(|terms| terms.with_retention(micros(retention))).map_err(refuse_option)
}

fn refuse_option(error: OptionError) -> JsValue {
    refusal(&error.to_string(), None)
}

/// Gives `[lease, retention]`.
#[wasm_bindgen]
pub fn read_terms(options: &JsValue, others: &str) -> Result<JsValue, JsValue> {
    let terms = settings::terms(&node(options)?, Dialect::JavaScript, &names(others)).map_err(refuse)?;
    Ok(list(&[millis(Some(terms.lease())), millis(Some(terms.retention()))]))
}

/// Gives `["run", leaseUntil, expiresAt]`, `["replay"]`, `["in-progress", retryAfter]` or `["mismatch"]`.
#[wasm_bindgen]
pub fn claim(
    lease: f64,
    retention: f64,
    stored: Option<Row>,
    fingerprint: &[u8],
    owner: &[u8],
    now: f64,
) -> Result<JsValue, JsValue> {
    let stored = stored.as_ref().map(record).transpose()?;
    let claim =
        terms(lease, retention)?.claim(stored.as_ref(), sized(fingerprint)?, sized(owner)?, now as Micros);
    Ok(match claim {
        Claim::Run(Record { lease_until, expires_at, .. }) => {
            list(&["run".into(), lease_until.map(|time| time as f64).into(), (expires_at as f64).into()])
        }
        Claim::Replay => list(&["replay".into()]),
        Claim::InProgress { retry_after, .. } => list(&["in-progress".into(), millis(Some(retry_after))]),
        Claim::Mismatch => list(&["mismatch".into()]),
    })
}

/// Gives the completed record's `expiresAt`, or nothing if the lease is lost.
#[wasm_bindgen]
pub fn complete(
    lease: f64,
    retention: f64,
    stored: &Row,
    owner: &[u8],
    now: f64,
) -> Result<Option<f64>, JsValue> {
    let completed = terms(lease, retention)?.complete(&record(stored)?, sized(owner)?, now as Micros);
    Ok(completed.map(|record| record.expires_at as f64))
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
    receiver::retry_after_seconds((wait * 1e3 + 0.5) as Micros) as f64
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
