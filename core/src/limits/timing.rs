//! How long attempts take and how long callers stay, so that an overloaded pacer spends its turns on calls that can
//! still succeed. A queue that is served strictly in order would start each call just before its time runs out.

use crate::call::Admit;
use crate::time::{Micros, SECOND};

/// A moving mean and deviation, weighted as TCP weights its round trips.
#[derive(Clone, Copy, Debug, Default)]
struct Estimate {
    mean: Micros,
    deviation: Micros,
}

stored!(Estimate { mean, deviation });

impl Estimate {
    fn add(&mut self, sample: Micros) {
        if self.mean > 0 {
            self.deviation = self.deviation - self.deviation / 4 + self.mean.abs_diff(sample) / 4;
        }
        self.mean = if self.mean > 0 { self.mean - self.mean / 8 + sample / 8 } else { sample };
    }

    /// The distance from the mean within which nearly every sample falls.
    fn spread(self) -> Micros {
        self.deviation.saturating_mul(2).saturating_add(self.mean / 8)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timing {
    attempt: Estimate,
    /// The age at which callers leave, of those that do.
    stay: Estimate,
    /// Until when that is worth acting on.
    leaving_until: Micros,
}

stored!(Timing { attempt, stay; times leaving_until });

impl Timing {
    /// Zero until an attempt has succeeded.
    pub(super) const fn usual(&self) -> Micros {
        self.attempt.mean
    }

    /// The time in which nearly every attempt ends.
    fn needed(&self) -> Micros {
        self.attempt.mean.saturating_add(self.attempt.spread())
    }

    /// The time that a call must have left after a wait. Until an attempt has shown how long they take, that is a
    /// tenth of the time that its caller allowed, and at most 10 s.
    pub(super) fn margin(&self, admit: &Admit) -> Micros {
        match self.needed() {
            _ if admit.is_take => 0,
            0 => (admit.age.saturating_add(admit.longest_wait) / 10).min(10 * SECOND),
            needed => needed,
        }
    }

    pub(super) fn succeeded(&mut self, took: Micros) {
        self.attempt.add(took);
    }

    /// An attempt that was cut short shows only that attempts can take longer than it did.
    pub(super) fn cut_short(&mut self, took: Micros) {
        if took > self.attempt.mean {
            self.attempt.add(took.saturating_add(took / 2));
        }
    }

    /// A caller left after waiting for its turn. That matters only once one has wasted a turn.
    pub(super) fn caller_left(&mut self, age: Micros, wasted_turn: bool, time: Micros) {
        if time >= self.leaving_until && !wasted_turn {
            return;
        }
        if time >= self.leaving_until {
            self.stay = Estimate::default();
        }
        self.stay.add(age);
        self.leaving_until = time.saturating_add(self.stay.mean.saturating_mul(2));
    }

    /// The ages between which callers leave, while that is worth acting on.
    fn leaving_ages(&self, time: Micros) -> Option<(Micros, Micros)> {
        let soonest = self.stay.mean.saturating_sub(self.stay.deviation.saturating_mul(2));
        (time < self.leaving_until).then_some((soonest, self.stay.mean.saturating_add(self.stay.spread())))
    }

    /// How much longer a caller of this age can wait, and still be likely to stay for its attempt.
    pub(super) fn stays_for(&self, age: Micros, time: Micros) -> Micros {
        let ages = self.leaving_ages(time).filter(|(_, latest)| age < *latest);
        ages.map_or(Micros::MAX, |(soonest, _)| soonest.saturating_sub(age.saturating_add(self.needed())))
    }

    /// If a caller of this age is likely to leave before it has made this wait and its attempt, the time until it has
    /// outstayed the others.
    pub(super) fn about_to_leave(&self, age: Micros, wait: Micros, time: Micros) -> Option<Micros> {
        let (_, latest) = self.leaving_ages(time)?;
        (wait >= self.stays_for(age, time)).then(|| latest.saturating_sub(age))
    }
}
