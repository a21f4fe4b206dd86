//! A driver for many calls at once, on a clock that jumps to whatever happens next.

use std::collections::BTreeMap;

use ritenta::call::{Action, Choice, Conclusion, Event, Finding, Idempotence, Moment};
use ritenta::limits::Cost;
use ritenta::limits::LimitedCall;
use ritenta::{Failure, Kind, Micros, Policy};

use super::service::Service;

const STEP_LIMIT: u64 = 2_000_000;

/// A call that someone will make.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub at: Micros,
    pub cancel_at: Option<Micros>,
    pub idempotence: Idempotence,
    pub tokens: u64,
}

impl Order {
    pub const fn at(at: Micros) -> Self {
        Self { at, cancel_at: None, idempotence: Idempotence::Yes, tokens: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Success,
    NotYet,
    Failed(Finding),
    TimedOut,
    Aborted,
}

impl Ending {
    pub fn failed(kind: Kind, retry_after: Option<Micros>) -> Self {
        Self::Failed(Failure::new(kind).with_retry_after(retry_after).into())
    }
}

/// What the server does with one attempt.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// The time until its ending or, for a stream, until its first content.
    pub takes: Micros,
    /// How long its stream goes on between the first content and the ending.
    pub streams_for: Option<Micros>,
    pub settled_tokens: Option<u64>,
    pub ending: Ending,
}

impl Answer {
    pub const fn after(takes: Micros, ending: Ending) -> Self {
        Self { takes, streams_for: None, settled_tokens: None, ending }
    }
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub number: u32,
    pub target: usize,
    pub start: Micros,
    pub is_hedge: bool,
    pub answer: Answer,
    pub content_at: Option<Micros>,
    pub end: Option<(Micros, Ending)>,
}

/// All that one call did.
#[derive(Debug)]
pub struct Record {
    pub order: Order,
    pub call: LimitedCall,
    pub attempts: Vec<Attempt>,
    pub moments: Vec<Moment>,
    pub end: Option<(Micros, Conclusion)>,
    /// The key of its timer in the agenda.
    timer: Option<(Micros, u64)>,
}

#[derive(Clone, Copy)]
enum Happening {
    Begin,
    Told(Event<'static>),
    /// These two have the index of the attempt in its record.
    Content(usize),
    End(usize, Ending),
}

struct World<'a, Server> {
    policy: &'a Policy,
    service: &'a mut Service,
    server: Server,
    now: Micros,
    records: Vec<Record>,
    /// By time, and then in the order that they were planned.
    agenda: BTreeMap<(Micros, u64), (usize, Happening)>,
    planned: u64,
    /// Each call that waits for a pacer, with that pacer, in the order that they came.
    queue: Vec<(usize, usize)>,
}

/// Makes the calls. The server is given the target and the time of each attempt.
pub fn play(
    policy: &Policy,
    service: &mut Service,
    orders: impl IntoIterator<Item = Order>,
    server: impl FnMut(usize, Micros) -> Answer,
) -> Vec<Record> {
    let mut world = World {
        policy,
        service,
        server,
        now: 0,
        records: Vec::new(),
        agenda: BTreeMap::new(),
        planned: 0,
        queue: Vec::new(),
    };
    for (index, order) in orders.into_iter().enumerate() {
        let mut call = LimitedCall::new(index as u64, order.at);
        call.call.set_idempotence(order.idempotence);
        call.admission.cost = tokens(order.tokens);
        world.records.push(Record {
            order,
            call,
            attempts: Vec::new(),
            moments: Vec::new(),
            end: None,
            timer: None,
        });
        world.plan(order.at, index, Happening::Begin);
        if let Some(time) = order.cancel_at {
            world.plan(time, index, Happening::Told(Event::Cancelled { timed_out: false }));
        }
    }
    for _ in 0..STEP_LIMIT {
        let Some(((now, _), (index, happening))) = world.agenda.pop_first() else { return world.records };
        world.now = now;
        if world.records[index].end.is_none() && world.tell(index, happening) {
            world.drive(index);
        }
    }
    let busy = world.agenda.pop_first().map(|(_, (index, _))| &world.records[index]);
    panic!("at {}, this call was still busy: {busy:?}", world.now);
}

fn tokens(amount: u64) -> Cost {
    Cost::default().with("tokens", amount).unwrap()
}

impl<Server: FnMut(usize, Micros) -> Answer> World<'_, Server> {
    fn plan(&mut self, time: Micros, index: usize, happening: Happening) -> (Micros, u64) {
        self.planned += 1;
        self.agenda.insert((time, self.planned), (index, happening));
        (time, self.planned)
    }

