//! What a request shows: whether it may be repeated, whether it equals another, and which SDK sent it. Also what a
//! route answers once its own call has stopped.

use std::cell::RefCell;

use ritenta::Reason;
use ritenta::call::{advice, route};
use ritenta::classify::sdk::{LaterTries, Sender};
use ritenta::host;
use ritenta::stream::{self, Head};
use wasm_bindgen::prelude::*;

use crate::registers::registers;
use crate::values::{list, node, text};

#[wasm_bindgen]
pub fn http_is_idempotent(method: &str, has_key: bool) -> bool {
    ritenta::is_idempotent(method, has_key)
}

#[wasm_bindgen]
pub fn http_only_reads(method: &str) -> bool {
    ritenta::receiver::is_safe(method)
}

thread_local! {
    /// A body crosses in pieces, since the module's memory never shrinks.
    static DIGEST: RefCell<Option<host::RequestDigest>> = const { RefCell::new(None) };
}

/// `headers` has a line for each, with a colon after its name.
#[wasm_bindgen]
pub fn http_digest_begin(method: &str, url: &str, headers: &str) {
    let pairs = headers.lines().filter_map(|line| line.split_once(':'));
    let pairs = pairs.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    DIGEST.set(Some(host::RequestDigest::new(method, url, pairs)));
}

#[wasm_bindgen]
pub fn http_digest_add(piece: &[u8]) {
    DIGEST.with_borrow_mut(|digest| digest.as_mut().map(|digest| digest.add(piece)));
}

#[wasm_bindgen]
pub fn http_digest_finish() -> String {
    DIGEST.take().map(|digest| format!("{:x}", digest.finish())).unwrap_or_default()
}

/// Gives the number of the `Sender`.
#[wasm_bindgen]
pub fn http_sender_of(count: &str, user_agent: &str, url: &str) -> u8 {
    Sender::of(count, user_agent, url) as u8
}

/// Gives the name of the `LaterTries`, if there is anything to remember.
#[wasm_bindgen]
pub fn http_later_tries(reason: &str, is_guarded: bool) -> JsValue {
    text(
        Reason::from_name(reason)
            .and_then(|reason| LaterTries::after(reason, is_guarded))
            .map(LaterTries::name),
    )
}

#[wasm_bindgen]
pub fn http_stops_try(later_tries: &str, sender: u32) -> bool {
    let both = LaterTries::from_name(later_tries).zip(Sender::from_number(sender));
    both.is_some_and(|(later_tries, sender)| later_tries.stops(sender))
}

#[wasm_bindgen]
pub fn http_has_answer(status: u16) -> bool {
    stream::has_answer(status)
}

/// Gives the name of the `Handover` that a reply's headers alone show.
#[wasm_bindgen]
pub fn http_handover_at_headers(content_type: &str, has_length: bool) -> String {
    Head { content_type, has_length, is_encoded: false }.handover(false).name().into()
}

/// Gives the status, the title and the seconds of `Retry-After` that a route answers with. The finding of the last
/// error is in its register.
#[wasm_bindgen]
pub fn http_answer_for(stop: &JsValue) -> Result<JsValue, JsValue> {
    let (status, title, seconds) = route::answer(&node(stop)?, &registers().finding);
    Ok(list(&[status.into(), title.into(), seconds.map(|seconds| seconds as f64).into()]))
}

#[wasm_bindgen]
pub fn http_advice_for(stop: &JsValue) -> Result<String, JsValue> {
    Ok(advice::for_user(&node(stop)?, &registers().finding))
}
