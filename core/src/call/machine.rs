//! The phases of one call, and what moves it between them. The counting and the stop rules are those of [`Run`], and
//! what follows from the end of an attempt is in [`attempts`](super::attempts).
//!
//! ```text
//!                  granted                      an attempt succeeds
//!    Asking -----------------------> Flying ---------------------------> Over
//!     |  ^                           |  |  \--- content --> Streaming ---^
//!     v  | woke                      |  +-- slow: it asks for a hedge    |
//!   Sleeping <------- Deciding <-----+ the last attempt in flight fails  |
//!                         +-------------------- a stop rule applies -----+
//! ```

use super::admitter::{Admit, Answer, AttemptResult, LimitName, Refusal, Retry, Wait};
use super::attempts::{History, Plan};
use super::doubt::Doubt;
use super::flights::Flights;
use super::held::Membership;
use super::lineup::Lineup;
use super::{Action, Conclusion, Event, Idempotence, Inside, Moment, Verdict};
use crate::facts::{Facts, ServiceResponse};
use crate::outcome::Kind;
use crate::policy::Policy;
use crate::run::{self, Run};
use crate::step::{Reason, WaitSource};
use crate::time::Micros;

/// Something for the driver to do, or something to ask the admitter.
pub(super) enum Output {
    Action(Action),
    Admit(Admit),
    Retry(Retry),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    Asking,
    Sleeping(Wait),
    /// An attempt is in flight. The time, if there is one, is when to hedge it.
    Flying(Option<Micros>),
    Hedging,
    Deciding(Plan),
    Streaming(u32),
    /// It has stopped, unless its batch has it start over.
    Held(Conclusion),
    Over(Conclusion),
}

/// What others have yet to be told.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pending {
    /// An [`Action::Notify`], for the hooks.
    pub(super) notice: Option<Action>,
    /// For the admitter.
    pub(super) departure: Option<Departure>,
}

/// The call needs nothing more of its shared objects.
#[derive(Clone, Copy, Debug)]
pub(super) struct Departure {
    /// Its age, if its caller has left.
    pub(super) left_at: Option<Micros>,
}

/// One call, from before its first attempt to its end. It is `Copy` and holds no pointer.
///
/// Pass the same policy and admitter to every step, and readings of one monotonic clock. After each event, poll until
/// an action says to wait or to finish.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub(super) run: Run,
    pub(super) phase: Phase,
    pub(super) flights: Flights,
    pub(super) history: History,
    pub(super) doubt: Doubt,
    pub(super) lineup: Lineup,
    pub(super) batch: Membership,
    pub(super) pending: Pending,
    /// The shared object that the call last waited for or was refused by, and the pacer's limit.
    pub(super) held_by: Option<(WaitSource, LimitName)>,
}

impl Call {
    /// A call that starts now. Its seed is first read when an attempt fails, so a driver may give that later.
    pub fn new(seed: u64, now: Micros) -> Self {
        let mut run = Run::new(seed);
        run.observe(now);
        Self {
            run,
            phase: Phase::Asking,
            flights: Flights::NONE,
            history: History::NEW,
            doubt: Doubt::NONE,
            lineup: Lineup::NEW,
            batch: Membership::NONE,
            pending: Pending { notice: None, departure: None },
            held_by: None,
        }
    }

    /// The last reading of the clock that it was given.
    pub const fn last_reading(&self) -> Micros {
        self.run.last_reading
    }

    /// Replaces the seed.
    pub const fn set_seed(&mut self, seed: u64) {
        self.run.set_seed(seed);
    }

    /// Says whether the call may be repeated. It may change during the call, as when an attempt takes its key.
    pub const fn set_idempotence(&mut self, idempotence: Idempotence) {
        self.doubt.idempotence = idempotence;
    }

    /// Says that an outer call is already retrying this one's failure, so that a failure stops it.
    pub const fn set_nested(&mut self, nested: bool) {
        self.run.set_nested(nested);
    }

    /// Says what the calls inside its attempts have done so far. Say so before a failure, and after each wait. Only
    /// the caller's own word that this call is idempotent lets it repeat one that forbids that.
    pub const fn set_inside(&mut self, inside: Inside, declared_idempotent: Option<bool>) {
        if self.has_answered() {
            return;
        }
        self.doubt.inside = match declared_idempotent {
            Some(true) => Inside { forbids_repeat: false, has_doubtful_key: false, ..inside },
            _ => inside,
        };
    }

