//! What a request shows: whether it may be repeated, whether it equals another, and which SDK sent it. Also what a
//! route answers once its own call has stopped.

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

/// The body crosses in pieces, since the module's memory never shrinks. It lives here, and `finish` frees it.
#[wasm_bindgen]
pub struct HttpDigest(host::RequestDigest);

#[wasm_bindgen]
impl HttpDigest {
    /// `headers` has a line for each, with a colon after its name.
    #[wasm_bindgen(constructor)]
    pub fn new(method: &str, url: &str, headers: &str) -> Self {
        let pairs = headers.lines().filter_map(|line| line.split_once(':'));
        Self(host::RequestDigest::new(
            method,
            url,
            pairs.map(|(name, value)| (name.as_bytes(), value.as_bytes())),
        ))
    }

    pub fn add(&mut self, piece: &[u8]) {
        self.0.add(piece);
    }

    pub fn finish(self) -> String {
        format!("{:x}", self.0.finish())
    }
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
