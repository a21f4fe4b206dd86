//! What a call holds of the shared objects: a permit for each attempt, and a little more between attempts.
//! It is plain data, which only [`limits`](crate::limits) reads, so a run can keep it without their code.

use crate::time::Micros;

named_enum! {
    /// The objects that an attempt may need leave from. They are asked in this order.
    Role {
        /// A target's bench.
        Bench = 0 "bench",
        /// A breaker.
        Breaker = 1 "breaker",
        /// A budget.
        Budget = 2 "budget",
        /// A pacer.
        Pacer = 3 "pacer",
    }
}

/// What one attempt has taken from the objects of its target. Each object's part goes back to it with the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit {
    pub(crate) bench: Option<BreakerPermit>,
    pub(crate) breaker: Option<BreakerPermit>,
    pub(crate) pacer: Option<PacerPermit>,
    /// The retry waited for its token, and gives it back if it succeeds. Otherwise a backlog would drain at a
    /// tenth of a call for each success, long after the outage.
    pub(crate) borrowed_token: bool,
}

impl Permit {
    pub(crate) const NONE: Self = Self { bench: None, breaker: None, pacer: None, borrowed_token: false };

    /// Takes one object's part out, if it has one.
    pub(crate) fn split_off(&mut self, role: Role) -> Option<Self> {
        Some(match role {
            Role::Bench => Self { bench: Some(self.bench.take()?), ..Self::NONE },
            Role::Breaker => Self { breaker: Some(self.breaker.take()?), ..Self::NONE },
            Role::Pacer => Self { pacer: Some(self.pacer.take()?), ..Self::NONE },
            Role::Budget => return None,
        })
    }
}

/// The part of a breaker, or of a bench.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BreakerPermit {
    pub(crate) period: u32,
    /// Its number in a fleet where all was well, so that the successes around it go unreported.
    pub(crate) unwatched: Option<u32>,
    pub(crate) is_probe: bool,
}

/// The part of a pacer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PacerPermit {
    /// When the attempt began.
    pub(crate) at: Micros,
    /// When a fleet logged it, on the fleet's clock. Zero if none did.
    pub(crate) logged_at: Micros,
    /// How long it waited for its turn.
    pub(crate) queued_for: Micros,
    /// Its number among the attempts that the limits have counted.
    pub(crate) number: u32,
    /// It is the one attempt that tests whether a spent quota or a long wait still holds.
    pub(crate) is_probe: bool,
    /// As for [`BreakerPermit::unwatched`].
    pub(crate) is_unwatched: bool,
    /// Its fleet has lately had no room for a call, and wants to hear how long this attempt takes.
    pub(crate) is_timed: bool,
}

/// What the limiter remembers of a call from one request to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    /// Its number in a pacer's own queue, for a driver that keeps none.
    pub(crate) number: Option<u64>,
    /// When it began to wait for its turn.
    pub(crate) queued_at: Option<Micros>,
    /// For an inner call, how long its outer call had been running when it began. A fleet counts that as waited.
    pub(crate) head_start: Micros,
    /// Whether a failure that the request may have caused has been counted.
    pub(crate) has_blamed: bool,
    pub(crate) payment: Payment,
}

impl Caller {
    pub(crate) const NEW: Self =
        Self { number: None, queued_at: None, head_start: 0, has_blamed: false, payment: Payment::None };
}

/// Whether the budget has been paid for a retry that has not started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Payment {
    None,
    /// The budget was empty, and the call waits for it.
    Owed,
    Paid,
    /// It was paid after such a wait.
    Borrowed,
}