    /// Says that an earlier call with the same key may have taken effect.
    pub const fn inherit_doubt(&mut self) {
        self.doubt.open();
    }

    /// Says that the request has been accepted and redirected, and that later attempts send only the GET that follows.
    pub const fn note_accepted(&mut self) {
        self.doubt.note_accepted();
    }

    /// Takes a reading of the clock, and gives the time as the shared objects see it.
    pub(crate) fn observe(&mut self, now: Micros) -> Micros {
        self.run.observe(now);
        if self.batch.starts_at_turn {
            self.run.restart_clock();
        }
        self.now()
    }

    /// The last reading of the clock, as the shared objects see it.
    pub(crate) const fn now(&self) -> Micros {
        self.run.shared_time()
    }

    /// How long the call had lasted at that reading.
    pub(crate) const fn age(&self) -> Micros {
        self.run.elapsed
    }

    /// Whether its caller has its result, its error or its stream.
    pub(super) const fn has_answered(&self) -> bool {
        matches!(self.phase, Phase::Over(_) | Phase::Streaming(_))
    }

    pub(super) const fn has_stopped(&self) -> bool {
        matches!(self.phase, Phase::Over(_) | Phase::Held(_))
    }

    pub(super) const fn notify(&mut self, moment: Moment, wait: Option<(Micros, WaitSource)>) {
        self.pending.notice = Some(Action::Notify { moment, wait });
    }

    pub(super) fn take_event(&mut self, policy: &Policy, event: Event<'_>, now: Micros) {
        if matches!(self.phase, Phase::Over(_)) {
            return;
        }
        if let (Phase::Sleeping(_), Event::Slept | Event::Released(Verdict::Go)) = (self.phase, event) {
            self.run.slept(now);
        }
        self.observe(now);
        match event {
            Event::Slept | Event::Woken => match self.phase {
                Phase::Sleeping(_) => self.phase = Phase::Asking,
                Phase::Flying(Some(_)) if matches!(event, Event::Slept) => self.phase = Phase::Hedging,
                // The driver gave up on a fleet's reply.
                Phase::Hedging => self.phase = Phase::Flying(None),
                _ => {}
            },
            Event::Succeeded { attempt } => self.succeed(policy, attempt, ServiceResponse::Served),
            Event::Content { attempt } => self.succeed(policy, attempt, ServiceResponse::Began),
            Event::NotYet { attempt, choice } => {
                self.fail(policy, attempt, Facts::of_result(choice), None, false)
            }
            Event::TimedOut { attempt } => self.fail(policy, attempt, Facts::TIMED_OUT, None, true),
            Event::Failed { attempt, finding, choice } => {
                match finding.judge(choice, self.doubt.allows_repeat()) {
                    Some(facts) => self.fail(policy, attempt, facts, finding.code, false),
                    None if self.flights.find(attempt).is_some() => {
                        self.end(Reason::Cancelled.into(), AttemptResult::NOTHING);
                    }
                    None => {}
                }
            }
            Event::Released(verdict) => self.take_verdict(policy, verdict),
            Event::Withheld => self.stop(Reason::Unsafe.into()),
            Event::Cancelled { timed_out } => self.cancel(policy, timed_out),
        }
    }

    pub(super) fn next_output(&mut self, policy: &Policy, now: Micros) -> Output {
        loop {
            if let Some(action) = self.flights.next_action().or_else(|| self.pending.notice.take()) {
                return Output::Action(action);
            }
            if matches!(self.phase, Phase::Asking) {
                self.observe(now);
            }
            if let Some(output) = self.step(policy) {
                return output;
            }
        }
    }

