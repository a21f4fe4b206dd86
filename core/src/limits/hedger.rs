//! When a slow attempt gets a second one beside it, and how often that may happen.

use crate::call::Admit;
use crate::error::OptionError;
use crate::text::{after, decimal};
use crate::time::{Micros, parse_duration, positive};

/// Hedges are counted in millionths.
const HEDGE: i64 = 1_000_000;
/// The most hedges that a quiet spell saves up.
const RESERVE: i64 = 10 * HEDGE;
/// Times are counted in buckets, eight to each doubling, from 64 µs to over an hour.
const BUCKETS: usize = 208;
const FINEST_BIT: u32 = 6;
/// A percentile means little with fewer samples, and the counts are halved at the larger number.
const FEWEST_SAMPLES: u32 = 20;
const MOST_SAMPLES: u32 = 2_000;

#[derive(Clone, Copy, Debug)]
enum After {
    Fixed(Micros),
    /// In millionths.
    Percentile(u64),
}

/// Decides when an attempt is slow enough for a hedge, and holds hedges to a share of calls.
#[derive(Clone, Copy, Debug)]
pub struct Hedger {
    after: After,
    ratio: i64,
    balance: i64,
    /// It starts with one hedge in hand, so that a new process can send one before its calls have earned it.
    has_hedged: bool,
    /// No hedge goes out during a server's wait.
    held_until: Micros,
    samples: u32,
    counts: [u16; BUCKETS],
}

impl Default for Hedger {
    /// Hedges after the 95th percentile, for at most 5% of calls.
    fn default() -> Self {
        Self {
            after: After::Percentile(950_000),
            ratio: HEDGE / 20,
            balance: 0,
            has_hedged: false,
            held_until: 0,
            samples: 0,
            counts: [0; BUCKETS],
        }
    }
}

impl Hedger {
    /// Hedges after a fixed time.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_delay(self, delay: Micros) -> Result<Self, OptionError> {
        Ok(Self { after: After::Fixed(positive("after", delay)?), ..self })
    }

    /// Hedges after a percentile of recent times such as `"p95"`, or after a duration such as `"2s"`.
    ///
    /// # Errors
    /// If the text is neither.
    pub fn with_after(self, text: &str) -> Result<Self, OptionError> {
        if let Some(delay) = parse_duration(text.as_bytes()) {
            return self.with_delay(delay);
        }
        let share = after(text.as_bytes(), "p").and_then(|number| decimal(number, 10_000));
        let share = share.filter(|share| (500_000..1_000_000).contains(share)).ok_or(OptionError {
            option: "after",
            fix: "must be a percentile from \"p50\" to below \"p100\", or a duration such as \"2s\"",
        })?;
        Ok(Self { after: After::Percentile(share), ..self })
    }

    /// Sets the share of calls that may be hedged, in millionths.
    ///
    /// # Errors
    /// Unless it is above zero and at most one.
    pub fn with_ratio(self, millionths: u64) -> Result<Self, OptionError> {
        let valid = (1..=1_000_000).contains(&millionths);
        OptionError::unless(valid, "ratio", "must be a share above 0 and up to 1, such as 0.05 for 5%")?;
        Ok(Self { ratio: millionths as i64, ..self })
    }

    /// How long an attempt runs before it is hedged, or `None` until enough attempts have been timed.
    pub fn delay(&self) -> Option<Micros> {
        let share = match self.after {
            After::Fixed(delay) => return Some(delay),
            After::Percentile(_) if self.samples < FEWEST_SAMPLES => return None,
            After::Percentile(share) => share,
        };
        let wanted = (u64::from(self.samples) * share).div_ceil(1_000_000);
        let mut seen = 0;
        let bucket = self.counts.iter().position(|count| {
            seen += u64::from(*count);
            seen >= wanted
        })?;
        // The bucket's upper edge, so that no more than the rest of the attempts are slower.
        Some((9 + bucket as u64 % 8) << (bucket as u32 / 8 + FINEST_BIT - 3))
    }

    /// Counts the time of an attempt that succeeded, or that had lasted this long when it lost to its hedge.
    pub(super) fn sample(&mut self, time: Micros) {
        let time = time.max(1 << FINEST_BIT);
        let bucket = (time.ilog2() - FINEST_BIT) as usize * 8 + (time >> (time.ilog2() - 3) & 7) as usize;
        if let Some(count) = self.counts.get_mut(bucket.min(BUCKETS - 1)) {
            *count += 1;
            self.samples += 1;
        }
        if self.samples >= MOST_SAMPLES {
            for count in self.counts.iter_mut() {
                *count /= 2;
            }
            self.samples = self.counts.iter().map(|count| u32::from(*count)).sum();
        }
    }

    pub(super) fn hold(&mut self, until: Micros) {
        self.held_until = self.held_until.max(until);
    }

    pub(super) const fn can_pay(&self, now: Micros) -> bool {
        now >= self.held_until && (self.balance >= HEDGE || !self.has_hedged)
    }

    /// Counts an attempt that starts, and gives the time after which it is hedged.
    pub(super) fn start(&mut self, admit: &Admit) -> Option<Micros> {
        if admit.beside.is_some() {
            self.balance -= HEDGE;
            self.has_hedged = true;
            return None;
        }
        if admit.attempt == 1 {
            self.balance = (self.balance + self.ratio).min(RESERVE);
        }
        self.delay()
    }
}
