//! Telling the refusals that slowing down cures from those that it does not, which are called noise here.
//!
//! A cut is a lowering of the rate. After several in a row, the pacer holds a trial: it sends a round of calls
//! a fifth below the rate that the server has been accepting. No rate limit refuses those, so the share that is still
//! refused is noise. From then on that share, and a margin, is tolerated, and only the refusals beyond it reach
//! `rate.rs`. If nothing but noise caused the cuts before the trial, they are undone.

use super::rate::Rate;
use super::stored::{Stored, Visit};
use super::tuning::{CALL, CUTS, FULL_CREDIT, MARGIN, ROUND};
use crate::time::Micros;

/// Calls, and how many of them were refused.
#[derive(Clone, Copy, Debug, Default)]
struct Count {
    calls: u32,
    refused: u32,
}

impl Count {
    fn share(self) -> u32 {
        self.refused.saturating_mul(CALL).checked_div(self.calls).unwrap_or(0)
    }

    const fn passed(self) -> u32 {
        self.calls.saturating_sub(self.refused)
    }
}

/// A series of slowdowns, each of which came before the rate had recovered from the last.
#[derive(Clone, Copy, Debug, Default)]
struct Descent {
    /// The interval before the first, which is zero if calls were not spaced.
    from: Micros,
    /// When the first was made, and how many calls have passed since.
    began: Micros,
    passed: u32,
    cuts: u32,
    count: Count,
}

#[derive(Clone, Copy, Debug, Default)]
struct Trial {
    interval: Micros,
    /// When it began, and when its latest call was sent.
    began: Micros,
    ended: Micros,
    count: Count,
    /// Rare noise takes many calls to show, so with no refusal a trial goes on for this many.
    most: u32,
    /// The refusals that named a wait.
    waits: u32,
    is_second: bool,
}

impl Trial {
    /// A trial a fifth below one call in `accepted`, after a descent of this many calls.
    fn below(accepted: Micros, calls: u32, began: Micros, longest: Micros) -> Self {
        let interval = (accepted.saturating_mul(5) / 4).min(longest);
        Self { interval, began, most: calls.clamp(ROUND, 4 * ROUND), ..Self::default() }
    }
}

/// What is known of the waits that the server's refusals name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Waits {
    #[default]
    Unseen,
    /// They come from its limit, so a refusal that names none is probably noise.
    Limit,
    /// Noise names them too.
    Noise,
}

/// A [`Rate`] that hears only of the refusals that noise does not explain.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Learner {
    rate: Rate,
    /// What the trials found.
    noise: Count,
    waits: Waits,
    /// Each call earns the tolerated share, and each tolerated refusal costs a whole call.
    credit: u32,
    /// The first attempts that were refused since the last success.
    new_refused: u32,
    /// The trials in a row that found no more noise, up to two.
    fruitless: u32,
    descent: Descent,
    trial: Option<Trial>,
}

stored!(Count { calls, refused });
stored!(Descent { from, passed, cuts, count; times began });
stored!(Trial { interval, count, most, waits, is_second; times began, ended });
stored!(Learner { rate, noise, waits, credit, new_refused, fruitless, descent, trial });

impl Stored for Waits {
    fn walk(&mut self, name: &'static str, visit: Visit<'_>) {
        let number = visit(name, *self as u64, false) as usize;
        *self = [Self::Unseen, Self::Limit, Self::Noise].get(number).copied().unwrap_or_default();
    }
}

impl Learner {
    /// Whether a success would teach it nothing.
    pub(super) fn is_calm(&self) -> bool {
        self.interval().is_none() && self.new_refused == 0
    }

    pub(super) fn interval(&self) -> Option<Micros> {
        self.trial.map(|trial| trial.interval).or(self.rate.interval())
    }

    /// Whether the interval may shrink many times over within a few calls.
    pub(super) const fn is_searching(&self) -> bool {
        self.trial.is_some() || self.rate.is_searching()
    }

    /// For when some starts will never be counted, so that those before them would give too low a rate.
    #[cfg(feature = "json")]
    pub(super) fn forget_traffic(&mut self) {
        if self.interval().is_none() {
            self.rate = self.rate.resumed(0, 0);
        }
    }

    fn tolerance(&self) -> u32 {
        match self.noise.share() {
            0 if self.waits == Waits::Limit => 2 * MARGIN,
            0 if self.rate.interval().is_some() => 0,
            share => share + share / 4 + MARGIN,
        }
    }

