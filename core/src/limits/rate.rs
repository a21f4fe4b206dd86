//! Learning the rate that a server allows.
//!
//! Time falls into cycles. In each, calls pass, then the server blocks them, then one passes again. Had the
//! calls that passed been spread over the blocked time too, none would have been refused. So each cycle ends
//! with a cut: the interval grows by the blocked time divided by those calls, and always by a fixed factor.
//! That fits a token bucket, strict spacing and fixed windows alike, with or without a server wait.
//!
//! Between cuts each success raises the rate by a small step. The steps grow for as long as none is refused,
//! so the rate stays near a limit that holds, and soon leaves one that was lifted. They are held to what
//! the server can answer in time: until a refusal comes back, every call above the limit is lost.

use super::tuning::{BLIND_GAIN, CUT, DISPROOF, FIRST_GAP, LARGEST_STEP, PATIENCE, ROUNDED_PATIENCE, SLIGHT};
use crate::time::{MINUTE, Micros, SECOND, scale};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rate {
    /// Zero while nothing is learned.
    interval: Micros,
    /// When the cycle's first call was sent.
    began: Micros,
    /// Calls of the cycle that are not known to be throttled. A refusal comes back sooner than a slow success.
    passed: u32,
    successes: u32,
    /// After how many successes the rate has recovered from the last cut.
    patience: u64,
    /// The least step of this cycle, in millionths. It is large after a deep cut that rests on few calls.
    search: u64,
    /// How long the last block took to be heard of.
    lag: Micros,
    block: Option<Block>,
}

/// The end of a cycle, while the server refuses.
#[derive(Clone, Copy, Debug, Default)]
struct Block {
    /// When the first refused call was sent, and when that was heard.
    sent: Micros,
    heard: Micros,
    /// How long the server is known to refuse.
    until: Micros,
    /// How much of that may only be the server rounding its wait up to a second.
    rounding: Micros,
    has_wait: bool,
    refusals: u32,
    /// The successes of calls that were on their way behind the first refused one.
    served: u32,
    /// The refusals of calls that were already on their way.
    overshoot: u32,
    /// Calls sent since the first refusal was heard that are not known to be throttled.
    probes: u32,
    /// The interval between those calls.
    gap: Micros,
}

stored!(Rate { interval, passed, successes, patience, search, lag, block; times began });
stored!(Block { rounding, has_wait, refusals, served, overshoot, probes, gap; times sent, heard, until });

impl Rate {
    fn at(interval: Micros, began: Micros) -> Self {
        Self { interval, began, patience: 2 * PATIENCE, ..Self::default() }
    }

    /// A new cycle at this interval.
    pub(super) fn resumed(&self, interval: Micros, began: Micros) -> Self {
        Self { lag: self.lag, ..Self::at(interval, began) }
    }

    /// The interval outside a block.
    pub(super) const fn settled(&self) -> Micros {
        self.interval
    }

    pub(super) const fn lag(&self) -> Micros {
        self.lag
    }

    /// Whether the rate has recovered from the last cut.
    pub(super) fn has_recovered(&self) -> bool {
        u64::from(self.successes) >= self.patience
    }

    pub(super) fn interval(&self) -> Option<Micros> {
        Some(self.block.map_or(self.interval, |block| block.gap)).filter(|interval| *interval > 0)
    }

    /// Whether the interval is a first guess, which may shrink many times over within a few calls.
    pub(super) const fn is_searching(&self) -> bool {
        self.search > 0 && self.block.is_none()
    }

    pub(super) fn sent(&mut self, time: Micros) {
        if let Some(block) = &mut self.block {
            block.probes = block.probes.saturating_add(1);
            return;
        }
        // An idle pacer remembers about the last minute of traffic, for its first estimate.
        let age = time.saturating_sub(self.began);
        if self.interval == 0 && (self.passed == 0 || age > 2 * MINUTE) {
            self.began = time;
            self.passed = 0;
        } else if self.interval == 0 && age > MINUTE {
            self.began = time - age / 2;
            self.passed /= 2;
        }
        self.passed = self.passed.saturating_add(1);
    }

