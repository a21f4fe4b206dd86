//! Following a stream in the progress register, or in the scanner register.

use js_sys::{Array, ArrayBuffer, Object, Reflect};
use ritenta::stream::{self, Progress, Scanner, Signal, View};
use wasm_bindgen::prelude::*;

use crate::registers::{bytes_of, registers};
use crate::values::{list, text};
use crate::{finding, micros};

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
pub fn progress_new(check_end: bool) -> JsValue {
    bytes_of(Progress::new(check_end))
}

/// Gives 0 while the stream is not committed, 1 once it is, and 2 for an error.
#[wasm_bindgen]
pub fn progress_item(item: JsValue, is_content: Option<bool>) -> u8 {
    let mut progress = registers().progress;
    let signal = progress.item(&Item(item), is_content);
    registers().progress = progress;
    if signal == Signal::Error { 2 } else { progress.is_committed().into() }
}

/// Says whether the stream, which has ended, is whole.
#[wasm_bindgen]
pub fn progress_finish() -> bool {
    registers().progress.finish()
}

/// The finding of an event that reports a failure, given as JSON.
#[wasm_bindgen]
pub fn reported_failure(event: &str, unix_now: f64) -> JsValue {
    finding::export(stream::reported_failure(event.as_bytes(), micros(unix_now)))
}

#[wasm_bindgen]
pub fn is_event_stream(content_type: &str) -> bool {
    stream::is_event_stream(content_type)
}

#[wasm_bindgen]
pub fn scanner_reset() {
    registers().scanner = Scanner::default();
}

/// Says whether the stream has failed.
#[wasm_bindgen]
pub fn scanner_feed(bytes: &[u8]) -> bool {
    registers().scanner.feed(bytes) == Signal::Error
}

/// Says whether the stream has failed.
#[wasm_bindgen]
pub fn scanner_finish() -> bool {
    registers().scanner.finish() == Signal::Error
}

#[wasm_bindgen]
pub fn scanner_is_committed() -> bool {
    registers().scanner.is_committed()
}

#[wasm_bindgen]
pub fn scanner_held() -> usize {
    registers().scanner.held()
}

/// Gives the finding, and the text of the error event if there was one.
#[wasm_bindgen]
pub fn scanner_failure(unix_now: f64) -> JsValue {
    let scanner = &registers().scanner;
    let body = scanner.error_body();
    let found = finding::export(scanner.failure(micros(unix_now)).unwrap_or_default());
    list(&[found, text(body.as_deref().map(String::from_utf8_lossy).as_deref())])
}
