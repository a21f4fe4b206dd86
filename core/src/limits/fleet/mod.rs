//! Shared objects whose state lives in Redis, so that many processes use them as one. It is for drivers, and is
//! outside the compatibility promise.
//!
//! One script, `core/schema/fleet.lua`, keeps all the state of a fleet under one key. A driver runs it with that
//! key and with [`Call::question`](crate::call::Call::question) as its one argument, and reads what it returns with
//! [`Answer::parse`]. A [`Link`] says when a store that has stopped answering is worth another try.

mod answer;
mod link;
#[cfg(feature = "json")]
pub(crate) mod question;
mod roles;

pub use answer::Answer;
pub use link::{Link, LinkChange};
pub use roles::Fleets;
pub(crate) use roles::Roles;

use crate::error::OptionError;

/// The script.
pub const SCRIPT: &str = include_str!("../../../schema/fleet.lua");
/// A fleet's key is this and then its name.
pub const KEY_PREFIX: &str = "ritenta:fleet:";

/// Checks the name of a fleet.
///
/// # Errors
/// Unless it is 1 to 256 bytes.
pub fn check_name(name: &str) -> Result<(), OptionError> {
    OptionError::unless((1..=256).contains(&name.len()), "name", "must be text of 1 to 256 bytes")
}
