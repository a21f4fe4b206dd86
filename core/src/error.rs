//! The errors that need no heap.

use core::fmt;

/// A setting was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptionError {
    /// The setting's name, in camelCase.
    pub option: &'static str,
    /// What to give instead, worded to follow the name.
    pub fix: &'static str,
}

impl OptionError {
    pub(crate) fn unless(valid: bool, option: &'static str, fix: &'static str) -> Result<(), Self> {
        if valid { Ok(()) } else { Err(Self { option, fix }) }
    }
}

impl fmt::Display for OptionError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.option, self.fix)
    }
}

impl core::error::Error for OptionError {}

/// An outcome was recorded while no attempt was under way. The run is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutOfOrder;

impl OutOfOrder {
    /// The text of this error.
    pub const MESSAGE: &'static str =
        "no attempt is under way: call next, and record once for each attempt it gives";
}

impl fmt::Display for OutOfOrder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(Self::MESSAGE)
    }
}

impl core::error::Error for OutOfOrder {}
