//! A 307 or a 308 tells the client to send its request, and so its key, somewhere else.
//!
//! A framework gives one before any work, but a handler may give one after its work, and nothing tells them apart.
//! So it is recorded like any reply, and gives its key up only to the request that it points to. It is then kept
//! under another key, since a client that retries starts again from the first address.

use alloc::format;

use super::claim::Address;
use super::fingerprint::request_lines;
use super::protocol::Stored;
use crate::idempotency::Fingerprint;
use crate::text::after_each;

/// Whether this is a 307 or a 308 that sends the client to `target`, which is a path and a query.
pub(super) fn points_to(stored: &Stored, target: &[u8]) -> bool {
    let Some(location) = stored.head.as_deref().and_then(location) else { return false };
    let location = location.split('#').next().unwrap_or_default();
    let is_target = |wanted: &[u8], given: &[u8]| {
        let spellings = request_lines("", given);
        request_lines("", wanted).iter().any(|line| spellings.contains(line))
    };
    let after_scheme = location.strip_prefix("https:").or(location.strip_prefix("http:")).unwrap_or(location);
    if let Some(with_host) = after_scheme.strip_prefix("//") {
        let path = with_host.find('/').and_then(|at| with_host.get(at..)).unwrap_or("/");
        return is_target(path.as_bytes(), target);
    }
    if location.starts_with('/') {
        return is_target(location.as_bytes(), target);
    }
    // The path that a relative location starts from is not stored, so only the end of the target can be compared.
    let relative = location.trim_start_matches("./").trim_start_matches("../");
    !relative.is_empty() && after_each(target, "/").any(|end| is_target(relative.as_bytes(), end))
}

/// The `Location` in the head of a 307 or a 308. A JSON parser would add much to the receiver's size, and is not needed:
/// every quote inside a string is escaped, and a URL has none.
fn location(head: &str) -> Option<&str> {
    let status = after_each(head.as_bytes(), "\"status\":").next()?.trim_ascii_start();
    if !status.starts_with(b"307") && !status.starts_with(b"308") {
        return None;
    }
    let quoted = after_each(head.as_bytes(), "[\"location\",").next()?;
    core::str::from_utf8(quoted.split(|byte| *byte == b'"').nth(1)?).ok()
}

/// Where the redirect that this request got is kept. No client can send such a key, since it has a line feed.
pub(super) fn aside(address: &Address, fingerprint: &Fingerprint) -> Address {
    let mut key = format!("{}\n", address.key);
    for byte in fingerprint {
        key += &format!("{byte:02x}");
    }
    Address { scope: address.scope.clone(), key }
}
