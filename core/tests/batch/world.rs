//! A batch of real calls against a made-up service, in virtual time. It checks the machine's promises at each step.

use std::collections::{BTreeMap, BTreeSet};

use ritenta::batch::{self, Batch, Setback, Verdict};
use ritenta::call::{Action, Choice, Conclusion, Event, Idempotence, LimitedCall, Moment};
use ritenta::limits::Unlimited;
use ritenta::{Failure, Micros, Policy, SECOND};

pub struct Job {
    pub rows: u64,
    pub concurrency: u64,
    pub latency: Micros,
    pub policy: Policy,
    pub idempotence: Idempotence,
    pub failed_before: bool,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            rows: 5_000,
            concurrency: 8,
            latency: SECOND,
            policy: Policy::default(),
            idempotence: Idempotence::Yes,
            failed_before: false,
        }
    }
}

#[derive(Debug, Default)]
pub struct Ending {
    pub given: u64,
    pub failed: Vec<u64>,
    pub requests: u64,
    pub took: Micros,
    pub has_stopped: bool,
    pub most_kept: u64,
}

#[derive(Clone, Copy)]
enum Due {
    Reply(u32, Option<Failure<'static>>),
    Wake,
}

struct World<'a> {
    job: &'a Job,
    service: &'a mut dyn FnMut(u64, Micros) -> Option<Failure<'static>>,
    batch: Batch,
    now: Micros,
    read: u64,
    calls: BTreeMap<u64, LimitedCall>,
    due: BTreeMap<(Micros, u64), Due>,
    held: BTreeSet<u64>,
    results: BTreeMap<u64, bool>,
    ending: Ending,
}

/// `service` is given a row and the time, and gives the failure if there is one.
pub fn run(job: &Job, mut service: impl FnMut(u64, Micros) -> Option<Failure<'static>>) -> Ending {
    let mut world = World {
        job,
        service: &mut service,
        batch: Batch::new(Some(job.concurrency), None).unwrap(),
        now: 0,
        read: 0,
        calls: BTreeMap::new(),
        due: BTreeMap::new(),
        held: BTreeSet::new(),
        results: BTreeMap::new(),
        ending: Ending::default(),
    };
    for _ in 0..10_000_000 {
        if world.batch.is_done() {
            assert!(world.calls.is_empty() && world.due.is_empty(), "a call outlived its batch");
            return Ending { took: world.now, ..world.ending };
        }
        world.step();
    }
    panic!("the batch does not end");
}

impl World<'_> {
    fn step(&mut self) {
        match self.batch.poll(self.now) {
            batch::Action::Read if self.read == self.job.rows => self.batch.end_source(),
            batch::Action::Read => {
                assert!(self.batch.add(false, self.job.failed_before));
                self.read += 1;
                self.ending.most_kept = self.ending.most_kept.max(self.read - self.ending.given);
            }
            batch::Action::Start(id) => {
                let mut call = LimitedCall::new(id, self.now);
                call.start_at_turn();
                call.set_idempotence(self.job.idempotence);
                self.advance(id, call);
            }
            batch::Action::Tell(id, verdict) => self.tell(id, verdict),
            batch::Action::Announce(id, _) => assert!(self.calls.contains_key(&id)),
            batch::Action::Stop(_) => self.ending.has_stopped = true,
            batch::Action::Wait(_) if self.batch.take() => {
                if !self.results.remove(&self.ending.given).expect("results come in order") {
                    self.ending.failed.push(self.ending.given);
                }
                self.ending.given += 1;
            }
            batch::Action::Wait(timer) => self.wait(timer.map(|timer| self.now + timer)),
        }
    }

    fn wait(&mut self, until: Option<Micros>) {
        let next = self.due.first_entry().filter(|next| until.is_none_or(|until| next.key().0 <= until));
        let Some(((at, id), due)) = next.map(|next| next.remove_entry()) else {
            self.now = until.expect("the batch waits for nothing");
            return;
        };
        self.now = at;
        let Due::Reply(attempt, failure) = due else { return self.batch.wake(id) };
        let event = failure.map_or(Event::Succeeded { attempt }, |failure| Event::Failed {
            attempt,
            finding: failure.into(),
            choice: Choice::Absent,
        });
        let mut call = self.calls[&id];
        call.handle(&self.job.policy, &mut Unlimited, event, at);
        self.advance(id, call);
    }

    fn tell(&mut self, id: u64, verdict: Verdict) {
        let (mut call, policy) = (self.calls[&id], &self.job.policy);
        self.due.retain(|(_, other), _| *other != id);
        if !self.held.remove(&id) {
            let event =
                if verdict == Verdict::GiveUp { Event::Cancelled { timed_out: false } } else { Event::Slept };
            call.handle(policy, &mut Unlimited, event, self.now);
        }
        if verdict == Verdict::StartOver {
            call.start_over(policy, &mut Unlimited, self.now);
        }
        self.advance(id, call);
    }

    fn advance(&mut self, id: u64, mut call: LimitedCall) {
        loop {
            match call.poll(&self.job.policy, &mut Unlimited, self.now) {
                Action::Start { attempt, .. } => {
                    self.ending.requests += 1;
                    let failure = (self.service)(id, self.now);
                    let took = if failure.is_some() { self.job.latency / 10 } else { self.job.latency };
                    self.due.insert((self.now + took, id), Due::Reply(attempt, failure));
                    let flying = self.due.values().filter(|due| matches!(due, Due::Reply(..))).count();
                    assert!(flying as u64 <= self.job.concurrency);
                }
                Action::Notify { moment: Moment::GiveUp, .. } => {
                    self.held.insert(id);
                    break self.batch.hold(id, Setback::of(&call), self.now);
                }
                Action::Sleep { delay, .. } => {
                    self.due.insert((self.now + delay, id), Due::Wake);
                    break self.batch.rest(id, Setback::of(&call), self.now);
                }
                Action::Await { .. } => break,
                Action::Finish(conclusion) => {
                    let has_succeeded = matches!(conclusion, Conclusion::Succeeded(_));
                    self.results.insert(id, has_succeeded);
                    self.calls.remove(&id);
                    return self.batch.finish(id, has_succeeded);
                }
                _ => {}
            }
        }
        self.calls.insert(id, call);
    }
}