    pub(super) fn sent(&mut self, time: Micros, longest: Micros) {
        if let Some(trial) = &mut self.trial {
            if trial.count.calls < if trial.count.refused == 0 { trial.most } else { 2 * ROUND } {
                (trial.count.calls, trial.ended) = (trial.count.calls + 1, time);
                return;
            }
            // The last refusals may still be on their way.
            if time <= trial.ended.saturating_add(self.rate.lag()) {
                return;
            }
        }
        if let Some(trial) = self.trial.take() {
            self.conclude(&trial, time, longest);
            return self.sent(time, longest);
        }
        // Calls that are not spaced come in bursts, and so do the refusals that noise gives them.
        let is_bursty = self.noise.refused > 0 && self.rate.interval().is_none();
        self.credit =
            (self.credit + self.tolerance()).min(if is_bursty { 4 * FULL_CREDIT } else { FULL_CREDIT });
        self.descent.count.calls = self.descent.count.calls.saturating_add(1);
        self.rate.sent(time);
    }

    /// Whether a refusal is put down to noise. Its wait then binds only the call that got it.
    ///
    /// A call that is refused again while new calls pass unspaced is at fault itself, so its refusal costs no credit.
    pub(super) fn tolerates(&mut self, asked: Micros, repeated: bool) -> bool {
        self.new_refused = self.new_refused.saturating_add(u32::from(!repeated));
        self.descent.count.refused =
            self.descent.count.refused.saturating_add(u32::from(self.trial.is_none()));
        if self.trial.is_some() || self.tolerance() == 0 || (asked > 0 && self.waits != Waits::Noise) {
            return false;
        }
        if repeated && self.new_refused < 2 && self.rate.interval().is_none() {
            return true;
        }
        let left = self.credit.checked_sub(CALL);
        self.credit = left.unwrap_or(self.credit);
        left.is_some()
    }

    pub(super) fn throttled(&mut self, sent: Micros, time: Micros, asked: Micros) {
        if asked > 0 && self.waits == Waits::Unseen {
            self.waits = Waits::Limit;
        }
        let Some(trial) = &mut self.trial else {
            return self.rate.throttled(sent, time, asked);
        };
        if (trial.began..=trial.ended).contains(&sent) {
            trial.count.refused += 1;
            trial.waits += u32::from(asked > 0);
        }
    }

    /// Whether this success shows that the refusals which met an idle pacer were noise, waits and all.
    pub(super) fn acquits(&mut self, sent: Micros) -> bool {
        let acquitted = self.rate.disproves_block(sent);
        if acquitted {
            self.descent = Descent::default();
        }
        acquitted
    }

    pub(super) fn succeeded(&mut self, sent: Micros, waited: bool, time: Micros, longest: Micros) {
        self.new_refused = 0;
        // Credit that is running out may be a limit, so the rate does not rise meanwhile.
        let may_rise = waited && (self.tolerance() == 0 || self.credit >= FULL_CREDIT / 2);
        self.descent.passed = self.descent.passed.saturating_add(1);
        let (before, had_recovered) = (self.rate.settled(), self.rate.has_recovered());
        if self.trial.is_some() || !self.rate.succeeded(sent, may_rise, longest) {
            return;
        }
        let descent = &mut self.descent;
        if before > 0 && (had_recovered || before <= descent.from) {
            *descent = Descent { from: before, ..Descent::default() };
        }
        if descent.cuts == 0 {
            (descent.began, descent.passed) = (sent, 0);
        }
        descent.cuts += 1;
        if descent.cuts > CUTS << if self.noise.refused > 0 { self.fruitless } else { 0 } {
            let passed = descent.passed;
            let accepted = sent.saturating_sub(descent.began) / u64::from(passed.max(1));
            self.trial = Some(Trial::below(accepted.max(self.rate.settled()), passed, time, longest));
        }
    }

    fn conclude(&mut self, trial: &Trial, time: Micros, longest: Micros) {
        // A limit that has just fallen can look like heavy noise, but not at the rate that this trial got through.
        if !trial.is_second && trial.count.share() > 2 * MARGIN {
            let accepted = trial.interval.saturating_mul(trial.count.calls.into())
                / u64::from(trial.count.passed().max(1));
            self.trial = Some(Trial { is_second: true, ..Trial::below(accepted, 0, time, longest) });
            return;
        }
        let tolerated = self.tolerance();
        // Earlier trials count for less and less, since noise comes and goes.
        self.noise.calls = self.noise.calls / 2 + trial.count.calls;
        self.noise.refused = self.noise.refused / 2 + trial.count.refused;
        if trial.waits * 2 > trial.count.refused {
            self.waits = Waits::Noise;
        }
        self.fruitless = if self.tolerance() > tolerated { 0 } else { (self.fruitless + 1).min(2) };
        let is_futile = trial.count.refused > 0 && self.descent.count.share() < self.tolerance();
        let interval = match trial.count.refused {
            0 if trial.is_second => trial.interval * 4 / 5,
            _ if is_futile => self.descent.from,
            _ => self.rate.settled(),
        };
        if is_futile {
            self.descent = Descent { from: interval, ..Descent::default() };
        }
        self.rate = self.rate.resumed(interval, time);
        self.descent.cuts = 0;
        self.credit = FULL_CREDIT;
    }
}