    /// `None` means that the phase has changed.
    fn step(&mut self, policy: &Policy) -> Option<Output> {
        let action = match self.phase {
            Phase::Asking => return self.ask_when_due(policy),
            Phase::Hedging => return self.ask_for_hedge(policy),
            Phase::Deciding(plan) => return Some(Output::Retry(self.retry(policy, &plan))),
            Phase::Held(_) => Action::Hold,
            Phase::Sleeping(wait) if self.batch.times(&wait) => Action::Hold,
            Phase::Sleeping(Wait { delay, source, queue, .. }) => {
                Action::Sleep { delay, source, queue: queue.map(usize::from) }
            }
            Phase::Flying(timer) => Action::Await { timer },
            Phase::Streaming(attempt) => {
                Action::Deliver { attempt, idle_timeout: policy.idle_timeout.or(policy.attempt_timeout) }
            }
            Phase::Over(conclusion) => Action::Finish(conclusion),
        };
        Some(Output::Action(action))
    }

    fn ask_when_due(&mut self, policy: &Policy) -> Option<Output> {
        let left = self.run.ready_at.saturating_sub(self.run.elapsed);
        if self.would_repeat_inner() {
            self.stop(Reason::Unsafe.into());
        } else if let Some(reason) = policy.overrun(self.run.elapsed.saturating_add(left)) {
            let (source, limit) = self.held_by.unzip();
            self.stop(Refusal { source, limit: limit.unwrap_or_default(), ..reason.into() });
        } else if let (run::Phase::Waiting(source), 1..) = (self.run.phase, left) {
            self.sleep(Wait::plain(left, source));
        } else {
            return Some(Output::Admit(self.admit(policy)));
        }
        None
    }

    /// Work that a failed attempt left running may have come into doubt since. A healthy session is not repeated.
    const fn would_repeat_inner(&self) -> bool {
        self.doubt.inside.forbids_repeat && self.attempts() > 0 && !self.history.follows_session()
    }

    fn ask_for_hedge(&mut self, policy: &Policy) -> Option<Output> {
        if !self.may_hedge(policy) {
            self.phase = Phase::Flying(None);
            return None;
        }
        let admit = self.admit(policy);
        let slow = self.lineup.current.unwrap_or(0);
        let others = if self.doubt.rests_on_key() { 0 } else { admit.targets };
        Some(Output::Admit(Admit { targets: others | 1 << slow, beside: Some(slow), ..admit }))
    }

    fn admit(&self, policy: &Policy) -> Admit {
        Admit {
            targets: self.lineup.usable() & !self.lineup.tried,
            longest_bench: policy.max_retry_after.saturating_sub(self.lineup.benched_for),
            longest_wait: if self.batch.starts_at_turn { Micros::MAX } else { self.run.time_left(policy) },
            longest_turn: self.batch.max_pause.unwrap_or(Micros::MAX),
            ..self.run.next_admit(policy)
        }
    }

    fn retry(&self, policy: &Policy, plan: &Plan) -> Retry {
        Retry {
            admit: Admit { targets: self.lineup.usable(), ..self.admit(policy) },
            failed_on: self.lineup.current.unwrap_or(0),
            response: plan.response,
            untried: plan.untried,
            backoff: plan.backoff,
        }
    }

    /// How long the call can wait for a fleet's reply. After a failure it waits for as long as the fleet does.
    pub(super) fn time_to_ask(&self, policy: &Policy) -> Option<Micros> {
        let is_timed = !self.batch.starts_at_turn && !matches!(self.phase, Phase::Deciding(_));
        Some(self.run.time_left(policy)).filter(|left| is_timed && *left < Micros::MAX / 2)
    }

