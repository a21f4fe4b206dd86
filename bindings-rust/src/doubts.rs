//! What the calls inside an attempt have done: whether one may have taken effect, and whether one must not be repeated.
//!
//! An inner call is polled inside its outer attempt's poll, on the same thread. So each such call adds itself to the
//! thread's counts, and an attempt takes for its own whatever the counts gain while it is polled.

use std::cell::Cell;

use ritenta::call::Inside;

thread_local! {
    static EFFECTS: Cell<i64> = const { Cell::new(0) };
    static HAZARDS: Cell<i64> = const { Cell::new(0) };
}

/// The counts of the calls inside one call's attempts.
#[derive(Clone, Copy)]
pub(crate) struct Doubts {
    effects: i64,
    hazards: i64,
    /// The caller gave `idempotent(true)`, and so answers for all that is inside.
    is_waived: bool,
}

impl Doubts {
    pub(crate) const fn new(is_waived: bool) -> Self {
        Self { effects: 0, hazards: 0, is_waived }
    }

    pub(crate) fn watch<T>(&mut self, poll: impl FnOnce() -> T) -> T {
        let (effects, hazards) = (EFFECTS.get(), HAZARDS.get());
        let polled = poll();
        if self.is_waived {
            HAZARDS.set(hazards);
        }
        self.effects += EFFECTS.get() - effects;
        self.hazards += HAZARDS.get() - hazards;
        polled
    }

    pub(crate) const fn inside(self) -> Inside {
        Inside { has_effect: self.effects > 0, forbids_repeat: self.hazards > 0, has_doubtful_key: false }
    }

    /// The next attempt repeats nothing of those before it.
    pub(crate) const fn begin_new_work(&mut self) {
        self.hazards = 0;
    }
}

/// What one call has put in the counts. A call that is dropped half way leaves it there.
#[derive(Default)]
pub(crate) struct Counted(Inside);

impl Counted {
    pub(crate) fn set(&mut self, now: Inside) {
        let change = |now: bool, before: bool| i64::from(now) - i64::from(before);
        EFFECTS.set(EFFECTS.get() + change(now.has_effect, self.0.has_effect));
        HAZARDS.set(HAZARDS.get() + change(now.forbids_repeat, self.0.forbids_repeat));
        self.0 = now;
    }
}
