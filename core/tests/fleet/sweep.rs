//! Running a check on the real script for each seed.

use crate::seeds::seeds;
use crate::store::Store;

/// Runs a check for each seed, and fails with all that it found.
pub fn sweep(mut check: impl FnMut(u64, &mut Store) -> Result<(), String>) {
    let mut store = Store::start();
    let failures: Vec<String> = seeds()
        .filter_map(|seed| {
            store.empty();
            check(seed, &mut store).err().map(|fault| format!("RITENTA_SEEDS={seed}..{}: {fault}", seed + 1))
        })
        .collect();
    assert!(failures.is_empty(), "{} seeds fail:\n{}", failures.len(), failures.join("\n"));
}
