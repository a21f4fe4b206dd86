//! A token bucket that holds retries to a share of successes.

use super::timeline::Timeline;
use crate::error::OptionError;
use crate::time::{MINUTE, Micros, positive};

/// Tokens are counted in millionths.
const TOKEN: u64 = 1_000_000;

/// Holds retries to a share of successes, so that an outage does not multiply the load.
///
/// It starts with `reserve` tokens and never holds more. A retry costs one, a success earns `ratio` of one, and
/// time alone fills an empty budget in `refill`. A first attempt is always free.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    ratio: u64,
    pub(super) capacity: u64,
    pub(super) refill: Micros,
    balance: u64,
    /// The time up to which the refill has been paid.
    paid_until: Micros,
    /// What has been added and taken since that was last asked for, apart from the refill.
    earnings: i64,
    pub(super) timeline: Timeline,
}

impl Default for Budget {
    /// A ratio of 10%, a reserve of 10 and a refill of 2 minutes.
    fn default() -> Self {
        let capacity = 10 * TOKEN;
        Self {
            ratio: TOKEN / 10,
            capacity,
            refill: 2 * MINUTE,
            balance: capacity,
            paid_until: 0,
            earnings: 0,
            timeline: Timeline::NEW,
        }
    }
}

impl Budget {
    /// Sets what a success earns, in millionths of a token.
    ///
    /// # Errors
    /// If it is more than one token.
    pub fn with_ratio(self, millionths: u64) -> Result<Self, OptionError> {
        OptionError::unless(
            millionths <= TOKEN,
            "ratio",
            "must be a share from 0 to 1, such as 0.1 for 10%",
        )?;
        Ok(Self { ratio: millionths, ..self })
    }

    /// Sets how many tokens the budget holds, and fills it.
    ///
    /// # Errors
    /// Unless it is from 1 to 1,000,000.
    pub fn with_reserve(self, tokens: u64) -> Result<Self, OptionError> {
        OptionError::unless(
            (1..=1_000_000).contains(&tokens),
            "reserve",
            "must be a whole number from 1 to 1000000",
        )?;
        Ok(Self { capacity: tokens * TOKEN, balance: tokens * TOKEN, ..self })
    }

    /// Sets how long an empty budget takes to fill with no successes.
    ///
    /// # Errors
    /// If it is zero or above 100 years.
    pub fn with_refill(self, refill: Micros) -> Result<Self, OptionError> {
        Ok(Self { refill: positive("refill", refill)?, ..self })
    }

    /// How many retries the budget can pay for now.
    pub fn tokens(&self, now: Micros) -> u32 {
        (self.balance_at(self.timeline.peek(now)) / TOKEN) as u32
    }

    /// How long time alone needs to pay for a retry, if the budget cannot now.
    pub fn retry_after(&self, now: Micros) -> Option<Micros> {
        let missing = TOKEN.saturating_sub(self.balance_at(self.timeline.peek(now)));
        (missing > 0).then(|| share(self.refill, missing, self.capacity).saturating_add(1))
    }

    fn balance_at(&self, time: Micros) -> u64 {
        let earned = share(self.capacity, time.saturating_sub(self.paid_until).min(self.refill), self.refill);
        self.balance.saturating_add(earned).min(self.capacity)
    }

    /// Takes a token. The error is the time until there is one.
    pub(super) fn withdraw(&mut self, now: Micros) -> Result<(), Micros> {
        if let Some(due) = self.retry_after(now) {
            return Err(due);
        }
        self.adopt(self.balance_at(self.timeline.peek(now)).saturating_sub(TOKEN), now);
        self.earnings = self.earnings.saturating_sub(TOKEN as i64);
        Ok(())
    }

    /// Counts a success, which may also return the token that its retry borrowed.
    pub(super) fn deposit(&mut self, returns_token: bool, now: Micros) {
        if self.is_full(now) {
            return;
        }
        self.add(self.ratio + if returns_token { TOKEN } else { 0 });
    }

    pub(super) fn refund(&mut self) {
        self.add(TOKEN);
    }

    fn add(&mut self, amount: u64) {
        self.balance = self.balance.saturating_add(amount).min(self.capacity);
        self.earnings = self.earnings.saturating_add(amount as i64);
    }

    pub(super) fn take_earnings(&mut self) -> i64 {
        core::mem::take(&mut self.earnings)
    }

    pub(super) fn adopt(&mut self, balance: u64, now: Micros) {
        self.balance = balance.min(self.capacity);
        self.paid_until = self.timeline.advance(now);
    }

    pub(super) fn is_full(&self, now: Micros) -> bool {
        self.balance == self.capacity || self.balance_at(self.timeline.peek(now)) == self.capacity
    }

    pub(super) const fn reset(&mut self) {
        self.balance = self.capacity;
    }
}

/// `amount` times `part` / `whole`, rounded down, where `part` is at most `whole`.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part)).checked_div(u128::from(whole)).unwrap_or(0) as u64
}
