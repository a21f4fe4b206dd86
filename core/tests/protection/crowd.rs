//! Workers that call a server through the shared objects, in virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ritenta::{Breaker, Budget, Micros, Outcome, Pacer, Policy, Report, Run, Shared, Step};

const STEP_LIMIT: u64 = 50_000_000;

#[derive(Default)]
pub struct Crowd {
    pub policy: Policy,
    pub budget: Option<Budget>,
    pub breaker: Option<Breaker>,
    pub pacer: Option<Pacer>,
    pub now: Micros,
    pub seed: u64,
    /// Each sleep overruns by up to this much, as timers do.
    pub timer_error: Micros,
    /// The time between the starts of two workers.
    pub stagger: Micros,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub requests: u64,
    pub successes: u64,
    pub sleeps: u64,
    pub stops: Vec<Report>,
    pub time: Micros,
}

impl Crowd {
    pub fn next(&mut self, run: &mut Run) -> Step {
        let (policy, now) = (self.policy, self.now);
        run.next_with(&policy, &mut self.shared(), now)
    }

    pub fn record(&mut self, run: &mut Run, outcome: Outcome<'_>) -> Step {
        let (policy, now) = (self.policy, self.now);
        run.record_with(&policy, &mut self.shared(), outcome, now).unwrap()
    }

    /// The server gets the time of each request, and gives its outcome and how long that takes to come back.
    pub fn call(
        &mut self,
        calls: u64,
        workers: usize,
        mut server: impl FnMut(Micros) -> (Outcome<'static>, Micros),
    ) -> Tally {
        self.call_each(calls, workers, |now, _| server(now))
    }

    /// The same, for a server that also gets the number of the call.
    pub fn call_each(
        &mut self,
        calls: u64,
        workers: usize,
        mut server: impl FnMut(Micros, u64) -> (Outcome<'static>, Micros),
    ) -> Tally {
        let mut numbers = vec![0; workers];
        let (start, mut tally, mut left) = (self.now, Tally::default(), calls);
        let mut slots: Vec<(Option<Run>, Option<Outcome<'_>>)> = vec![(None, None); workers];
        let mut wakes: BinaryHeap<_> =
            (0..workers).map(|worker| Reverse((start + worker as u64 * self.stagger, worker))).collect();
        for turn in 0..STEP_LIMIT {
            let Some(Reverse((now, worker))) = wakes.pop() else {
                tally.time = self.now - start;
                return tally;
            };
            self.now = now;
            let (slot, reply) = &mut slots[worker];
            if slot.is_none() && left > 0 {
                left -= 1;
                numbers[worker] = calls - left;
                self.seed += 1;
                *slot = Some(Run::new(self.seed));
            }
            let Some(run) = slot else { continue };
            let step = match reply.take() {
                Some(outcome) => self.record(run, outcome),
                None => self.next(run),
            };
            let pause = match step {
                Step::Attempt { .. } => {
                    tally.requests += 1;
                    let (outcome, latency) = server(now, numbers[worker]);
                    *reply = Some(outcome);
                    latency
                }
                Step::Wait { delay, .. } => {
                    tally.sleeps += 1;
                    delay + turn * 7919 % (self.timer_error + 1)
                }
                Step::Stop { .. } | Step::Done => {
                    match step {
                        Step::Done => tally.successes += 1,
                        _ => tally.stops.push(run.report()),
                    }
                    *slot = None;
                    0
                }
            };
            wakes.push(Reverse((now + pause, worker)));
        }
        panic!("the calls did not end");
    }

    fn shared(&mut self) -> Shared<'_> {
        let mut shared = Shared::default();
        (shared.budget, shared.breaker, shared.pacer) =
            (self.budget.as_mut(), self.breaker.as_mut(), self.pacer.as_mut());
        shared
    }
}
