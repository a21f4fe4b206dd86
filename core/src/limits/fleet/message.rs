//! The one argument of the fleet's script.
//!
//! It carries the settings of the objects that it is about, so the store keeps only their state. Names cross as
//! digests, so nothing that a user wrote reaches the script.

use alloc::format;
use alloc::string::{String, ToString};
use core::fmt::{Display, Write};

use super::replica::View;
use super::{FleetLimiter, Purpose, Question, Replica, Stamp};
use crate::call::{Admit, Role};
use crate::limits::cost::{REQUESTS, TOKENS};
use crate::limits::stored::{Stored, Visit};
use crate::limits::{Breaker, Limits, Pacer, Window};
use crate::permit::{Caller, Payment};
use crate::step::Reason;
use crate::time::{DAY, Micros};

/// Lua's JSON keeps 14 digits.
const LARGEST: u64 = 90_000_000_000_000;
/// The longest duration that is sent, so that a time with it added still has 14 digits.
const LONGEST: Micros = 300 * DAY;
/// The first of the numbers of what was learned. It changes whenever their order does.
pub(super) const LAYOUT: u64 = 1;

/// A JSON object whose names and texts need no escaping.
struct Object(String);

impl Object {
    const fn new() -> Self {
        Self(String::new())
    }

    fn set(&mut self, name: &str, value: &dyn Display) -> &mut Self {
        let comma = if self.0.is_empty() { "" } else { "," };
        let _ = write!(self.0, "{comma}\"{name}\":{value}");
        self
    }

    fn number(&mut self, name: &str, value: u64) -> &mut Self {
        self.set(name, &value.min(LARGEST))
    }

    fn text(&mut self, name: &str, value: &dyn Display) -> &mut Self {
        self.set(name, &format_args!("\"{value}\""))
    }

    /// Lua looks a number up by its name.
    fn numbers(&mut self, name: &str, numbers: &mut dyn Iterator<Item = u32>) -> &mut Self {
        let mut set = Self::new();
        for number in numbers {
            set.set(&number.to_string(), &true);
        }
        self.set(name, &set)
    }

    fn list(&mut self, name: &str, items: &mut dyn Iterator<Item = String>) -> &mut Self {
        self.set(name, &format_args!("[{}]", items.collect::<alloc::vec::Vec<_>>().join(",")))
    }
}

impl Display for Object {
    fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(formatter, "{{{}}}", self.0)
    }
}

impl View {
    /// Zero stands for "never" on both clocks.
    fn to_store(self, time: Micros) -> Micros {
        if time == 0 { 0 } else { time.saturating_add_signed(self.offset) }
    }

    fn named(self, mut value: impl Stored) -> Object {
        let mut object = Object::new();
        value.walk("", &mut |name, number, is_time| {
            object.number(name, if is_time { self.to_store(number) } else { number });
            number
        });
        object
    }

    fn swap(self, is_calm: bool, walk: impl FnOnce(Visit<'_>)) -> Object {
        let mut learned = LAYOUT.to_string();
        walk(&mut |_, number, is_time| {
            let _ = write!(learned, " {}", if is_time { self.to_store(number) } else { number });
            number
        });
        let mut swap = Object::new();
        swap.number("version", self.version)
            .number("epoch", self.epoch)
            .set("calm", &is_calm)
            .text("learned", &learned);
        swap
    }
}

/// Visits what a breaker has learned, and a bench's gap between probes.
pub(super) fn walk_gate(breaker: &mut Breaker, gap: &mut Micros, visit: Visit<'_>) {
    breaker.streak.walk("", visit);
    gap.walk("", visit);
}

/// Visits what a pacer has learned, but for the parts that the script reads.
pub(super) fn walk_pacer(pacer: &mut Pacer, limits: &mut Limits<[Window]>, visit: Visit<'_>) {
    pacer.learner.walk("", visit);
    pacer.pause.quotas.walk("", visit);
    pacer.timing.walk("", visit);
    limits.requests.read.walk("", visit);
    limits.tokens.read.walk("", visit);
}

impl Replica {
    /// Starts this object's part of a new message. It also gives the view to build a swap on, if one is due.
    fn begin(&mut self, time: Micros) -> (Object, Option<View>) {
        self.number = self.number.wrapping_add(1).max(1);
        self.postpone(time);
        let view = self.view.filter(|_| self.has_learned());
        let sent_in = self.observations.iter_mut().flatten().map(|seen| &mut seen.sent_in);
        for sent_in in sent_in.chain(self.reading.as_mut().map(|reading| &mut reading.sent_in)) {
            if *sent_in == 0 && view.is_some() {
                *sent_in = self.number;
            }
        }
        let mut part = Object::new();
        part.text("sender", &format_args!("{:x}", self.sender))
            .set("number", &self.number)
            .set("held", &self.held);
        part.numbers("voided", &mut self.voided.into_iter().filter(|number| *number != 0));
        (part, view)
    }

