//! Dates in headers: the three HTTP forms, and RFC 3339.

use crate::text::{after, decimal, is, listed, take_while, whole};
use crate::time::{DAY, HOUR, MINUTE, Micros, SECOND};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// A moment in UTC. A year of two digits is kept as it is until the present is known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Date {
    year: u16,
    month: u8,
    day: u8,
    /// Since midnight a day earlier, which leaves room for a zone's offset.
    time: Micros,
}

impl Date {
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        if text.first()?.is_ascii_digit() { Self::rfc_3339(text) } else { Self::http(text) }
    }

    /// Microseconds since 1970. A year of two digits is the latest that is not over 50 years after `unix_now`.
    pub(super) fn unix(self, unix_now: Micros) -> Micros {
        let year = u64::from(self.year);
        if year >= 100 {
            return self.in_year(year);
        }
        let horizon = unix_now.saturating_add(18_262 * DAY);
        [2100, 2000]
            .into_iter()
            .map(|century| self.in_year(century + year))
            .find(|time| *time <= horizon)
            .unwrap_or(self.in_year(1900 + year))
    }

    fn in_year(self, year: u64) -> Micros {
        // Years that start in March put the leap day last.
        let month = u64::from(self.month);
        let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
        let days =
            year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + u64::from(self.day);
        (days * DAY + self.time).saturating_sub(719_470 * DAY)
    }

    fn new(year: u64, month: u64, day: u64, time: Micros) -> Option<Self> {
        let valid = year <= 9999 && (1..=12).contains(&month) && (1..=31).contains(&day);
        valid.then_some(Self { year: year as u16, month: month as u8, day: day as u8, time })
    }

    fn http(text: &[u8]) -> Option<Self> {
        let mut words = text.split(|byte| matches!(byte, b' ' | b',' | b'-')).filter(|word| !word.is_empty());
        let mut next = || words.next().unwrap_or(&[]);
        let (_weekday, first, second, third, fourth, zone) = (next(), next(), next(), next(), next(), next());
        let (day, month, year, time) = match zone {
            [] => (second, first, fourth, third),
            _ if listed("GMT UTC +0000", zone) && next().is_empty() => (first, second, third, fourth),
            _ => return None,
        };
        let (_, month) = MONTHS.iter().zip(1..).find(|(name, _)| is(month, name))?;
        Self::new(whole(year)?, month, whole(day)?, DAY + time_of_day(time)?)
    }

    fn rfc_3339(text: &[u8]) -> Option<Self> {
        let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, b'T' | b't' | b' ', rest @ ..] = text else {
            return None;
        };
        let (time, zone) = take_while(rest, |byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
        let local = DAY + time_of_day(time)?;
        let time = match (after(zone, "+"), after(zone, "-")) {
            (Some(ahead), _) => local - hours_and_minutes(ahead)?,
            (_, Some(behind)) => local + hours_and_minutes(behind)?,
            _ => is(zone, "Z").then_some(local)?,
        };
        Self::new(whole(&[*y0, *y1, *y2, *y3])?, whole(&[*m0, *m1])?, whole(&[*d0, *d1])?, time)
    }
}

/// The time from `present` to the next midnight in California, when Google's daily quotas start again.
pub(super) fn until_pacific_midnight(present: Micros) -> Micros {
    let midnight_of = |day: u64| {
        let hours = if has_pacific_summer_midnight(day) { 7 } else { 8 };
        day.saturating_mul(DAY).saturating_add(hours * HOUR)
    };
    let today = present / DAY;
    let next = Some(midnight_of(today)).filter(|midnight| *midnight > present);
    next.unwrap_or_else(|| midnight_of(today + 1)).saturating_sub(present)
}

/// Summer time runs from the second Sunday of March to the first of November, and the clocks change after
/// midnight. `day` counts from 1970, which began on a Thursday.
fn has_pacific_summer_midnight(day: u64) -> bool {
    // This is wrong only within a day or two of the new year, when it is winter in either year.
    let year = (1970 + day * 400 / 146_097).min(9999);
    let sunday_from = |month, first| {
        let start = Date { year: 0, month, day: first, time: DAY }.in_year(year) / DAY;
        start + (10 - start % 7) % 7
    };
    sunday_from(3, 8) < day && day <= sunday_from(11, 1)
}

fn hours_and_minutes(text: &[u8]) -> Option<Micros> {
    let ([h0, h1, b':', m0, m1] | [h0, h1, m0, m1]) = text else { return None };
    let (hours, minutes) = (whole(&[*h0, *h1])?, whole(&[*m0, *m1])?);
    (hours < 24 && minutes < 60).then_some(hours * HOUR + minutes * MINUTE)
}

fn time_of_day(text: &[u8]) -> Option<Micros> {
    let (start, seconds) = text.split_at_checked(5)?;
    Some(
        hours_and_minutes(start)?
            + decimal(after(seconds, ":")?, SECOND).filter(|seconds| *seconds < 61 * SECOND)?,
    )
}
