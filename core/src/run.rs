//! A run: the attempts, waits and stop rules of one operation that makes one attempt at a time. The call
//! machine in `call/` counts with a run too, and adds what surrounds an attempt.
//!
//! ```text
//!             next, once the wait is over               record(success)
//!   Waiting ------------------------------> Attempting -----------------> Done
//!      |    <------------------------------     |
//!      |        record(failure): retry          | record(failure): a stop rule applies
//!      +---------------> Stopped <--------------+
//!   next: a limit has passed, or the breaker refuses.    From either state: record(cancelled).
//! ```
//!
//! A new run is waiting, with nothing left to wait. All of its times count from its start, so it can move to
//! another clock. Jitter is a function of the seed and the attempt's number, so there is no generator to keep.

use crate::error::OutOfOrder;
use crate::facts::{Facts, Heard, Wish};
use crate::limits::{Guards, Holds, News, Protection, Refusal, Request, Shared, Token};
use crate::outcome::{Failure, Kind, Outcome};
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
    pub(crate) idempotent: bool,
    pub(crate) nested: bool,
    started: bool,
    last_reading: Micros,
    /// When the sleep that was last handed out ends.
    wake_at: Micros,
    /// Time slept while the clock stood still, as under a mocked sleep. Shared objects see the clock plus this.
    unseen: Micros,
    token: Token,
    holds: Holds,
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
            idempotent: true,
            nested: false,
            started: false,
            last_reading: 0,
            wake_at: 0,
            unseen: 0,
            token: Token::None,
            holds: Holds::NONE,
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
        self.proceed(policy, &mut (), now)
    }

    /// [`next`](Self::next) for a run that uses shared objects. Pass the same ones to every call.
    #[inline]
    pub fn next_with(&mut self, policy: &Policy, shared: &mut Shared<'_>, now: Micros) -> Step {
        self.proceed(policy, &mut shared.guards(), now)
    }

    /// [`next_with`](Self::next_with) for a binding, whose pacers have limits.
    #[doc(hidden)]
    pub fn next_guarded(&mut self, policy: &Policy, guards: &mut Guards<'_>, now: Micros) -> Step {
        self.proceed(policy, guards, now)
    }

    #[inline]
    fn proceed(&mut self, policy: &Policy, shared: &mut impl Protection, now: Micros) -> Step {
        let now = self.observe(now);
        if let Phase::Waiting(source) = self.phase {
            let left = self.ready_at.saturating_sub(self.elapsed);
            if let Some(reason) = policy.overrun(self.elapsed.saturating_add(left)) {
                return self.give_up(shared, reason, None, now);
            }
            if left > 0 {
                return self.wait(left, source);
            }
            if let Err(refusal) = shared.admit(&mut self.token, &mut self.holds, &Request::plain(policy), now)
            {
                return match self.endure(policy, &refusal) {
                    Ok(nap) => self.wait(nap, refusal.source),
                    Err(reason) => self.give_up(shared, reason, refusal.due, now),
                };
            }
            self.begin(policy);
        }
        self.step(policy)
    }

    #[inline]
    pub(crate) fn begin(&mut self, policy: &Policy) {
        self.attempts = self.attempts.saturating_add(1);
        self.phase = Phase::Attempting;
        if policy.reset_after.is_some() {
            self.ready_at = self.elapsed;
        }
    }

    /// How long to sleep before asking a shared object again, or why its refusal ends the run.
    pub(crate) fn endure(&self, policy: &Policy, refusal: &Refusal) -> Result<Micros, Reason> {
        if let Some(reason) = refusal.stop.filter(|reason| !policy.waits_out(*reason)) {
            return Err(reason);
        }
        if let Some(reason) = policy.overrun(self.elapsed.saturating_add(refusal.least)) {
            return Err(reason);
        }
        Ok(refusal.nap.min(policy.time_limit().saturating_sub(self.elapsed)))
    }

    /// Records how the attempt ended, and says what follows: the whole wait (even of zero), a stop, or done.
    ///
    /// # Errors
    /// If no attempt is under way. [`Outcome::Cancelled`] is always accepted, and leaves a finished run alone.
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    pub fn record(&mut self, policy: &Policy, outcome: Outcome<'_>, now: Micros) -> Result<Step, OutOfOrder> {
        self.conclude(policy, &mut (), outcome, now)
    }

    /// [`record`](Self::record) for a run that uses shared objects. Record [`Outcome::Cancelled`] before
    /// abandoning such a run: that gives back at once what it holds, which otherwise comes back with time.
    ///
    /// # Errors
    /// As for [`record`](Self::record).
    #[inline]
    pub fn record_with(
        &mut self,
        policy: &Policy,
        shared: &mut Shared<'_>,
        outcome: Outcome<'_>,
        now: Micros,
    ) -> Result<Step, OutOfOrder> {
        self.conclude(policy, &mut shared.guards(), outcome, now)
    }

    /// [`record_with`](Self::record_with) for a binding, whose pacers have limits.
    #[doc(hidden)]
    pub fn record_guarded(
        &mut self,
        policy: &Policy,
        guards: &mut Guards<'_>,
        outcome: Outcome<'_>,
        now: Micros,
    ) -> Result<Step, OutOfOrder> {
        self.conclude(policy, guards, outcome, now)
    }

    // Inlining the whole decision keeps outcomes and steps in registers. In wasm, size matters more.
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    fn conclude(
        &mut self,
        policy: &Policy,
        shared: &mut impl Protection,
        outcome: Outcome<'_>,
        now: Micros,
    ) -> Result<Step, OutOfOrder> {
        match (self.phase, outcome) {
            (Phase::Stopped(_) | Phase::Done, Outcome::Cancelled) => Ok(self.step(policy)),
            (_, Outcome::Cancelled) => {
                let now = self.observe(now);
                Ok(self.give_up(shared, Reason::Cancelled, None, now))
            }
            (Phase::Attempting, Outcome::Success) => {
                let now = self.observe(now);
                shared.hear(&mut self.holds, News::of(policy, Heard::Served, None), now);
                self.succeed();
                Ok(Step::Done)
            }
            (Phase::Attempting, Outcome::Failure(failure)) => {
                let now = self.observe(now);
                Ok(self.fail(policy, shared, failure.into(), now))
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
        now.saturating_add(self.unseen)
    }

    #[inline]
    pub(crate) fn succeed(&mut self) {
        self.retry_after = None;
        self.phase = Phase::Done;
    }

    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    fn fail(&mut self, policy: &Policy, shared: &mut impl Protection, facts: Facts<'_>, now: Micros) -> Step {
        let heard = if self.reset_if_healthy(policy) { Heard::Served } else { facts.heard };
        let news = self.note(policy, heard, facts.failure);
        shared.hear(&mut self.holds, news, now);

        let (delay, source) = match self.plan_retry(policy, facts) {
            Ok(wait) => wait,
            Err(reason) => return self.give_up(shared, reason, None, now),
        };
        if let Err((reason, due)) = shared.allow_retry(&mut self.token, policy, heard, delay, now) {
            return self.give_up(shared, reason, Some(due), now);
        }
        self.back_off(delay, source)
    }

    /// Keeps a failure for the report, and gives what the shared objects are told of it.
    #[inline]
    pub(crate) fn note(&mut self, policy: &Policy, heard: Heard, failure: Failure<'_>) -> News {
        let repeated = self.kind.replace(failure.kind) == Some(Kind::Throttled);
        self.retry_after = failure.retry_after;
        News { repeated, ..News::of(policy, heard, failure.retry_after) }
    }

    /// Starts the run again if the attempt under way has lasted for `resetAfter`. It is then the first attempt.
    #[inline]
    pub(crate) fn reset_if_healthy(&mut self, policy: &Policy) -> bool {
        let lasted = self.elapsed.saturating_sub(self.ready_at);
        let healthy = policy.reset_after.is_some_and(|enough| lasted >= enough);
        if healthy {
            (self.attempts, self.tracks) = (1, [Track::NEW; TRACKS]);
            (self.elapsed, self.ready_at, self.wake_at) = (0, 0, 0);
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

    /// The same for a retry on another target, which needs no wait and leaves the schedule where it is.
    pub(crate) fn plan_move(
        &self,
        policy: &Policy,
        facts: Facts<'_>,
    ) -> Result<(Micros, WaitSource), Reason> {
        self.may_retry(policy, facts)?;
        self.may_wait(policy, facts, (0, WaitSource::Backoff))
    }

    /// A wait like the schedule's first.
    pub(crate) fn first_backoff(&self, policy: &Policy) -> Micros {
        policy.base.advance(&mut { Track::NEW }, &mut Dice::new(self.seed, self.attempts))
    }

    #[inline]
    fn may_retry(&self, policy: &Policy, facts: Facts<'_>) -> Result<(), Reason> {
        if matches!(facts.wish, Wish::Stop | Wish::Elsewhere) {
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
            None if self.nested && facts.wish != Wish::Poll => Err(Reason::Nested),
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

    fn give_up(
        &mut self,
        shared: &mut impl Protection,
        reason: Reason,
        refused_for: Option<Micros>,
        now: Micros,
    ) -> Step {
        shared.give_back(&mut self.token, &mut self.holds, now);
        self.stop(reason, refused_for)
    }

    /// `refused_for` is how long a shared object will go on refusing.
    pub(crate) fn stop(&mut self, reason: Reason, refused_for: Option<Micros>) -> Step {
        if let Some(refused_for) = refused_for {
            // A run that has slept has already obeyed the server's wait, so that is no longer reported.
            let asked = self.retry_after.filter(|_| self.phase == Phase::Attempting).unwrap_or(0);
            let wait = refused_for.max(asked).min(FOREVER);
            self.retry_after = Some(wait);
            self.ready_at = self.elapsed.saturating_add(wait);
        }
        self.phase = Phase::Stopped(reason);
        Step::Stop { reason, retry_after: self.retry_after }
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
