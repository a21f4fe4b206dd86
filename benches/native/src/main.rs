//! The benchmarks of Rust and C. The contenders take turns, and each figure is the median of its rounds.

mod calls;
mod decisions;

use std::hint::black_box;
use std::time::Instant;

const ROUNDS: usize = 51;

/// A name, and a function that does the job a given number of times.
type Contender<'a> = (&'a str, &'a dyn Fn(u64) -> u64);

/// Prints a table of the time for each of the `parts` of one job.
fn race(title: &str, jobs: u64, parts: u64, contenders: &[Contender<'_>]) {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for ((_, work), times) in contenders.iter().zip(&mut times) {
            let start = Instant::now();
            black_box(work(black_box(jobs)));
            times.push(start.elapsed());
        }
    }
    println!("\n| {title} | ns |\n|---|---:|");
    for ((name, _), times) in contenders.iter().zip(&mut times) {
        times.sort();
        println!("| {name} | {:.1} |", times[ROUNDS / 2].as_nanos() as f64 / (jobs * parts) as f64);
    }
}

fn main() {
    decisions::print();
    calls::print();
}