    fn gate(
        &mut self,
        name: &dyn Display,
        breaker: &mut Breaker,
        cause: Reason,
        mut gap: Micros,
        time: Micros,
    ) -> Object {
        let (mut part, view) = self.begin(time);
        part.text("name", name).number("probeTimeout", breaker.probe_timeout.min(LONGEST));
        if let Some(view) = view {
            let mut swap = view.swap(breaker.is_calm(), |visit| walk_gate(breaker, &mut gap, visit));
            swap.text("state", &breaker.state.name())
                .text("cause", &cause.name())
                .set("period", &breaker.period);
            part.set("swap", swap.number("till", view.to_store(breaker.refuse_until.min(time + LONGEST))));
        }
        part
    }

    fn pacer(
        &mut self,
        pacer: &mut Pacer,
        limits: &mut Limits<[Window]>,
        asks: bool,
        time: Micros,
    ) -> Object {
        let (mut part, view) = self.begin(time);
        if asks {
            self.turns.begin_ask(self.number);
        }
        let stated = |window: &Window| {
            format!(r#"{{"name":"{}","most":{},"span":{}}}"#, window.name, window.most, window.span())
        };
        part.list("limits", &mut limits.windows().iter().map(stated)).set("concurrency", &limits.concurrency);
        part.number("forgetAfter", pacer.forget_after.min(LONGEST))
            .text("requests", &REQUESTS)
            .text("tokens", &TOKENS);
        part.numbers("asking", &mut self.turns.asks()).set("handed_back", &self.handed_back);
        part.set("queued", &(self.is_queued || self.turns.asks().next().is_some()));

        self.corrections.send(self.number, time);
        let mut corrections = Object::new();
        for entry in self.corrections.sent.iter().filter(|entry| entry.name != 0) {
            let mut fields = Object::new();
            fields.number("extra", entry.extra).number("over", time.saturating_sub(entry.extra_from));
            corrections.set(
                &entry.name.to_string(),
                fields.number("refund", entry.refund).number("since", entry.since),
            );
        }
        part.set("batch", &self.corrections.number).set("corrections", &corrections);

        if let Some(view) = view {
            let mut swap = view.swap(pacer.is_calm(), |visit| walk_pacer(pacer, limits, visit));
            swap.number("interval", pacer.learned().unwrap_or(0).min(LONGEST)).set("count", &limits.sent);
            swap.number("needed", view.to_store(pacer.last_needed.min(time + LONGEST)))
                .set("pause", &view.named(pacer.pause));
            part.set(
                "swap",
                swap.set("requests", &view.named(limits.requests)).set("tokens", &view.named(limits.tokens)),
            );
        }
        part
    }
}

impl FleetLimiter<'_> {
    /// The objects that the next message is about: those in the fleet of the first that has yet to be asked.
    pub(super) fn roles_to_ask(&mut self, question: &Question) -> u8 {
        let first = self.next_to_ask(question);
        let fleet =
            self.replicas.each().find(|(role, _)| Some(*role) == first).map(|(_, replica)| replica.fleet);
        let together = self
            .replicas
            .each()
            .filter(|(role, replica)| question.is_open(*role) && Some(replica.fleet) == fleet);
        together.fold(0, |roles, (role, _)| roles | role.bit())
    }

