//! A JSON tree. Unlike `serde_json::Value` it keeps the order of keys and a repeated key, and takes a depth limit.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::Cell;
use core::fmt::{self, Write};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use super::DocumentError;

/// A JSON value, or a host language's value in the same shape.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
#[cfg_attr(not(feature = "host"), allow(unreachable_pub))]
pub enum Node {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Node {
    pub(crate) fn parse(text: &[u8], depth: u8) -> Result<Self, String> {
        let (mut reader, too_deep) = (serde_json::Deserializer::from_slice(text), Cell::new(false));
        let node =
            Within(depth, &too_deep).deserialize(&mut reader).and_then(|node| reader.end().map(|()| node));
        match (node, too_deep.get()) {
            (_, true) => Err(format!("nested too deeply, past {depth} levels")),
            (node, false) => node.map_err(|error| format!("{error}")),
        }
    }

    /// Reads a document that a person may have saved. `what` names it in errors.
    pub(crate) fn document(what: &str, text: &str, limit: usize) -> Result<Self, DocumentError> {
        if text.len() > limit {
            return Err(DocumentError::new(format!(
                "{what} is {} bytes long, and the limit is {limit}",
                text.len()
            )));
        }
        Self::parse(text.strip_prefix('\u{feff}').unwrap_or(text).as_bytes(), 8)
            .map_err(|error| DocumentError::new(format!("{what} is not valid JSON: {error}")))
    }

    /// The field, or null.
    pub(crate) fn get(&self, key: &str) -> &Self {
        let Self::Object(fields) = self else { return &Self::Null };
        fields.iter().find(|(name, _)| name == key).map_or(&Self::Null, |(_, value)| value)
    }

    /// The text, or an empty one.
    pub(crate) fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// The items, or none.
    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The first item of a list, else the value itself.
    pub(crate) fn first(&self) -> &Self {
        self.items().first().unwrap_or(self)
    }

    pub(crate) fn is(&self, wanted: bool) -> bool {
        matches!(self, Self::Bool(value) if *value == wanted)
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub(crate) fn whole(&self) -> Option<u64> {
        let Self::Number(number) = *self else { return None };
        (number as u64 as f64 == number).then_some(number as u64)
    }

    /// A number that is not negative, times `unit`, to the nearest integer.
    pub(crate) fn scaled(&self, unit: u64) -> Option<u64> {
        let Self::Number(number) = *self else { return None };
        (number >= 0.0).then_some((number * unit as f64 + 0.5) as u64)
    }
}

/// A whole number is written without a fraction.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match (self, self.whole()) {
            (_, Some(whole)) => out.serialize_u64(whole),
            (Self::Null, _) => out.serialize_unit(),
            (Self::Bool(value), _) => out.serialize_bool(*value),
            (Self::Number(number), _) => out.serialize_f64(*number),
            (Self::Text(text), _) => out.serialize_str(text),
            (Self::List(items), _) => out.collect_seq(items),
            (Self::Object(fields), _) => out.collect_map(fields.iter().map(|(name, value)| (name, value))),
        }
    }
}

/// A count of millionths as a decimal number.
pub(crate) struct Millionths(pub(crate) u64);

impl fmt::Display for Millionths {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.0 / 1_000_000)?;
        let (mut rest, mut point) = (self.0 % 1_000_000, ".");
        while rest > 0 {
            write!(out, "{point}{}", rest / 100_000)?;
            (rest, point) = (rest % 100_000 * 10, "");
        }
        Ok(())
    }
}

/// Text as a JSON string, which also keeps it on one line of a message.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?)
    }
}

/// The value as an error message shows it: on one line, and cut short.
impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(value) => out.write_str(if *value { "true" } else { "false" }),
            Self::Number(number) if number.is_nan() => out.write_str("NaN"),
            Self::Number(number) => {
                if *number < 0.0 {
                    out.write_char('-')?;
                }
                match number.abs() {
                    f64::INFINITY => out.write_str("Infinity"),
                    1e19.. => out.write_str("a huge number"),
                    size @ 1e9.. => write!(out, "{}", size as u64),
                    size => Millionths((size * 1e6 + 0.5) as u64).fmt(out),
                }
            }
            Self::Text(text) => match text.char_indices().nth(40).and_then(|(end, _)| text.get(..end)) {
                Some(start) => write!(out, "{}...", Quoted(start)),
                None => Quoted(text).fmt(out),
            },
            Self::List(items) => write!(out, "a list of {}", items.len()),
            Self::Object(_) => out.write_str("an object"),
        }
    }
}

/// Reads a value with at most this many levels of nesting. Past them it raises the flag and stops reading, which
/// ends the parse. An error of our own making would bring 5 KB of string formatting into the wasm build.
#[derive(Clone, Copy)]
struct Within<'a>(u8, &'a Cell<bool>);

impl Within<'_> {
    fn deeper(self) -> Option<Self> {
        self.1.set(self.1.get() || self.0 == 0);
        Some(Self(self.0.checked_sub(1)?, self.1))
    }
}

impl<'de> DeserializeSeed<'de> for Within<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Node, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Within<'_> {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let Some(inner) = self.deeper() else { return Ok(Node::Null) };
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let Some(inner) = self.deeper() else { return Ok(Node::Null) };
        let mut fields = Vec::new();
        while let Some(Node::Text(key)) = map.next_key_seed(inner)? {
            fields.push((key, map.next_value_seed(inner)?));
        }
        Ok(Node::Object(fields))
    }
}
