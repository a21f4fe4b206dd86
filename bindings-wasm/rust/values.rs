//! JavaScript values into the core's, and back. Both wasm modules include this file.

use js_sys::{Array, Object, Reflect};
use ritenta::host::Node;
use ritenta::{DocumentError, Micros};
use wasm_bindgen::prelude::*;

/// Together these end the walk of a cyclic or enormous object. No valid value comes near either.
const MAX_DEPTH: u32 = 8;
const MAX_VALUES: u32 = 16_384;

/// What is thrown for bad input: `[message, option]`, which TypeScript turns into a `PolicyError`.
pub fn refusal(message: &str, option: Option<&str>) -> JsValue {
    list(&[message.into(), text(option)])
}

pub fn refuse(error: DocumentError) -> JsValue {
    refusal(&error.to_string(), error.option())
}

pub fn list(items: &[JsValue]) -> JsValue {
    items.iter().collect::<Array>().into()
}

pub fn text(text: Option<&str>) -> JsValue {
    text.map_or(JsValue::UNDEFINED, JsValue::from)
}

pub fn millis(duration: Option<Micros>) -> JsValue {
    duration.map_or(JsValue::UNDEFINED, |duration| (duration as f64 / 1e3).into())
}

pub fn names(list: &str) -> Vec<&str> {
    list.split_ascii_whitespace().collect()
}

/// Keeps what JSON text would lose, such as NaN, so that the core can refuse it by name.
pub fn node(value: &JsValue) -> Result<Node, JsValue> {
    convert(value, MAX_DEPTH, &mut { MAX_VALUES })
}

fn convert(value: &JsValue, depth: u32, room: &mut u32) -> Result<Node, JsValue> {
    *room = room.checked_sub(1).ok_or_else(|| refusal("the options hold more than 16384 values", None))?;
    Ok(if value.is_null_or_undefined() {
        Node::Null
    } else if let Some(number) = value.as_f64() {
        Node::Number(number)
    } else if let Some(text) = value.as_string() {
        Node::Text(text)
    } else if let Some(flag) = value.as_bool() {
        Node::Bool(flag)
    } else if !value.is_object() || depth == 0 {
        Node::Text(format!("[{}]", value.js_typeof().as_string().unwrap_or_default()))
    } else if Array::is_array(value) {
        let mut items = Vec::new();
        for index in 0..value.unchecked_ref::<Array>().length() {
            items.push(convert(&Reflect::get_u32(value, index)?, depth - 1, room)?);
        }
        Node::List(items)
    } else {
        let mut fields = Vec::new();
        for key in Object::keys(value.unchecked_ref::<Object>()) {
            let field = convert(&Reflect::get(value, &key)?, depth - 1, room)?;
            fields.push((key.as_string().unwrap_or_default(), field));
        }
        Node::Object(fields)
    })
}
