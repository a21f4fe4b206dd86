//! The link to a fleet's store, and the messages that an object sends in the background.

use ritenta::host::{self, Dialect, settings};
use ritenta::limits::fleet::{self, Link, Replica, Reply, Stamp};
use wasm_bindgen::prelude::*;

use super::objects::refuse_option;
use super::registers::{limiter, shared};
use crate::call::random;
use crate::micros;
use crate::registers::bytes_of;
use crate::values::{list, millis, node, refuse, text};

pub fn stamp(now: f64, unix_now: f64) -> Result<Stamp, JsValue> {
    Ok(Stamp { now: micros(now), unix_now: micros(unix_now), random: random()? })
}

/// Gives the fleet's key and its timeout.
#[wasm_bindgen]
pub fn limits_fleet_settings(name: &str, timeout: &JsValue) -> Result<JsValue, JsValue> {
    fleet::check_name(name).map_err(refuse_option)?;
    let timeout = settings::fleet_timeout(&node(timeout)?, Dialect::JavaScript).map_err(refuse)?;
    Ok(list(&[[fleet::KEY_PREFIX, name].concat().into(), millis(Some(timeout))]))
}

#[wasm_bindgen]
pub fn limits_fleet_key_of(parent: &str, key: &str) -> String {
    fleet::key_of(parent, key)
}

#[wasm_bindgen]
pub fn limits_fleet_slot_of(key: &str) -> u16 {
    fleet::slot_of(key)
}

#[wasm_bindgen]
pub fn limits_most_questions() -> usize {
    Link::MOST_QUESTIONS
}

#[wasm_bindgen]
pub fn limits_replica_new(client: u32, key: &str) -> JsValue {
    bytes_of(Replica::new(host::digest(key, &client.to_le_bytes())))
}

#[wasm_bindgen]
pub fn limits_link_new() -> JsValue {
    bytes_of(Link::default())
}

/// Gives the time to wait for the reply.
#[wasm_bindgen]
pub fn limits_link_may_send(timeout: f64, now: f64) -> JsValue {
    millis(shared().link.may_send(micros(timeout), micros(now)))
}

/// Gives the event to log, if there is one.
#[wasm_bindgen]
pub fn limits_link_record(answered: bool, sent: f64, now: f64) -> JsValue {
    text(shared().link.record(answered, micros(sent), micros(now)).map(|change| change.name()))
}

#[wasm_bindgen]
pub fn limits_is_reply(text: &str) -> bool {
    text.starts_with(Reply::PREFIX)
}

#[wasm_bindgen]
pub fn limits_object_next_message(uses: u32, now: f64) -> JsValue {
    millis(limiter(&mut shared(), uses).next_message(micros(now)))
}

#[wasm_bindgen]
pub fn limits_object_message(uses: u32, reset: bool, now: f64, unix_now: f64) -> Result<String, JsValue> {
    Ok(limiter(&mut shared(), uses).message(reset, &stamp(now, unix_now)?))
}

#[wasm_bindgen]
pub fn limits_object_owes_message(uses: u32) -> bool {
    limiter(&mut shared(), uses).owes_message()
}

#[wasm_bindgen]
pub fn limits_pacer_count_peers(uses: u32, now: f64) -> u32 {
    limiter(&mut shared(), uses).count_peers(micros(now))
}

#[wasm_bindgen]
pub fn limits_pacer_set_peers(uses: u32, count: u32) {
    limiter(&mut shared(), uses).set_peers(count);
}

#[wasm_bindgen]
pub fn limits_object_postpone(uses: u32, now: f64) {
    limiter(&mut shared(), uses).postpone_message(micros(now));
}

#[wasm_bindgen]
pub fn limits_object_absorb(uses: u32, reply: &str, took: f64, now: f64) {
    if let Some(reply) = Reply::parse(reply) {
        limiter(&mut shared(), uses).absorb(&reply, micros(took), micros(now));
    }
}
