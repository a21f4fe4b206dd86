//! The ways in which servers limit a rate.

use ritenta::{Failure, Kind, Micros, Outcome, SECOND};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    /// Holds one period's worth of calls, and refills evenly.
    Bucket,
    /// No burst, as nginx's `limit_req` has by default.
    Spacing,
    Windows,
}

/// What a 429 says about when to come back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hint {
    Exact,
    WholeSeconds,
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub scheme: Scheme,
    pub hint: Hint,
    pub count: u64,
    pub period: Micros,
}

impl Limit {
    pub fn server(self) -> impl FnMut(Micros) -> Outcome<'static> {
        let (mut full_at, mut window, mut used) = (0, 0, 0);
        let gap = self.period / self.count;
        move |now| {
            let wait = if self.scheme == Scheme::Windows {
                if now / self.period != window {
                    (window, used) = (now / self.period, 0);
                }
                used += 1;
                if used > self.count { self.period - now % self.period } else { 0 }
            } else {
                let wait = (full_at + gap).saturating_sub(now + self.burst() * gap);
                if wait == 0 {
                    full_at = full_at.max(now) + gap;
                }
                wait
            };
            let asked = match self.hint {
                _ if wait == 0 => return Outcome::Success,
                Hint::Exact => Some(wait),
                Hint::WholeSeconds => Some(wait.next_multiple_of(SECOND)),
                Hint::None => None,
            };
            Outcome::Failure(Failure::new(Kind::Throttled).with_retry_after(asked))
        }
    }

    /// When the last of these calls could pass at the earliest.
    pub fn shortest(self, calls: u64) -> Micros {
        match self.scheme {
            Scheme::Windows => (calls - 1) / self.count * self.period,
            _ => (calls - self.burst()) * self.period / self.count,
        }
    }

    fn burst(self) -> u64 {
        if self.scheme == Scheme::Spacing { 1 } else { self.count }
    }
}
