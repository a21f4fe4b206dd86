//! Many instances of the real machine in virtual time. Their fleet is the real script, across a network that may fail.

use std::collections::BTreeMap;

use ritenta::call::Role;
use ritenta::call::{Action, Choice, Event, Finding};
use ritenta::limits::fleet::{self, Link};
use ritenta::limits::{Cost, LimitHeaders, LimitedCall, QueueKey};
use ritenta::{BreakerState, Failure, Kind, Micros, Policy, Reason};

use crate::process::{Instance, Lender, Process};
use crate::store::Store;

/// The store's clock when the world begins. The clock of every instance begins at zero.
pub const START: Micros = 1_000_000_000_000;
/// An inner call's number is this much above that of its outer call.
const INNER: usize = 1 << 32;
const STEP_LIMIT: u64 = 5_000_000;
/// As in the drivers, a timeout passes in slices, so that a pause of the process uses up only one.
const SLICES: u64 = 5;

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
    pub headers: LimitHeaders,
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

/// Who makes a call. By default the instances take the calls in turn, and every caller stays.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    pub instance: Option<usize>,
    pub priority: i32,
    /// When its signal times out, counted from the call's start.
    pub leaves_after: Option<Micros>,
    /// Whether each attempt makes its request through an inner call with the same objects.
    pub nests: bool,
}

/// What becomes of a message: how long it takes to reach the store, each time that it does, and how long its reply
/// takes, if there is one.
pub struct Fate(pub Vec<Micros>, pub Option<Micros>);

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Dies,
    PausesFor(Micros),
}

#[derive(Debug, Default)]
pub struct History {
    pub requests: Vec<Request>,
    /// When each of those ended, and whether its call got a success from it.
    pub ends: Vec<(Micros, bool)>,
    /// When the service answered each, which a process that is paused sees only later.
    answered: Vec<Micros>,
    /// Why each call stopped, or `None` if it succeeded.
    pub endings: Vec<Option<Reason>>,
    /// When each call that stopped was told to come back.
    pub back_at: BTreeMap<usize, Micros>,
    /// When the last call ended.
    pub time: Micros,
    pub breaker_opened: bool,
}

#[derive(Clone)]
enum Happening {
    Begin(usize),
    BeginInner(usize, u32),
    /// The sleep of this call is over, if it is still the one with that number.
    Timer(usize, u64, Event<'static>),
    AttemptEnds(usize, u32, Box<Reply>),
    Leave(usize),
    Arrive(usize, bool),
    Return(usize, String),
    /// A slice of a message's timeout has passed: its length, and how many are left.
    Slice(usize, Micros, u64),
    Tell(Object),
    Strike(Mishap),
}

/// A target, and one of its objects.
type Object = (usize, Role);

struct Message {
    text: String,
    sent: Micros,
    reply_takes: Option<Micros>,
    /// The call that asked and the number of its wait, or else the object that had news.
    from: Result<(usize, u64), Object>,
    is_settled: bool,
}

struct Running {
    call: LimitedCall,
    caller: Caller,
    instance: usize,
    queue_key: QueueKey,
    /// The call inside whose attempt it runs.
    outer: Option<usize>,
    /// The number of its present wait.
    wait: u64,
    /// Its attempt in flight, as an index into the history.
    flight: Option<usize>,
}

pub struct World<'a> {
    policy: Policy,
    pub instances: Vec<Instance>,
    store: &'a mut Store,
    pub caller: Box<dyn Fn(usize) -> Caller + 'a>,
    /// It is given the instance and the time.
    pub network: Box<dyn FnMut(usize, Micros) -> Fate + 'a>,
    now: Micros,
    agenda: BTreeMap<(Micros, u64), (usize, Happening)>,
    planned: u64,
    running: BTreeMap<usize, Running>,
    messages: Vec<Message>,
    /// The time of each object's timer.
    timers: BTreeMap<(usize, usize, u8), Micros>,
    /// Until when each instance does nothing.
    frozen_until: Vec<Micros>,
    history: History,
}

