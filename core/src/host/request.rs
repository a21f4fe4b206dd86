//! Telling whether two HTTP requests are equal, so that the second may be sent under the first one's key.

use alloc::vec::Vec;

use memchr::memmem;
use sha2::{Digest, Sha256};

use crate::text::{after_each, listed, take_while};

/// The headers that differ between two tries of one request: those of tracing, an SDK's count of its tries, and the key.
const IGNORED: &str = "traceparent tracestate baggage b3 x-b3-* sentry-trace uber-trace-id newrelic x-datadog-* \
    x-amzn-trace-id x-cloud-trace-context request-id x-request-id x-correlation-id x-stainless-retry-count \
    idempotency-key";

/// Reads a request's head and then its body. A user's upload is in it, so the digest must withstand forgery.
#[derive(Clone, Debug)]
pub struct RequestDigest {
    hasher: Sha256,
    /// A form gets a new boundary each time that it is sent, so that is left out. It is empty for any other body.
    boundary: Vec<u8>,
    /// The last bytes that were read, which may be the start of a boundary.
    held: Vec<u8>,
}

impl RequestDigest {
    /// The order of the headers and the letter case of their names do not count.
    pub fn new<'a>(method: &str, url: &str, headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        let mut headers: Vec<(Vec<u8>, &[u8])> = headers
            .filter(|(name, _)| !listed(IGNORED, name))
            .map(|(name, value)| (name.to_ascii_lowercase(), value))
            .collect();
        headers.sort_by(|(one, _), (other, _)| one.cmp(other));
        let content_type = headers.iter().find(|(name, _)| name == b"content-type");
        let boundary = content_type.and_then(|(_, value)| boundary_in(value)).unwrap_or_default().to_vec();

        let mut digest = Self { hasher: Sha256::new(), boundary, held: Vec::new() };
        let fields = headers.iter().flat_map(|(name, value)| [name.as_slice(), value]);
        for field in [method.as_bytes(), url.as_bytes()].into_iter().chain(fields) {
            digest.add(field);
            digest.add(b"\n");
        }
        digest.add(b"\0");
        digest
    }

    /// Reads the next piece of the body.
    pub fn add(&mut self, piece: &[u8]) {
        if self.boundary.is_empty() {
            return self.hasher.update(piece);
        }
        self.held.extend_from_slice(piece);
        let mut start = 0;
        for at in memmem::find_iter(&self.held, &self.boundary) {
            self.hasher.update(self.held.get(start..at).unwrap_or_default());
            self.hasher.update("\0boundary\0");
            start = at + self.boundary.len();
        }
        let end = self.held.len().saturating_sub(self.boundary.len()).max(start);
        self.hasher.update(self.held.get(start..end).unwrap_or_default());
        self.held.drain(..end);
    }

    /// A number that is the same for equal requests.
    pub fn finish(self) -> u128 {
        u128::from_be_bytes(
            self.hasher.chain_update(self.held).finalize().first_chunk().copied().unwrap_or_default(),
        )
    }
}

fn boundary_in(content_type: &[u8]) -> Option<&[u8]> {
    let value = after_each(content_type, "boundary=").next()?;
    let unquoted = value.strip_prefix(b"\"").unwrap_or(value);
    Some(take_while(unquoted, |byte| !matches!(byte, b'"' | b';')).0)
}
