//! The limits that a pacer knows without being refused: those that it was told, and those that replies report.

use super::LimitHeaders;
use super::cost::{Cost, LARGEST, REQUESTS, TOKENS};
use super::reported::ReportedLimit;
use super::window::Window;
use crate::call::LimitName;
use crate::error::OptionError;
use crate::permit::PacerPermit;
use crate::text::{split_once, whole};
use crate::time::{DAY, MILLISECOND, Micros, duration_or_unit};

pub(super) const MOST_WINDOWS: usize = 8;

/// The known limits of one [`Pacer`](super::Pacer). They stand apart from it because each limit's log takes 0.8 KB.
/// The logs come last, so that a driver need keep only those that are in use.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Limits<Windows: ?Sized = [Window; MOST_WINDOWS]> {
    /// Zero for no limit.
    pub(super) concurrency: u32,
    /// The places that this process holds.
    pub(super) flying: u32,
    /// How many attempts have been counted.
    pub(super) sent: u32,
    count: usize,
    pub(super) requests: ReportedLimit,
    pub(super) tokens: ReportedLimit,
    windows: Windows,
}

/// One stated limit, and how much of it is spent.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Usage {
    pub name: LimitName,
    pub limit: u64,
    pub span: Micros,
    pub used: u64,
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
        let window = Window::new(name, most, span);
        let twin = self.windows.iter().any(|other| (other.name, other.label.span) == (window.name, span));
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

    /// How many bytes at its end are never used.
    pub const fn unused_bytes(&self) -> usize {
        (MOST_WINDOWS - self.count) * size_of::<Window>()
    }

    /// A copy on the heap, with little room beyond the logs that are in use.
    #[cfg(feature = "json")]
    pub fn boxed(&self) -> alloc::boxed::Box<Limits<[Window]>> {
        fn with_room<const N: usize>(all: &Limits) -> alloc::boxed::Box<Limits<[Window]>> {
            let Limits { concurrency, flying, sent, count, requests, tokens, ref windows } = *all;
            let windows: [Window; N] =
                core::array::from_fn(|index| windows.get(index).copied().unwrap_or_default());
            alloc::boxed::Box::new(Limits { concurrency, flying, sent, count, requests, tokens, windows })
        }
        match self.count {
            0 => with_room::<0>(self),
            1 => with_room::<1>(self),
            2 => with_room::<2>(self),
            _ => with_room::<MOST_WINDOWS>(self),
        }
    }
}

impl Limits<[Window]> {
    /// Forgets the attempts in flight, as the child of a fork must.
    pub const fn forget_flights(&mut self) {
        self.flying = 0;
    }

    pub(super) fn windows(&self) -> &[Window] {
        self.windows.get(..self.count).unwrap_or(&[])
    }

    pub(super) fn windows_mut(&mut self) -> impl Iterator<Item = &mut Window> {
        self.windows.iter_mut().take(self.count)
    }

    pub(super) const fn are_in_force(&self) -> bool {
        self.count > 0 || self.concurrency > 0 || self.requests.is_set() || self.tokens.is_set()
    }

    /// A limit that this cost does not name, and so would never count against.
    pub fn unpriced(&self, cost: &Cost) -> Option<LimitName> {
        let is_unpriced = |window: &&Window| window.name != REQUESTS && cost.given(window.name).is_none();
        self.windows().iter().find(is_unpriced).map(|window| window.label)
    }

    /// A limit that this cost can never pass.
    pub(super) fn impossible(&self, cost: &Cost) -> Option<LimitName> {
        let too_small = self.windows().iter().find(|window| cost.of(window.name) > window.most);
        too_small.map(|window| window.label).or_else(|| self.unpriced(cost))
    }

    /// When each limit has room for this cost, if this process has one of `shares` equal shares of the stated ones.
    pub(super) fn each_room(&self, cost: &Cost, shares: u32, mut consider: impl FnMut(Micros, &LimitName)) {
        if self.requests.is_set() || self.tokens.is_set() {
            consider(self.requests.room_at(Some(1)), &LimitName::of("reported-requests"));
            consider(self.tokens.room_at(cost.given(TOKENS)), &LimitName::of("reported-tokens"));
        }
        for window in self.windows().iter().filter(|window| cost.of(window.name) > 0) {
            let own_share = window.most.div_ceil(shares.max(1).into());
            consider(window.down_to(own_share.saturating_sub(cost.of(window.name))), &window.label);
        }
    }

    /// The least time that this many calls add to a wait. Only their number is known, not their costs.
    pub(super) fn time_for(&self, calls: u64) -> Micros {
        let counted = self.windows().iter().filter(|window| window.name == REQUESTS);
        counted
            .map(|window| calls.checked_div(window.most).unwrap_or(0).saturating_mul(window.span()))
            .max()
            .unwrap_or(0)
    }

    /// Whether every place is taken.
    pub(super) const fn is_crowded(&self) -> bool {
        self.concurrency > 0 && self.flying >= self.concurrency
    }

    /// Counts an attempt that starts now against the stated limits, and gives it a place.
    pub(super) fn spend(&mut self, cost: &Cost, time: Micros) {
        self.flying = self.flying.saturating_add(1);
        for window in self.windows_mut() {
            window.spend(cost.of(window.name), time);
        }
    }

    pub(super) const fn free_place(&mut self) {
        self.flying = self.flying.saturating_sub(1);
    }

    /// Counts an attempt that starts now against the limits that replies report, and gives its number.
    pub(super) fn count(&mut self, cost: &Cost, time: Micros) -> u32 {
        self.requests.spend(Some(1), time);
        self.tokens.spend(cost.given(TOKENS), time);
        self.sent = self.sent.wrapping_add(1);
        self.sent
    }

    /// Takes back what [`count`](Self::count) counted, for an attempt that sent nothing.
    pub(super) fn uncount(&mut self, cost: &Cost, number: u32) {
        self.requests.refund(Some(1));
        self.tokens.refund(cost.given(TOKENS));
        if self.sent == number {
            self.sent = number.wrapping_sub(1);
        }
    }

    /// Takes what the reply to an attempt reports.
    pub(super) fn observe(
        &mut self,
        headers: LimitHeaders,
        tokens: Option<u64>,
        call: PacerPermit,
        time: Micros,
    ) {
        let later = self.sent.wrapping_sub(call.number);
        let counted = headers.requests.map_or(0, |reading| reading.limit.saturating_sub(reading.remaining));
        let calls = (later, if counted > 0 { counted.min(1_000_000) as u32 } else { call.number });
        if let Some(reading) = headers.requests {
            self.requests.read(reading, Some(1), call, calls, time);
        }
        if let Some(reading) = headers.tokens {
            self.tokens.read(reading, tokens, call, calls, time);
        }
    }

    /// Forgets all that was spent or reported. The attempts in flight keep their places.
    pub(super) fn reset(&mut self) {
        self.windows_mut().for_each(Window::clear);
        self.requests = ReportedLimit::default();
        self.tokens = ReportedLimit::default();
    }

    pub(super) fn is_idle(&self, time: Micros) -> bool {
        let is_empty = self.windows().iter().all(|window| window.used(time) == 0);
        is_empty && self.flying == 0 && self.requests.is_full(time) && self.tokens.is_full(time)
    }
}
