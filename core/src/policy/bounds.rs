//! What a policy can and cannot do, worked out from its windows without sampling.

use super::Policy;
use super::builder::PolicyBuilder;
use super::jitter::{Jitter, longest_spread};
use super::options::PolicyOption;
use super::schedule::{Schedule, Track, UNLIMITED};
use crate::error::OptionError;
use crate::time::{FOREVER, LONGEST, MILLISECOND, Micros};

/// Waits that still grow after this many are bounded by the cap, which is safe but not tight.
const EXACT_WAITS: u64 = 10_000;
/// Every mix of classes is tried for up to this many waits. Past it the bounds are safe but not tight.
const EXACT_MIX: usize = 64;
/// Stands for "no limit" in counts and sums.
const ENDLESS: u64 = u64::MAX;

/// The extremes of a run in which every attempt fails. `None` means that the policy sets no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounds {
    /// The most calls.
    pub attempts: Option<u32>,
    /// The least that backoff waits in all before the run gives up, if attempts take no time.
    /// `None` if it never gives up.
    pub min_wait: Option<Micros>,
    /// The most that backoff waits in all.
    pub max_wait: Option<Micros>,
    /// The longest that the run can take, with the slowest attempts and the longest server waits it obeys.
    pub max_elapsed: Option<Micros>,
}

/// The least and the most that some waits add up to.
#[derive(Clone, Copy)]
struct Total {
    least: Micros,
    most: Micros,
}

impl Schedule {
    fn most_waits(&self) -> u64 {
        if self.max_attempts == UNLIMITED { ENDLESS } else { u64::from(self.max_attempts).saturating_sub(1) }
    }

    /// The first `count` waits. `server` is a wait that may take the place of any shorter one.
    fn total(&self, count: u64, server: Micros) -> Total {
        let (mut track, mut total) = (Track::NEW, Total { least: 0, most: 0 });
        for index in 0..count {
            let before = track.last;
            let (mut low, mut high) = self.next_window(&mut track);
            let steady = track.last == before && index >= u64::from(self.delay_count);
            if !steady && index == EXACT_WAITS {
                (low, high) = (low.min(self.jitter.window(self.max_delay, self.max_delay).0), self.max_delay);
            }
            let last = steady || index == EXACT_WAITS;
            let times = if last && count != ENDLESS {
                count - index
            } else if last {
                ENDLESS
            } else {
                1
            };
            total.least = total.least.saturating_add(low.saturating_mul(times));
            total.most = total.most.saturating_add(high.max(server).saturating_mul(times));
            if last {
                break;
            }
        }
        total
    }

    /// The shortest and the longest of the first `count` waits.
    fn extremes(&self, count: u64) -> Total {
        let (mut track, mut extremes) = (Track::NEW, Total { least: ENDLESS, most: 0 });
        let mut note = |(low, high): (Micros, Micros)| {
            extremes = Total { least: extremes.least.min(low), most: extremes.most.max(high) };
        };
        for _ in 0..count.min(EXACT_WAITS) {
            note(self.next_window(&mut track));
        }
        let before = track.last;
        self.next_window(&mut track);
        if count > EXACT_WAITS && track.last != before {
            note(self.jitter.window(self.max_delay, self.max_delay));
        }
        extremes
    }
}

/// The largest number up to `most` that passes, where 0 passes and a failure is never followed by a pass.
fn largest(most: u64, mut passes: impl FnMut(u64) -> bool) -> u64 {
    if passes(most) {
        return most;
    }
    let (mut low, mut high) = (0, most);
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if passes(middle) { low = middle } else { high = middle }
    }
    low
}

