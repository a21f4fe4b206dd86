//! `RITENTA_SEEDS=0..10000` runs other seeds than the first 300, and `RITENTA_SEEDS=77..78` replays one.

use std::ops::Range;

pub fn seeds() -> Range<u64> {
    let seeds = std::env::var("RITENTA_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("RITENTA_SEEDS is a range such as 0..10000");
    first.parse().unwrap()..end.parse().unwrap()
}