    pub(super) fn throttled(&mut self, sent: Micros, time: Micros, asked: Micros) {
        if sent < self.began && self.interval > 0 {
            return;
        }
        let mut block = self.block.unwrap_or(Block { sent, heard: time, ..Block::default() });
        if sent > block.heard {
            block.probes = block.probes.saturating_sub(1);
        } else {
            self.passed = self.passed.saturating_sub(1);
            block.overshoot = block.overshoot.saturating_add(1);
        }
        block.refusals = block.refusals.saturating_add(1);
        block.has_wait |= asked > 0;
        block.until = block.until.max(time.saturating_add(asked));
        if asked > 0 && asked.is_multiple_of(SECOND) {
            block.rounding = SECOND;
        }
        block.gap = self.estimate(&block, block.until);
        if asked == 0 {
            // If the server names no wait, the calls that probe it are sent less often the longer it refuses them.
            let thinned = time.saturating_sub(block.heard) / (u64::from(block.probes) + 2);
            block.gap = block.gap.max(thinned);
        }
        self.block = Some(block);
    }

    /// Counts a success against the first block, and drops the block once the server has served many calls that
    /// were on their way behind the refused one.
    pub(super) fn disproves_block(&mut self, sent: Micros) -> bool {
        let block = self.block.as_mut().filter(|block| block.sent < sent && sent <= block.heard);
        let Some(block) = block.filter(|_| self.interval == 0) else { return false };
        block.served += 1;
        let disproved = block.served >= DISPROOF.saturating_mul(block.refusals);
        self.block = self.block.filter(|_| !disproved);
        disproved
    }

    /// `waited` says that the pacer held the call back. Only then does its success show that more could pass.
    /// The result says whether the success ended a block, and so brought a cut.
    pub(super) fn succeeded(&mut self, sent: Micros, waited: bool, longest: Micros) -> bool {
        let ended = self.block.filter(|block| sent > block.heard);
        if let Some(block) = ended {
            *self = self.cut(&block, sent, longest);
        } else if self.block.is_none() && waited && sent >= self.began {
            self.successes = self.successes.saturating_add(1);
            self.interval = self.interval.saturating_sub(scale(self.interval, self.step()));
        }
        ended.is_some()
    }

    /// The cycle that starts with a call that got through the block.
    fn cut(&self, block: &Block, began: Micros, longest: Micros) -> Self {
        // Time in which no call was tried says nothing about the server.
        let interval = self.estimate(block, began.min(block.until.saturating_add(block.gap))).min(longest);
        let evidence = u64::from(self.passed).saturating_pow(2).max(1);
        let search = if interval / 2 > self.interval { LARGEST_STEP / evidence } else { 0 };
        // The burst that met an idle pacer is no guide to what the next block will cost.
        let refusals = if self.interval == 0 { 0 } else { u64::from(block.refusals) };
        let rounded = ROUNDED_PATIENCE.checked_div(interval).filter(|_| block.rounding > 0).unwrap_or(0);
        let patience = (PATIENCE * refusals).max(rounded).clamp(2 * PATIENCE, 20 * PATIENCE);
        let lag = block.heard.saturating_sub(block.sent);
        Self { interval, began, passed: block.probes, successes: 0, patience, search, lag, block: None }
    }

    /// The interval to go on with, if the block ends at this time.
    fn estimate(&self, block: &Block, end: Micros) -> Micros {
        let calls = u64::from(self.passed) + 1;
        let average = end.saturating_sub(self.began) / calls;
        if self.interval == 0 {
            // A burst that passed shows the server's allowance, and few servers count over less than a second.
            return average.max(FIRST_GAP.min(SECOND / calls)).max(1);
        }
        let blocked = end.saturating_sub(block.sent).saturating_sub(block.rounding);
        // A few refusals that name no wait may be noise, so they count as if a fair number of calls had passed.
        let is_slight = block.refusals <= SLIGHT && !block.has_wait;
        let calls = if is_slight { calls.max(3 * u64::from(SLIGHT)) } else { calls };
        let cut = scale(self.interval, CUT);
        let overshot = cut.saturating_mul(block.overshoot.into()).min(average.saturating_sub(self.interval));
        // Where each refusal costs a second, the step that passed the limit is taken back at once.
        let undone = if block.rounding > 0 { scale(self.interval, self.step()) } else { 0 };
        self.interval.saturating_add(cut.max(overshot).max(undone).max(blocked / calls))
    }

    /// Steps that grow with the cube of their count, and add up to one cut after `patience` of them.
    fn step(&self) -> u64 {
        let per_success = |millionths: u64| millionths.checked_div(self.patience).unwrap_or(0);
        let progress = per_success(u64::from(self.successes) * 1_000_000).min(100_000_000);
        let step = (0..3).fold(per_success(4 * CUT), |step, _| scale(step, progress));
        let spread_over_lag = |gain: u64| {
            gain.saturating_mul(self.interval).checked_div(self.lag.max(self.interval)).unwrap_or(gain)
        };
        step.min(spread_over_lag(BLIND_GAIN)).max(self.search.min(spread_over_lag(LARGEST_STEP)))
    }
}
