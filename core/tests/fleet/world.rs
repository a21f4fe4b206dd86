//! Calls in virtual time, whose shared objects live either in one process or in a fleet of many.

use std::collections::{BTreeMap, BTreeSet};

use ritenta::call::{Action, Allowance, Bench, Call, Choice, Cost, Event, Finding, Guards, Limits, Objects};
use ritenta::limits::fleet::{Answer, Fleets};
use ritenta::{Breaker, Budget, Micros, Pacer, Policy, Reason};

use crate::store::Store;

/// The time at which the script starts a new state. With the same clock, both sides round alike.
pub const START: Micros = 1_000_000_000_000;

/// The shared objects of one process.
#[derive(Clone, Default)]
pub struct Process {
    pub budget: Option<Budget>,
    pub breaker: Option<Breaker>,
    pub pacer: Option<(Pacer, Limits)>,
    pub benches: Vec<Bench>,
    pub fleets: Fleets,
}

impl Process {
    /// So many processes, whose objects are these and share one fleet.
    pub fn fleet_of(&self, count: usize) -> Vec<Self> {
        let fleets = Fleets {
            bench: (!self.benches.is_empty()).into(),
            breaker: self.breaker.is_some().into(),
            budget: self.budget.is_some().into(),
            pacer: self.pacer.is_some().into(),
        };
        vec![Self { fleets, ..self.clone() }; count]
    }
}

impl Objects for Process {
    fn targets(&self) -> usize {
        self.benches.len()
    }

    fn lend<T>(&mut self, target: usize, visit: impl FnOnce(&mut Guards<'_>) -> T) -> T {
        let (pacer, limits) = self.pacer.as_mut().map(|(pacer, limits)| (pacer, limits)).unzip();
        visit(&mut Guards {
            budget: self.budget.as_mut(),
            breaker: self.breaker.as_mut(),
            pacer,
            limits,
            shares_pacer: self.benches.len() > 1,
            bench: self.benches.get_mut(target),
            fleets: self.fleets,
            ..Guards::default()
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub call: usize,
    pub at: Micros,
    pub target: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Reply {
    /// `None` for a success.
    pub finding: Option<Finding>,
    pub takes: Micros,
    pub real_cost: Option<Cost>,
    pub allowance: Allowance,
}

/// When a call begins, and what each of its attempts costs.
#[derive(Clone, Copy)]
pub enum Arrival {
    At(Micros, Cost),
    /// This long after the call before it has ended.
    After(Micros, Cost),
    /// As soon as fewer than this many calls are under way.
    Worker(usize),
}

#[derive(Debug, Default)]
pub struct History {
    pub requests: Vec<Request>,
    /// Why each call stopped, or `None` if it succeeded.
    pub endings: Vec<Option<Reason>>,
    pub time: Micros,
}

pub struct World<'a> {
    pub policy: Policy,
    /// They take the calls in turn.
    pub processes: Vec<Process>,
    pub store: &'a mut Store,
}

struct Running {
    call: Call,
    awaited: Option<(u32, Reply)>,
    /// When its sleep or its attempt ends.
    due: Micros,
    in_line: bool,
    is_woken: bool,
}

impl World<'_> {
    pub fn run(mut self, arrivals: &[Arrival], mut server: impl FnMut(Request) -> Reply) -> History {
        let mut history = History { endings: vec![None; arrivals.len()], ..History::default() };
        let mut running: BTreeMap<usize, Running> = BTreeMap::new();
        let mut wakes = BTreeSet::new();
        for (index, arrival) in arrivals.iter().enumerate() {
            match *arrival {
                Arrival::At(at, _) => wakes.insert((START + at, index)),
                Arrival::After(..) => index == 0 && wakes.insert((START, 0)),
                Arrival::Worker(workers) => index < workers && wakes.insert((START, index)),
            };
        }
        let mut next = wakes.len();
        while let Some((now, index)) = wakes.pop_first() {
            history.time = now - START;
            let (policy, count) = (&self.policy, self.processes.len());
            let objects = &mut self.processes[index % count];
            let mut this = match running.remove(&index) {
                Some(mut this) => {
                    events(&mut this)
                        .into_iter()
                        .for_each(|event| this.call.handle(policy, objects, event, now));
                    this
                }
                None => begin(index, arrivals[index], now),
            };
            let pause = loop {
                match this.call.poll(policy, objects) {
                    Action::Start { attempt, target, .. } => {
                        let request = Request { call: index, at: now - START, target };
                        history.requests.push(request);
                        this.awaited = Some((attempt, server(request)));
                    }
                    action @ (Action::Ask { .. } | Action::Tell { .. }) => {
                        let question = this.call.question(policy, objects).unwrap();
                        let answer = Answer::parse(&self.store.ask(&question, now));
                        if matches!(action, Action::Ask { .. }) {
                            this.call.handle(policy, objects, Event::Answered(answer), now);
                        }
                    }
                    Action::Wake { .. } => {
                        let mut line =
                            running.iter_mut().filter(|(other, _)| *other % count == index % count);
                        if let Some((other, first)) = line.find(|(_, other)| other.in_line) {
                            wakes.remove(&(first.due, *other));
                            wakes.insert((now, *other));
                            (first.due, first.is_woken) = (now, true);
                        }
                    }
                    Action::Await { .. } => break this.awaited.map(|(_, reply)| (reply.takes, false)),
                    Action::Sleep { delay, line, .. } => break Some((delay, line.is_some())),
                    Action::Finish(_) => break None,
                    _ => {}
                }
            };
            if let Some((pause, in_line)) = pause {
                wakes.insert((now + pause, index));
                running.insert(index, Running { due: now + pause, in_line, ..this });
                continue;
            }
            history.endings[index] = this.call.report().reason;
            if let Some(arrival) = arrivals.get(next) {
                wakes.insert((now + if let Arrival::After(gap, _) = arrival { *gap } else { 0 }, next));
                next += 1;
            }
        }
        history
    }
}

fn begin(index: usize, arrival: Arrival, now: Micros) -> Running {
    let mut call = Call::new(index as u64, now);
    if let Arrival::At(_, cost) | Arrival::After(_, cost) = arrival {
        call.set_cost(cost);
    }
    Running { call, awaited: None, due: now, in_line: false, is_woken: false }
}

fn events(running: &mut Running) -> Vec<Event<'static>> {
    let woke = if std::mem::take(&mut running.is_woken) { Event::Woken } else { Event::Slept };
    let Some((attempt, reply)) = running.awaited.take() else { return vec![woke] };
    let end = match reply.finding {
        Some(finding) => Event::Failed { attempt, finding, choice: Choice::Transient },
        None => Event::Succeeded { attempt },
    };
    let settled = reply.real_cost.map(|cost| Event::Settled { attempt, cost });
    settled.into_iter().chain([Event::Reported { attempt, allowance: reply.allowance }, end]).collect()
}
