//! The attempts and waits of a policy, or of one of its classes.

use super::jitter::{Dice, Jitter};
use super::options::PolicyOption;
use crate::digest::Digest;
use crate::time::{FOREVER, MILLISECOND, MINUTE, Micros, scale};

pub(crate) const MAX_DELAYS: usize = 16;
pub(crate) const UNLIMITED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backoff {
    Exponential,
    Linear,
    Constant,
}

impl Backoff {
    pub(crate) const NAMES: [(&'static str, Self); 3] =
        [("exponential", Self::Exponential), ("linear", Self::Linear), ("constant", Self::Constant)];
}

/// How far a run has come along one schedule. Each wait follows from the one before, in constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))] // Nine of these must fit in a run.
pub(crate) struct Track {
    pub(crate) failures: u32,
    /// The last wait: before jitter, or as drawn where jitter is decorrelated.
    pub(crate) last: Micros,
}

impl Track {
    pub(crate) const NEW: Self = Self { failures: 0, last: 0 };
}

/// A field whose option was not given holds nothing of use until [`Schedule::resolve`] fills it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    /// One bit for each option that the user gave.
    pub(crate) given: u32,
    pub(crate) max_attempts: u32,
    pub(crate) backoff: Backoff,
    pub(crate) initial_delay: Micros,
    /// In millionths.
    pub(crate) multiplier: u64,
    pub(crate) max_delay: Micros,
    pub(crate) delays: [Micros; MAX_DELAYS],
    pub(crate) delay_count: u8,
    pub(crate) jitter: Jitter,
}

impl Schedule {
    pub(crate) const EMPTY: Self = Self {
        given: 0,
        max_attempts: 0,
        backoff: Backoff::Exponential,
        initial_delay: 0,
        multiplier: 0,
        max_delay: 0,
        delays: [0; MAX_DELAYS],
        delay_count: 0,
        jitter: Jitter::None,
    };

    /// The options that `delays` takes the place of.
    pub(crate) const FORMULA: [PolicyOption; 3] =
        [PolicyOption::Backoff, PolicyOption::InitialDelay, PolicyOption::Multiplier];

    pub(crate) const fn has(&self, option: PolicyOption) -> bool {
        self.given & (1 << option as u32) != 0
    }

    pub(crate) fn delays(&self) -> &[Micros] {
        self.delays.get(..usize::from(self.delay_count)).unwrap_or(&[])
    }

    /// Fills in what was not given: from what `parent` was given, else with the defaults. A class with no limit
    /// of its own is bounded by the policy's alone.
    pub(crate) fn resolve(&mut self, parent: Option<&Self>) {
        use PolicyOption as Name;
        let own = *self;
        let source = |option| [Some(&own), parent].into_iter().flatten().find(|each| each.has(option));

        let wants_formula = Self::FORMULA.iter().any(|option| own.has(*option))
            || (own.has(Name::Jitter) && own.jitter == Jitter::Decorrelated);
        let list = source(Name::Delays).filter(|_| !wants_formula).unwrap_or(&Self::EMPTY);
        self.delays = list.delays;
        self.delay_count = list.delay_count;
        let listed = self.delay_count > 0;

        self.backoff = source(Name::Backoff).map_or(Backoff::Exponential, |each| each.backoff);
        self.initial_delay = source(Name::InitialDelay).map_or(500 * MILLISECOND, |each| each.initial_delay);
        self.multiplier = source(Name::Multiplier).map_or(2_000_000, |each| each.multiplier);
        let cap = if listed { FOREVER } else { self.initial_delay.saturating_mul(16).clamp(MINUTE, FOREVER) };
        self.max_delay = source(Name::MaxDelay).map_or(cap, |each| each.max_delay);
        self.jitter = match source(Name::Jitter).map(|each| each.jitter) {
            None | Some(Jitter::Decorrelated) if listed => Jitter::None,
            jitter => jitter.unwrap_or(Jitter::Equal),
        };
        self.max_attempts = match parent {
            _ if own.has(Name::MaxAttempts) => own.max_attempts,
            _ if own.has(Name::Delays) => u32::from(own.delay_count) + 1,
            Some(_) => UNLIMITED,
            None => 5,
        };
    }

    #[inline]
    pub(crate) const fn is_spent(&self, attempts: u32) -> bool {
        self.max_attempts != UNLIMITED && attempts >= self.max_attempts
    }

    /// Counts a failure and draws its wait.
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    pub(crate) fn advance(&self, track: &mut Track, dice: &mut Dice) -> Micros {
        let (low, high) = self.next_window(track);
        let wait = dice.between(low, high);
        if self.jitter == Jitter::Decorrelated {
            track.last = wait;
        }
        wait
    }

    /// Counts a failure and gives the least and the most that its wait can be. Under decorrelated jitter the
    /// track goes on as if the most were drawn.
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    pub(crate) fn next_window(&self, track: &mut Track) -> (Micros, Micros) {
        let before = track.failures;
        track.failures = before.saturating_add(1);
        let first = self.initial_delay.min(self.max_delay);
        if self.jitter == Jitter::Decorrelated {
            track.last = first.max(track.last).saturating_mul(3).min(self.max_delay);
            return (first, track.last);
        }
        let delay = match (self.delays(), self.backoff) {
            (list @ [.., last], _) => *list.get(before as usize).unwrap_or(last),
            (_, Backoff::Exponential) if before > 0 => scale(track.last, self.multiplier),
            (_, Backoff::Linear) => track.last.saturating_add(first),
            _ => first,
        };
        track.last = delay.min(self.max_delay);
        self.jitter.window(track.last, self.max_delay)
    }

    pub(crate) fn digest(&self, digest: Digest) -> Digest {
        let formula = [self.backoff as u64, self.initial_delay, self.multiplier, self.max_delay];
        let counts = [u64::from(self.max_attempts), u64::from(self.delay_count)];
        digest.numbers(&formula).numbers(&counts).numbers(&self.jitter.numbers()).numbers(self.delays())
    }
}
