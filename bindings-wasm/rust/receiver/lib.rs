//! The core's receiver, as the TypeScript of `ritenta/idempotency` calls it. Times are in milliseconds.

#[path = "../values.rs"]
mod values;

use js_sys::{Array, Uint8Array};
use ritenta::host::{Dialect, settings};
use ritenta::idempotency::{self, MAX_KEY_LENGTH, Terms};
use ritenta::receiver::{
    self, Action, Address, Database, Fault, Outcome, Payload, Refusal, Rows, Statement, Stored,
    UnknownOutcome, Value, WorkEnd, WorkResult,
};
use ritenta::{Micros, OptionError};
use wasm_bindgen::prelude::*;

use values::{list, millis, names, node, refusal, refuse, text};

#[wasm_bindgen]
extern "C" {
    /// The `Request` of `idempotency/claim.ts`.
    pub type Request;
    #[wasm_bindgen(method, getter)]
    fn scope(request: &Request) -> String;
    #[wasm_bindgen(method, getter)]
    fn key(request: &Request) -> String;
    #[wasm_bindgen(method, getter)]
    fn body(request: &Request) -> Vec<u8>;
    #[wasm_bindgen(method, getter)]
    fn method(request: &Request) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn target(request: &Request) -> Option<String>;
    #[wasm_bindgen(method, getter, js_name = contentType)]
    fn content_type(request: &Request) -> Option<String>;

    /// The `Result` of `idempotency/driver.ts`.
    pub type Given;
    #[wasm_bindgen(method, getter)]
    fn head(given: &Given) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn result(given: &Given) -> Option<Vec<u8>>;
    #[wasm_bindgen(method, getter)]
    fn status(given: &Given) -> Option<u16>;
}

fn micros(milliseconds: f64) -> Micros {
    (milliseconds * 1e3 + 0.5) as Micros
}

fn refuse_option(error: OptionError) -> JsValue {
    refusal(&error.to_string(), Some(error.option))
}

fn address(scope: &str, key: &str) -> Result<Address, JsValue> {
    Address::new(scope, key).map_err(|error| refusal(&error.to_string(), None))
}

fn terms(options: &JsValue, others: &str) -> Result<Terms, JsValue> {
    settings::terms(&node(options)?, Dialect::JavaScript, &names(others)).map_err(refuse)
}

fn stored(given: &Given) -> Stored {
    Stored { head: given.head(), result: given.result() }
}

#[wasm_bindgen]
pub struct Table(receiver::Table);

#[wasm_bindgen]
impl Table {
    #[wasm_bindgen(constructor)]
    pub fn new(is_postgres: bool, is_joined: bool) -> Self {
        Self(receiver::Table::new(if is_postgres { Database::Postgres } else { Database::Sqlite }, is_joined))
    }
}

#[wasm_bindgen]
pub struct Claim(receiver::Claim);

#[wasm_bindgen]
impl Claim {
    pub fn renew(&self) -> Machine {
        Machine(receiver::Machine::renew(&self.0))
    }

    pub fn begin(&self) -> Machine {
        Machine(receiver::Machine::begin(&self.0))
    }

    /// `given` is absent if the work threw.
    pub fn end(
        &self,
        given: Option<Given>,
        released: bool,
        interrupted: bool,
        in_transaction: bool,
        store_failed: bool,
    ) -> Machine {
        let result = given.map(|given| WorkResult { stored: stored(&given), status: given.status() });
        let work = WorkEnd { result, released, interrupted, in_transaction, store_failed };
        Machine(receiver::Machine::end(&self.0, work))
    }
}

#[wasm_bindgen]
pub struct Machine(receiver::Machine);

#[wasm_bindgen]
impl Machine {
    pub fn take(
        table: &Table,
        request: &Request,
        options: &JsValue,
        owner: &[u8],
        wait: f64,
    ) -> Result<Self, JsValue> {
        let payload = match (request.method(), request.target(), request.content_type()) {
            (Some(method), Some(target), Some(content_type)) => {
                Payload::request(&method, target.as_bytes(), content_type.as_bytes(), request.body())
            }
            _ => Payload::plain(request.body()),
        };
        let owner = owner.try_into().map_err(|_| refusal("an owner is 16 bytes", None))?;
        let (address, terms) =
            (address(&request.scope(), &request.key())?, terms(options, "payload scope wait")?);
        receiver::Machine::take(&table.0, address, payload, terms, owner, micros(wait))
            .map(Self)
            .map_err(refuse_option)
    }

    /// The page that follows this entry. No entry comes before an empty scope and key at the time 0.
    pub fn list_unknown(scope: String, key: String, since: f64, limit: Option<f64>) -> Result<Self, JsValue> {
        let after = UnknownOutcome { address: Address { scope, key }, since: since as u64 };
        let limit = limit.map(|limit| if limit.fract() == 0.0 { limit as u64 } else { 0 });
        receiver::Machine::list_unknown(Some(after), limit).map(Self).map_err(refuse_option)
    }

    pub fn settle(scope: &str, key: &str, given: Option<Given>) -> Result<Self, JsValue> {
        receiver::Machine::settle(address(scope, key)?, given.as_ref().map(stored))
            .map(Self)
            .map_err(refuse_option)
    }

    pub fn recall(name: &str, key: &str) -> Result<Self, JsValue> {
        receiver::Machine::recall(name, key).map(Self).map_err(refuse_option)
    }

    pub fn checkpoint(
        name: &str,
        key: &str,
        head: Option<String>,
        result: Option<Vec<u8>>,
    ) -> Result<Self, JsValue> {
        receiver::Machine::checkpoint(name, key, Stored { head, result }).map(Self).map_err(refuse_option)
    }