impl<'a> World<'a> {
    pub fn new(policy: Policy, processes: Vec<Process>, store: &'a mut Store) -> Self {
        let first_id = store.new_ids(processes.len());
        Self {
            policy,
            frozen_until: vec![0; processes.len()],
            instances: processes
                .into_iter()
                .zip(first_id..)
                .map(|(objects, id)| Instance::new(objects, id))
                .collect(),
            store,
            caller: Box::new(|_| Caller::default()),
            network: Box::new(|_, _| Fate(vec![0], Some(0))),
            now: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            running: BTreeMap::new(),
            messages: Vec::new(),
            timers: BTreeMap::new(),
            history: History::default(),
        }
    }

    /// Gives the instance that stands for a process's objects for one key.
    pub fn add_copy(&mut self, process: usize, key: usize) -> usize {
        let mut copy = Instance::new(self.instances[process].objects.clone(), self.store.new_ids(1));
        copy.copy_of = Some((process, key));
        self.instances.push(copy);
        self.frozen_until.push(0);
        self.instances.len() - 1
    }

    fn link_of(&mut self, instance: usize) -> &mut Link {
        let process = self.instances[instance].copy_of.map_or(instance, |(process, _)| process);
        &mut self.instances[process].link
    }

    pub fn strike(&mut self, instance: usize, at: Micros, mishap: Mishap) {
        self.plan(at, instance, Happening::Strike(mishap));
    }

    fn plan(&mut self, time: Micros, instance: usize, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((time, self.planned), (instance, happening));
    }

    fn plan_call(&mut self, time: Micros, call: usize) {
        let instance = (self.caller)(call).instance.unwrap_or(call % self.instances.len());
        self.plan(time, instance, Happening::Begin(call));
    }

    pub fn run(&mut self, arrivals: &[Arrival], mut server: impl FnMut(Request) -> Reply) -> History {
        self.history.endings = vec![Some(Reason::Cancelled); arrivals.len()];
        let mut next = 0;
        for (call, arrival) in arrivals.iter().enumerate() {
            match *arrival {
                Arrival::At(at, _) => self.plan_call(at, call),
                Arrival::After(..) if call == 0 => self.plan_call(0, call),
                Arrival::Worker(workers) if call < workers => self.plan_call(0, call),
                _ => break,
            }
            next += 1;
        }
        for _ in 0..STEP_LIMIT {
            let Some(((now, _), (instance, happening))) = self.agenda.pop_first() else {
                assert!(self.running.is_empty(), "a call waits for ever");
                return std::mem::take(&mut self.history);
            };
            self.now = now;
            let Some(call) = self.happen(instance, happening, arrivals) else { continue };
            if self.drive(call, &mut server)
                && let Some(arrival) = arrivals.get(next)
            {
                self.plan_call(now + if let Arrival::After(gap, _) = arrival { *gap } else { 0 }, next);
                next += 1;
            }
        }
        panic!("the calls did not end");
    }

