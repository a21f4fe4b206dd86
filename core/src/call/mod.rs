//! The call machine: everything that is decided around the attempts of one call. It is for drivers, and is outside
//! the compatibility promise.
//!
//! [`Event`]s go in through [`Call::handle`], and [`Action`]s come out through [`Call::poll`]. A driver is this loop:
//!
//! ```text
//! loop {
//!     match call.poll() {
//!         Start, Abort, Notify, Wake, Tell => do it, and do not wait
//!         Sleep, Await, Ask                => wait, then handle what happened
//!         Deliver                          => hand the stream over; when it ends, handle that and poll on
//!         Finish                           => return or raise
//!     }
//! }
//! ```
//!
//! ```text
//!                 a target takes it             an attempt succeeds
//!    Choosing ---------------------> Flying --------------------------> Over
//!      |  ^                          |  |  \--- content --> Streaming ---^
//!      v  | woke                     |  +-- slow: a hedge joins it       |
//!    Sleeping <------- Deciding <----+ the last attempt in flight fails  |
//!                          +------------------ a stop rule applies ------+
//! ```
//!
//! `admission.rs` chooses a target and gets an attempt past its shared objects, `ending.rs` deals with the end of
//! an attempt, and `remote.rs` with the shared objects that live in a fleet. The counting and the stop rules are
//! those of [`Run`].

mod admission;
mod ending;
mod flight;
mod protocol;
mod remote;
#[cfg(feature = "host")]
pub mod route;

pub use crate::facts::{Choice, Finding, Heard, Interruption};
pub use crate::limits::{Allowance, Bench, Cost, Guards, Hedger, Level, Limits};
pub use protocol::{Action, Conclusion, Event, Idempotence, Moment, Objects, Unprotected};

use crate::facts::Facts;
use crate::limits::{Holds, Token};
use crate::policy::Policy;
use crate::run::Run;
use crate::step::{Reason, Report, WaitSource};
use crate::time::Micros;
use admission::Search;
use ending::Plan;
use flight::{Flight, Stage};

#[derive(Clone, Copy, Debug)]
enum Phase {
    Choosing,
    Sleeping(Micros, WaitSource),
    /// An attempt is in flight. The time, if there is one, is when to hedge it.
    Flying(Option<Micros>),
    Deciding(Plan),
    Streaming(u32),
    Over(Conclusion),
}

/// One call, from before its first attempt to its end. It is `Copy` and holds no pointer.
///
/// Pass the same policy and objects to every step, and readings of one monotonic clock. After each event, poll
/// until an action says to wait or to finish.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    run: Run,
    phase: Phase,
    /// The time of the last event, as the shared objects see it.
    now: Micros,
    idempotence: Idempotence,
    cost: Cost,
    token: Token,
    /// An attempt and its hedge.
    flights: [Flight; 2],
    /// The target in whose pacer's line the call waits, and its place there.
    line: Option<(u8, Holds)>,
    search: Search,
    /// One bit for each target: those tried since the last backoff, those that this call must not use again, and
    /// those whose pacer's line has moved.
    tried: u32,
    excluded: u32,
    stirred: u32,
    /// The target of the last attempt that began or ended.
    target: Option<u8>,
    /// How long the call has waited for benched targets.
    benched_for: Micros,
    /// The end of the server's wait for an attempt that failed while another was in flight.
    asked_until: Micros,
    /// What the hooks have yet to be told.
    moment: Option<Moment>,
    /// The last failure was a result that `until` turned down.
    polling: bool,
    /// The last attempt did its work, so the next one is no repeat of it.
    is_new_work: bool,
    /// An attempt may have taken effect, and none has succeeded since.
    in_doubt: bool,
    /// A call inside the attempt may have had an effect that must not be repeated.
    has_unsafe_inner: bool,
    /// A pacer has kept the next attempt waiting.
    paced: bool,
    /// A fleet did not answer, so the next attempt goes on with the objects' local state.
    alone: bool,
    /// The flight whose question the driver is carrying to a fleet, and that fleet.
    asking: Option<(usize, u8)>,
}

impl Call {
    /// A call that starts now. Its seed is first read when an attempt fails, so a driver may give that later.
    pub fn new(seed: u64, now: Micros) -> Self {
        let mut run = Run::new(seed);
        Self {
            now: run.observe(now),
            run,
            phase: Phase::Choosing,
            idempotence: Idempotence::Yes,
            cost: Cost::NONE,
            token: Token::None,
            flights: [Flight::FREE; 2],
            line: None,
            search: Search::NEW,
            tried: 0,
            excluded: 0,
            stirred: 0,
            target: None,
            benched_for: 0,
            asked_until: 0,
            moment: None,
            polling: false,
            is_new_work: false,
            in_doubt: false,
            has_unsafe_inner: false,
            paced: false,
            alone: false,
            asking: None,
        }
    }

    /// Replaces the seed.
    pub const fn set_seed(&mut self, seed: u64) {
        self.run.set_seed(seed);
    }

    /// Says whether the call may be repeated. It may change during the call, as when an attempt takes its key.
    pub const fn set_idempotence(&mut self, idempotence: Idempotence) {
        self.idempotence = idempotence;
        self.run.set_idempotent(!matches!(idempotence, Idempotence::No));
    }

    /// Says that an outer call is already retrying this one's failure, so that a failure stops it.
    pub const fn set_nested(&mut self, nested: bool) {
        self.run.set_nested(nested);
    }

    /// Says that a call inside the attempt in flight [forbids a repeat](Self::forbids_repeat). Only the caller's own
    /// word that this call is idempotent overrides that.
    pub const fn note_unsafe_inner(&mut self, declared_idempotent: Option<bool>) {
        self.has_unsafe_inner = !matches!(declared_idempotent, Some(true));
    }