    /// Takes a success, with the rows if it gave any, and gives the `Action` of `idempotency/driver.ts`.
    pub fn succeeded(&mut self, table: &mut Table, rows: &Array, changed: f64, now: f64) -> JsValue {
        let rows = rows.iter().map(|row| row.unchecked_into::<Array>().iter().map(value).collect()).collect();
        action(self.0.step(&mut table.0, Ok(Rows { rows, changed: changed as u64 }), micros(now)))
    }

    /// Takes a failure, and gives the next action.
    pub fn failed(&mut self, table: &mut Table, code: &str, message: &str, now: f64) -> JsValue {
        action(self.0.step(&mut table.0, Err(Fault::of(code, message)), micros(now)))
    }
}

fn value(column: JsValue) -> Value {
    match (column.as_f64(), column.as_string()) {
        (Some(number), _) => Value::Integer(number as i64),
        (_, Some(text)) => Value::Text(text),
        _ if column.is_null_or_undefined() => Value::Null,
        _ => Value::Bytes(Uint8Array::new(&column).to_vec()),
    }
}

fn bytes(bytes: Option<&[u8]>) -> JsValue {
    bytes.map_or(JsValue::UNDEFINED, |bytes| Uint8Array::from(bytes).into())
}

fn query(name: &str, Statement { sql, values }: Statement) -> JsValue {
    let values = values.into_iter().map(|value| match value {
        Value::Null => JsValue::NULL,
        Value::Integer(number) => (number as f64).into(),
        Value::Text(text) => text.into(),
        Value::Bytes(blob) => bytes(Some(&blob)),
    });
    list(&[name.into(), sql.into(), values.collect::<Array>().into()])
}

fn ending(name: &str, next: Option<Statement>) -> JsValue {
    next.map_or_else(|| list(&[name.into()]), |statement| query(name, statement))
}

fn action(action: Action) -> JsValue {
    match action {
        Action::Query(statement) => query("query", statement),
        Action::QueryInTransaction(statement) => query("query-in-transaction", statement),
        Action::Begin => list(&["begin".into()]),
        Action::Probe => list(&["probe".into()]),
        Action::Commit => list(&["commit".into()]),
        Action::Rollback(next) => ending("rollback", next),
        Action::Abort(next) => ending("abort", next),
        Action::Sleep(delay) => list(&["sleep".into(), millis(Some(delay))]),
        Action::LogUnknown(Address { scope, key }) => list(&["log-unknown".into(), scope.into(), key.into()]),
        Action::Detach(ended) => list(&["detach".into(), outcome(ended)]),
        Action::Finish(ended) => list(&["finish".into(), outcome(ended)]),
    }
}

fn outcome(outcome: Outcome) -> JsValue {
    match outcome {
        Outcome::Done => list(&["done".into()]),
        Outcome::Run(claim) => {
            let (key, rerun) = (claim.address.provider_key(), claim.rerun);
            list(&["run".into(), Claim(*claim).into(), key.into(), rerun.into()])
        }
        Outcome::Replay(Stored { head, result }) => {
            list(&["replay".into(), text(head.as_deref()), bytes(result.as_deref())])
        }
        Outcome::Refused { refusal, retry_after, detail } => {
            list(&["refused".into(), refusal.name().into(), millis(retry_after), text(detail)])
        }
        Outcome::Changed(count) => list(&["changed".into(), (count as f64).into()]),
        Outcome::Unknown(page) => {
            let entries = page.into_iter().map(|UnknownOutcome { address, since }| {
                let provider_key = address.provider_key();
                list(&[address.scope.into(), address.key.into(), provider_key.into(), (since as f64).into()])
            });
            list(&["unknown".into(), entries.collect::<Array>().into()])
        }
    }
}

/// Refuses bad terms. `others` are the options that may stand beside them.
#[wasm_bindgen]
pub fn check_terms(options: &JsValue, others: &str) -> Result<(), JsValue> {
    terms(options, others).map(drop)
}

#[wasm_bindgen]
pub fn duration(name: &str, value: &JsValue) -> Result<f64, JsValue> {
    Ok(settings::duration(name, &node(value)?, Dialect::JavaScript).map_err(refuse)? as f64 / 1e3)
}

#[wasm_bindgen]
pub fn parse_key(header: &str) -> Option<String> {
    let mut buffer = [0; MAX_KEY_LENGTH];
    String::from_utf8(idempotency::parse_key(header.as_bytes(), &mut buffer).ok()?.into()).ok()
}

/// Gives `[status, title]` for a refusal's code.
#[wasm_bindgen]
pub fn answer(code: &str) -> Result<JsValue, JsValue> {
    let (status, title) = Refusal::from_name(code).ok_or_else(|| refusal("no such refusal", None))?.answer();
    Ok(list(&[status.into(), title.into()]))
}

#[wasm_bindgen]
pub fn retry_after_seconds(wait: f64) -> f64 {
    receiver::retry_after_seconds(micros(wait)) as f64
}

#[wasm_bindgen]
pub fn is_safe(method: &str) -> bool {
    receiver::is_safe(method)
}

#[wasm_bindgen]
pub fn is_replayed_header(name: &str) -> bool {
    receiver::is_replayed_header(name)
}

/// Gives `[maxRequest, maxResult, storeRetryAfter]`.
#[wasm_bindgen]
pub fn limits() -> JsValue {
    list(&[
        receiver::MAX_REQUEST.into(),
        receiver::MAX_RESULT.into(),
        millis(Some(receiver::STORE_RETRY_AFTER)),
    ])
}
