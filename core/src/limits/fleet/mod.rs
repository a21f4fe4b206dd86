//! Shared objects whose state lives in Redis, so that many processes use them as one.
//!
//! One script, `core/schema/fleet.lua`, keeps all the state of a fleet under one key. A driver runs it with that key
//! and one message, and reads what it returns as a [`Reply`]. A call asks before each attempt. Everything else goes in
//! the background: an object's [`Replica`] says when it has news, and a [`Link`] when the store is worth another try.
//!
//! Redis counts, and Rust learns. The script keeps what the limits have spent, the places, the budget's tokens and the
//! one probe. What is learned from an attempt's result is worked out here, on the state that the last reply gave, and
//! is then swapped in. If another process has swapped first, the result is applied again to the newer state.
#![cfg_attr(not(feature = "json"), allow(dead_code))]

mod corrections;
mod limiter;
mod link;
#[cfg(feature = "json")]
mod message;
mod peers;
mod question;
mod replica;
#[cfg(feature = "json")]
mod reply;
mod turns;

pub use limiter::FleetLimiter;
pub use link::{Link, LinkChange};
pub(super) use question::{Purpose, Question};
pub use replica::{Replica, Replicas, Stamp};
#[cfg(feature = "json")]
pub use reply::Reply;

use crate::error::OptionError;
use crate::time::{Micros, SECOND};

/// The script.
pub const SCRIPT: &str = include_str!("../../../schema/fleet.lua");
/// A fleet's key is this and then its name.
pub const KEY_PREFIX: &str = "ritenta:fleet:";
/// How long the script keeps what a sender holds after its last message.
const LEASE: Micros = 10 * SECOND;

/// Checks the name of a fleet.
///
/// # Errors
/// Unless it is 1 to 256 bytes.
pub fn check_name(name: &str) -> Result<(), OptionError> {
    OptionError::unless((1..=256).contains(&name.len()), "name", "must be text of 1 to 256 bytes")
}

/// The key in Redis of an object's copy for one customer or host. That may be a secret, so only its digest shows.
#[cfg(feature = "host")]
pub fn key_of(parent: &str, key: &str) -> alloc::string::String {
    use sha2::{Digest, Sha256};
    let digest = Sha256::digest(key);
    alloc::format!("{parent}:{:032x}", u128::from_be_bytes(digest.first_chunk().copied().unwrap_or_default()))
}

/// The slot of Redis Cluster that has this key, by which a client knows its shard.
#[cfg(feature = "host")]
pub fn slot_of(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    crc::Crc::<u16, crc::NoTable>::new(&crc::CRC_16_XMODEM).checksum(hashed.as_bytes()) % 16_384
}