    /// Whether making this whole call again could repeat an effect. A key prevents that only if the next call will
    /// have the same one, and the server still remembers it.
    pub fn forbids_repeat(&self, key_outlives_call: bool) -> bool {
        let is_protected = match self.idempotence {
            Idempotence::ByKey => key_outlives_call && self.report().reason != Some(Reason::Expired),
            other => other == Idempotence::Yes,
        };
        let may_take_effect = self.in_doubt || !matches!(self.phase, Phase::Over(_) | Phase::Streaming(_));
        self.has_unsafe_inner || (may_take_effect && !is_protected)
    }

    /// Whether the next attempt follows `until` or a healthy session, so that its requests need new keys.
    pub const fn is_new_work(&self) -> bool {
        self.is_new_work
    }

    /// Sets what each attempt costs. Call it before the first poll.
    pub const fn set_cost(&mut self, cost: Cost) {
        self.cost = cost;
    }

    /// The call's state at its last event.
    pub const fn report(&self) -> Report {
        self.run.report()
    }

    /// The index of the target of the last attempt.
    pub fn target(&self) -> Option<usize> {
        self.target.map(usize::from)
    }

    /// Whether the call was retrying its failure and gave up. An outer call that retries the same failure then marks
    /// this one's layer as [nested](Self::set_nested) until it succeeds. Polling that never passed is no outage.
    pub const fn gave_up_retrying(&self) -> bool {
        use Reason::{Cancelled, Interrupted, Permanent, Quota, Unsafe};
        let never_retried =
            matches!(self.report().reason, None | Some(Cancelled | Permanent | Quota | Unsafe | Interrupted));
        !never_retried && !self.polling
    }

    /// Takes in what happened. An event about an attempt that is no longer in flight is ignored.
    pub fn handle(&mut self, policy: &Policy, objects: &mut impl Objects, event: Event<'_>, now: Micros) {
        if matches!(self.phase, Phase::Over(_)) {
            return;
        }
        if let (Phase::Sleeping(..), Event::Slept) = (self.phase, event) {
            self.run.slept(now);
        }
        self.now = self.run.observe(now);
        match event {
            Event::Slept => self.wake(policy, objects, false),
            Event::Woken => self.wake(policy, objects, true),
            Event::Succeeded { attempt } => self.succeed(policy, objects, attempt, Heard::Served),
            Event::Content { attempt } => self.succeed(policy, objects, attempt, Heard::Began),
            Event::NotYet { attempt } => self.fail(policy, objects, attempt, Facts::NOT_YET, true),
            Event::TimedOut { attempt } => self.fail(policy, objects, attempt, Facts::TIMED_OUT, false),
            Event::Failed { attempt, finding, choice } => match finding.judge(choice, self.run.idempotent) {
                Some(facts) => self.fail(policy, objects, attempt, facts, true),
                None if self.in_flight(attempt).is_some() => self.cancel(policy, objects, Heard::Nothing),
                None => {}
            },
            Event::Settled { attempt, cost } => self.settle(objects, attempt, &cost),
            Event::Reported { attempt, allowance } => self.observe(objects, attempt, allowance),
            Event::Answered(answer) => self.take_answer(policy, objects, answer),
            Event::Cancelled { timed_out } => {
                self.cancel(policy, objects, if timed_out { Heard::Down } else { Heard::Nothing });
            }
        }
    }

    /// Says what to do next. Asked again after an action that waits or finishes, it gives that action again.
    pub fn poll(&mut self, policy: &Policy, objects: &mut impl Objects) -> Action {
        loop {
            if let Some(action) = self.chore(policy, objects) {
                return action;
            }
            match self.phase {
                Phase::Choosing => self.choose(policy, objects),
                Phase::Deciding(plan) => self.decide(policy, objects, plan),
                Phase::Sleeping(delay, source) => {
                    return Action::Sleep { delay, source, line: self.line.map(|(target, _)| target.into()) };
                }
                Phase::Flying(timer) => return Action::Await { timer },
                Phase::Streaming(attempt) => {
                    return Action::Deliver {
                        attempt,
                        idle_timeout: policy.idle_timeout.or(policy.attempt_timeout),
                    };
                }
                Phase::Over(conclusion) => return Action::Finish(conclusion),
            }
        }
    }

    /// The next thing that has to be done before the call moves on.
    fn chore(&mut self, policy: &Policy, objects: &mut impl Objects) -> Option<Action> {
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.aborted) {
            flight.aborted = false;
            return Some(Action::Abort { attempt: flight.number });
        }
        if self.stirred != 0 {
            let target = self.stirred.trailing_zeros();
            self.stirred &= !(1 << target);
            return Some(Action::Wake { target: target as usize });
        }
        if let Some(action) = self.consult(objects) {
            return Some(action);
        }
        if let Some(slot) = self.flights.iter().position(|flight| flight.stage == Stage::Admitted) {
            return Some(self.launch(policy, objects, slot));
        }
        let wait = match self.phase {
            Phase::Sleeping(delay, source) => Some((delay, source)),
            Phase::Choosing => Some((0, WaitSource::Backoff)),
            _ => None,
        };
        self.moment.take().map(|moment| Action::Notify { moment, wait })
    }

    fn in_flight(&self, attempt: u32) -> Option<usize> {
        self.flights.iter().position(|flight| flight.stage == Stage::Flying && flight.number == attempt)
    }

    const fn flight(&mut self, slot: usize) -> &mut Flight {
        let [first, second] = &mut self.flights;
        if slot == 0 { first } else { second }
    }
}
