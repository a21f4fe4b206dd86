//! JSON values, and the error of a document that is refused.

pub(crate) mod node;

use alloc::string::String;
use core::fmt;

#[cfg(not(feature = "host"))]
pub(crate) use node::Node;
#[cfg(feature = "host")]
pub use node::Node;

/// A document was refused. Its text names the place, the value and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentError {
    pub(crate) message: String,
    pub(crate) option: Option<String>,
}

impl DocumentError {
    pub(crate) fn new(message: String) -> Self {
        Self { message, option: None }
    }

    /// The option at fault, as a path such as `classes.deadlock.maxAttempts`.
    pub fn option(&self) -> Option<&str> {
        self.option.as_deref()
    }
}

impl fmt::Display for DocumentError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl core::error::Error for DocumentError {}
