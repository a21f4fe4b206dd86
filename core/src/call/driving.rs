//! The two steps that a driver takes, with the machine's requests put to an [`Admitter`].

use super::admitter::{Admitter, Answer};
use super::machine::{Call, Output};
use super::{Action, Event, Moment};
use crate::policy::Policy;
use crate::time::Micros;

impl Call {
    /// Takes in what happened. An event about an attempt that is no longer in flight is ignored. What an attempt or
    /// the call gives back when it ends is back when this returns.
    pub fn handle(
        &mut self,
        policy: &Policy,
        admitter: &mut (impl Admitter + ?Sized),
        event: Event<'_>,
        now: Micros,
    ) {
        self.take_event(policy, event, now);
        if matches!(event, Event::Woken) {
            admitter.promote();
        }
        // A fleet's reply is no event, so any event ends the wait for one.
        admitter.drop_question(self.now());
        self.give_back(admitter);
    }

    /// Says what to do next. Asked again after an action that waits or finishes, it gives that again. `now` is read
    /// before each attempt, so the time that a hook took counts.
    pub fn poll(&mut self, policy: &Policy, admitter: &mut (impl Admitter + ?Sized), now: Micros) -> Action {
        self.lineup.set_count(admitter.targets());
        loop {
            if let Some(wake) = admitter.next_wake() {
                return wake;
            }
            let answer = match self.next_output(policy, now) {
                Output::Action(action) => return self.pass_on(action, admitter),
                Output::Admit(admit) => admitter.admit(&admit, self.now()),
                Output::Retry(retry) => admitter.retry(&retry, self.now()),
            };
            if let Answer::AskFleet { target, role } = answer {
                let ask = Action::Ask { target: target.into(), role, within: self.time_to_ask(policy) };
                return admitter.next_wake().unwrap_or(ask);
            }
            self.take_answer(policy, answer);
            self.give_back(admitter);
        }
    }

    fn give_back(&mut self, admitter: &mut (impl Admitter + ?Sized)) {
        while let Some(release) = self.flights.next_release() {
            admitter.release(&release, self.now());
        }
        if let Some(departure) = self.pending.departure.take() {
            admitter.leave(departure.left_at, self.now());
        }
    }

    /// Other calls and fleets hear their news before this call waits or ends.
    fn pass_on(&mut self, action: Action, admitter: &mut (impl Admitter + ?Sized)) -> Action {
        let gives_up = matches!(action, Action::Notify { moment: Moment::GiveUp, .. } | Action::Hold);
        if gives_up && self.has_stopped() {
            self.give_back(admitter);
            // With every target benched, the time to come back is the soonest one's, and not the last reply's.
            if let Some(wait) = admitter.all_benched_for(self.now()) {
                self.run.come_back_after(wait);
            }
            // A caller who is told when to come back must get past the pacer then. A batch asks its pacer itself.
            if let Some(wait) = self.run.retry_after.filter(|_| action != Action::Hold) {
                self.run.come_back_after(wait.max(admitter.turn_in(self.now())));
            }
        }
        if matches!(action, Action::Await { .. }) {
            // A hedge may have been ruled out while its fleet was asked, and its place would then stay taken.
            admitter.drop_question(self.now());
        }
        match action {
            Action::Start { .. } | Action::Abort { .. } | Action::Notify { .. } => action,
            _ => admitter.next_action().unwrap_or(action),
        }
    }
}
