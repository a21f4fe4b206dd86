//! Idempotency keys, and the header that carries them.

use crate::error::OptionError;
use crate::text::take_while;

/// The longest key, in characters.
pub const MAX_KEY_LENGTH: usize = 255;

const BAD_KEY: OptionError =
    OptionError { option: "the idempotency key", fix: "must be 1 to 255 printable ASCII characters" };
const BAD_QUOTING: OptionError =
    OptionError { fix: "has broken quoting: escape only \" and \\, and close the quotes", ..BAD_KEY };

/// Checks that a key can stand in a header and a store.
///
/// # Errors
/// Unless it is 1 to 255 printable ASCII characters.
pub fn check_key(key: &[u8]) -> Result<(), OptionError> {
    let valid =
        (1..=MAX_KEY_LENGTH).contains(&key.len()) && key.iter().all(|byte| matches!(byte, b' '..=b'~'));
    OptionError::unless(valid, BAD_KEY.option, BAD_KEY.fix)
}

/// The key in an `Idempotency-Key` header, written into `buffer`. Quoted and bare keys are the same key, and
/// the parameters after a quoted one, as in `"abc";v=1`, are ignored.
///
/// # Errors
/// If the quoting is broken, or the key fails [`check_key`].
pub fn parse_key<'a>(header: &[u8], buffer: &'a mut [u8; MAX_KEY_LENGTH]) -> Result<&'a [u8], OptionError> {
    let (text, quoted) = match header.trim_ascii() {
        [b'"', rest @ ..] => {
            let (inner, _) = string(rest).filter(|(_, after)| are_parameters(after)).ok_or(BAD_QUOTING)?;
            (inner, true)
        }
        bare => (bare, false),
    };
    let (mut bytes, mut length) = (text.iter(), 0);
    while let Some(byte) = bytes.next() {
        *buffer.get_mut(length).ok_or(BAD_KEY)? = match byte {
            b'\\' if quoted => *bytes.next().ok_or(BAD_QUOTING)?,
            _ => *byte,
        };
        length += 1;
    }
    let key = buffer.get(..length).ok_or(BAD_KEY)?;
    check_key(key).map(|()| key)
}

/// Splits what follows an opening quote into the string, still escaped, and what follows its closing quote.
fn string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = text;
    loop {
        rest = match rest {
            [b'"', after @ ..] => return Some((text.get(..text.len() - rest.len())?, after)),
            [b'\\', b'"' | b'\\', after @ ..] => after,
            [] | [b'\\', ..] => return None,
            [_, after @ ..] => after,
        };
    }
}

/// Whether the text is nothing but the parameters of RFC 9651. A comma outside a string starts a second key.
fn are_parameters(mut text: &[u8]) -> bool {
    while let [b';', parameter @ ..] = text {
        let is_in_name = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'*');
        let is_in_value = |byte: &u8| byte.is_ascii_graphic() && !matches!(byte, b';' | b',' | b'"');
        let rest = match take_while(parameter.trim_ascii_start(), is_in_name) {
            ([], _) => None,
            (_, [b'=', b'"', value @ ..] | [b'=', b'%', b'"', value @ ..]) => {
                string(value).map(|(_, rest)| rest)
            }
            (_, [b'=', value @ ..]) => Some(take_while(value, is_in_value).1),
            (_, rest) => Some(rest),
        };
        let Some(rest) = rest else { return false };
        text = rest;
    }
    text.is_empty()
}
