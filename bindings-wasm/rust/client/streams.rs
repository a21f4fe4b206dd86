//! Following a stream in the progress register, or in the scanner register.

use std::cell::{RefCell, RefMut};

use js_sys::{Array, ArrayBuffer, Object, Reflect};
use ritenta::classify::sdk;
use ritenta::stream::{self, Head, Progress, Scanner, Signal, View};
use wasm_bindgen::prelude::*;

use crate::registers::{bytes_of, place, registers};
use crate::values::list;
use crate::{finding, micros};

#[derive(Default)]
struct Registers {
    progress: Progress,
    scanner: Scanner,
}

thread_local! {
    static REGISTERS: &'static RefCell<Registers> = Box::leak(Box::default());
}

fn streams() -> RefMut<'static, Registers> {
    REGISTERS.with(|registers| registers.borrow_mut())
}

/// Gives the place of each register.
#[wasm_bindgen]
pub fn streams_layout() -> JsValue {
    let Registers { progress, scanner } = &mut *streams();
    list(&[place("progress", progress), place("scanner", scanner)])
}

/// An item of an SDK's stream. A getter that throws counts as an absent field.
struct Item(JsValue);

impl View for Item {
    fn field(&self, name: &str) -> Option<Self> {
        let value = self.0.is_object().then(|| Reflect::get(&self.0, &name.into()).ok())??;
        (!value.is_null_or_undefined()).then_some(Self(value))
    }

    fn text(&self) -> Option<String> {
        self.0.as_string()
    }

    fn items(&self) -> Option<Vec<Self>> {
        Array::is_array(&self.0).then(|| self.0.unchecked_ref::<Array>().iter().take(16).map(Self).collect())
    }

    fn names(&self) -> Vec<String> {
        // The keys of a list or of bytes are their indices, of which there may be millions.
        let is_record = self.0.is_object() && !Array::is_array(&self.0) && !ArrayBuffer::is_view(&self.0);
        let keys = is_record.then(|| Object::keys(self.0.unchecked_ref::<Object>()));
        keys.into_iter().flatten().filter_map(|key| key.as_string()).collect()
    }

    fn flag(&self) -> Option<bool> {
        self.0.as_bool()
    }
}

#[wasm_bindgen]
pub fn streams_progress_new(check_end: bool) -> JsValue {
    bytes_of(Progress::new(check_end))
}

/// Gives 0 while the stream is not committed, 1 once it is, 2 for an error, and 3 for a closing event.
#[wasm_bindgen]
pub fn streams_progress_item(item: JsValue, is_content: Option<bool>) -> u8 {
    let mut progress = streams().progress;
    let signal = progress.item(&Item(item), is_content);
    streams().progress = progress;
    match signal {
        Signal::Error => 2,
        Signal::End => 3,
        _ => progress.is_committed().into(),
    }
}

/// Gives the name of the stream's `Ending`.
#[wasm_bindgen]
pub fn streams_progress_finish() -> String {
    streams().progress.finish().name().into()
}

/// The finding of an event that reports a failure, given as JSON.
#[wasm_bindgen]
pub fn streams_reported_failure(event: &str, unix_now: f64) {
    registers().finding = stream::reported_failure(event.as_bytes(), micros(unix_now));
}

#[wasm_bindgen]
pub fn streams_message_of(event: &str) -> String {
    stream::message_of(event.as_bytes())
}

/// Replaces the finding of an error that a stream threw, if that says only that a chunk did not parse. Says whether
/// it does.
#[wasm_bindgen]
pub fn streams_unreadable() -> bool {
    let thrown = registers().finding;
    finding::give(stream::unreadable(&thrown))
}

/// Finds the slip in a model's whole answer, and says whether there is one.
#[wasm_bindgen]
pub fn streams_slip_in_answer(answer: JsValue, has_bad_json: bool) -> bool {
    finding::give(stream::slip_in_answer(&Item(answer), has_bad_json))
}

#[wasm_bindgen]
pub fn streams_scanner_reset(content_type: &str, has_length: bool, is_encoded: bool, check_end: bool) {
    streams().scanner = Scanner::new(Head { content_type, has_length, is_encoded }, check_end);
}

/// Reads the next bytes, or with none, the end. Says whether the body has failed.
#[wasm_bindgen]
pub fn streams_scanner_feed(bytes: Option<Box<[u8]>>) -> bool {
    let scanner = &mut streams().scanner;
    Signal::Error == if let Some(bytes) = bytes { scanner.feed(&bytes) } else { scanner.finish() }
}

#[wasm_bindgen]
pub fn streams_scanner_is_committed() -> bool {
    streams().scanner.is_committed()
}

#[wasm_bindgen]
pub fn streams_scanner_handover() -> String {
    streams().scanner.handover().name().into()
}

/// Gives the name of the `Ending` of a body that a client with this user agent reads.
#[wasm_bindgen]
pub fn streams_scanner_ending(user_agent: &str) -> String {
    streams().scanner.ending(sdk::reports_errors(user_agent)).name().into()
}

#[wasm_bindgen]
pub fn streams_scanner_error_body() -> Option<String> {
    streams().scanner.error_body().map(|body| String::from_utf8_lossy(&body).into())
}