    fn step<T>(
        &mut self,
        call: usize,
        step: impl FnOnce(&mut LimitedCall, &Policy, &mut Lender<'_>, Micros) -> T,
    ) -> Option<T> {
        let running = self.running.get_mut(&call)?;
        let mut objects = Lender(&mut self.instances[running.instance], running.queue_key);
        Some(step(&mut running.call, &self.policy, &mut objects, self.now))
    }

    fn handle(&mut self, call: usize, event: Event<'_>) -> Option<usize> {
        self.step(call, |call, policy, objects, now| call.handle(policy, objects, event, now)).map(|()| call)
    }

    /// Gives the call that has something new to do.
    fn happen(&mut self, instance: usize, happening: Happening, arrivals: &[Arrival]) -> Option<usize> {
        let (now, frozen_until) = (self.now, self.frozen_until[instance]);
        match happening {
            Happening::Arrive(message, is_answered) => {
                let key = self.instances[instance].copy_of.map(|(_, key)| key);
                let reply = self.store.ask(key, &self.messages[message].text, START + now);
                let takes = self.messages[message].reply_takes.filter(|_| is_answered)?;
                self.plan(now + takes, instance, Happening::Return(message, reply));
            }
            _ if frozen_until == Micros::MAX => {}
            _ if now < frozen_until => self.plan(frozen_until, instance, happening),
            Happening::Strike(Mishap::PausesFor(pause)) => self.frozen_until[instance] = now + pause,
            Happening::Strike(Mishap::Dies) => {
                self.frozen_until[instance] = Micros::MAX;
                for running in self.running.values().filter(|running| running.instance == instance) {
                    running.flight.inspect(|flight| {
                        self.history.ends[*flight].0 = now.min(self.history.ends[*flight].0)
                    });
                }
                self.running.retain(|_, running| running.instance != instance);
            }
            Happening::Begin(index) => {
                let caller = (self.caller)(index);
                let mut call = LimitedCall::new(index as u64, now);
                if let Arrival::At(_, cost) | Arrival::After(_, cost) = arrivals[index] {
                    call.admission.cost = cost;
                }
                call.admission.priority = caller.priority;
                caller.leaves_after.inspect(|stay| self.plan(now + stay, instance, Happening::Leave(index)));
                let queue_key = QueueKey::new(caller.priority, index as u64);
                self.running.insert(
                    index,
                    Running { call, caller, instance, queue_key, outer: None, wait: 0, flight: None },
                );
                return Some(index);
            }
            Happening::BeginInner(outer, attempt) => return self.begin_inner(outer, attempt),
            Happening::Timer(call, wait, event) => {
                self.running.get(&call).filter(|running| running.wait == wait)?;
                return self.handle(call, event);
            }
            Happening::Leave(call) => return self.handle(call, Event::Cancelled { timed_out: true }),
            Happening::AttemptEnds(call, attempt, reply) => {
                self.running.get(&call).filter(|running| running.call.call.report().attempts == attempt)?;
                self.land(call, reply.finding.is_none())?;
                self.step(call, |call, _, objects, now| {
                    reply.real_cost.inspect(|cost| call.settle(objects, attempt, cost, now));
                    call.report_limits(objects, attempt, reply.headers, now);
                });
                let failed = reply.finding.map(|finding| Event::Failed {
                    attempt,
                    finding,
                    choice: Choice::Transient,
                });
                return self.handle(call, failed.unwrap_or(Event::Succeeded { attempt }));
            }
            Happening::Return(message, reply) => return self.take_reply(instance, message, Some(&reply)),
            Happening::Slice(message, _, 0) => return self.take_reply(instance, message, None),
            Happening::Slice(message, ..) if self.messages[message].is_settled => {}
            Happening::Slice(message, slice, left) => {
                self.plan(now + slice, instance, Happening::Slice(message, slice, left - 1));
            }
            Happening::Tell(object) => {
                self.timers.remove(&(instance, object.0, object.1 as u8));
                self.tell(instance, object);
            }
        }
        None
    }

    fn begin_inner(&mut self, outer: usize, attempt: u32) -> Option<usize> {
        self.step(outer, |call, _, objects, now| {
            for role in Role::ALL {
                call.hand_back(objects, attempt, *role, now);
            }
        })?;
        while let Some(action) = self.running.get_mut(&outer)?.call.admission.next_action() {
            self.pass_on(outer, action);
        }
        let (index, around) = (outer + INNER, &self.running[&outer]);
        let mut call = LimitedCall::new(index as u64, self.now);
        call.inherit(&around.call.inheritance(true));
        call.admission.priority = around.caller.priority;
        let inner = Running {
            call,
            caller: Caller { nests: false, ..around.caller },
            instance: around.instance,
            queue_key: QueueKey::new(0, index as u64).inside(around.queue_key, false),
            outer: Some(outer),
            wait: 0,
            flight: None,
        };
        self.running.insert(index, inner);
        Some(index)
    }

    /// Carries out what a call owes to other calls and to its fleets.
    fn pass_on(&mut self, call: usize, action: Action) {
        let Running { instance, queue_key, .. } = self.running[&call];
        if let Action::Tell { target } = action {
            return Role::ALL.iter().for_each(|role| self.tell(instance, (target, *role)));
        }
        self.instances[instance].queue.leave(queue_key);
        if let Some(&first) = self.instances[instance].queue.first() {
            self.plan(self.now, instance, Happening::Timer(first, self.running[&first].wait, Event::Woken));
        }
    }

    /// Says whether it was a call of the test's own, and not one inside it.
    fn finish(&mut self, call: usize) -> bool {
        let Running { call: machine, instance, outer, .. } = self.running.remove(&call).unwrap();
        let (report, breaker) = (machine.call.report(), self.instances[instance].objects.breaker);
        self.history.breaker_opened |= breaker.is_some_and(|breaker| breaker.state() != BreakerState::Closed);
        if let Some(outer) = outer {
            let finding = Failure::new(Kind::Permanent).into();
            let failed = Event::Failed { attempt: 1, finding, choice: Choice::Transient };
            let event = if report.reason.is_some() { failed } else { Event::Succeeded { attempt: 1 } };
            if let Some(wait) = self.running.get(&outer).map(|running| running.wait) {
                self.plan(self.now, instance, Happening::Timer(outer, wait, event));
            }
            return false;
        }
        self.history.endings[call] = report.reason;
        self.history.back_at.extend(report.retry_after.map(|wait| (call, self.now + wait)));
        self.history.time = self.now;
        true
    }

    fn land(&mut self, call: usize, succeeded: bool) -> Option<()> {
        self.history.ends[self.running.get_mut(&call)?.flight.take()?] = (self.now, succeeded);
        Some(())
    }

    fn send(&mut self, instance: usize, text: String, timeout: Micros, from: Result<(usize, u64), Object>) {
        let (Fate(arrivals, reply_takes), message) =
            ((self.network)(instance, self.now), self.messages.len());
        self.messages.push(Message { text, sent: self.now, reply_takes, from, is_settled: false });
        for (copy, takes) in arrivals.into_iter().enumerate() {
            self.plan(self.now + takes, instance, Happening::Arrive(message, copy == 0));
        }
        let slice = timeout / SLICES;
        self.plan(self.now + slice, instance, Happening::Slice(message, slice, SLICES - 1));
    }

    fn take_reply(&mut self, instance: usize, message: usize, reply: Option<&str>) -> Option<usize> {
        let Message { sent, from, is_settled, .. } = &mut self.messages[message];
        if std::mem::replace(is_settled, true) {
            return None;
        }
        let (reply, sent, from, now) = (reply.and_then(fleet::Reply::parse), *sent, *from, self.now);
        if reply.is_some() || from.is_ok() {
            self.link_of(instance).record(reply.is_some(), sent, now);
        }
        match from {
            Ok((call, wait)) => {
                self.running.get(&call).filter(|running| running.wait == wait)?;
                self.step(call, |call, _, objects, now| call.replied(objects, reply.as_ref(), now));
                Some(call)
            }
            Err(object) => {
                self.instances[instance].limiter(object.0, Some(object.1)).absorb(&reply?, now - sent, now);
                self.tell(instance, object);
                None
            }
        }
    }

    /// Sends an object's news if that is due, and sets its timer for the next.
    fn tell(&mut self, index: usize, object @ (target, role): Object) {
        let now = self.now;
        if self.instances[index].limiter(target, Some(role)).next_message(now) == Some(0) {
            match self.link_of(index).may_send(Link::TIMEOUT, now) {
                Some(timeout) => {
                    let stamp = self.instances[index].stamp(now);
                    let text = self.instances[index].limiter(target, Some(role)).message(false, &stamp);
                    self.send(index, text, timeout, Err(object));
                }
                None => self.instances[index].limiter(target, Some(role)).postpone_message(now),
            }
        }
        let Some(delay) = self.instances[index].limiter(target, Some(role)).next_message(now) else { return };
        if self.timers.get(&(index, target, role as u8)).is_none_or(|due| now + delay < *due) {
            self.timers.insert((index, target, role as u8), now + delay);
            self.plan(now + delay, index, Happening::Tell(object));
        }
    }

    /// Carries out a call's actions until it waits. Says whether it has ended.
    fn drive(&mut self, call: usize, server: &mut impl FnMut(Request) -> Reply) -> bool {
        self.running.get_mut(&call).unwrap().wait += 1;
        let (now, &Running { instance, wait, caller, queue_key, outer, .. }) =
            (self.now, &self.running[&call]);
        let timer = |event| Happening::Timer(call, wait, event);
        loop {
            match self.step(call, |call, policy, objects, now| call.poll(policy, objects, now)).unwrap() {
                Action::Start { attempt, timeout, .. } if caller.nests => {
                    self.plan(now, instance, Happening::BeginInner(call, attempt));
                    timeout.inspect(|timeout| self.plan(now + timeout, instance, Happening::Leave(call)));
                }
                Action::Start { attempt, target, timeout, .. } => {
                    let request = Request { call: outer.unwrap_or(call), at: now, target };
                    self.running.get_mut(&call).unwrap().flight = Some(self.history.requests.len());
                    self.history.requests.push(request);
                    let reply = server(request);
                    self.history.answered.push(now + reply.takes);
                    let timeout = timeout.filter(|timeout| *timeout < reply.takes);
                    self.history.ends.push((now + timeout.unwrap_or(reply.takes), false));
                    match timeout {
                        Some(timeout) => {
                            self.plan(now + timeout, instance, timer(Event::TimedOut { attempt }))
                        }
                        None => self.plan(
                            now + reply.takes,
                            instance,
                            Happening::AttemptEnds(call, attempt, reply.into()),
                        ),
                    }
                }
                Action::Abort { .. } if caller.nests => {
                    self.plan(now, instance, Happening::Leave(call + INNER))
                }
                Action::Abort { .. } => _ = self.land(call, false),
                action @ (Action::Wake { .. } | Action::Tell { .. }) => self.pass_on(call, action),
                Action::Ask { within, .. } => {
                    if let Some((process, _)) = self.instances[instance].copy_of {
                        let peers = self.instances[process].limiter(0, Some(Role::Pacer)).count_peers(now);
                        self.instances[instance].limiter(0, Some(Role::Pacer)).set_peers(peers);
                        self.tell(process, (0, Role::Pacer));
                    }
                    let Some(timeout) = self.link_of(instance).may_send(Link::TIMEOUT, now) else {
                        self.step(call, |call, _, objects, now| call.replied(objects, None, now));
                        continue;
                    };
                    let stamp = self.instances[instance].stamp(now);
                    let text =
                        self.step(call, |call, _, objects, _| call.question(objects, &stamp)).flatten();
                    self.send(instance, text.unwrap(), timeout, Ok((call, wait)));
                    within.inspect(|within| self.plan(now + within, instance, timer(Event::Slept)));
                    return false;
                }
                Action::Sleep { delay, queue, .. } => {
                    queue.inspect(|_| _ = self.instances[instance].queue.join(queue_key, || call));
                    self.plan(now + delay, instance, timer(Event::Slept));
                    return false;
                }
                Action::Await { .. } | Action::Deliver { .. } | Action::Hold => return false,
                Action::Notify { .. } => {}
                Action::Finish(_) => return self.finish(call),
            }
        }
    }
}

impl History {
    /// The most attempts that were in flight when one started in this time. The store may not have heard of an earlier
    /// one, whose process was then paused, so that counts only for as long as the service worked on it.
    pub fn most_in_flight(&self, during: std::ops::Range<Micros>) -> usize {
        let flights =
            self.requests.iter().zip(&self.ends).zip(&self.answered).map(|((each, (end, _)), answered)| {
                each.at..if each.at < during.start { *end.min(answered) } else { *end }
            });
        let flying_at = |at| flights.clone().filter(|flight| flight.contains(&at)).count();
        self.requests
            .iter()
            .filter(|each| during.contains(&each.at))
            .map(|each| flying_at(each.at))
            .max()
            .unwrap_or(0)
    }

    /// The most attempts that started within one span, in this time.
    pub fn most_starts(&self, span: Micros, during: std::ops::Range<Micros>) -> usize {
        let starts: Vec<Micros> =
            self.requests.iter().map(|each| each.at).filter(|at| during.contains(at)).collect();
        (0..starts.len())
            .map(|first| starts[first..].partition_point(|at| *at < starts[first] + span))
            .max()
            .unwrap_or(0)
    }

    /// The attempts that started in this time, and gave their callers a success.
    pub fn successes(&self, during: std::ops::Range<Micros>) -> usize {
        self.requests
            .iter()
            .zip(&self.ends)
            .filter(|(each, (_, succeeded))| *succeeded && during.contains(&each.at))
            .count()
    }
}
