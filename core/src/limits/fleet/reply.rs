//! What the fleet's script returns, and how this process's copies of the objects take it in.

use super::message::{LAYOUT, walk_gate, walk_pacer};
use super::replica::{MOST_ASKS, View};
use super::turns::NamedTurn;
use super::{FleetLimiter, Purpose, Question, Replica};
use crate::call::{LimitName, Role};
use crate::json::Node;
use crate::limits::pacer::Turn;
use crate::limits::stored::{Stored, Visit};
use crate::limits::window::share;
use crate::limits::{Breaker, BreakerState, Limiter, Limits, Pacer, Window};
use crate::permit::{BreakerPermit, Caller, PacerPermit, Payment};
use crate::step::Reason;
use crate::time::Micros;

/// The most starts of other processes that the learner counts at once. That many show their rate well enough.
const MOST_STARTS: u64 = 256;

/// The script's reply to one message.
#[derive(Clone, Debug)]
pub struct Reply(Node);

impl Reply {
    /// What the script puts before its JSON.
    pub const PREFIX: &str = "reply ";

    /// `None` means that the stored state is damaged or from a newer version.
    pub fn parse(text: &str) -> Option<Self> {
        Node::parse(text.strip_prefix(Self::PREFIX)?.as_bytes(), 6).ok().map(Self)
    }
}

fn number(node: &Node, name: &str) -> u64 {
    node.get(name).scaled(1).unwrap_or(0)
}

impl View {
    fn to_local(self, time: Micros) -> Micros {
        if time == 0 { 0 } else { time.saturating_add_signed(-self.offset) }
    }

    fn read_named(self, value: &mut impl Stored, node: &Node) {
        value.walk("", &mut |name, _, is_time| {
            if is_time { self.to_local(number(node, name)) } else { number(node, name) }
        });
    }

    /// Numbers in another layout, or none, read as zeros, which stand for nothing learned.
    fn read_learned(self, part: &Node, walk: impl FnOnce(Visit<'_>)) {
        let mut numbers = part.get("learned").text().split(' ').map(|number| number.parse().unwrap_or(0));
        let is_known = numbers.next() == Some(LAYOUT);
        walk(&mut |_, _, is_time| {
            let number = numbers.next().filter(|_| is_known).unwrap_or(0);
            if is_time { self.to_local(number) } else { number }
        });
    }
}

impl Replica {
    /// Takes what every part of a reply has. It gives the new view, unless a later reply has come already.
    fn confirm(&mut self, reply: &Node, part: &Node, took: Micros, time: Micros) -> Option<View> {
        let answered = number(part, "number") as u32;
        self.confirm_swap(number(part, "authored") as u32, time);
        self.corrections.confirm(answered);
        if answered >= self.changed_before {
            self.voided = [0; MOST_ASKS];
        }
        if self.view.is_some_and(|view| view.number > answered) {
            return None;
        }
        // The script ran at some moment of the round trip, so each reply only narrows down the offset.
        let least = number(reply, "time").wrapping_sub(time) as i64;
        let offset =
            self.view.map_or(least, |view| view.offset.max(least).min(least.saturating_add_unsigned(took)));
        let (version, epoch) = (number(part, "version"), number(reply, "epoch"));
        self.view = Some(View { number: answered, heard_at: time, version, epoch, offset });
        self.view
    }

