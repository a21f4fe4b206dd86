//! Time as integer microseconds, and durations as text.

use crate::error::OptionError;
use crate::text::{decimal, listed, take_while};

/// A duration, or a reading of a clock, in microseconds.
pub type Micros = u64;

/// One millisecond.
pub const MILLISECOND: Micros = 1_000;
/// One second.
pub const SECOND: Micros = 1_000_000;
pub(crate) const MINUTE: Micros = 60 * SECOND;
pub(crate) const HOUR: Micros = 60 * MINUTE;
pub(crate) const DAY: Micros = 24 * HOUR;

/// The longest duration that a setting takes.
pub(crate) const LONGEST: Micros = 36_500 * DAY;
/// Where waits saturate: the largest integer that a JavaScript number holds exactly.
pub(crate) const FOREVER: Micros = (1 << 53) - 1;

const UNITS: [(&str, Micros); 6] = [
    ("us µs μs", 1),
    ("ms msec millisecond milliseconds", MILLISECOND),
    ("s sec secs second seconds", SECOND),
    ("m min mins minute minutes", MINUTE),
    ("h hr hour hours", HOUR),
    ("d day days", DAY),
];

/// Reads text such as `250ms`, `1.5 s` or `2m30s`, rounding up.
pub(crate) fn parse_duration(text: &[u8]) -> Option<Micros> {
    let mut rest = text.trim_ascii();
    let mut total = None;
    while !rest.is_empty() {
        let (number, tail) = take_while(rest, |byte| byte.is_ascii_digit() || *byte == b'.');
        let (unit, tail) =
            take_while(tail.trim_ascii(), |byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
        let (_, length) = UNITS.iter().find(|(names, _)| listed(names, unit))?;
        total = Some(decimal(number, *length)?.saturating_add(total.unwrap_or(0)));
        rest = tail.trim_ascii();
    }
    total
}

/// Reads a duration, or a bare unit as one of it: the `m` of `15/m`.
pub(crate) fn duration_or_unit(text: &[u8]) -> Option<Micros> {
    UNITS
        .iter()
        .find(|(names, _)| listed(names, text))
        .map(|(_, length)| *length)
        .or_else(|| parse_duration(text))
}

/// Checks a setting for which zero would have to mean "never" or "for ever".
pub(crate) fn positive(option: &'static str, duration: Micros) -> Result<Micros, OptionError> {
    OptionError::unless(
        (1..=LONGEST).contains(&duration),
        option,
        "must be above zero and at most 100 years",
    )?;
    Ok(duration)
}

/// `value` times `millionths` / 1,000,000, rounded up and saturating.
#[inline]
pub(crate) fn scale(value: u64, millionths: u64) -> u64 {
    if let Some(product) = value.checked_mul(millionths) {
        return product.div_ceil(1_000_000);
    }
    let (high, low) = (value / 1_000_000, value % 1_000_000);
    high.saturating_mul(millionths).saturating_add(low.saturating_mul(millionths).div_ceil(1_000_000))
}

/// Shows a duration in its two largest units, rounded up, such as `45s` or `3h20m`.
pub(crate) struct Rounded(pub(crate) Micros);

impl core::fmt::Display for Rounded {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let ((large, large_name), (small, small_name)) = match self.0 {
            DAY.. => ((DAY, "d"), (HOUR, "h")),
            HOUR.. => ((HOUR, "h"), (MINUTE, "m")),
            MINUTE.. => ((MINUTE, "m"), (SECOND, "s")),
            SECOND.. => return write!(out, "{}s", self.0.div_ceil(SECOND)),
            _ => return write!(out, "{}ms", self.0.div_ceil(MILLISECOND)),
        };
        let (parts, parts_in_large) = (self.0.div_ceil(small), large / small);
        write!(out, "{}{large_name}", parts / parts_in_large)?;
        match parts % parts_in_large {
            0 => Ok(()),
            rest => write!(out, "{rest}{small_name}"),
        }
    }
}
