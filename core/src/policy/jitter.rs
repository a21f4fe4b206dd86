//! Spreading waits: the window that a wait is drawn from, and the draw.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::text::{after, decimal, is};
use crate::time::{LONGEST, Micros, SECOND, parse_duration, scale};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Jitter {
    None,
    Full,
    Equal,
    Decorrelated,
    /// Millionths of the wait, below and above it.
    Share(u64, u64),
    /// A duration below and above the wait.
    Span(Micros, Micros),
}

impl Jitter {
    pub(crate) const NAMES: [(&'static str, Self); 4] = [
        ("none", Self::None),
        ("full", Self::Full),
        ("equal", Self::Equal),
        ("decorrelated", Self::Decorrelated),
    ];

    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        const SIGNS: [(&str, u64, u64); 5] =
            [("±", 1, 1), ("+-", 1, 1), ("+/-", 1, 1), ("+", 0, 1), ("-", 1, 0)];
        if let Some((_, jitter)) = Self::NAMES.iter().find(|(name, _)| is(text, name)) {
            return Some(*jitter);
        }
        let (size, below, above) =
            SIGNS.iter().find_map(|(sign, below, above)| Some((after(text, sign)?, below, above)))?;
        if let [percent @ .., b'%'] = size {
            let share = decimal(percent.trim_ascii(), 10_000).filter(|share| *share <= 1_000_000)?;
            Some(Self::Share(share * below, share * above))
        } else {
            let span = parse_duration(size).filter(|span| *span <= LONGEST)?;
            Some(Self::Span(span * below, span * above))
        }
    }

    /// The least and the most that a wait of `delay`, itself at most `cap`, can become. A window that would
    /// pass the cap slides down to end there: clamping would put many clients on the cap together.
    #[inline]
    pub(crate) fn window(self, delay: Micros, cap: Micros) -> (Micros, Micros) {
        let (below, above) = match self {
            Self::Full => (delay, 0),
            Self::Equal => (delay / 2, 0),
            Self::Share(below, above) => (scale(delay, below), scale(delay, above)),
            Self::Span(below, above) if delay > 0 => (below, above),
            Self::Span(..) | Self::None | Self::Decorrelated => (0, 0),
        };
        let high = delay.saturating_add(above);
        (delay.saturating_sub(below).saturating_sub(high.saturating_sub(cap)), high.min(cap))
    }

    pub(crate) const fn numbers(self) -> [u64; 3] {
        match self {
            Self::None => [0, 0, 0],
            Self::Full => [1, 0, 0],
            Self::Equal => [2, 0, 0],
            Self::Decorrelated => [3, 0, 0],
            Self::Share(below, above) => [4, below, above],
            Self::Span(below, above) => [5, below, above],
        }
    }
}

/// The most that is added to a server's wait, so that the clients it told do not return together.
#[inline]
pub(crate) fn longest_spread(asked: Micros) -> Micros {
    (asked / 10).min(5 * SECOND)
}

/// The draws that follow one failed attempt. Saved runs and `tests/vectors` pin every detail here.
pub(crate) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    #[inline]
    pub(crate) fn new(seed: u64, attempt: u32) -> Self {
        // A large odd stride keeps the attempts of neighbouring seeds apart.
        Self(Xoshiro256PlusPlus::seed_from_u64(seed ^ u64::from(attempt).wrapping_mul(0xd134_2543_de82_ef95)))
    }

    /// Inclusive at both ends. `rand`'s own range sampling may change between its releases; this cannot.
    #[inline]
    pub(crate) fn between(&mut self, low: Micros, high: Micros) -> Micros {
        let width = u128::from(high.saturating_sub(low)) + 1;
        low.saturating_add(((u128::from(self.0.next_u64()) * width) >> 64) as u64)
    }
}
