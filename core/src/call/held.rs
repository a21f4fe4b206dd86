//! A call as the item of a batch, which [holds](super::Action::Hold) it when it would back off or give up.

use super::admitter::{AttemptResult, Wait};
use super::machine::{Call, Departure, Phase};
use super::{Moment, Verdict};
use crate::policy::{Policy, TRACKS, Track};
use crate::run;
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub(super) struct Membership {
    /// The longest that the call waits for a stated limit's next turn. It is absent outside a batch.
    pub(super) max_pause: Option<Micros>,
    /// The call's time does not count until its next attempt begins.
    pub(super) starts_at_turn: bool,
    /// The attempts that it made before it last started over.
    earlier_attempts: u32,
    /// It is false once the batch has given the call its last attempt.
    pub(super) may_retry: bool,
}

impl Membership {
    pub(super) const NONE: Self =
        Self { max_pause: None, starts_at_turn: false, earlier_attempts: 0, may_retry: true };

    /// Whether a batch times this wait for the call. That is any wait but a pacer's.
    pub(super) fn times(&self, wait: &Wait) -> bool {
        self.max_pause.is_some() && wait.source != WaitSource::Pacer && wait.queue.is_none()
    }
}

impl Call {
    /// Makes it an item of a batch. Its time then counts from its first attempt.
    pub const fn join_batch(&mut self, max_pause: Micros) {
        self.batch.max_pause = Some(max_pause);
        self.batch.starts_at_turn = true;
    }

    /// All of its attempts, including those before it started over.
    pub(super) const fn attempts(&self) -> u32 {
        self.run.attempts.saturating_add(self.batch.earlier_attempts)
    }

    pub(super) fn take_verdict(&mut self, policy: &Policy, verdict: Verdict) {
        match (self.phase, verdict) {
            (Phase::Flying(Some(_)), Verdict::Go) => self.phase = Phase::Hedging,
            (Phase::Flying(_), _) => self.phase = Phase::Flying(None),
            (Phase::Sleeping(_) | Phase::Held(_), Verdict::StartOver | Verdict::OnceMore) => {
                self.start_over(policy);
                self.batch.may_retry = verdict == Verdict::StartOver;
            }
            (Phase::Sleeping(_), Verdict::Go) => self.phase = Phase::Asking,
            (Phase::Sleeping(_), Verdict::GiveUp) => {
                self.end(Reason::Cancelled.into(), AttemptResult::NOTHING)
            }
            (Phase::Sleeping(_), Verdict::TimeOut) => {
                self.stop(Reason::Deadline.into());
                self.take_verdict(policy, verdict);
            }
            (Phase::Held(conclusion), _) => {
                self.phase = Phase::Over(conclusion);
                self.notify(Moment::GiveUp, None);
            }
            _ => {}
        }
    }

    /// Resets the attempts and the deadline. If an attempt may have taken effect and `keyLifetime` is set, the clock
    /// is not reset, so that no expired key is sent.
    fn start_over(&mut self, policy: &Policy) {
        self.batch.earlier_attempts = self.attempts();
        self.batch.starts_at_turn = !(self.doubt.is_open() && policy.key_lifetime.is_some());
        self.run.attempts = 0;
        self.run.tracks = [Track::NEW; TRACKS];
        self.run.retry_after = None;
        self.run.phase = run::Phase::Waiting(WaitSource::Backoff);
        self.run.ready_at = self.run.elapsed;
        self.lineup.start_over();
        self.history.is_outdated = true;
        self.held_by = None;
        self.pending.departure = Some(Departure { left_at: None });
        self.phase = Phase::Asking;
    }

    /// The last failure, unless the call has started over since, or has left that target for others.
    #[cfg(feature = "host")]
    pub(crate) fn standing_failure(&self) -> Option<super::attempts::PastFailure> {
        self.history.last.filter(|_| !self.history.is_outdated && !self.lineup.has_moved_on())
    }

    /// The sleep that it is in, which its batch times for it.
    #[cfg(feature = "host")]
    pub(crate) const fn sleep_under_way(&self) -> Option<Wait> {
        if let Phase::Sleeping(wait) = self.phase { Some(wait) } else { None }
    }
}
