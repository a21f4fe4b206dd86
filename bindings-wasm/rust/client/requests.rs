//! What a request shows: whether it may be repeated, whether it equals another, and which SDK sent it.

use ritenta::Reason;
use ritenta::classify::sdk::{LaterTries, Sender};
use ritenta::host;
use wasm_bindgen::prelude::*;

use crate::values::text;

#[wasm_bindgen]
pub fn is_idempotent(method: &str, has_key: bool) -> bool {
    ritenta::is_idempotent(method, has_key)
}

#[wasm_bindgen]
pub fn only_reads(method: &str) -> bool {
    ritenta::receiver::is_safe(method)
}

/// The body crosses in pieces, since the module's memory never shrinks. It lives here, and `finish` frees it.
#[wasm_bindgen]
pub struct RequestDigest(host::RequestDigest);

#[wasm_bindgen]
impl RequestDigest {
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
pub fn sender_of(count: &str, user_agent: &str, url: &str) -> u8 {
    Sender::of(count, user_agent, url) as u8
}

/// Gives the name of the `LaterTries`, if there is anything to remember.
#[wasm_bindgen]
pub fn later_tries(reason: &str, is_guarded: bool) -> JsValue {
    text(
        Reason::from_name(reason)
            .and_then(|reason| LaterTries::after(reason, is_guarded))
            .map(LaterTries::name),
    )
}

#[wasm_bindgen]
pub fn stops_try(later_tries: &str, sender: u32) -> bool {
    let both = LaterTries::from_name(later_tries).zip(Sender::from_number(sender));
    both.is_some_and(|(later_tries, sender)| later_tries.stops(sender))
}
