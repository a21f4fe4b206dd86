//! The copies of a shared object, one for each key. A copy is forgotten once a new one would serve as well.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use super::lock;

/// No sweep is worth making for fewer copies than this.
const FEWEST_TO_SWEEP: usize = 64;

pub(super) trait Copyable: Clone {
    /// The same settings, with no state.
    fn copy(&self, key: &str) -> Self;

    /// Whether this is its only handle, and it has nothing to remember.
    fn is_unused(&self) -> bool;
}

#[derive(Clone)]
pub(super) struct Copies<T>(Arc<OnceLock<Mutex<Table<T>>>>);

struct Table<T> {
    by_key: HashMap<Box<str>, T>,
    /// A sweep comes after as many uses as the last one left copies, so each use pays a constant share of it.
    uses_until_sweep: usize,
}

impl<T: Copyable> Copies<T> {
    pub(super) fn of(&self, original: &T, key: &str) -> T {
        let new_table = || Mutex::new(Table { by_key: HashMap::new(), uses_until_sweep: FEWEST_TO_SWEEP });
        let table = &mut *lock(self.0.get_or_init(new_table));
        table.uses_until_sweep -= 1;
        if table.uses_until_sweep == 0 {
            table.by_key.retain(|_, copy| !copy.is_unused());
            table.uses_until_sweep = table.by_key.len().max(FEWEST_TO_SWEEP);
            table.by_key.shrink_to(2 * table.uses_until_sweep);
        }
        if let Some(copy) = table.by_key.get(key) {
            return copy.clone();
        }
        table.by_key.entry(key.into()).or_insert(original.copy(key)).clone()
    }

    pub(super) fn are_unused(&self) -> bool {
        self.0.get().is_none_or(|table| lock(table).by_key.values().all(T::is_unused))
    }
}

impl<T> Default for Copies<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

/// A key may be a secret.
impl<T> fmt::Debug for Copies<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Copies").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Breaker;

    #[test]
    fn idle_copies_are_forgotten() {
        let (original, copies) = (Breaker::default(), Copies::default());
        for key in 0..10_000 {
            drop(copies.of(&original, &key.to_string()));
        }
        assert!(lock(copies.0.get().unwrap()).by_key.len() <= FEWEST_TO_SWEEP);
    }
}
