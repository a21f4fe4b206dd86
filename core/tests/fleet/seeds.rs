//! `RITENTA_SEEDS=0..10000` runs other seeds than the first 300, and `RITENTA_SEEDS=77..78` replays one.

use crate::store::Store;

/// Runs a check for each seed, and fails with all that it found.
pub fn sweep(mut check: impl FnMut(u64, &mut Store) -> Result<(), String>) {
    let seeds = std::env::var("RITENTA_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("RITENTA_SEEDS is a range such as 0..10000");
    let mut store = Store::start();
    let failures: Vec<String> = (first.parse().unwrap()..end.parse().unwrap())
        .filter_map(|seed: u64| {
            store.empty();
            check(seed, &mut store).err().map(|fault| format!("RITENTA_SEEDS={seed}..{}: {fault}", seed + 1))
        })
        .collect();
    assert!(failures.is_empty(), "{} seeds fail:\n{}", failures.len(), failures.join("\n"));
}
