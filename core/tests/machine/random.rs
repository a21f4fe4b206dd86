//! Seeded sources of policies and failures for the property tests.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ritenta::{Failure, Kind, Policy};
use serde_json::{Value, json};

pub struct Random(Xoshiro256PlusPlus);

/// Runs the check once for each seed, and names the seed if it fails.
pub fn for_seeds(count: u64, check: impl Fn(&mut Random) + std::panic::RefUnwindSafe) {
    for seed in 0..count {
        let result = std::panic::catch_unwind(|| check(&mut Random(Xoshiro256PlusPlus::seed_from_u64(seed))));
        assert!(result.is_ok(), "failed with seed {seed}");
    }
}

impl Random {
    pub fn below(&mut self, end: u64) -> u64 {
        self.0.random_range(0..end)
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    /// Every size is as likely as every other.
    pub fn any(&mut self) -> u64 {
        let number = self.0.random::<u64>() >> self.below(64);
        self.pick(&[number, number, number, number, 0, u64::MAX])
    }

    pub fn duration(&mut self) -> String {
        format!("{}{}", 1 + self.below(90), self.pick(&["us", "ms", "ms", "s", "s", "s", "m"]))
    }

    /// A valid policy with at most a few dozen attempts.
    pub fn policy(&mut self) -> Policy {
        loop {
            let mut options = self.schedule();
            for limit in ["deadline", "attemptTimeout", "maxRetryAfter", "keyLifetime"] {
                if self.below(3) == 0 {
                    options[limit] = self.duration().into();
                }
            }
            for class in ["throttled", "deadlock"] {
                if self.below(4) == 0 {
                    options["classes"][class] = self.schedule();
                }
            }
            if let Ok(policy) = Policy::from_json(&options.to_string()) {
                return policy;
            }
        }
    }

    pub fn failure(&mut self) -> Failure<'static> {
        Failure::new(self.pick(&[Kind::Refused, Kind::Throttled, Kind::Unknown]))
            .with_class(self.pick(&[None, Some("deadlock")]))
    }

    fn schedule(&mut self) -> Value {
        let jitters =
            ["none", "full", "equal", "decorrelated", "+30%", "-25%", "±20%", "±100%", "±500ms", "+1s"];
        let most = self.pick(&[6, 6, 6, 90]);
        let options = [
            ("maxAttempts", json!(1 + self.below(most))),
            ("backoff", json!(self.pick(&["exponential", "linear", "constant"]))),
            ("initialDelay", json!(self.duration())),
            ("multiplier", json!(self.pick(&[1.0, 1.1, 1.5, 3.0, 1000.0]))),
            ("maxDelay", json!(self.duration())),
            ("delays", (0..=self.below(4)).map(|_| self.duration()).collect()),
            ("jitter", json!(self.pick(&jitters))),
        ];
        options.into_iter().filter(|_| self.below(2) == 0).collect()
    }
}
