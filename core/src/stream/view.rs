//! Reading the fields of an event, whether it is parsed JSON or an object of a host language.

use alloc::string::String;
use alloc::vec::Vec;

use crate::json::Node;
use crate::text::listed;

/// A value that is read only as far as the formats need.
pub trait View: Sized {
    /// The field of this name, spelt as on the wire. `None` if it is absent or null, or this is no object.
    fn field(&self, name: &str) -> Option<Self>;
    /// The text, if it is one.
    fn text(&self) -> Option<String>;
    /// The items, if it is a list. The first 16 are enough.
    fn items(&self) -> Option<Vec<Self>>;
    /// The names of an object's fields. Any spelling will do that [`field`](Self::field) accepts.
    fn names(&self) -> Vec<String>;
    /// The value, if it is true or false.
    fn flag(&self) -> Option<bool>;
}

impl View for &Node {
    fn field(&self, name: &str) -> Option<Self> {
        Some(self.get(name)).filter(|value| **value != Node::Null)
    }

    fn text(&self) -> Option<String> {
        if let Node::Text(text) = self { Some(text.clone()) } else { None }
    }

    fn items(&self) -> Option<Vec<Self>> {
        if let Node::List(items) = self { Some(items.iter().collect()) } else { None }
    }

    fn names(&self) -> Vec<String> {
        if let Node::Object(fields) = self {
            fields.iter().map(|(name, _)| name.clone()).collect()
        } else {
            Vec::new()
        }
    }

    fn flag(&self) -> Option<bool> {
        if let Node::Bool(value) = self { Some(*value) } else { None }
    }
}

/// The first of these fields that is present. The names are separated by spaces.
pub(super) fn any_field<V: View>(holder: &V, names: &str) -> Option<V> {
    names.split_ascii_whitespace().find_map(|name| holder.field(name))
}

/// The text of the first of these fields that is present, unless it is empty.
pub(super) fn text_in(holder: &impl View, names: &str) -> Option<String> {
    any_field(holder, names)?.text().filter(|text| !text.is_empty())
}

/// Whether the value is anything but null, false, an empty text or an empty list.
pub(super) fn is_filled(value: Option<impl View>) -> bool {
    value.is_some_and(|value| match value.text() {
        Some(text) => !text.is_empty(),
        None => value.items().map_or_else(|| value.flag() != Some(false), |items| !items.is_empty()),
    })
}

/// Whether every field that is filled is one of these.
pub(super) fn holds_only(holder: &impl View, names: &str) -> bool {
    holder.names().iter().all(|name| listed(names, name.as_bytes()) || !is_filled(holder.field(name)))
}
