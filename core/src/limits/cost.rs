//! What an attempt costs, in the units that limits are stated in.

use crate::digest::Digest;
use crate::error::OptionError;

/// The largest cost or limit. Sums of them stay exact in the numbers of JavaScript and Lua.
pub(super) const LARGEST: u64 = 1_000_000_000_000;
pub(super) const REQUESTS: u64 = name_of("requests");
pub(super) const TOKENS: u64 = name_of("tokens");

/// A name is kept as its digest, so that it needs no heap and is never more than a number to a fleet's script.
pub(super) const fn name_of(name: &str) -> u64 {
    Digest::NEW.bytes(name.as_bytes()).0
}

/// Up to four named amounts. An attempt costs one of `requests` unless this says otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost([Option<(u64, u64)>; 4]);

impl Cost {
    pub(crate) const NONE: Self = Self([None; 4]);

    /// Sets one amount.
    ///
    /// # Errors
    /// If it is above 10^12, or has a fifth name.
    pub fn with(self, name: &str, amount: u64) -> Result<Self, OptionError> {
        OptionError::unless(amount <= LARGEST, "cost", "must hold numbers from 0 to 10^12")?;
        self.with_digest(name_of(name), amount)
            .ok_or(OptionError { option: "cost", fix: "must have at most 4 names" })
    }

    fn with_digest(mut self, name: u64, amount: u64) -> Option<Self> {
        *self.0.iter_mut().find(|slot| slot.is_none_or(|(own, _)| own == name))? = Some((name, amount));
        Some(self)
    }

    /// This cost, with the amounts that `real` names put in its place.
    #[must_use]
    pub fn settled(self, real: &Self) -> Self {
        real.amounts().fold(self, |cost, (name, amount)| cost.with_digest(name, amount).unwrap_or(cost))
    }

    /// The part of this cost that `paid` does not cover.
    pub(crate) fn beyond(self, paid: &Self) -> Self {
        let rest = |cost: Self, name| {
            cost.with_digest(name, self.of(name).saturating_sub(paid.of(name))).unwrap_or(cost)
        };
        self.amounts().map(|(name, _)| name).chain([REQUESTS]).fold(self, rest)
    }

    pub(super) fn is_nothing(&self) -> bool {
        self.of(REQUESTS) == 0 && self.amounts().all(|(_, amount)| amount == 0)
    }

    /// Whether it is at least as much as the other in every amount.
    pub(super) fn covers(&self, other: &Self) -> bool {
        other.beyond(self).is_nothing()
    }

    pub(crate) fn amounts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.into_iter().flatten()
    }

    pub(super) fn given(&self, name: u64) -> Option<u64> {
        self.amounts().find(|(own, _)| *own == name).map(|(_, amount)| amount)
    }

    pub(super) fn of(&self, name: u64) -> u64 {
        self.given(name).unwrap_or(u64::from(name == REQUESTS))
    }
}
