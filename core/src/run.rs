//! A run: the attempts, waits and stop rules of one operation that makes one attempt at a time. The call
//! machine in `call/` counts with a run too, and adds what surrounds an attempt.
//!
//! ```text
//!             next, once the wait is over               record(success)
//!   Waiting ------------------------------> Attempting -----------------> Done
//!      |    <------------------------------     |
//!      |        record(failure): retry          | record(failure): a stop rule applies
//!      +---------------> Stopped <--------------+
//!   next: a time limit has passed.                      From either state: record(cancelled).
//! ```
//!
//! A new run is waiting, with nothing left to wait. All of its times count from its start, so it can move to
//! another clock. Jitter is a function of the seed and the attempt's number, so there is no generator to keep.

use crate::error::OutOfOrder;
use crate::facts::{Facts, RetryIntent};
use crate::outcome::{Failure, Kind, Outcome};
use crate::permit::{Caller, Permit};
use crate::policy::{Dice, Policy, TRACKS, Track, longest_spread};
use crate::step::{Reason, Report, Step, WaitSource};
use crate::time::{FOREVER, Micros};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Waiting(WaitSource),
    Attempting,
    Stopped(Reason),
    Done,
}

/// One operation under a [`Policy`].
///
/// Call [`next`](Self::next). On [`Step::Attempt`], make the call and [`record`](Self::record) its outcome
/// once. On [`Step::Wait`], sleep. Repeat until it stops or is done. Pass the same policy each time, and
/// readings of one monotonic clock. The run starts at the first reading that it is given.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub(crate) seed: u64,
    pub(crate) elapsed: Micros,
    /// When the next attempt may start. Under `resetAfter`, during an attempt, when that one began.
    pub(crate) ready_at: Micros,
    pub(crate) retry_after: Option<Micros>,
    pub(crate) tracks: [Track; TRACKS],
    pub(crate) attempts: u32,
    pub(crate) phase: Phase,
    pub(crate) kind: Option<Kind>,
    /// An attempt may have taken effect, and none has succeeded since.
    pub(crate) in_doubt: bool,
    pub(crate) idempotent: bool,
    pub(crate) nested: bool,
    started: bool,
    pub(crate) last_reading: Micros,
    /// When the sleep that was last handed out ends.
    wake_at: Micros,
    /// Time slept while the clock stood still, as under a mocked sleep. Shared objects see the clock plus this.
    unseen: Micros,
    /// What it holds of shared objects, which only `limits/own_loop.rs` reads.
    pub(crate) caller: Caller,
    pub(crate) permit: Permit,
}

impl Run {
    /// A run of an idempotent operation. One policy and seed give the same waits on every platform.
    #[inline]
    pub const fn new(seed: u64) -> Self {
        Self {
            seed,
            elapsed: 0,
            ready_at: 0,
            retry_after: None,
            tracks: [Track::NEW; TRACKS],
            attempts: 0,
            phase: Phase::Waiting(WaitSource::Backoff),
            kind: None,
            in_doubt: false,
            idempotent: true,
            nested: false,
            started: false,
            last_reading: 0,
            wake_at: 0,
            unseen: 0,
            caller: Caller::NEW,
            permit: Permit::NONE,
        }
    }

    /// Replaces the seed. It is first read when a failure is recorded, so a driver can put off finding one.
    pub const fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// Says whether the call may be repeated after a failure of kind [`Kind::Unknown`].
    pub const fn set_idempotent(&mut self, idempotent: bool) {
        self.idempotent = idempotent;
    }

    /// Says whether an outer run is already retrying this operation's failure. If so, a failure stops this one.
    pub const fn set_nested(&mut self, nested: bool) {
        self.nested = nested;
    }

    /// Says what to do now. Asked again during an attempt, it gives that attempt again.
    #[inline]
    pub fn next(&mut self, policy: &Policy, now: Micros) -> Step {
        self.observe(now);
        self.before_attempt(policy).unwrap_or_else(|| self.begin(policy))
    }

    /// The step, unless it is time for another attempt.
    #[inline]
    pub(crate) fn before_attempt(&mut self, policy: &Policy) -> Option<Step> {
        let Phase::Waiting(source) = self.phase else { return Some(self.step(policy)) };
        let left = self.ready_at.saturating_sub(self.elapsed);
        match policy.overrun(self.elapsed.saturating_add(left)) {
            Some(reason) => Some(self.stop(reason, None)),
            None => (left > 0).then(|| self.wait(left, source)),
        }
    }

    #[inline]
    pub(crate) fn begin(&mut self, policy: &Policy) -> Step {
        self.attempts = self.attempts.saturating_add(1);
        self.phase = Phase::Attempting;
        if policy.reset_after.is_some() {
            self.ready_at = self.elapsed;
        }
        self.step(policy)
    }