    /// The next message of a question.
    pub(in crate::limits) fn ask(
        &mut self,
        question: &mut Question,
        caller: &Caller,
        stamp: &Stamp,
    ) -> String {
        let (roles, now) = (self.roles_to_ask(question), stamp.now);
        question.asking = Some(roles);
        question.asked_at = now;
        let admit = match question.purpose {
            Purpose::Attempt(admit) => admit,
            Purpose::Retry { charges } => {
                return self.parts(roles, charges, None, stamp).set("admit", &false).to_string();
            }
        };
        let turn = self.ask_for_turn(question, &admit, caller, now);
        let mut message = self.parts(roles, caller.payment == Payment::Owed, Some(&turn), stamp);
        // A budget grants nothing that would have to be given back.
        let granting = roles & !Role::Budget.bit();
        for (role, replica) in self.replicas.each().filter(|(role, _)| granting & role.bit() != 0) {
            if let Some(number) = question.numbers.get_mut(role as usize) {
                *number = replica.number;
            }
        }
        message.set("admit", &true).to_string()
    }

    fn ask_for_turn(&self, question: &mut Question, admit: &Admit, caller: &Caller, now: Micros) -> Object {
        let margin = self.margin();
        let slack = self.replicas.pacer.as_ref().map_or(0, |replica| replica.turns.slack).max(margin);
        question.usable_until = now.saturating_add(slack);
        let time = self.local.pacer.as_ref().map_or(0, |pacer| pacer.timeline.peek(now));
        let timing = self.local.pacer.as_ref().map(|pacer| pacer.timing).unwrap_or_default();
        let age = admit.age.saturating_add(caller.head_start);
        let waited = caller.queued_at.map_or(0, |at| now.saturating_sub(at)).max(age);
        // The next call's wait is estimated as if the calls had joined the queue at even gaps.
        let newest =
            self.replicas.pacer.as_ref().map_or(0, |replica| now.saturating_sub(replica.turns.joined_at));
        let others = self.local.position.map_or(1, |position| position.others.max(1));
        let gap = waited.saturating_sub(newest) / u64::from(others);
        let longest =
            if question.may_queue { admit.longest_wait.saturating_sub(timing.margin(admit)) } else { 0 };
        let mut cost = Object::new();
        for (name, amount) in question.cost.amounts() {
            cost.number(&name.to_string(), amount);
        }
        let mut ask = Object::new();
        ask.set("cost", &cost)
            .set("priority", &question.priority)
            .number("longest", longest)
            .number("waited", waited.min(DAY))
            .number("stays", timing.stays_for(admit.age, time).min(longest).min(DAY))
            .number("gap", gap.min(DAY))
            .number("usual", timing.usual())
            .number("max_retry_after", admit.max_retry_after)
            .number("late", slack - margin)
            .set("has_more", &self.local.has_waiters());
        ask
    }

    /// A message that asks for nothing, about objects that are all in one fleet. With `reset` it clears their state.
    pub fn message(&mut self, reset: bool, stamp: &Stamp) -> String {
        self.parts(u8::MAX, false, None, stamp).set("reset", &reset).to_string()
    }

    fn parts(&mut self, roles: u8, charges: bool, ask: Option<&Object>, stamp: &Stamp) -> Object {
        let (mut message, time) = (Object::new(), self.times(stamp.now));
        for (role, replica) in self.replicas.each().filter(|(role, _)| roles & role.bit() != 0) {
            let time = time(role);
            replica.take_name(role, stamp);
            let part =
                match role {
                    Role::Bench => self.local.bench.as_mut().map(|bench| {
                        replica.gate(&bench.name, &mut bench.breaker, bench.cause, bench.gap, time)
                    }),
                    Role::Breaker => self
                        .local
                        .breaker
                        .as_mut()
                        .map(|breaker| replica.gate(&"breaker", breaker, Reason::Breaker, 0, time)),
                    Role::Budget => self.local.budget.as_ref().map(|budget| {
                        let (mut part, _) = replica.begin(time);
                        part.number("capacity", budget.capacity).number("refill", budget.refill.min(LONGEST));
                        part.set("earned", &replica.earned)
                            .set("counted", &replica.counted)
                            .set("charges", &charges);
                        part
                    }),
                    Role::Pacer => {
                        self.local.pacer.as_mut().zip(self.local.limits.as_mut()).map(|(pacer, limits)| {
                            let mut part = replica.pacer(pacer, limits, ask.is_some(), time);
                            if let Some(ask) = ask {
                                part.set("ask", ask);
                            }
                            part
                        })
                    }
                };
            if let Some(part) = part {
                message.set(role.name(), &part);
            }
        }
        message
    }
}
