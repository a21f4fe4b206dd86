//! The constants of the pacer's learner, in `rate.rs` and `noise.rs`.

use crate::time::{MILLISECOND, Micros, SECOND};

/// The least cut, in millionths of the interval.
pub(super) const CUT: u64 = 70_000;
/// The rate recovers from a cut after this many successes for each call that the last block refused.
pub(super) const PATIENCE: u64 = 25;
/// A wait in whole seconds can waste most of a second, so the rate takes this long to recover after one.
pub(super) const ROUNDED_PATIENCE: Micros = 12 * SECOND;
/// The largest step, in millionths of the interval.
pub(super) const LARGEST_STEP: u64 = 300_000;
/// The most that the steps near a known limit add up to while a refusal is on its way back, in millionths.
pub(super) const BLIND_GAIN: u64 = 40_000;
/// This many successes for each refusal show that the server is not blocking calls.
pub(super) const DISPROOF: u32 = 10;
/// The most refusals of a block that counts as slight.
pub(super) const SLIGHT: u32 = 4;
/// The first interval, where a few calls in an instant are all that is known.
pub(super) const FIRST_GAP: Micros = 20 * MILLISECOND;

/// Shares and credit are counted in thousandths of a call.
pub(super) const CALL: u32 = 1_000;
/// What is tolerated beyond the measured noise. A pacer that is not yet spacing calls always tolerates this much.
pub(super) const MARGIN: u32 = CALL / 10;
/// Enough to tolerate six refusals in a row.
pub(super) const FULL_CREDIT: u32 = 6 * CALL;
/// How many cuts may come before a trial. Once noise is known, a trial that finds no more of it doubles this.
pub(super) const CUTS: u32 = 4;
/// The fewest calls of a trial. One that meets noise takes twice as many, to measure it.
pub(super) const ROUND: u32 = 32;
