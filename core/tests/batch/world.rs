//! A batch of real calls against a made-up service, in virtual time. It checks the machine's promises at each step.

use std::collections::{BTreeMap, BTreeSet};

use ritenta::batch::{self, Batch, Outcome, Setback};
use ritenta::call::{Action, Choice, Conclusion, Event, Finding, Idempotence};
use ritenta::limits::LimitedCall;
use ritenta::{Failure, Micros, Policy, Report, SECOND};

use super::service::Service;

pub struct Job {
    pub rows: u64,
    pub concurrency: u64,
    pub latency: Micros,
    pub policy: Policy,
    pub idempotence: Idempotence,
    pub max_pause: Option<Micros>,
    pub max_failures: Option<u64>,
    pub objects: Service,
    /// The rows that finished in an earlier run, and those that failed in one.
    pub finished: BTreeSet<u64>,
    pub failed_before: BTreeSet<u64>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            rows: 5_000,
            concurrency: 8,
            latency: SECOND,
            policy: Policy::default(),
            idempotence: Idempotence::Yes,
            max_pause: None,
            max_failures: None,
            objects: Service::default(),
            finished: BTreeSet::new(),
            failed_before: BTreeSet::new(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Ending {
    pub given: u64,
    pub failed: Vec<u64>,
    /// Those of the failed rows that began.
    pub reports: BTreeMap<u64, Report>,
    pub requests: u64,
    pub took: Micros,
    pub has_stopped: bool,
    pub most_kept: u64,
}

/// How long a request takes, and its failure if it has one.
pub type Reply = (Micros, Option<Finding>);

struct World<'a> {
    job: &'a Job,
    server: &'a mut dyn FnMut(u64, Micros) -> Reply,
    objects: Service,
    batch: Batch,
    now: Micros,
    read: u64,
    calls: BTreeMap<u64, LimitedCall>,
    /// Each call waits for one event at most.
    agenda: BTreeMap<(Micros, u64), Event<'static>>,
    flying: u64,
    /// The calls that wait for the pacer, with the times of their timers.
    queue: Vec<(u64, Micros)>,
    succeeded: BTreeSet<u64>,
    ending: Ending,
}

/// `server` is given a row and the time, and gives the failure if there is one. Failures are ten times as quick.
pub fn run(job: &Job, mut server: impl FnMut(u64, Micros) -> Option<Failure<'static>>) -> Ending {
    play(job, |row, now| match server(row, now) {
        Some(failure) => (job.latency / 10, Some(failure.into())),
        None => (job.latency, None),
    })
}

pub fn play(job: &Job, mut server: impl FnMut(u64, Micros) -> Reply) -> Ending {
    let mut world = World {
        job,
        server: &mut server,
        objects: job.objects.clone(),
        batch: Batch::new(Some(job.concurrency), job.max_pause, job.max_failures).unwrap(),
        now: 0,
        read: 0,
        calls: BTreeMap::new(),
        agenda: BTreeMap::new(),
        flying: 0,
        queue: Vec::new(),
        succeeded: job.finished.clone(),
        ending: Ending::default(),
    };
    for _ in 0..10_000_000 {
        if world.batch.is_done() {
            assert!(world.calls.is_empty() && world.agenda.is_empty(), "a call outlived its batch");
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
                let Job { finished, failed_before, .. } = self.job;
                assert!(self.batch.add(finished.contains(&self.read), failed_before.contains(&self.read)));
                self.read += 1;
                self.ending.most_kept = self.ending.most_kept.max(self.read - self.ending.given);
            }
            batch::Action::Start(id) => {
                let mut call = LimitedCall::new(id, self.now);
                call.call.join_batch(self.batch.max_pause());
                call.call.set_idempotence(self.job.idempotence);
                self.advance(id, call);
            }
            batch::Action::Tell(id, verdict) => self.handle(id, Event::Released(verdict)),
            batch::Action::Announce(id, _) => assert!(self.calls.contains_key(&id)),
            batch::Action::Stop(_) | batch::Action::TooManyFailures(_) => self.ending.has_stopped = true,
            batch::Action::Wait(_) if self.batch.take() => {
                if !self.succeeded.remove(&self.ending.given) {
                    self.ending.failed.push(self.ending.given);
                }
                self.ending.given += 1;
            }
            batch::Action::Wait(timer) => self.wait(timer),
        }
    }

    fn wait(&mut self, until: Option<Micros>) {
        let next = self.agenda.first_entry().filter(|next| until.is_none_or(|until| next.key().0 <= until));
        let Some(((at, id), event)) = next.map(|next| next.remove_entry()) else {
            self.now = until.expect("the batch waits for nothing");
            return;
        };
        self.now = at;
        self.flying -= u64::from(matches!(event, Event::Succeeded { .. } | Event::Failed { .. }));
        self.handle(id, event);
    }

    fn handle(&mut self, id: u64, event: Event<'_>) {
        let mut call = self.calls[&id];
        call.handle(&self.job.policy, &mut self.objects, event, self.now);
        self.advance(id, call);
    }

    fn send(&mut self, id: u64, attempt: u32) {
        self.batch.begin(id);
        (self.ending.requests, self.flying) = (self.ending.requests + 1, self.flying + 1);
        assert!(self.flying <= self.job.concurrency);
        let (takes, finding) = (self.server)(id, self.now);
        let failed = |finding| Event::Failed { attempt, finding, choice: Choice::Absent };
        self.agenda.insert((self.now + takes, id), finding.map_or(Event::Succeeded { attempt }, failed));
    }

    fn move_queue_up(&mut self, id: u64) {
        self.queue.retain(|(waiter, _)| *waiter != id);
        if let Some((first, at)) = self.queue.first_mut() {
            self.agenda.remove(&(*at, *first));
            *at = self.now;
            self.agenda.insert((*at, *first), Event::Woken);
        }
    }

    fn advance(&mut self, id: u64, mut call: LimitedCall) {
        loop {
            match call.poll(&self.job.policy, &mut self.objects, self.now) {
                Action::Start { attempt, .. } => self.send(id, attempt),
                Action::Hold => break self.batch.hold(id, Setback::of(&call.call), self.now),
                Action::Wake { .. } => self.move_queue_up(id),
                Action::Sleep { delay, queue, .. } => {
                    let at = self.now + delay;
                    self.agenda.insert((at, id), Event::Slept);
                    match self.queue.iter_mut().find(|(waiter, _)| *waiter == id) {
                        Some(place) => place.1 = at,
                        None => self.queue.extend(queue.map(|_| (id, at))),
                    }
                    break;
                }
                Action::Await { .. } => break,
                Action::Finish(conclusion) => {
                    self.calls.remove(&id);
                    if matches!(conclusion, Conclusion::Succeeded(_)) {
                        self.succeeded.insert(id);
                        return self.batch.finish(id, Outcome::Succeeded);
                    }
                    self.ending.reports.insert(id, call.call.report());
                    return self.batch.finish(id, Outcome::Failed);
                }
                _ => {}
            }
        }
        self.calls.insert(id, call);
    }
}
