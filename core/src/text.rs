//! Scanning ASCII held as bytes. Headers need not be UTF-8, and the `str` searchers can panic, which the
//! bare build forbids.

/// Splits off the longest prefix whose bytes all pass.
pub(crate) fn take_while(text: &[u8], passes: fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at_checked(text.iter().take_while(|byte| passes(byte)).count()).unwrap_or((text, &[]))
}

/// The trimmed text on each side of the first `separator`.
pub(crate) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|byte| *byte == separator)?;
    Some((text.get(..at)?.trim_ascii(), text.get(at + 1..)?.trim_ascii()))
}

/// What follows `prefix`, in any letter case.
pub(crate) fn after<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    is(head, prefix).then_some(rest)
}

/// What follows each occurrence of `phrase`, which is not empty, in any letter case.
#[cfg(feature = "json")]
pub(crate) fn after_each<'a>(text: &'a [u8], phrase: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let first = phrase.bytes().next().unwrap_or(0);
    let starts = memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), text);
    starts.filter_map(move |at| after(text.get(at..)?, phrase))
}

#[cfg(feature = "json")]
pub(crate) fn contains(text: &[u8], phrase: &str) -> bool {
    after_each(text, phrase).next().is_some()
}

pub(crate) fn is(text: &[u8], word: &str) -> bool {
    text.eq_ignore_ascii_case(word.as_bytes())
}

/// Whether `word` is in a list separated by white space. An entry that ends in `*` is a prefix.
pub(crate) fn listed(list: &str, word: &[u8]) -> bool {
    !word.is_empty()
        && list.as_bytes().split(u8::is_ascii_whitespace).any(|entry| match entry {
            [prefix @ .., b'*'] => {
                word.get(..prefix.len()).is_some_and(|head| head.eq_ignore_ascii_case(prefix))
            }
            _ => entry.eq_ignore_ascii_case(word),
        })
}

/// The value of text that is all digits, saturating.
pub(crate) fn whole(text: &[u8]) -> Option<u64> {
    let push = |sum: u64, digit: &u8| sum.saturating_mul(10).saturating_add(u64::from(digit - b'0'));
    (!text.is_empty() && text.iter().all(u8::is_ascii_digit)).then(|| text.iter().fold(0, push))
}

/// Decimal text such as `1.5` times `unit`, rounded up and saturating.
pub(crate) fn decimal(text: &[u8], unit: u64) -> Option<u64> {
    let (integer, fraction) = match take_while(text, u8::is_ascii_digit) {
        (integer, []) => return Some(whole(integer)?.saturating_mul(unit)),
        (integer, [b'.', fraction @ ..]) if whole(fraction).is_some() => {
            (whole(integer).unwrap_or(0), fraction)
        }
        _ => return None,
    };
    // Working from the last digit keeps each partial result below `unit`, however many digits there are.
    let part =
        fraction.iter().rev().fold(0, |part, digit| (part + u64::from(digit - b'0') * unit).div_ceil(10));
    Some(integer.saturating_mul(unit).saturating_add(part))
}

/// Text of at most `N` bytes, for a value that holds no pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ShortText<const N: usize> {
    length: u8,
    bytes: [u8; N],
}

impl<const N: usize> Default for ShortText<N> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const N: usize> ShortText<N> {
    pub(crate) const EMPTY: Self = Self { length: 0, bytes: [0; N] };

    /// Longer text is cut.
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut bytes = [0; N];
        let length = bytes.iter_mut().zip(text).map(|(slot, byte)| *slot = *byte).count() as u8;
        Self { length, bytes }
    }

    /// `None` if it is empty.
    pub(crate) fn text(&self) -> Option<&str> {
        Some(self.bytes.get(..self.length.into())?.utf8_chunks().next()?.valid())
    }
}