    fn set_timer(&mut self, index: usize, timer: Option<(Micros, Event<'static>)>) {
        let new = timer.map(|(delay, event)| self.plan(self.now + delay, index, Happening::Told(event)));
        if let Some(old) = std::mem::replace(&mut self.records[index].timer, new) {
            self.agenda.remove(&old);
        }
    }

    /// Gives false for news of an attempt that has been aborted.
    fn tell(&mut self, index: usize, happening: Happening) -> bool {
        let Record { call, attempts, .. } = &mut self.records[index];
        if let Happening::End(at, _) = happening
            && let (None, Some(used)) = (attempts[at].end, attempts[at].answer.settled_tokens)
        {
            call.settle(self.service, attempts[at].number, &tokens(used), self.now);
        }
        let mut handle = |event| call.handle(self.policy, self.service, event, self.now);
        match happening {
            Happening::Content(at) | Happening::End(at, _) if attempts[at].end.is_some() => return false,
            Happening::Begin => {}
            Happening::Told(event) => handle(event),
            Happening::Content(at) => {
                attempts[at].content_at = Some(self.now);
                handle(Event::Content { attempt: attempts[at].number });
            }
            Happening::End(at, ending) => {
                let attempt = attempts[at].number;
                attempts[at].end = Some((self.now, ending));
                handle(match ending {
                    Ending::Success => Event::Succeeded { attempt },
                    Ending::NotYet => Event::NotYet { attempt, choice: Choice::Absent },
                    Ending::Failed(finding) => Event::Failed { attempt, finding, choice: Choice::Absent },
                    Ending::TimedOut | Ending::Aborted => Event::TimedOut { attempt },
                });
            }
        }
        true
    }

    fn start(&mut self, index: usize, number: u32, target: usize, timeout: Option<Micros>) {
        let (answer, start, attempts) =
            ((self.server)(target, self.now), self.now, &mut self.records[index].attempts);
        let (at, is_hedge) = (attempts.len(), attempts.iter().any(|attempt| attempt.end.is_none()));
        attempts.push(Attempt { number, target, start, is_hedge, answer, content_at: None, end: None });
        if let Some(timeout) = timeout.filter(|timeout| *timeout < answer.takes) {
            self.plan(start + timeout, index, Happening::End(at, Ending::TimedOut));
            return;
        }
        if answer.streams_for.is_some() {
            self.plan(start + answer.takes, index, Happening::Content(at));
        }
        self.plan(
            start + answer.takes + answer.streams_for.unwrap_or(0),
            index,
            Happening::End(at, answer.ending),
        );
    }

    fn drive(&mut self, index: usize) {
        let timer = loop {
            let record = &mut self.records[index];
            match record.call.poll(self.policy, self.service, self.now) {
                Action::Start { attempt, target, timeout, .. } => self.start(index, attempt, target, timeout),
                Action::Abort { attempt } => {
                    let aborted =
                        record.attempts.iter_mut().find(|each| each.number == attempt && each.end.is_none());
                    aborted.expect("only an attempt in flight is aborted").end =
                        Some((self.now, Ending::Aborted));
                }
                Action::Notify { moment: Moment::Wait, .. } => {}
                Action::Notify { moment, .. } => record.moments.push(moment),
                Action::Wake { target } => {
                    self.queue.retain(|(waiter, _)| *waiter != index);
                    let pacer = self.service.pacer_of(target);
                    if let Some((first, _)) = self.queue.iter().find(|(_, own)| Some(*own) == pacer) {
                        self.set_timer(*first, Some((0, Event::Woken)));
                    }
                }
                Action::Sleep { delay, queue, .. } => {
                    assert!(
                        record.attempts.iter().all(|attempt| attempt.end.is_some()),
                        "a call sleeps with nothing in flight"
                    );
                    let place = queue.map(|target| (index, self.service.pacer_of(target).unwrap()));
                    let held = self.queue.iter().copied().find(|(waiter, _)| *waiter == index);
                    assert!(held.is_none() || held == place, "a call that leaves a queue wakes the next");
                    self.queue.extend(place.filter(|_| held.is_none()));
                    break Some(delay);
                }
                Action::Await { timer } => break timer,
                Action::Deliver { .. } => break None,
                Action::Finish(conclusion) => {
                    record.end = Some((self.now, conclusion));
                    break None;
                }
                Action::Ask { .. } | Action::Tell { .. } => panic!("no object belongs to a fleet"),
                Action::Hold => panic!("no call is in a batch"),
            }
        };
        self.set_timer(index, timer.map(|delay| (delay, Event::Slept)));
    }
}

impl Record {
    pub fn report(&self) -> ritenta::Report {
        self.call.call.report()
    }
}
