//! An inner call that must not be repeated keeps the attempt around it from being repeated.
//!
//! An inner call is polled inside its outer attempt's poll, on the same thread. So each such call adds itself to the
//! thread's count, and an attempt takes for its own whatever the count gains while it is polled.

use std::cell::Cell;

thread_local! {
    static COUNT: Cell<i32> = const { Cell::new(0) };
}

/// The calls inside one call's attempts that are under way, or have left an effect in doubt.
#[derive(Clone, Copy)]
pub(crate) struct Doubts {
    count: i32,
    /// The caller gave `idempotent(true)`, and so answers for all that is inside.
    is_waived: bool,
}

impl Doubts {
    pub(crate) const fn new(is_waived: bool) -> Self {
        Self { count: 0, is_waived }
    }

    pub(crate) fn watch<T>(&mut self, poll: impl FnOnce() -> T) -> T {
        let before = COUNT.get();
        let polled = poll();
        if self.is_waived {
            COUNT.set(before);
        }
        self.count += COUNT.get().wrapping_sub(before);
        polled
    }

    pub(crate) const fn any(self) -> bool {
        self.count > 0
    }
}

/// Whether a call is in the count. One that is dropped in doubt stays there.
#[derive(Default)]
pub(crate) struct Counted(bool);

impl Counted {
    pub(crate) fn set(&mut self, forbids_repeat: bool) {
        COUNT.set(COUNT.get().wrapping_add(i32::from(forbids_repeat) - i32::from(self.0)));
        self.0 = forbids_repeat;
    }
}
