//! What a record is kept under, what a call asks for, and one worker's hold on a key.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use sha2::{Digest, Sha256};

use super::fingerprint::{form_without_boundary, request_lines};
use crate::error::OptionError;
use crate::idempotency::{Fingerprint, Owner, Terms, check_key};
use crate::time::Micros;

/// The longest scope, in bytes of UTF-8.
pub const MAX_SCOPE: usize = 1024;

/// A key within its scope.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// Whose key it is.
    pub scope: String,
    /// The key, as the client sent it.
    pub key: String,
}

impl Address {
    /// Checks a scope and a key.
    ///
    /// # Errors
    /// If either could not be stored as it is.
    pub fn new(scope: &str, key: &str) -> Result<Self, OptionError> {
        check_key(key.as_bytes())?;
        let fits = scope.len() <= MAX_SCOPE && !scope.contains('\0');
        OptionError::unless(fits, "the scope", "must be at most 1024 bytes long, with no NUL")?;
        Ok(Self { scope: scope.into(), key: key.into() })
    }

    /// The key to pass on to a provider, which knows nothing of scopes. It is a UUID of version 8, since that is
    /// the one form that every provider takes. In the empty scope it is the key itself, unless that could be the
    /// UUID of another scope's key.
    pub fn provider_key(&self) -> String {
        if self.scope.is_empty() && !is_uuid_of_version_8(&self.key) {
            return self.key.clone();
        }
        let digest =
            Sha256::new().chain_update(&self.scope).chain_update([0]).chain_update(&self.key).finalize();
        let mut uuid = String::new();
        for (at, byte) in digest.into_iter().take(16).enumerate() {
            let byte = match at {
                6 => byte & 0x0f | 0x80,
                8 => byte & 0x3f | 0x80,
                _ => byte,
            };
            uuid += &format!("{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
        }
        uuid
    }
}

/// Capitals count too, since a provider that parses a UUID ignores their case.
fn is_uuid_of_version_8(key: &str) -> bool {
    const SHAPE: &[u8] = b"xxxxxxxx-xxxx-8xxx-vxxx-xxxxxxxxxxxx";
    let fits = |(given, wanted): (u8, &u8)| match wanted {
        b'x' => given.is_ascii_hexdigit(),
        b'v' => b"89abAB".contains(&given),
        _ => given == *wanted,
    };
    key.len() == SHAPE.len() && key.bytes().zip(SHAPE).all(fits)
}

/// What a call asks for, in each of its spellings. Any of the lines may go before any of the bodies.
#[derive(Clone, Debug)]
pub struct Payload {
    lines: Vec<Vec<u8>>,
    bodies: Vec<Vec<u8>>,
    /// The path and the query, if it is an HTTP request.
    pub(super) target: Option<Vec<u8>>,
}

impl Payload {
    /// The payload of a plain call.
    pub fn plain(bytes: Vec<u8>) -> Self {
        Self { lines: Vec::from([Vec::new()]), bodies: Vec::from([bytes]), target: None }
    }

    /// An HTTP request. `target` is its path and query.
    pub fn request(method: &str, target: &[u8], content_type: &[u8], body: Vec<u8>) -> Self {
        let bodies = form_without_boundary(content_type, &body).into_iter().chain([body]).collect();
        Self { lines: request_lines(method, target), bodies, target: Some(target.into()) }
    }

    /// The first is the one to store. A record with any of the others is of the same request.
    pub(super) fn fingerprints(&self) -> impl Iterator<Item = Fingerprint> {
        self.bodies.iter().flat_map(|body| {
            self.lines
                .iter()
                .map(move |line| Sha256::new().chain_update(line).chain_update(body).finalize().into())
        })
    }
}

/// One worker's hold on a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The key.
    pub address: Address,
    /// An earlier worker held the key, and may have done some of the work.
    pub rerun: bool,
    pub(super) terms: Terms,
    pub(super) owner: Owner,
    pub(super) fingerprint: Fingerprint,
    /// When it was sent to the store, on the driver's clock.
    pub(super) since: Micros,
}

impl Claim {
    /// How much longer the work may keep its key, or `None` if there is no bound.
    pub fn time_left(&self, now: Micros) -> Option<Micros> {
        let longest = self.terms.longest_hold();
        (longest < Micros::MAX).then(|| longest.saturating_sub(now.saturating_sub(self.since)))
    }
}
