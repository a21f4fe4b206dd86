//! Which of an attempt's shared objects live in which fleet.

use crate::facts::Heard;
use crate::limits::{Cost, Guards};
use crate::time::Micros;

/// The fleet of each object, as a number that the driver chooses, or 0 for an object of this process alone.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Fleets {
    pub bench: u8,
    pub breaker: u8,
    pub budget: u8,
    pub pacer: u8,
}

/// A set of those objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Roles(u8);

impl Roles {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const BENCH: Self = Self(1);
    pub(crate) const BREAKER: Self = Self(2);
    pub(crate) const BUDGET: Self = Self(4);
    pub(crate) const PACER: Self = Self(8);

    pub(crate) const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) const fn has(self, role: Self) -> bool {
        self.0 & role.0 != 0
    }

    pub(crate) const fn and(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub(crate) const fn except(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    #[cfg(feature = "json")]
    pub(crate) const fn among(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }
}

impl Fleets {
    /// The pacer comes last, since its answer reserves a time to start.
    const fn listed(self) -> [(Roles, u8); 4] {
        [
            (Roles::BENCH, self.bench),
            (Roles::BREAKER, self.breaker),
            (Roles::BUDGET, self.budget),
            (Roles::PACER, self.pacer),
        ]
    }

    /// The objects that are in any fleet.
    pub(crate) fn roles(self) -> Roles {
        Roles(0b1111).except(self.roles_in(0))
    }

    pub(crate) fn roles_in(self, fleet: u8) -> Roles {
        let members = self.listed().into_iter().filter(|(_, own)| *own == fleet);
        members.fold(Roles::NONE, |roles, (role, _)| roles.and(role))
    }

    pub(crate) fn first_of(self, roles: Roles) -> u8 {
        self.listed().into_iter().find(|(role, _)| roles.has(*role)).map_or(0, |(_, fleet)| fleet)
    }
}

impl Guards<'_> {
    /// The objects that are left when a fleet decides for these.
    pub(crate) fn without(&mut self, remote: Roles) -> Guards<'_> {
        Guards {
            budget: self.budget.as_deref_mut().filter(|_| !remote.has(Roles::BUDGET)),
            breaker: self.breaker.as_deref_mut().filter(|_| !remote.has(Roles::BREAKER)),
            pacer: self.pacer.as_deref_mut().filter(|_| !remote.has(Roles::PACER)),
            limits: self.limits.as_deref_mut().filter(|_| !remote.has(Roles::PACER)),
            bench: self.bench.as_deref_mut().filter(|_| !remote.has(Roles::BENCH)),
            hedger: None,
            ..*self
        }
    }

    /// Whether, by the fleet's last answers, a success would change nothing in these objects.
    pub(crate) fn are_calm(&self, roles: Roles, now: Micros) -> bool {
        let calm = |role, is_calm: Option<bool>| !roles.has(role) || is_calm != Some(false);
        calm(Roles::BUDGET, self.budget.as_ref().map(|budget| budget.is_full(now)))
            && calm(Roles::BREAKER, self.breaker.as_ref().map(|breaker| breaker.is_calm()))
            && calm(Roles::BENCH, self.bench.as_ref().map(|bench| bench.breaker.is_calm()))
    }

    /// No call waits for the fleet's answer to a success, so the local copy of a breaker records a probe's end itself.
    pub(crate) fn end_probes(&mut self, roles: Roles, heard: Heard, now: Micros) {
        let breaker = self.breaker.as_deref_mut().filter(|_| roles.has(Roles::BREAKER));
        let bench = self.bench.as_deref_mut().filter(|_| roles.has(Roles::BENCH));
        for breaker in breaker.into_iter().chain(bench.map(|bench| &mut bench.breaker)) {
            breaker.end_probe(heard, now);
        }
    }

    /// Logs an attempt that the fleet admitted, so that this process knows its own use should the fleet fall silent.
    pub(crate) fn count_remote(&mut self, cost: &Cost, now: Micros) {
        if let (Some(pacer), Some(limits)) = (&self.pacer, &mut self.limits) {
            limits.spend(cost, pacer.time(now));
            limits.release();
        }
    }
}
