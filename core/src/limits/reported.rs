//! A limit that the server reports in the headers of its replies.
//!
//! A reading says how much was left when one request arrived. The calls that were sent after that one are not in
//! it, so they are taken off. Between readings the limit counts for itself.

use super::LimitReading;
use super::window::share;
use crate::permit::PacerPermit;
use crate::time::{MILLISECOND, Micros};

/// Calls that are sent within this time of each other may arrive in any order. So the reading of one of them can raise
/// the count that another has given, and cannot lower it.
const TOGETHER: Micros = 250 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReportedLimit {
    /// Zero until the first reading.
    limit: u64,
    /// What was missing from the limit at `at`. It can exceed the limit.
    used: u64,
    at: Micros,
    /// How long all of the limit takes to come back, or how long a window lasts.
    period: Micros,
    /// When the window ends. Zero for a limit that refills evenly.
    ends: Micros,
    /// What a call that states no cost has been seen to use.
    usual: u64,
    pub(super) read: LastReading,
}

// A fleet's script reads these by name.
stored!(ReportedLimit { limit, used, period, usual; times at, ends });

/// The last call that gave a reading: its number, when it was sent, and what was missing then.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LastReading {
    number: u32,
    sent: Micros,
    used: u64,
}

stored!(LastReading { number, used; times sent });

impl ReportedLimit {
    pub(super) const fn is_set(&self) -> bool {
        self.limit > 0
    }

    pub(super) const fn is_low(&self) -> bool {
        self.is_set() && self.used > self.limit / 2
    }

    pub(super) fn is_full(&self, time: Micros) -> bool {
        self.refilled(self.used.min(self.limit), self.at, time) == 0 || self.period == 0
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
        // Costs that are only guessed differ from call to call, so a quarter of a bucket is kept for them.
        let amount = cost.unwrap_or(self.usual);
        let spare = if cost.is_some() { amount } else { amount.max(self.limit / 4) };
        let needed = amount.saturating_add(if self.ends == 0 { spare } else { 0 });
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

    pub(super) fn refund(&mut self, cost: Option<u64>) {
        self.used = self.used.saturating_sub(cost.unwrap_or(self.usual));
    }

    /// Takes the reading from the reply to one call, after which `later` more were sent.
    /// `counted` is how many calls the server has counted, by which a first reading finds the usual cost.
    pub(super) fn read(
        &mut self,
        reading: LimitReading,
        cost: Option<u64>,
        call: PacerPermit,
        (later, counted): (u32, u32),
        time: Micros,
    ) {
        let LastReading { number, sent, used: used_before } = self.read;
        let calls = if self.is_set() { call.number.wrapping_sub(number) } else { counted.max(1) };
        let is_newer = (1..=u32::MAX / 2).contains(&calls);
        let limit = if reading.limit > 0 { reading.limit } else { self.limit.max(reading.remaining + 1) };
        let used = limit.saturating_sub(reading.remaining);
        if self.is_set() && call.at.abs_diff(sent) < TOGETHER && reading.refills {
            // A reset is rounded up, often to a whole second, so one that covers few calls overstates the period.
            if used > used_before {
                self.period = self.period.min(share(reading.reset, limit, used));
            }
            self.used = self.used.max(self.refilled(used, call.at, self.at));
            return;
        }
        if !is_newer {
            return;
        }
        let each = used
            .saturating_sub(self.refilled(used_before, sent, call.at))
            .checked_div(calls.into())
            .unwrap_or(0);
        let usual = if self.is_set() { (self.usual * 3 + each).div_ceil(4) } else { each };
        let (period, ends) = match (reading.refills, used) {
            (true, 0) => (self.period, 0),
            (true, _) => (share(reading.reset, limit, used), 0),
            (false, _) => (self.period.max(reading.reset), time.saturating_add(reading.reset)),
        };
        // The first reply may have overtaken any of the calls that were sent before its own.
        let (others, most) = if self.is_set() {
            (later, u64::MAX)
        } else {
            (later.saturating_add(call.number.saturating_sub(1)), reading.remaining)
        };
        let unseen = u64::from(others).saturating_mul(cost.unwrap_or(usual)).min(most);
        let read = LastReading { number: call.number, sent: call.at, used };
        *self = Self { limit, used: used.saturating_add(unseen), at: call.at, period, ends, usual, read };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::SECOND;

    #[test]
    fn a_burst_does_not_wait_out_the_rounding_of_its_first_reset() {
        // The bucket refills 60 calls in 3 s. Its first reply rounds 50 ms up to a second.
        let mut bucket = ReportedLimit::default();
        for number in 1..=60 {
            let used = u64::from(number);
            let reset = (used * 50 * MILLISECOND).next_multiple_of(SECOND);
            let reading = LimitReading { limit: 60, remaining: 60 - used, reset, refills: true };
            let call = PacerPermit { number, at: SECOND, ..PacerPermit::default() };
            bucket.read(reading, Some(1), call, (60 - number, number), SECOND);
        }
        assert_eq!(bucket.room_at(Some(1)), SECOND + 100 * MILLISECOND + 1);
    }
}