    /// Records how the attempt ended, and says what follows: the whole wait (even of zero), a stop, or done.
    ///
    /// # Errors
    /// If no attempt is under way. [`Outcome::Cancelled`] is always accepted, and leaves a finished run alone.
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    pub fn record(&mut self, policy: &Policy, outcome: Outcome<'_>, now: Micros) -> Result<Step, OutOfOrder> {
        match (self.phase, outcome) {
            (Phase::Stopped(_) | Phase::Done, Outcome::Cancelled) => Ok(self.step(policy)),
            (_, Outcome::Cancelled) => {
                self.observe(now);
                self.in_doubt |= self.phase == Phase::Attempting;
                Ok(self.stop(Reason::Cancelled, None))
            }
            (Phase::Attempting, Outcome::Success) => {
                self.observe(now);
                self.succeed();
                Ok(Step::Done)
            }
            (Phase::Attempting, Outcome::Failure(failure)) => {
                self.observe(now);
                self.reset_if_healthy(policy);
                let facts = Facts::from(failure);
                self.note_failure(&facts);
                Ok(match self.plan_retry(policy, facts) {
                    Ok((delay, source)) => self.back_off(delay, source),
                    Err(reason) => self.stop(reason, None),
                })
            }
            _ => Err(OutOfOrder),
        }
    }

    /// Says that the sleep last handed out has finished. It counts in full even if the clock did not move, as
    /// under a mocked sleep.
    #[inline]
    pub fn slept(&mut self, now: Micros) {
        self.observe(now);
        self.unseen = self.unseen.saturating_add(self.wake_at.saturating_sub(self.elapsed));
        self.elapsed = self.elapsed.max(self.wake_at);
    }

    /// The run's state at the last reading of the clock.
    pub const fn report(&self) -> Report {
        Report {
            reason: if let Phase::Stopped(reason) = self.phase { Some(reason) } else { None },
            kind: self.kind,
            may_have_taken_effect: self.in_doubt,
            attempts: self.attempts,
            elapsed: self.elapsed,
            retry_after: self.retry_after,
        }
    }

    /// Takes a reading of the clock, and gives the time for shared objects. A step back is no time passed.
    #[inline]
    pub(crate) fn observe(&mut self, now: Micros) -> Micros {
        if self.started {
            self.elapsed = self.elapsed.saturating_add(now.saturating_sub(self.last_reading));
        }
        self.started = true;
        self.last_reading = now;
        self.shared_time()
    }

    #[inline]
    pub(crate) const fn shared_time(&self) -> Micros {
        self.last_reading.saturating_add(self.unseen)
    }

    pub(crate) const fn restart_clock(&mut self) {
        self.elapsed = 0;
        self.ready_at = 0;
        self.wake_at = 0;
    }

    pub(crate) fn time_left(&self, policy: &Policy) -> Micros {
        policy.time_limit().saturating_sub(self.elapsed)
    }

    #[inline]
    pub(crate) fn succeed(&mut self) {
        self.retry_after = None;
        self.in_doubt = false;
        self.phase = Phase::Done;
    }

    /// Keeps a failure for the report.
    #[inline]
    pub(crate) fn note_failure(&mut self, facts: &Facts<'_>) {
        self.kind = Some(facts.failure.kind);
        self.retry_after = facts.failure.retry_after;
        self.in_doubt |= facts.effect_possible;
    }

    /// Starts the run again if the attempt under way has lasted for `resetAfter`. It is then the first attempt.
    #[inline]
    pub(crate) fn reset_if_healthy(&mut self, policy: &Policy) -> bool {
        let lasted = self.elapsed.saturating_sub(self.ready_at);
        let healthy = policy.reset_after.is_some_and(|enough| lasted >= enough);
        if healthy {
            self.attempts = 1;
            self.tracks = [Track::NEW; TRACKS];
            self.restart_clock();
        }
        healthy
    }

    /// Applies the stop rules that need no shared object, in their order.
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    pub(crate) fn plan_retry(
        &mut self,
        policy: &Policy,
        facts: Facts<'_>,
    ) -> Result<(Micros, WaitSource), Reason> {
        self.may_retry(policy, facts)?;
        let (index, schedule) = policy.schedule_for(facts.failure);
        let track = self.tracks.get_mut(index).ok_or(Reason::Attempts)?;
        if schedule.is_spent(track.failures.saturating_add(1)) {
            return Err(Reason::Attempts);
        }
        let mut dice = Dice::new(self.seed, self.attempts);
        let backoff = schedule.advance(track, &mut dice);

        let mut wait = (backoff, WaitSource::Backoff);
        if let Some(asked) = facts.failure.retry_after {
            if asked > policy.max_retry_after {
                self.ready_at = self.elapsed.saturating_add(asked);
                return Err(Reason::RetryAfter);
            }
            // The spread takes at most half of the time left, so that the attempt after it has some too.
            let room = policy.time_limit().saturating_sub(self.elapsed.saturating_add(asked)) / 2;
            let obeyed = dice.between(asked, asked.saturating_add(longest_spread(asked).min(room)));
            if obeyed > backoff {
                wait = (obeyed, WaitSource::Server);
            }
        }
        self.may_wait(policy, facts, wait)
    }

