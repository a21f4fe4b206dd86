//! A limit that the server reports in the headers of its replies.
//!
//! A reading says how much was left when one request arrived. The calls that were sent after that one are not in
//! it, so they are taken off. Between readings the gauge counts for itself.

use super::pacer::Receipt;
use crate::time::Micros;

/// What one reply says of one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// The whole limit, or 0 if the reply does not say.
    pub limit: u64,
    /// What is left of it.
    pub remaining: u64,
    /// The time until all of it is back.
    pub reset: Micros,
    /// Whether it comes back evenly, as in a token bucket, and not all at once.
    pub refills: bool,
}

/// What one reply says of the limits on requests and on tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// The limit on requests.
    pub requests: Option<Level>,
    /// The limit on tokens.
    pub tokens: Option<Level>,
}

impl Allowance {
    /// Whether half of a limit is in use, or the reply does not say how large the limit is.
    pub(crate) fn is_running_low(&self) -> bool {
        let is_low = |level: Level| level.limit == 0 || level.remaining <= level.limit / 2;
        self.requests.is_some_and(is_low) || self.tokens.is_some_and(is_low)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Gauge {
    /// Zero until the first reading.
    limit: u64,
    /// What was missing from the limit at `at`. It can pass the limit.
    used: u64,
    at: Micros,
    /// How long all of the limit takes to come back, or how long a window lasts.
    period: Micros,
    /// When the window ends. Zero for a limit that refills evenly.
    ends: Micros,
    /// What a call that states no cost has been seen to use.
    usual: u64,
    /// The number of the last call that gave a reading, when it was sent, and what was missing then.
    read: (u32, Micros, u64),
}

/// `amount` times `part` / `whole`, rounded down. The fleet's script has only doubles, so this uses them too.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (amount as f64 * part as f64 / whole.max(1) as f64) as u64
}

impl Gauge {
    pub(super) const fn is_set(&self) -> bool {
        self.limit > 0
    }

    fn refilled(&self, used: u64, since: Micros, time: Micros) -> u64 {
        match self.ends {
            0 => used.saturating_sub(share(
                self.limit,
                time.saturating_sub(since).min(self.period),
                self.period,
            )),
            ends if time >= ends => 0,
            _ => used,
        }
    }

    /// When a call of this cost can go. Room for one more is kept, since readings are rounded and come late.
    pub(super) fn room_at(&self, cost: Option<u64>) -> Micros {
        let needed = cost.unwrap_or(self.usual).saturating_mul(if self.ends == 0 { 2 } else { 1 });
        match self.used.saturating_add(needed.min(self.limit)).saturating_sub(self.limit) {
            0 => 0,
            missing if self.ends == 0 => self.at.saturating_add(share(self.period, missing, self.limit)) + 1,
            _ => self.ends,
        }
    }

    pub(super) fn spend(&mut self, cost: Option<u64>, time: Micros) {
        if !self.is_set() {
            return;
        }
        self.used = self.refilled(self.used, self.at, time).saturating_add(cost.unwrap_or(self.usual));
        self.at = self.at.max(time);
        if (1..=time).contains(&self.ends) {
            self.ends = time.saturating_add(self.period);
        }
    }

    /// Takes the reading from the reply to one call, after which `later` more were sent.
    pub(super) fn read(&mut self, level: Level, cost: Option<u64>, call: Receipt, later: u32, time: Micros) {
        let (number, sent, used_before) = self.read;
        let calls = call.number.wrapping_sub(number);
        if self.is_set() && (calls == 0 || calls > u32::MAX / 2) {
            return;
        }
        let limit = if level.limit > 0 { level.limit } else { self.limit.max(level.remaining + 1) };
        let used = limit.saturating_sub(level.remaining);
        let each = used.saturating_sub(self.refilled(used_before, sent, call.at)) / u64::from(calls.max(1));
        let usual = if self.is_set() { (self.usual * 3 + each).div_ceil(4) } else { each };
        let (period, ends) = match (level.refills, used) {
            (true, 0) => (self.period, 0),
            (true, _) => (share(level.reset, limit, used), 0),
            (false, _) => (self.period.max(level.reset), time.saturating_add(level.reset)),
        };
        let unseen = u64::from(later).saturating_mul(cost.unwrap_or(usual));
        let read = (call.number, call.at, used);
        *self = Self { limit, used: used.saturating_add(unseen), at: call.at, period, ends, usual, read };
    }
}
