//! Every transition of one call. The counting and the stop rules are those of [`Run`].
//!
//! ```text
//!                  granted                      an attempt succeeds
//!    Asking -----------------------> Flying ---------------------------> Over
//!     |  ^                           |  |  \--- content --> Streaming ---^
//!     v  | woke                      |  +-- slow: it asks for a hedge    |
//!   Sleeping <------- Deciding <-----+ the last attempt in flight fails  |
//!                         +-------------------- a stop rule applies -----+
//! ```

use super::doubt::Doubt;
use super::lineup::Lineup;
use super::{Action, Conclusion, Event, Explanation, Idempotence, Inside, Moment, Verdict};
use crate::facts::{Facts, RetryIntent, ServiceResponse};
use crate::limits::{Admit, Answer, AttemptResult, Cost, LimitName, Permit, Refusal, Request, Retry, Wait};
use crate::outcome::Kind;
use crate::policy::{Policy, TRACKS, Track};
use crate::run::{self, Run};
use crate::step::{Reason, Report, WaitSource};
use crate::time::Micros;

/// What [`Call::poll`] gives.
#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant)] // It is matched at once, and the core has no heap to box it on.
pub enum Output {
    /// Something for the driver to do.
    Action(Action),
    /// Something to put to the limiter. Give its answer to [`Call::answer`].
    Request(Request),
}

#[derive(Clone, Copy, Debug)]
enum Phase {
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

/// What the policy decides after a failure. The limiter may still delay or stop it.
#[derive(Clone, Copy, Debug)]
struct Plan {
    response: ServiceResponse,
    backoff: Result<(Micros, WaitSource), Reason>,
    /// The targets to move on to in place of that, and the schedule as it then stays.
    untried: u32,
    tracks_before: [Track; TRACKS],
}

/// One attempt, from its permit until that has been given back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    number: u32,
    began: Micros,
    pub(super) permit: Permit,
    /// What the call's cost is for this attempt, as far as that has been settled.
    pub(super) cost: Cost,
    /// Whether the deadline comes before the attempt's own timeout.
    ends_at_deadline: bool,
    is_flying: bool,
    /// What the driver and the limiter have yet to be told of it.
    action: Option<Action>,
    result: Option<AttemptResult>,
}

/// One call, from before its first attempt to its end. It is `Copy` and holds no pointer.
///
/// Pass the same policy to every step, and readings of one monotonic clock. After each event, poll until an action
/// says to wait or to finish.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    run: Run,
    phase: Phase,
    /// The last reading of the clock, as the shared objects see it.
    pub(super) now: Micros,
    doubt: Doubt,
    cost: Cost,
    priority: i32,
    /// An attempt and its hedge.
    flights: [Option<Flight>; 2],
    pub(super) lineup: Lineup,
    /// The target of the last attempt that began or ended.
    target: Option<u8>,
    /// How long the call has waited for benched targets.
    benched_for: Micros,
    /// The end of the server's wait for an attempt that failed while another was in flight.
    asked_until: Micros,
    /// What the hooks have yet to be told.
    moment: Option<(Moment, Option<(Micros, WaitSource)>)>,
    /// The shared object that the call last waited for or was refused by, and the pacer's limit.
    held_by: Option<(WaitSource, LimitName)>,
    /// The time from the start of the successful attempt, or of the one that it hedged, which the hedger has yet to hear.
    pub(super) success_took: Option<Micros>,
    /// The call's age, once its caller has left.
    pub(super) left_at: Option<Micros>,
    /// In a batch, the longest that it waits for a stated limit's next turn.
    max_pause: Option<Micros>,
    starts_at_turn: bool,
    /// The attempts that it made before it last started over, and whether it may now retry.
    earlier_attempts: u32,
    may_retry: bool,
    /// What the service did with the last attempt that failed, and whether the request may have caused that.
    last_failure: Option<(ServiceResponse, bool)>,
    /// The last failure must not be retried.
    is_forbidden: bool,
    /// A model has slipped in an earlier attempt.
    has_slipped: bool,
    /// The last failure was a result that `until` turned down.
    polling: bool,
    /// The last attempt did its work, so the next one is no repeat of it.
    is_new_work: bool,
}