    /// Whether they allow a retry on another target, which needs no wait and leaves the schedule where it is.
    pub(crate) fn may_move(&self, policy: &Policy, facts: Facts<'_>) -> bool {
        self.may_retry(policy, facts).is_ok()
            && self.may_wait(policy, facts, (0, WaitSource::Backoff)).is_ok()
    }

    /// A wait like the schedule's first.
    pub(crate) fn first_backoff(&self, policy: &Policy) -> Micros {
        policy.base.advance(&mut { Track::NEW }, &mut Dice::new(self.seed, self.attempts))
    }

    #[inline]
    fn may_retry(&self, policy: &Policy, facts: Facts<'_>) -> Result<(), Reason> {
        if matches!(facts.intent, RetryIntent::Stop | RetryIntent::Forbid | RetryIntent::Elsewhere) {
            return Err(if facts.failure.kind == Kind::Quota { Reason::Quota } else { Reason::Permanent });
        }
        if facts.effect_possible && !self.idempotent {
            return Err(Reason::Unsafe);
        }
        if policy.base.is_spent(self.attempts) { Err(Reason::Attempts) } else { Ok(()) }
    }

    #[inline]
    fn may_wait(
        &self,
        policy: &Policy,
        facts: Facts<'_>,
        wait: (Micros, WaitSource),
    ) -> Result<(Micros, WaitSource), Reason> {
        match policy.overrun(self.elapsed.saturating_add(wait.0)) {
            Some(reason) => Err(reason),
            None if self.nested && facts.intent != RetryIntent::Poll => Err(Reason::Nested),
            None => Ok(wait),
        }
    }

    #[inline]
    pub(crate) fn back_off(&mut self, delay: Micros, source: WaitSource) -> Step {
        self.ready_at = self.elapsed.saturating_add(delay);
        self.phase = Phase::Waiting(source);
        self.wait(delay, source)
    }

    #[inline]
    pub(crate) fn wait(&mut self, delay: Micros, source: WaitSource) -> Step {
        self.wake_at = self.elapsed.saturating_add(delay);
        Step::Wait { delay, source }
    }

    /// `refused_for` is how long a shared object will go on refusing.
    pub(crate) fn stop(&mut self, reason: Reason, refused_for: Option<Micros>) -> Step {
        if let Some(refused_for) = refused_for {
            // A run that has slept has already obeyed the server's wait, so that is no longer reported.
            let asked = self.retry_after.filter(|_| self.phase == Phase::Attempting).unwrap_or(0);
            self.come_back_after(refused_for.max(asked));
        }
        self.phase = Phase::Stopped(reason);
        Step::Stop { reason, retry_after: self.retry_after }
    }

    pub(crate) fn come_back_after(&mut self, wait: Micros) {
        self.retry_after = Some(wait.min(FOREVER));
        self.ready_at = self.elapsed.saturating_add(wait.min(FOREVER));
    }

    /// The step of a run that is not waiting.
    #[inline]
    fn step(&self, policy: &Policy) -> Step {
        match self.phase {
            Phase::Stopped(reason) => Step::Stop { reason, retry_after: self.retry_after },
            Phase::Done => Step::Done,
            _ => Step::Attempt { number: self.attempts, timeout: policy.timeout_at(self.elapsed) },
        }
    }
}

impl Policy {
    /// The waits of a run in which every attempt is refused at once. Endless if the policy is.
    ///
    /// ```
    /// use ritenta::{Policy, PolicyOption::*};
    ///
    /// let policy = Policy::builder().set(InitialDelay, "1s")?.set(Multiplier, "1.5")?.set(Jitter, "none")?.build()?;
    /// assert!(policy.schedule(0).take(3).eq([1_000_000, 1_500_000, 2_250_000]));
    /// # Ok::<(), ritenta::OptionError>(())
    /// ```
    pub fn schedule(&self, seed: u64) -> impl Iterator<Item = Micros> + '_ {
        let mut run = Run::new(seed);
        core::iter::from_fn(move || {
            run.slept(0);
            run.next(self, 0);
            match run.record(self, Outcome::Failure(Failure::new(Kind::Refused)), 0) {
                Ok(Step::Wait { delay, .. }) => Some(delay),
                _ => None,
            }
        })
    }
}
