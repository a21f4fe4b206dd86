//! The spellings of one HTTP request. Its fingerprint is the SHA-256 of a request line and a body, and a stored
//! record matches if any spelling gives that fingerprint.

use alloc::format;
use alloc::vec::Vec;

use crate::text::{after, is, split_once};

/// What a URL parser escapes in a path and in a query, besides controls, the space and all that is not ASCII.
/// Parsers differ on the caret.
const ESCAPED: [[&[u8]; 2]; 2] = [[b"\"<>`{}", b"\"<>'"], [b"\"<>`{}^", b"\"<>'"]];

/// The lines that a fingerprint of this request may start with. The first is the one to store.
///
/// A `Request` gives its target as a URL parser left it, and other servers give it as it was sent. So the others
/// are the target as that parser escapes it, and the targets that it may have been before.
pub(super) fn request_lines(method: &str, target: &[u8]) -> Vec<Vec<u8>> {
    let (path, query) = target.split_at(target.iter().position(|byte| *byte == b'?').unwrap_or(target.len()));
    let query = if query == b"?" { &[] } else { query };
    let line = |path: &[u8], query: &[u8]| {
        [method.to_ascii_uppercase().as_bytes(), b" ", path, query, b"\n"].concat()
    };
    let mut lines = Vec::from([line(path, query), line(path, &unescape(query, b"'"))]);
    for [in_path, in_query] in ESCAPED {
        lines.push(line(&escape(path, in_path), &escape(query, in_query)));
        lines.push(line(&unescape(path, in_path), &unescape(query, in_query)));
    }
    lines.dedup();
    lines
}

fn escape(text: &[u8], set: &[u8]) -> Vec<u8> {
    let spell = |byte: &u8| {
        let is_plain = byte.is_ascii_graphic() && !set.contains(byte);
        if is_plain { Vec::from([*byte]) } else { format!("%{byte:02X}").into_bytes() }
    };
    text.iter().flat_map(spell).collect()
}

fn unescape(text: &[u8], set: &[u8]) -> Vec<u8> {
    set.iter().fold(text.into(), |text: Vec<u8>, byte| pieces(&text, &escape(&[*byte], set)).join(byte))
}

/// A multipart body with each boundary replaced by the length of the piece after it, or `None` for any other
/// body. A client picks a new boundary each time that it sends a form.
pub(super) fn form_without_boundary(content_type: &[u8], body: &[u8]) -> Option<Vec<u8>> {
    let parameters = after(content_type.trim_ascii(), "multipart/")?.split(|byte| *byte == b';');
    let (_, boundary) =
        parameters.filter_map(|pair| split_once(pair, b'=')).find(|(name, _)| is(name, "boundary"))?;
    // RFC 2046 allows 70 characters, which also bounds the cost of the search.
    let ([b'"', boundary @ .., b'"'] | boundary) = boundary;
    if !(1..=70).contains(&boundary.len()) {
        return None;
    }
    let mut form = Vec::with_capacity(body.len());
    for piece in pieces(body, &[b"--", boundary].concat()) {
        form.extend_from_slice(format!("--{}\n", piece.len()).as_bytes());
        form.extend_from_slice(piece);
    }
    Some(form)
}

/// The text between the occurrences of a separator.
fn pieces<'a>(mut text: &'a [u8], separator: &[u8]) -> Vec<&'a [u8]> {
    let mut pieces = Vec::new();
    while let Some(at) = text.windows(separator.len()).position(|window| window == separator) {
        let (piece, rest) = text.split_at(at);
        pieces.push(piece);
        text = rest.get(separator.len()..).unwrap_or_default();
    }
    pieces.push(text);
    pieces
}