    fn adopt_pacer(&mut self, view: View, part: &Node, pacer: &mut Pacer, limits: &mut Limits<[Window]>) {
        view.read_learned(part, |visit| walk_pacer(pacer, limits, visit));
        view.read_named(&mut pacer.pause, part.get("pause"));
        view.read_named(&mut limits.requests, part.get("requests"));
        view.read_named(&mut limits.tokens, part.get("tokens"));
        pacer.last_needed = view.to_local(number(part, "needed"));
        limits.sent = number(part, "count") as u32;

        let starts = part.get("starts");
        let (count, last) = (number(starts, "count"), view.to_local(number(starts, "last")));
        let length = last.saturating_sub(view.to_local(number(starts, "first")));
        if count > MOST_STARTS || starts.get("has_gap").is(true) {
            pacer.learner.forget_traffic();
        }
        for before in (0..count.min(MOST_STARTS)).rev() {
            pacer.learner.sent(last - share(length, before, count - 1), pacer.max_interval);
        }
        pacer.last_sent = pacer.last_sent.max(last);
        for seen in self.observations.iter().flatten() {
            seen.lesson.teach(pacer, seen.time.max(last));
        }
        if let Some(reading) = self.reading {
            limits.observe(reading.headers, reading.tokens, reading.permit, reading.time);
        }

        let turns = &mut self.turns;
        turns.members = number(part, "members") as u32;
        turns.places = number(part, "held") as u32;
        turns.has_rivals = part.get("rivals").is(true);
        turns.own_places = self.held + u32::from(part.get("grant").is_object());
        let shown = limits.windows().iter().zip(part.get("used").items());
        for ((window, used), (kept, drained_at)) in
            shown.zip(turns.used.iter_mut().zip(&mut turns.drained_at))
        {
            *kept = used.whole().unwrap_or(0);
            *drained_at = view.heard_at + share(window.span(), window.most.min(*kept), window.most);
        }
    }

    /// Takes the turn that the reply to a question names, for the call that asked or for the one after it.
    fn adopt_turn(&mut self, part: &Node, limits: &Limits<[Window]>, question: &Question) {
        let (Some(view), named) = (self.view, part.get("turn")) else { return };
        let is_clear =
            number(named, "ask_at") == 0 || view.to_local(number(named, "ask_at")) <= view.heard_at;
        let turns = &mut self.turns;
        // Twice as many questions may go for each round that the fleet grants at once.
        turns.closed_slots = if is_clear { turns.closed_slots.saturating_sub(1) } else { MOST_ASKS - 1 };
        turns.named = named.is_object().then(|| {
            let stated = named
                .get("limit")
                .whole()
                .and_then(|index| limits.windows().get((index as usize).checked_sub(1)?));
            let mut turn = Turn {
                opens: view.to_local(number(named, "opens")),
                limit: stated.map_or_else(|| LimitName::of(named.get("limit").text()), |window| window.label),
                ask_at: Some(view.to_local(number(named, "ask_at"))),
                ..Turn::default()
            };
            if named.get("crowded").is(true) {
                turn.crowd(view.heard_at);
            }
            NamedTurn { turn, cost: question.cost, priority: question.priority }
        });
        // A place may have been freed while the question was on its way.
        if (number(part, "number") as u32) < self.changed_before {
            turns.look_again();
        }
    }
}

fn adopt_gate(view: View, part: &Node, breaker: &mut Breaker, gap: &mut Micros) {
    view.read_learned(part, |visit| walk_gate(breaker, gap, visit));
    breaker.state = BreakerState::from_name(part.get("state").text()).unwrap_or(BreakerState::Closed);
    breaker.refuse_until = view.to_local(number(part, "till"));
    breaker.period = number(part, "period") as u32;
}

fn breaker_permit(part: &Node) -> Option<BreakerPermit> {
    let grant = Some(part.get("grant")).filter(|grant| grant.is_object())?;
    let is_probe = grant.get("probe").is(true);
    let unwatched = (part.get("calm").is(true) && !is_probe).then(|| number(grant, "number") as u32);
    Some(BreakerPermit { period: number(part, "period") as u32, unwatched, is_probe })
}

fn pacer_permit(part: &Node) -> PacerPermit {
    let grant = part.get("grant");
    PacerPermit {
        logged_at: number(grant, "at"),
        number: number(grant, "number") as u32,
        is_probe: grant.get("probe").is(true),
        is_timed: grant.get("timed").is(true),
        is_unwatched: part.get("calm").is(true),
        ..PacerPermit::default()
    }
}

fn adopt(local: &mut Limiter<'_>, role: Role, replica: &mut Replica, view: View, part: &Node, now: Micros) {
    match (role, local) {
        (Role::Bench, Limiter { bench: Some(bench), .. }) => {
            adopt_gate(view, part, &mut bench.breaker, &mut bench.gap);
            bench.cause = Reason::from_name(part.get("cause").text()).unwrap_or(Reason::Breaker);
            for (permit, result, time) in replica.unconfirmed_results() {
                bench.hear(permit, &result, time);
            }
        }
        (Role::Breaker, Limiter { breaker: Some(breaker), .. }) => {
            adopt_gate(view, part, breaker, &mut 0);
            for (permit, result, time) in replica.unconfirmed_results() {
                breaker.hear(permit, result.response, time);
            }
        }
        (Role::Budget, Limiter { budget: Some(budget), .. }) => {
            replica.counted = part.get("earned").text().parse().unwrap_or(replica.earned);
            budget
                .adopt(number(part, "balance").saturating_add_signed(replica.earned - replica.counted), now);
        }
        (Role::Pacer, Limiter { pacer: Some(pacer), limits: Some(limits), .. }) => {
            replica.adopt_pacer(view, part, pacer, limits);
        }
        _ => {}
    }
}

impl FleetLimiter<'_> {
    /// Lets the objects show the fleet's state, with the results that it does not include yet. `took` is the time
    /// since the message was written.
    pub fn absorb(&mut self, Reply(reply): &Reply, took: Micros, now: Micros) {
        let time = self.times(now);
        for (role, replica) in self.replicas.each() {
            let part = reply.get(role.name());
            if !part.is_object() {
                continue;
            }
            if let Some(view) = replica.confirm(reply, part, took, time(role)) {
                adopt(&mut self.local, role, replica, view, part, now);
            }
            replica.resume(time(role));
        }
    }