impl Policy {
    /// The most attempts, the least and most waiting, and the longest run. A pacer's waits are not counted.
    /// They do not apply to a call with targets or a hedger, whose attempts can start with no wait between them.
    /// `maxAttempts` and `deadline` still limit such a call.
    ///
    /// ```
    /// use ritenta::{Policy, PolicyOption, SECOND};
    ///
    /// let bounds = Policy::builder().set(PolicyOption::InitialDelay, "1s")?.build()?.bounds();
    /// assert_eq!((bounds.min_wait, bounds.max_wait), (Some(7_500_000), Some(15 * SECOND)));
    /// # Ok::<(), ritenta::OptionError>(())
    /// ```
    pub fn bounds(&self) -> Bounds {
        let limit = self.time_limit();
        let latest = if limit == ENDLESS { ENDLESS } else { limit.saturating_sub(1) };
        let waits = largest(self.base.most_waits(), |count| self.total(count, 0).least <= latest);

        // A run ends by using up the policy's attempts or a class's, or at a wait that passes the time limit.
        let used_up = |total: Total, count: u64| if count == ENDLESS { ENDLESS } else { total.least };
        let mut min_wait = used_up(self.total(self.base.most_waits(), 0), self.base.most_waits());
        for schedule in self.schedules() {
            min_wait = min_wait.min(used_up(schedule.total(schedule.most_waits(), 0), schedule.most_waits()));
        }
        let certain = largest(self.base.most_waits(), |count| self.total(count, 0).most <= latest);
        if certain < self.base.most_waits() {
            min_wait = min_wait.min(self.least_when_cut(certain, waits.min(self.base.most_waits() - 1)));
        }

        let attempts = waits.saturating_add(1);
        let server = self.max_retry_after.saturating_add(longest_spread(self.max_retry_after));
        let timeout = self.attempt_timeout.unwrap_or(ENDLESS);
        let unhurried = timeout.saturating_mul(attempts).saturating_add(self.total(waits, server).most);
        let unhurried = if self.waits_when_refused { ENDLESS } else { unhurried };
        let max_elapsed = unhurried.min(latest.saturating_add(timeout)).min(self.deadline.unwrap_or(ENDLESS));

        let bounded = |time: Micros| (time <= FOREVER).then_some(time);
        if self.reset_after.is_some() {
            return Bounds { attempts: None, min_wait: bounded(min_wait), max_wait: None, max_elapsed: None };
        }
        Bounds {
            attempts: u32::try_from(attempts).ok(),
            min_wait: bounded(min_wait),
            max_wait: bounded(self.total(waits, 0).most.min(latest)),
            max_elapsed: bounded(max_elapsed),
        }
    }

    /// The least waiting of a run that the time limit stops after `first` to `last` waits.
    fn least_when_cut(&self, first: u64, last: u64) -> Micros {
        let longest = self.extremes(last.saturating_add(1)).most;
        let tried =
            if self.classes().is_empty() { last.min(first.saturating_add(EXACT_MIX as u64)) } else { first };
        let after = |count: u64| {
            let before = self.total(count, 0);
            // The last count that is tried stands for all those after it too.
            let exact = count < tried || (count == last && self.classes().is_empty());
            let next =
                if exact { self.total(count + 1, 0).most.saturating_sub(before.most) } else { longest };
            before.least.max(self.time_limit().saturating_sub(next))
        };
        (first..=tried).map(after).min().unwrap_or(0)
    }

    /// `count` waits, shared among the schedules in the ways that make them least and most.
    fn total(&self, count: u64, server: Micros) -> Total {
        if self.classes().is_empty() {
            return self.base.total(count, server);
        }
        if count > EXACT_MIX as u64 {
            let each = |schedule: &Schedule| schedule.total(count.min(schedule.most_waits()), server).most;
            let (sum, extremes) =
                (self.schedules().map(each).fold(0, u64::saturating_add), self.extremes(count));
            let most = sum.min(extremes.most.max(server).saturating_mul(count));
            return Total { least: extremes.least.saturating_mul(count), most };
        }
        // best[n] covers n waits taken from the schedules seen so far.
        let mut best: [Total; EXACT_MIX + 1] = core::array::from_fn(|n| self.base.total(n as u64, server));
        for class in self.classes() {
            let before = best;
            for taken in 1..=count.min(class.schedule.most_waits()) {
                let own = class.schedule.total(taken, server);
                for (slot, rest) in best.iter_mut().skip(taken as usize).zip(&before) {
                    slot.least = slot.least.min(rest.least.saturating_add(own.least));
                    slot.most = slot.most.max(rest.most.saturating_add(own.most));
                }
            }
        }
        best.get(count as usize).copied().unwrap_or(Total { least: 0, most: ENDLESS })
    }