impl Call {
    /// A call that starts now. Its seed is first read when an attempt fails, so a driver may give that later.
    pub fn new(seed: u64, now: Micros) -> Self {
        let mut run = Run::new(seed);
        Self {
            now: run.observe(now),
            run,
            phase: Phase::Asking,
            doubt: Doubt::NONE,
            cost: Cost::NONE,
            priority: 0,
            flights: [None; 2],
            lineup: Lineup::NEW,
            target: None,
            benched_for: 0,
            asked_until: 0,
            moment: None,
            held_by: None,
            success_took: None,
            left_at: None,
            max_pause: None,
            starts_at_turn: false,
            earlier_attempts: 0,
            may_retry: true,
            last_failure: None,
            is_forbidden: false,
            has_slipped: false,
            polling: false,
            is_new_work: false,
        }
    }

    /// Says how many targets the call has, before its first poll.
    pub fn set_targets(&mut self, count: usize) {
        self.lineup.all = u32::MAX.checked_shr(32 - count.min(32) as u32).unwrap_or(0);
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

    /// Sets what each attempt costs. Like the next two, call it before the first poll.
    pub const fn set_cost(&mut self, cost: Cost) {
        self.cost = cost;
    }

    /// What each attempt costs.
    pub const fn cost(&self) -> Cost {
        self.cost
    }

    /// A call of higher priority goes first in a pacer's queue.
    pub const fn set_priority(&mut self, priority: i32) {
        self.priority = priority;
    }

    /// Makes it an item of a batch, which [holds](Action::Hold) it. Its time then counts from its first attempt.
    pub const fn join_batch(&mut self, max_pause: Micros) {
        (self.max_pause, self.starts_at_turn) = (Some(max_pause), true);
    }

    fn release(&mut self, policy: &Policy, verdict: Verdict) {
        match (self.phase, verdict) {
            (Phase::Flying(Some(_)), Verdict::Go) => self.phase = Phase::Hedging,
            (Phase::Flying(_), _) => self.phase = Phase::Flying(None),
            (Phase::Sleeping(_) | Phase::Held(_), Verdict::StartOver | Verdict::OnceMore) => {
                self.start_over(policy);
                self.may_retry = verdict == Verdict::StartOver;
            }
            (Phase::Sleeping(_), Verdict::Go) => self.phase = Phase::Asking,
            (Phase::Sleeping(_), Verdict::GiveUp) => {
                self.end(policy, Reason::Cancelled.into(), ServiceResponse::Nothing)
            }
            (Phase::Sleeping(_), Verdict::TimeOut) => {
                self.stop(policy, Reason::Deadline.into());
                self.release(policy, verdict);
            }
            (Phase::Held(conclusion), _) => {
                (self.phase, self.moment) = (Phase::Over(conclusion), Some((Moment::GiveUp, None)));
            }
            _ => {}
        }
    }

    /// Resets the attempts and the deadline. If an attempt may have taken effect and `keyLifetime` is set, the clock
    /// is not reset, so that no expired key is sent.
    fn start_over(&mut self, policy: &Policy) {
        self.earlier_attempts = self.report().attempts;
        (self.run.attempts, self.run.tracks, self.run.retry_after) = (0, [Track::NEW; TRACKS], None);
        (self.run.phase, self.run.ready_at) = (run::Phase::Waiting(WaitSource::Backoff), self.run.elapsed);
        (self.phase, self.held_by, self.last_failure) = (Phase::Asking, None, None);
        (self.lineup.tried, self.lineup.passed_over, self.benched_for) = (0, 0, 0);
        self.starts_at_turn = !(self.doubt.is_open() && policy.key_lifetime.is_some());
    }

    /// The last failure, unless it was on a target that the call has left for others.
    #[cfg(feature = "host")]
    pub(crate) fn standing_failure(&self) -> Option<(ServiceResponse, bool)> {
        self.last_failure.filter(|_| !self.lineup.has_moved_from(self.target.unwrap_or(0)))
    }

    /// The sleep that it is in, which its batch times for it.
    #[cfg(feature = "host")]
    pub(crate) const fn sleep_under_way(&self) -> Option<Wait> {
        if let Phase::Sleeping(wait) = self.phase { Some(wait) } else { None }
    }

    /// Says what the calls inside its attempts have done so far. Say so before a failure, and after each wait. Only
    /// the caller's own word that this call is idempotent lets it repeat one that [forbids that](Self::forbids_repeat).
    pub const fn set_inside(&mut self, inside: Inside, declared_idempotent: Option<bool>) {
        if matches!(self.phase, Phase::Over(_) | Phase::Streaming(_)) {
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

    /// Whether making this whole call again could repeat an effect. A key prevents that only if the next call will
    /// have the same one, and the server still remembers it.
    pub fn forbids_repeat(&self, key_outlives_call: bool) -> bool {
        let is_protected = match self.doubt.idempotence {
            Idempotence::ByKey => key_outlives_call && self.report().reason != Some(Reason::Expired),
            other => other == Idempotence::Yes,
        };
        let may_take_effect =
            self.doubt.is_open() || !matches!(self.phase, Phase::Over(_) | Phase::Streaming(_));
        self.doubt.inside.forbids_repeat || (may_take_effect && !is_protected)
    }

    /// The call's state at its last event. Where a repeat would matter, a call that stops in doubt has the kind
    /// `unknown`, whatever its last failure was.
    pub const fn report(&self) -> Report {
        let mut report = self.run.report();
        report.attempts = report.attempts.saturating_add(self.earlier_attempts);
        report.may_have_taken_effect = self.doubt.may_have_taken_effect();
        if report.reason.is_some() && report.may_have_taken_effect && self.doubt.repeat_matters() {
            report.kind = Some(Kind::Unknown);
        }
        report
    }

    /// Why the call stopped, in words.
    pub const fn explanation(&self) -> Explanation {
        Explanation { report: self.report(), refused_by: self.held_by }
    }

    /// The index of the target of the last attempt. If the call has stopped after a backup could not serve it, this is
    /// the most preferred target that failed, whose last error the driver gives.
    pub fn target(&self) -> Option<usize> {
        self.target.map(usize::from)
    }

    /// The name of the pacer's limit that the call waits for, or that refused it.
    pub fn limit(&self) -> Option<&str> {
        self.held_by.as_ref()?.1.text()
    }

    /// The length of that limit, if it is a stated one.
    pub fn span(&self) -> Option<Micros> {
        self.held_by.as_ref()?.1.span()
    }

    /// Whether the call was retrying its failure and gave up. An outer call that retries the same failure then marks
    /// this one's layer as [nested](Self::set_nested) until it succeeds. Polling that never passed is no outage.
    pub const fn gave_up_retrying(&self) -> bool {
        use Reason::{Cancelled, Interrupted, Permanent, Quota, Unsafe};
        let never_retried =
            matches!(self.report().reason, None | Some(Cancelled | Permanent | Quota | Unsafe | Interrupted));
        !never_retried && !self.polling
    }

    /// Whether it needs nothing more of its shared objects, unless it starts over.
    pub(super) const fn has_stopped(&self) -> bool {
        matches!(self.phase, Phase::Over(_) | Phase::Held(_))
    }

    /// How long the call can wait for a fleet's reply. After a failure it waits for as long as the fleet does.
    pub(super) fn time_to_ask(&self, policy: &Policy) -> Micros {
        let is_timed = !self.starts_at_turn && !matches!(self.phase, Phase::Deciding(_));
        if is_timed { self.run.time_left(policy) } else { Micros::MAX }
    }

    /// Takes a reading of the clock.
    pub(super) fn observe(&mut self, now: Micros) {
        self.now = self.run.observe(now);
        if self.starts_at_turn {
            self.run.restart_clock();
        }
    }

    /// Takes in what happened. An event about an attempt that is no longer in flight is ignored.
    pub fn handle(&mut self, policy: &Policy, event: Event<'_>, now: Micros) {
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
            Event::NotYet { attempt, choice } => self.fail(policy, attempt, Facts::of_result(choice), false),
            Event::TimedOut { attempt } => self.fail(policy, attempt, Facts::TIMED_OUT, true),
            Event::Failed { attempt, finding, choice } => {
                match finding.judge(choice, self.doubt.allows_repeat()) {
                    Some(facts) => self.fail(policy, attempt, facts, false),
                    None if self.in_flight(attempt).is_some() => {
                        self.end(policy, Reason::Cancelled.into(), ServiceResponse::Nothing)
                    }
                    None => {}
                }
            }
            Event::Released(verdict) => self.release(policy, verdict),
            Event::Withheld => self.stop(policy, Reason::Unsafe.into()),
            Event::Cancelled { timed_out } => {
                self.left_at = Some(self.run.elapsed);
                let response = if timed_out { ServiceResponse::Down } else { ServiceResponse::Nothing };
                self.end(policy, Reason::Cancelled.into(), response);
            }
        }
    }

    /// Says what to do next. Asked again after an output that waits or finishes, it gives that again. `now` is read
    /// before each attempt, so the time that a hook took counts.
    pub fn poll(&mut self, policy: &Policy, now: Micros) -> Output {
        loop {
            if let Some(request) = self.next_release() {
                return Output::Request(request);
            }
            if let Some(action) = self.flights.iter_mut().flatten().find_map(|flight| flight.action.take()) {
                return Output::Action(action);
            }
            if let Some((moment, wait)) = self.moment.take() {
                return Output::Action(Action::Notify { moment, wait });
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
            Phase::Asking => {
                let left = self.run.ready_at.saturating_sub(self.run.elapsed);
                match (policy.overrun(self.run.elapsed.saturating_add(left)), self.run.phase) {
                    _ if self.would_repeat_inner() => self.stop(policy, Reason::Unsafe.into()),
                    (Some(reason), _) => {
                        let (source, limit) = self.held_by.unzip();
                        self.stop(
                            policy,
                            Refusal { source, limit: limit.unwrap_or_default(), ..reason.into() },
                        );
                    }
                    (None, run::Phase::Waiting(source)) if left > 0 => self.sleep(Wait::plain(left, source)),
                    _ => return self.request(policy).map(Output::Request),
                }
                return None;
            }
            Phase::Hedging if !self.may_hedge(policy) => {
                self.phase = Phase::Flying(None);
                return None;
            }
            Phase::Hedging | Phase::Deciding(_) => return self.request(policy).map(Output::Request),
            Phase::Held(_) => Action::Hold,
            Phase::Sleeping(wait)
                if self.max_pause.is_some() && wait.source != WaitSource::Pacer && wait.queue.is_none() =>
            {
                Action::Hold
            }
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

    /// Work that a failed attempt left running may have come into doubt since. A healthy session is not repeated.
    const fn would_repeat_inner(&self) -> bool {
        let follows_session = self.is_new_work && !self.polling;
        self.doubt.inside.forbids_repeat && self.report().attempts > 0 && !follows_session
    }

    /// The request that awaits an answer, if one does.
    pub(super) fn request(&self, policy: &Policy) -> Option<Request> {
        let usable = self.lineup.usable();
        let admit = Admit {
            targets: usable & !self.lineup.tried,
            cost: self.cost,
            priority: self.priority,
            bench_patience: policy.max_retry_after.saturating_sub(self.benched_for),
            longest_wait: if self.starts_at_turn { Micros::MAX } else { self.run.time_left(policy) },
            longest_turn: self.max_pause.unwrap_or(Micros::MAX),
            ..self.run.admit(policy)
        };
        let last = self.target.unwrap_or(0);
        Some(match self.phase {
            Phase::Asking => Request::Admit(admit),
            Phase::Hedging => {
                let others = if self.doubt.rests_on_key() { 0 } else { admit.targets };
                Request::Admit(Admit { targets: others | 1 << last, beside: Some(last), ..admit })
            }
            Phase::Deciding(Plan { response, backoff, untried, .. }) => Request::Retry(Retry {
                admit: Admit { targets: usable, ..admit },
                failed_on: last,
                response,
                untried,
                backoff,
            }),
            _ => return None,
        })
    }

    /// The next permit to give back.
    pub(super) fn next_release(&mut self) -> Option<Request> {
        self.flights
            .iter_mut()
            .flatten()
            .find_map(|flight| Some(Request::Release(flight.permit, flight.result.take()?)))
    }

    /// Takes the limiter's answer to the last request.
    pub fn answer(&mut self, policy: &Policy, answer: Answer) {
        match (self.phase, answer) {
            (Phase::Asking | Phase::Hedging, Answer::Granted(permit)) => self.launch(policy, permit),
            (Phase::Hedging, _) => self.phase = Phase::Flying(None),
            (Phase::Asking, Answer::NotYet(wait))
                if self.lineup.tried == 0 || wait.source == WaitSource::Pacer =>
            {
                self.wait_for(wait)
            }
            (Phase::Asking, Answer::Refused(refusal)) if self.lineup.tried == 0 => self.stop(policy, refusal),
            // The untried targets turned out to be of no use, so the round is over after all.
            (Phase::Asking, _) => {
                let backoff = self.run.first_backoff(policy);
                self.lineup.tried = 0;
                match policy.overrun(self.run.elapsed.saturating_add(backoff)) {
                    Some(reason) => self.stop(policy, reason.into()),
                    None => self.sleep(Wait::plain(backoff, WaitSource::Backoff)),
                }
            }
            (Phase::Deciding(_), Answer::NotYet(wait)) => {
                self.run.back_off(wait.delay, wait.source);
                (self.phase, self.lineup.tried) = (Phase::Sleeping(wait), 0);
                self.moment = Some((Moment::Retry, Some((wait.delay, wait.source))));
            }
            (Phase::Deciding(plan), Answer::MoveOn) => {
                self.run.back_off(0, WaitSource::Backoff);
                (self.phase, self.run.tracks) = (Phase::Asking, plan.tracks_before);
                self.moment = Some((Moment::Retry, Some((0, WaitSource::Backoff))));
            }
            (Phase::Deciding(_), Answer::Refused(refusal)) => self.stop(policy, refusal),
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
            self.moment = Some((Moment::Wait, Some((wait.expected.unwrap_or(Micros::MAX), wait.source))));
        }
        if wait.source == WaitSource::Targets {
            self.benched_for = self.benched_for.saturating_add(wait.delay);
        }
        self.sleep(wait);
    }

    fn sleep(&mut self, wait: Wait) {
        self.run.wait(wait.delay, wait.source);
        self.phase = Phase::Sleeping(wait);
    }

    fn launch(&mut self, policy: &Policy, permit: Permit) {
        self.run.begin(policy);
        let (attempt, timeout) = (self.run.attempts, policy.timeout_at(self.run.elapsed));
        let is_new_work = self.is_new_work && !matches!(self.phase, Phase::Hedging);
        let flight = Flight {
            number: attempt,
            began: self.now,
            permit,
            cost: self.cost,
            ends_at_deadline: timeout != policy.attempt_timeout,
            is_flying: true,
            action: Some(Action::Start { attempt, target: permit.target.into(), timeout, is_new_work }),
            result: None,
        };
        self.flights = if matches!(self.phase, Phase::Hedging) {
            [self.flights[0], Some(flight)]
        } else {
            [Some(flight), None]
        };
        (self.target, self.held_by, self.starts_at_turn) = (Some(permit.target), None, false);
        (self.lineup.was_backup_left_out, self.lineup.passed_over) = (false, 0);
        self.phase = Phase::Flying(permit.hedge_after.filter(|_| self.may_hedge(policy)));
    }

    fn may_hedge(&self, policy: &Policy) -> bool {
        self.doubt.allows_repeat()
            && !policy.base.is_spent(self.run.attempts)
            && policy.overrun(self.run.elapsed).is_none()
    }

    pub(super) fn in_flight(&mut self, attempt: u32) -> Option<&mut Flight> {
        self.flights.iter_mut().flatten().find(|flight| flight.is_flying && flight.number == attempt)
    }

    /// `response` is `Began` for a stream's first content, and otherwise `Served`.
    fn succeed(&mut self, policy: &Policy, attempt: u32, response: ServiceResponse) {
        let (now, was_streaming) = (self.now, matches!(self.phase, Phase::Streaming(_)));
        let first_began =
            self.flights.iter().flatten().find(|flight| flight.is_flying).map(|flight| flight.began);
        let Some(flight) = self.in_flight(attempt) else { return };
        let took = (!was_streaming).then_some(now.saturating_sub(flight.began));
        flight.result = Some(AttemptResult { took, ..Run::result(policy, response) });
        flight.is_flying = response == ServiceResponse::Began;
        self.target = Some(flight.permit.target);
        self.success_took = first_began.filter(|_| !was_streaming).map(|began| now.saturating_sub(began));
        self.abort_all_but(attempt, AttemptResult::NOTHING);
        self.doubt.note_success(response == ServiceResponse::Began);
        self.run.succeed();
        if response == ServiceResponse::Began {
            self.phase = Phase::Streaming(attempt);
        } else {
            self.phase = Phase::Over(Conclusion::Succeeded(attempt));
            self.moment =
                Some((if self.run.attempts > 1 { Moment::Recovery } else { Moment::Success }, None));
        }
    }

    /// An attempt that timed out was no healthy session, however long it lasted.
    fn fail(&mut self, policy: &Policy, attempt: u32, mut facts: Facts<'_>, timed_out: bool) {
        let Some(&mut Flight { permit, began, ends_at_deadline, .. }) = self.in_flight(attempt) else {
            return;
        };
        let is_last = self.flights.iter().flatten().filter(|flight| flight.is_flying).count() == 1;
        let was_streaming = matches!(self.phase, Phase::Streaming(_));
        let healthy = !timed_out && is_last && !was_streaming && self.run.reset_if_healthy(policy);
        if healthy {
            (self.lineup.tried, self.benched_for) = (0, 0);
            self.doubt.inside.forbids_repeat = false;
            facts.response = ServiceResponse::Served;
            // However long the session lasted, a key still proves nothing to another server.
            if !self.doubt.rests_on_key() {
                self.lineup.excluded = 0;
            }
        }
        (self.target, self.polling) = (Some(permit.target), facts.intent == RetryIntent::Poll);
        self.last_failure = Some((facts.response, facts.may_be_own_fault));
        self.is_new_work = healthy || self.polling;
        self.doubt.note_failure(&facts, self.is_new_work);
        facts.effect_possible |= self.doubt.inside.forbids_repeat;
        self.run.set_idempotent(self.doubt.allows_repeat());

        let was_cut_short = timed_out && ends_at_deadline && !was_streaming;
        let took = was_cut_short.then_some(self.now.saturating_sub(began));
        let result = AttemptResult { took, was_cut_short, ..self.run.note(policy, &facts) };
        self.in_flight(attempt)
            .into_iter()
            .for_each(|flight| (flight.is_flying, flight.result) = (false, Some(result)));
        if was_streaming {
            return self.stop(policy, Reason::Interrupted.into());
        }
        if self.lineup.all == 0 {
            self.carry_wait(&mut facts.failure.retry_after, is_last);
        } else {
            self.rule_out(permit.target, &mut facts);
        }
        if facts.is_slip && core::mem::replace(&mut self.has_slipped, true) {
            facts.intent = RetryIntent::Stop;
        }
        // After an error that must never be retried, only the attempt beside it may still succeed.
        let forbids = matches!(facts.intent, RetryIntent::Stop | RetryIntent::Forbid);
        if core::mem::replace(&mut self.is_forbidden, forbids) {
            facts.intent = RetryIntent::Stop;
        }
        if is_last {
            self.phase = Phase::Deciding(self.plan(policy, facts));
        }
    }

    /// Of an attempt and its hedge, the one that fails last decides what follows, and must obey the wait that the
    /// server asked of the other too. With targets, their benches keep that wait.
    fn carry_wait(&mut self, wait: &mut Option<Micros>, is_last: bool) {
        let left = core::mem::take(&mut self.asked_until).saturating_sub(self.now);
        *wait = (*wait).max((left > 0).then_some(left));
        self.run.retry_after = *wait;
        if !is_last {
            self.asked_until = wait.map_or(0, |wait| self.now.saturating_add(wait));
        }
    }

    fn rule_out(&mut self, target: u8, facts: &mut Facts<'_>) {
        self.lineup.note(target, facts, self.now);
        let may_have_reached =
            facts.effect_possible || facts.key_state.is_some() || self.doubt.inside.has_doubtful_key;
        if may_have_reached && self.doubt.rests_on_key() {
            self.lineup.excluded |= !(1 << target);
        }
    }

    fn plan(&mut self, policy: &Policy, mut facts: Facts<'_>) -> Plan {
        if self.lineup.all != 0 && policy.base.is_spent(self.run.attempts.saturating_add(1)) {
            let patience =
                policy.max_retry_after.saturating_sub(self.benched_for).min(self.run.time_left(policy));
            self.lineup.keep_last_attempt(self.now.saturating_add(patience));
        }
        let usable = self.lineup.all & self.lineup.usable();
        if usable != 0 {
            if facts.intent == RetryIntent::Elsewhere {
                (facts.intent, facts.failure.retry_after) = (RetryIntent::Retry, None);
            }
            // The target's bench keeps the server's wait, which says nothing of the other targets.
            if matches!(
                facts.response,
                ServiceResponse::Throttled | ServiceResponse::Down | ServiceResponse::Spent
            ) {
                facts.failure.retry_after = None;
            }
        }
        let may_move = self.lineup.tried != 0 && self.run.may_move(policy, facts);
        let tracks_before = self.run.tracks;
        let backoff = self.run.plan_retry(policy, facts);
        let backoff = if self.may_retry { backoff } else { backoff.and(Err(Reason::Attempts)) };
        Plan {
            response: facts.response,
            backoff,
            untried: if may_move { usable & !self.lineup.tried } else { 0 },
            tracks_before,
        }
    }

    fn stop(&mut self, policy: &Policy, mut refusal: Refusal) {
        if let Some(failure) = self.lineup.take_preferred().filter(|_| refusal.reason != Reason::Unsafe) {
            (self.target, self.last_failure) = (Some(failure.target), Some(failure.response));
            self.run.kind = Some(failure.kind);
            self.run.retry_after = failure.back_at.and_then(|at| at.checked_sub(self.now));
            if matches!(refusal.reason, Reason::Permanent | Reason::Quota) && refusal.source.is_none() {
                refusal.reason = if failure.kind == Kind::Quota { Reason::Quota } else { Reason::Permanent };
            }
        }
        self.end(policy, refusal, ServiceResponse::Nothing);
        self.held_by = refusal.source.map(|source| (source, refusal.limit));
        match self.phase {
            Phase::Over(conclusion) if self.max_pause.is_some() => self.phase = Phase::Held(conclusion),
            _ => self.moment = Some((Moment::GiveUp, None)),
        }
    }

    /// With every target benched, the time to come back is the soonest one's, and not the last reply's.
    pub(super) fn come_back_after(&mut self, wait: Micros) {
        self.run.come_back_after(wait);
    }

    /// `response` is what the attempts still in flight amount to.
    fn end(&mut self, policy: &Policy, refusal: Refusal, response: ServiceResponse) {
        if self.flights.iter().flatten().any(|flight| flight.is_flying) {
            self.doubt.open();
        }
        let was_cut_short = self.left_at.is_some() && !matches!(self.phase, Phase::Streaming(_));
        let left_at = self.left_at.filter(|_| was_cut_short);
        self.abort_all_but(0, AttemptResult { was_cut_short, left_at, ..Run::result(policy, response) });
        self.run.stop(refusal.reason, refusal.retry_after);
        let falls_back = !matches!(refusal.reason, Reason::Cancelled | Reason::Interrupted);
        (self.phase, self.moment) =
            (Phase::Over(if falls_back { Conclusion::GaveUp } else { Conclusion::Raise }), None);
    }

    fn abort_all_but(&mut self, attempt: u32, result: AttemptResult) {
        for flight in
            self.flights.iter_mut().flatten().filter(|flight| flight.is_flying && flight.number != attempt)
        {
            let took = result.was_cut_short.then_some(self.now.saturating_sub(flight.began));
            (flight.is_flying, flight.result) = (false, Some(AttemptResult { took, ..result }));
            flight.action = Some(Action::Abort { attempt: flight.number });
        }
    }
}
