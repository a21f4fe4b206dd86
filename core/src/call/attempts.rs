//! How an attempt begins, and what follows from its end.

use super::admitter::{AttemptResult, Release};
use super::flights::Flight;
use super::machine::{Call, Departure, Phase};
use super::{Action, Conclusion, Moment};
use crate::facts::{Code, Facts, RetryIntent, ServiceResponse};
use crate::policy::{Policy, TRACKS, Track};
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// What the policy decides after a failure. The admitter may still delay or stop it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) response: ServiceResponse,
    pub(super) backoff: Result<(Micros, WaitSource), Reason>,
    /// The targets to move on to in place of that, and the schedule as it then stays.
    pub(super) untried: u32,
    pub(super) tracks_before: [Track; TRACKS],
}

/// What a call keeps of an attempt that failed.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "host"), expect(dead_code, reason = "only a batch reads the first two fields"))]
pub(crate) struct PastFailure {
    pub(crate) response: ServiceResponse,
    /// The request itself may have caused it.
    pub(crate) may_be_own_fault: bool,
    pub(super) code: Option<Code>,
}

/// Why a call goes on after an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    /// The attempt failed, and the next one repeats it.
    Retry,
    /// `until` turned its result down.
    Poll,
    /// It lasted for `resetAfter`, so it was a healthy session.
    NewSession,
}

/// What the attempts so far mean for the next one.
#[derive(Clone, Copy, Debug)]
pub(super) struct History {
    pub(super) last: Option<PastFailure>,
    /// The call has started over since that failure.
    pub(super) is_outdated: bool,
    pub(super) sequel: Sequel,
    /// The last failure must not be retried.
    is_forbidden: bool,
    /// A model has slipped in an earlier attempt.
    has_slipped: bool,
}

impl History {
    pub(super) const NEW: Self = Self {
        last: None,
        is_outdated: false,
        sequel: Sequel::Retry,
        is_forbidden: false,
        has_slipped: false,
    };

    pub(super) const fn follows_session(&self) -> bool {
        matches!(self.sequel, Sequel::NewSession)
    }

    /// Whether the last attempt did its work, so that the next one is no repeat of it.
    fn is_new_work(&self) -> bool {
        self.sequel != Sequel::Retry
    }

    /// A model's slip is asked for again only once. After an error that must never be retried, only the attempt
    /// beside it may still succeed.
    fn limit_retries(&mut self, facts: &mut Facts<'_>) {
        if facts.is_slip && self.has_slipped {
            facts.intent = RetryIntent::Stop;
        }
        self.has_slipped |= facts.is_slip;
        let was_forbidden = self.is_forbidden;
        self.is_forbidden = matches!(facts.intent, RetryIntent::Stop | RetryIntent::Forbid);
        if was_forbidden {
            facts.intent = RetryIntent::Stop;
        }
    }
}

impl Call {
    pub(super) fn launch(&mut self, policy: &Policy, target: u8, hedge_after: Option<Micros>) {
        self.run.begin(policy);
        let is_hedge = matches!(self.phase, Phase::Hedging);
        let attempt = self.run.attempts;
        let timeout = policy.timeout_at(self.run.elapsed);
        let ends_at_deadline = timeout != policy.attempt_timeout;
        let is_new_work = self.history.is_new_work() && !is_hedge;
        let start = Action::Start { attempt, target: target.into(), timeout, is_new_work };
        self.flights.launch(
            Flight { number: attempt, target, began: self.now(), ends_at_deadline },
            start,
            is_hedge,
        );
        self.lineup.begin(target);
        self.held_by = None;
        self.batch.starts_at_turn = false;
        self.phase = Phase::Flying(hedge_after.filter(|_| self.may_hedge(policy)));
    }

    pub(super) fn may_hedge(&self, policy: &Policy) -> bool {
        self.doubt.allows_repeat()
            && !policy.base.is_spent(self.run.attempts)
            && policy.overrun(self.run.elapsed).is_none()
    }

    /// `response` is `Began` for a stream's first content, and otherwise `Served`.
    pub(super) fn succeed(&mut self, policy: &Policy, attempt: u32, response: ServiceResponse) {
        let Some(flight) = self.flights.find(attempt) else { return };
        let now = self.now();
        let was_streaming = matches!(self.phase, Phase::Streaming(_));
        let is_streaming = response == ServiceResponse::Began;
        let since = |flight: Flight| (!was_streaming).then_some(now.saturating_sub(flight.began));
        let result = AttemptResult { took: since(flight), ..AttemptResult::of(policy, response) };
        let answered_after = self.flights.flying().next().and_then(since);
        self.flights.land(Release { attempt, result, answered_after }, is_streaming);
        self.flights.abort(Some(attempt), AttemptResult::NOTHING, now);

        self.lineup.current = Some(flight.target);
        self.history.last = None;
        self.doubt.note_success(is_streaming);
        self.run.succeed();
        if is_streaming {
            self.phase = Phase::Streaming(attempt);
        } else {
            self.phase = Phase::Over(Conclusion::Succeeded(attempt));
            self.pending.departure = Some(Departure { left_at: None });
            self.notify(if self.run.attempts > 1 { Moment::Recovery } else { Moment::Success }, None);
        }
    }