    fn extremes(&self, count: u64) -> Total {
        self.schedules().map(|schedule| schedule.extremes(count.min(schedule.most_waits()))).fold(
            Total { least: ENDLESS, most: 0 },
            |all, one| Total { least: all.least.min(one.least), most: all.most.max(one.most) },
        )
    }
}

impl PolicyBuilder {
    /// Builds the policy with the shortest `initialDelay`, in whole milliseconds, whose last attempt starts no
    /// sooner than `outage` after the first, whatever its jitter draws.
    ///
    /// ```
    /// use ritenta::{Policy, PolicyOption::*, SECOND};
    ///
    /// let policy = Policy::builder().set(MaxAttempts, 3)?.set(Jitter, "none")?.covering(150 * SECOND)?;
    /// assert!(policy.schedule(0).eq([50 * SECOND, 100 * SECOND]));
    /// # Ok::<(), ritenta::OptionError>(())
    /// ```
    ///
    /// # Errors
    /// If the options already fix the delays, or no delay is long enough under them.
    pub fn covering(&self, outage: Micros) -> Result<Policy, OptionError> {
        use PolicyOption as Name;
        let policy = self.build()?;
        let base = &policy.base;
        OptionError::unless(outage <= LONGEST, "outage", "must be at most 100 years")?;
        for option in [Name::InitialDelay, Name::Delays] {
            OptionError::unless(
                !base.has(option),
                option.name(),
                "is what covering works out; leave it out",
            )?;
        }
        let counted = (2..UNLIMITED).contains(&base.max_attempts);
        OptionError::unless(
            counted,
            Name::MaxAttempts.name(),
            "must be a number of at least 2 to cover an outage",
        )?;
        let floor = base.jitter != Jitter::Full && !matches!(base.jitter, Jitter::Share(1_000_000, _));
        OptionError::unless(
            floor,
            Name::Jitter.name(),
            "can draw waits of zero, which cover nothing; use \"equal\"",
        )?;

        let longest = if base.has(Name::MaxDelay) { base.max_delay } else { LONGEST } / MILLISECOND;
        let with = |milliseconds: u64| {
            let mut builder = *self;
            builder.0.base.initial_delay = milliseconds * MILLISECOND;
            builder.0.base.given |= 1 << Name::InitialDelay as u32;
            builder.resolve()
        };
        let covers = |policy: Policy| policy.bounds().min_wait.is_some_and(|wait| wait >= outage);
        let falls_short =
            |milliseconds| !covers(Policy { deadline: None, key_lifetime: None, ..with(milliseconds) });
        // Doubling first, since a window that slides under the cap makes the longest delay a poor upper end.
        let enough = (0..u64::BITS).map(|power| longest.min(1 << power)).find(|delay| !falls_short(*delay));
        let blamed = if base.has(Name::MaxDelay) { Name::MaxDelay } else { Name::Classes };
        let enough = enough.ok_or(OptionError {
            option: blamed.name(),
            fix: "keeps the waits too short to cover the outage; raise it, or allow more attempts",
        })?;
        let shortest = with(if outage == 0 { 0 } else { largest(enough, falls_short) + 1 });
        let blamed =
            if policy.deadline == Some(policy.time_limit()) { Name::Deadline } else { Name::KeyLifetime };
        OptionError::unless(
            covers(shortest),
            blamed.name(),
            "can end the run before the outage does; raise it",
        )?;
        Ok(shortest)
    }
}
