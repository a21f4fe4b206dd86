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
    /// The real cost of an attempt that sent nothing, not even its one request.
    pub(super) const UNSPENT: Self = Self([Some((REQUESTS, 0)), None, None, None]);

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

    /// The cost of a call inside an attempt that costs `outer`. The first such call takes over the amounts that it
    /// does not state itself. The attempt's cost counts once, so for the later calls those amounts are zero.
    #[must_use]
    pub fn inside(self, outer: &Self, is_first: bool) -> Self {
        let inherited = outer.amounts().filter(|(name, _)| self.given(*name).is_none());
        inherited.fold(self, |cost, (name, amount)| {
            let amount = if is_first { amount } else { Self::NONE.of(name) };
            cost.with_digest(name, amount).unwrap_or(cost)
        })
    }

    /// How much more `real` is than this under one name, and how much less.
    pub(super) fn change_to(&self, real: &Self, name: u64) -> (u64, u64) {
        let (reserved, real) = (self.of(name), real.of(name));
        (real.saturating_sub(reserved), reserved.saturating_sub(real))
    }

    /// Whether it is at least as much as the other in every amount.
    pub(super) fn covers(&self, other: &Self) -> bool {
        other.charges().all(|(name, amount)| self.of(name) >= amount)
    }

    /// Its amounts, with `requests` among them even if that is not stated.
    pub(super) fn charges(&self) -> impl Iterator<Item = (u64, u64)> {
        self.amounts().filter(|(name, _)| *name != REQUESTS).chain([(REQUESTS, self.of(REQUESTS))])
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