    /// Without a reply, the objects that were asked decide by themselves. After a refusal they show why.
    pub(in crate::limits) fn take_reply(
        &mut self,
        question: &mut Question,
        reply: Option<&Reply>,
        caller: &mut Caller,
        now: Micros,
    ) {
        let roles = question.asking.take().unwrap_or_else(|| self.roles_to_ask(question));
        let Some(whole @ Reply(reply)) = reply else {
            question.offline |= roles;
            return self.void_roles(question, roles, now);
        };
        self.absorb(whole, now.saturating_sub(question.asked_at), now);
        let is_for_attempt = matches!(question.purpose, Purpose::Attempt(_));
        if reply.get("budget").get("paid").is(true) {
            caller.payment = if is_for_attempt { Payment::Borrowed } else { Payment::Paid };
        }
        question.answered |= roles;
        if !is_for_attempt {
            return;
        }
        let part = reply.get("pacer");
        if let (Some(replica), Some(limits)) = (&mut self.replicas.pacer, &self.local.limits)
            && (part.get("grant").is_object() || part.get("turn").is_object())
        {
            replica.adopt_turn(part, limits, question);
            replica.is_queued |= part.get("ticket").is(true);
        }
        if reply.get("granted").is(true) {
            self.take_grant(question, reply, now);
        } else {
            self.take_refusal(question, roles, reply, now);
        }
    }

    fn take_grant(&mut self, question: &mut Question, reply: &Node, now: Micros) {
        let granted = &mut question.granted;
        granted.bench = granted.bench.or(breaker_permit(reply.get("bench")));
        granted.breaker = granted.breaker.or(breaker_permit(reply.get("breaker")));
        if !reply.get("pacer").is_object() {
            return;
        }
        let permit = pacer_permit(reply.get("pacer"));
        granted.pacer = Some(permit);
        // A server's wait that this process has heard of may not have reached the fleet yet.
        let has_untold_news = self.replicas.pacer.as_ref().is_some_and(|replica| replica.has_learned());
        let is_paused = self.local.pacer.as_ref().is_some_and(|pacer| pacer.retry_after(now).is_some());
        if has_untold_news && is_paused && !permit.is_probe {
            self.void(question, now);
        }
    }

    /// The objects that were asked have granted nothing, so only what other fleets granted is given back.
    fn take_refusal(&mut self, question: &mut Question, roles: u8, reply: &Node, now: Micros) {
        for (role, replica) in self.replicas.each().filter(|(role, _)| roles & role.bit() != 0) {
            if let Some(number) = question.numbers.get_mut(role as usize) {
                replica.turns.end_ask(core::mem::take(number));
            }
        }
        // The budget's copy now shows that it cannot pay, and for how long.
        if reply.get("budget").get("paid").is(false) {
            question.offline |= Role::Budget.bit();
        }
        self.void(question, now);
    }
}