    pub(super) fn fail(
        &mut self,
        policy: &Policy,
        attempt: u32,
        mut facts: Facts<'_>,
        code: Option<Code>,
        timed_out: bool,
    ) {
        let Some(flight) = self.flights.find(attempt) else { return };
        let is_last = self.flights.flying().count() == 1;
        let was_streaming = matches!(self.phase, Phase::Streaming(_));
        // An attempt that timed out was no healthy session, however long it lasted.
        let was_healthy = !timed_out && is_last && !was_streaming && self.run.reset_if_healthy(policy);
        if was_healthy {
            self.end_session();
            facts.response = ServiceResponse::Served;
        }
        let failure =
            PastFailure { response: facts.response, may_be_own_fault: facts.may_be_own_fault, code };
        self.lineup.current = Some(flight.target);
        self.history.last = Some(failure);
        self.history.is_outdated = false;
        self.history.sequel = match facts.intent {
            RetryIntent::Poll => Sequel::Poll,
            _ if was_healthy => Sequel::NewSession,
            _ => Sequel::Retry,
        };
        self.doubt.note_failure(&facts, self.history.is_new_work());
        facts.effect_possible |= self.doubt.inside.forbids_repeat;
        self.run.set_idempotent(self.doubt.allows_repeat());

        let was_cut_short = timed_out && flight.ends_at_deadline && !was_streaming;
        let took = was_cut_short.then_some(self.now().saturating_sub(flight.began));
        let result = AttemptResult { took, was_cut_short, ..self.run.result_of_failure(policy, &facts) };
        self.flights.land(Release { attempt, result, answered_after: None }, false);
        if was_streaming {
            return self.stop(Reason::Interrupted.into());
        }
        if self.lineup.all == 0 {
            facts.failure.retry_after = self.flights.longest_wait(facts.failure.retry_after, self.now());
            self.run.retry_after = facts.failure.retry_after;
        } else {
            self.rule_out(flight.target, failure, &mut facts);
        }
        self.history.limit_retries(&mut facts);
        if is_last {
            self.phase = Phase::Deciding(self.plan(policy, facts));
        }
    }

    /// After a healthy session, what happened before it no longer counts.
    const fn end_session(&mut self) {
        self.lineup.start_over();
        self.doubt.inside.forbids_repeat = false;
        // However long the session lasted, a key still proves nothing to another server.
        if !self.doubt.rests_on_key() {
            self.lineup.excluded = 0;
        }
    }

    fn rule_out(&mut self, target: u8, failure: PastFailure, facts: &mut Facts<'_>) {
        self.lineup.note(target, failure, facts, self.now());
        let may_have_reached =
            facts.effect_possible || facts.key_state.is_some() || self.doubt.inside.has_doubtful_key;
        if may_have_reached && self.doubt.rests_on_key() {
            self.lineup.excluded |= !(1 << target);
        }
    }

    fn plan(&mut self, policy: &Policy, mut facts: Facts<'_>) -> Plan {
        if self.lineup.all != 0 && policy.base.is_spent(self.run.attempts.saturating_add(1)) {
            let longest_wait = policy
                .max_retry_after
                .saturating_sub(self.lineup.benched_for)
                .min(self.run.time_left(policy));
            self.lineup.keep_last_attempt(self.now().saturating_add(longest_wait));
        }
        let usable = self.lineup.all & self.lineup.usable();
        if usable != 0 {
            use ServiceResponse::{Down, Spent, Throttled};
            // The target's bench keeps the server's wait, which says nothing of the other targets.
            if facts.intent == RetryIntent::Elsewhere || matches!(facts.response, Throttled | Down | Spent) {
                facts.failure.retry_after = None;
            }
            if facts.intent == RetryIntent::Elsewhere {
                facts.intent = RetryIntent::Retry;
            }
        }
        let may_move = self.lineup.tried != 0 && self.run.may_move(policy, facts);
        let tracks_before = self.run.tracks;
        let backoff = self.run.plan_retry(policy, facts);
        Plan {
            response: facts.response,
            backoff: if self.batch.may_retry { backoff } else { backoff.and(Err(Reason::Attempts)) },
            untried: if may_move { usable & !self.lineup.tried } else { 0 },
            tracks_before,
        }
    }
}