    pub(super) fn take_answer(&mut self, policy: &Policy, answer: Answer) {
        let is_new_round = self.lineup.tried == 0;
        match (self.phase, answer) {
            (Phase::Asking | Phase::Hedging, Answer::Granted { target, hedge_after }) => {
                self.launch(policy, target, hedge_after);
            }
            (Phase::Hedging, _) => self.phase = Phase::Flying(None),
            (Phase::Asking, Answer::NotYet(wait)) if is_new_round || wait.source == WaitSource::Pacer => {
                self.wait_for(wait);
            }
            (Phase::Asking, Answer::Refused(refusal)) if is_new_round => self.stop(refusal),
            // The untried targets turned out to be of no use, so the round is over after all.
            (Phase::Asking, _) => {
                let backoff = self.run.first_backoff(policy);
                self.lineup.tried = 0;
                match policy.overrun(self.run.elapsed.saturating_add(backoff)) {
                    Some(reason) => self.stop(reason.into()),
                    None => self.sleep(Wait::plain(backoff, WaitSource::Backoff)),
                }
            }
            (Phase::Deciding(_), Answer::NotYet(wait)) => {
                self.run.back_off(wait.delay, wait.source);
                self.lineup.tried = 0;
                self.phase = Phase::Sleeping(wait);
                self.notify(Moment::Retry, Some((wait.delay, wait.source)));
            }
            (Phase::Deciding(plan), Answer::MoveOn) => {
                self.run.back_off(0, WaitSource::Backoff);
                self.run.tracks = plan.tracks_before;
                self.phase = Phase::Asking;
                self.notify(Moment::Retry, Some((0, WaitSource::Backoff)));
            }
            (Phase::Deciding(_), Answer::Refused(refusal)) => self.stop(refusal),
            _ => {}
        }
    }

    /// A wait for a shared object is told once, however many sleeps it takes.
    fn wait_for(&mut self, wait: Wait) {
        let is_known = |(source, limit): (WaitSource, LimitName)| {
            source == wait.source && (limit == wait.limit || wait.limit.text().is_none())
        };
        if !self.held_by.is_some_and(is_known) {
            self.held_by = Some((wait.source, wait.limit));
            self.notify(Moment::Wait, Some((wait.expected.unwrap_or(Micros::MAX), wait.source)));
        }
        if wait.source == WaitSource::Targets {
            self.lineup.benched_for = self.lineup.benched_for.saturating_add(wait.delay);
        }
        self.sleep(wait);
    }

    fn sleep(&mut self, wait: Wait) {
        self.run.wait(wait.delay, wait.source);
        self.phase = Phase::Sleeping(wait);
    }

    /// Gives up. If a backup could not serve the call, it ends with the failure of the most preferred target.
    pub(super) fn stop(&mut self, mut refusal: Refusal) {
        if let Some(preferred) = self.lineup.take_preferred().filter(|_| refusal.reason != Reason::Unsafe) {
            self.lineup.current = Some(preferred.target);
            self.history.last = Some(preferred.failure);
            self.history.is_outdated = false;
            self.run.kind = Some(preferred.kind);
            self.run.retry_after = preferred.back_at.and_then(|at| at.checked_sub(self.now()));
            if matches!(refusal.reason, Reason::Permanent | Reason::Quota) && refusal.source.is_none() {
                refusal.reason =
                    if preferred.kind == Kind::Quota { Reason::Quota } else { Reason::Permanent };
            }
        }
        self.end(refusal, AttemptResult::NOTHING);
        self.held_by = refusal.source.map(|source| (source, refusal.limit));
        match self.phase {
            Phase::Over(conclusion) if self.batch.max_pause.is_some() => self.phase = Phase::Held(conclusion),
            _ => self.notify(Moment::GiveUp, None),
        }
    }

    /// If the caller's own timeout was the cause, the service has failed the attempts in flight.
    fn cancel(&mut self, policy: &Policy, timed_out: bool) {
        let response = if timed_out { ServiceResponse::Down } else { ServiceResponse::Nothing };
        let was_cut_short = !matches!(self.phase, Phase::Streaming(_));
        let left_at = Some(self.run.elapsed);
        let aborted = AttemptResult {
            was_cut_short,
            left_at: left_at.filter(|_| was_cut_short),
            ..AttemptResult::of(policy, response)
        };
        self.end(Reason::Cancelled.into(), aborted);
        self.pending.departure = Some(Departure { left_at });
    }

    /// `aborted` is what the attempts still in flight amount to.
    pub(super) fn end(&mut self, refusal: Refusal, aborted: AttemptResult) {
        if self.flights.flying().next().is_some() {
            self.doubt.open();
        }
        self.flights.abort(None, aborted, self.now());
        self.run.stop(refusal.reason, refusal.retry_after);
        let falls_back = !matches!(refusal.reason, Reason::Cancelled | Reason::Interrupted);
        self.phase = Phase::Over(if falls_back { Conclusion::GaveUp } else { Conclusion::Raise });
        self.pending = Pending { notice: None, departure: Some(Departure { left_at: None }) };
    }
}
