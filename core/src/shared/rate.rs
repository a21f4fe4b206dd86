//! Learning the rate that a server allows: additive increase, multiplicative decrease.

use crate::time::{Micros, SECOND};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rate {
    interval: Micros,
    round: u32,
}

impl Rate {
    pub(super) fn interval(&self) -> Option<Micros> {
        Some(self.interval).filter(|interval| *interval > 0)
    }

    pub(super) fn forget(&mut self) {
        self.interval = 0;
    }

    pub(super) fn sent(&mut self, _time: Micros) -> u32 {
        self.round
    }

    pub(super) fn throttled(&mut self, round: u32, _time: Micros, _asked: Micros, longest: Micros) {
        if round == self.round {
            self.round = round.wrapping_add(1);
            self.interval =
                self.interval().map_or(SECOND / 10, |interval| interval.saturating_mul(4) / 3).min(longest);
        }
    }

    pub(super) fn succeeded(&mut self, round: u32) {
        if round == self.round {
            self.interval -= self.interval / 100;
        }
    }
}
