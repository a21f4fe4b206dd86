//! The limits that a pacer knows without being refused: those that it was told, and those that replies report.

use super::cost::{Cost, LARGEST, REQUESTS, TOKENS, name_of};
use super::gauge::{Allowance, Gauge};
use super::pacer::Receipt;
use super::window::Window;
use crate::error::OptionError;
use crate::text::{split_once, whole};
use crate::time::{DAY, MILLISECOND, Micros, duration_or_unit};

/// The known limits of one [`Pacer`](super::Pacer). They stand apart from it because their logs take 4 KB.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    windows: [Window; 8],
    count: usize,
    /// Zero for no limit.
    pub(crate) concurrency: u32,
    flying: u32,
    /// How many attempts have asked a fleet for a time to start, and have not started.
    pub(crate) reserving: u32,
    /// How many attempts have been counted.
    sent: u32,
    requests: Gauge,
    tokens: Gauge,
}

impl Limits {
    /// Adds a limit such as `"15/m"` or `"100/10s"` on `requests`, or on a name that costs use.
    ///
    /// # Errors
    /// If the text is not a count, a slash and a duration, or as for [`add`](Self::add).
    pub fn add_text(&mut self, name: &str, limit: &str) -> Result<(), OptionError> {
        let parts = split_once(limit.as_bytes(), b'/');
        let parts = parts.and_then(|(most, span)| Some((whole(most)?, duration_or_unit(span)?)));
        let (most, span) = parts.ok_or(OptionError {
            option: "limits",
            fix: "must be a whole number, a slash and a duration, such as \"15/m\" or \"100/10s\"",
        })?;
        self.add(name, most, span)
    }

    /// Adds a limit of `most` in any `span`.
    ///
    /// # Errors
    /// If the name is empty, a number is out of range, the name has a limit over that span, or it is the ninth.
    pub fn add(&mut self, name: &str, most: u64, span: Micros) -> Result<(), OptionError> {
        let refuse = |valid, fix| OptionError::unless(valid, "limits", fix);
        refuse(!name.is_empty(), "must have a name")?;
        refuse((1..=LARGEST).contains(&most), "must allow from 1 to 10^12")?;
        refuse((MILLISECOND..=366 * DAY).contains(&span), "must span from a millisecond to a year")?;
        let window = Window::new(name_of(name), most, span);
        let twin = self.windows().iter().any(|other| (other.name, other.span) == (window.name, window.span));
        refuse(!twin, "must not limit one name twice over the same span; keep the lower")?;
        *self
            .windows
            .get_mut(self.count)
            .ok_or(OptionError { option: "limits", fix: "must be at most 8 in all" })? = window;
        self.count += 1;
        Ok(())
    }

    /// Sets how many attempts may be in flight at once.
    ///
    /// # Errors
    /// Unless it is from 1 to 10,000.
    pub fn set_concurrency(&mut self, attempts: u64) -> Result<(), OptionError> {
        let valid = (1..=10_000).contains(&attempts);
        OptionError::unless(valid, "concurrency", "must be a whole number from 1 to 10000")?;
        self.concurrency = attempts as u32;
        Ok(())
    }

    /// Forgets the attempts in flight, as the child of a fork must.
    pub const fn forget_flights(&mut self) {
        (self.flying, self.reserving) = (0, 0);
    }

    pub(crate) fn windows(&self) -> &[Window] {
        self.windows.get(..self.count).unwrap_or(&[])
    }

    fn windows_mut(&mut self) -> impl Iterator<Item = &mut Window> {
        self.windows.iter_mut().take(self.count)
    }

    pub(super) const fn are_in_force(&self) -> bool {
        self.count > 0 || self.concurrency > 0 || self.requests.is_set() || self.tokens.is_set()
    }

    pub(crate) const fn is_crowded(&self) -> bool {
        self.concurrency > 0 && self.flying >= self.concurrency
    }

    /// When every limit has room for this cost. `None` if one never will.
    pub(crate) fn room_at(&self, cost: &Cost) -> Option<Micros> {
        let reported = self.requests.room_at(Some(1)).max(self.tokens.room_at(cost.given(TOKENS)));
        self.windows()
            .iter()
            .try_fold(reported, |at, window| Some(at.max(window.room_at(cost.of(window.name))?)))
    }

    /// The least time that this many calls add to a wait. Only their number is known, not their costs.
    pub(super) fn time_for(&self, calls: u64) -> Micros {
        let counted = self.windows().iter().filter(|window| window.name == REQUESTS);
        counted
            .map(|window| calls.checked_div(window.most).unwrap_or(0).saturating_mul(window.span))
            .max()
            .unwrap_or(0)
    }

    /// Counts an attempt that starts now, and gives its number.
    pub(crate) fn spend(&mut self, cost: &Cost, time: Micros) -> u32 {
        self.windows_mut().for_each(|window| window.spend(cost.of(window.name), time));
        self.requests.spend(Some(1), time);
        self.tokens.spend(cost.given(TOKENS), time);
        self.flying = self.flying.saturating_add(1);
        self.sent = self.sent.wrapping_add(1);
        self.sent
    }

    pub(crate) const fn release(&mut self) {
        self.flying = self.flying.saturating_sub(1);
    }

    /// Puts what an attempt really cost in the place of what was reserved for it at `at`.
    pub(crate) fn settle(&mut self, reserved: &Cost, real: &Cost, at: Micros, time: Micros) {
        for window in self.windows_mut() {
            let (reserved, real) = (reserved.of(window.name), real.of(window.name));
            if real < reserved {
                window.refund(reserved - real, at, time);
            } else {
                window.spend(real - reserved, time);
            }
        }
    }

    /// Takes what the reply to an attempt reports.
    pub(crate) fn observe(&mut self, allowance: Allowance, cost: &Cost, call: Receipt, time: Micros) {
        let later = self.sent.wrapping_sub(call.number);
        let counted = allowance.requests.map_or(0, |level| level.limit.saturating_sub(level.remaining));
        let calls = (later, if counted > 0 { counted.min(1_000_000) as u32 } else { call.number });
        if let Some(level) = allowance.requests {
            self.requests.read(level, Some(1), call, calls, time);
        }
        if let Some(level) = allowance.tokens {
            self.tokens.read(level, cost.given(TOKENS), call, calls, time);
        }
    }
}
