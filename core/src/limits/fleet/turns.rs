//! When the front of a process's queue may ask its fleet, and what it may do while the store is away.

use super::link::TRY_AGAIN;
use super::replica::MOST_ASKS;
use super::{LEASE, Question, Replica};
use crate::call::Admit;
use crate::limits::known::MOST_WINDOWS;
use crate::limits::obstacle::Obstacle;
use crate::limits::pacer::Turn;
use crate::limits::window::share;
use crate::limits::{Cost, Limits, Pacer, Window};
use crate::time::Micros;

/// A turn that the fleet named, and the call that it was for.
#[derive(Clone, Copy, Debug)]
pub(super) struct NamedTurn {
    pub(super) turn: Turn,
    pub(super) cost: Cost,
    pub(super) priority: i32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turns {
    /// The numbers of the questions that are on their way, or whose grants have yet to be used. Zero marks a free slot.
    asks: [u32; MOST_ASKS],
    /// How many of those slots stay unused. It is all but one while the fleet keeps calls waiting.
    pub(super) closed_slots: usize,
    pub(super) named: Option<NamedTurn>,
    /// When the newest of the waiting calls joined the queue, on the calls' clock.
    pub(super) joined_at: Micros,
    /// How long a grant may take to arrive and still be used.
    pub(super) slack: Micros,
    /// What the last reply showed: the fleet's processes, its places in use, whether others wait, and for each stated
    /// limit what is spent of it.
    pub(super) members: u32,
    pub(super) places: u32,
    pub(super) has_rivals: bool,
    pub(super) used: [u64; MOST_WINDOWS],
    /// Until when the store may lack what other processes started while it was away.
    pub(super) catches_up_at: Micros,
    /// The places that this process held then.
    pub(super) own_places: u32,
    /// When each limit would be empty again, if every process used its share as this one has.
    pub(super) drained_at: [Micros; MOST_WINDOWS],
}

impl Turns {
    pub(super) fn asks(&self) -> impl Iterator<Item = u32> {
        self.asks.into_iter().filter(|number| *number != 0)
    }

    pub(super) fn begin_ask(&mut self, number: u32) {
        if let Some(free) = self.asks.iter_mut().find(|slot| **slot == 0) {
            *free = number;
        }
    }

    pub(super) fn end_ask(&mut self, number: u32) {
        if let Some(own) = self.asks.iter_mut().find(|slot| **slot == number) {
            *own = 0;
        }
    }

    /// Something has made room, so the turn may come sooner than the fleet said.
    pub(super) fn look_again(&mut self) {
        if let Some(named) = &mut self.named {
            named.turn.ask_at = Some(0);
        }
    }

    /// Whether an attempt that was made while the store was away still counts against this process's share.
    pub(super) fn owes_share(&self, time: Micros) -> bool {
        self.catches_up_at > 0 && self.drained_at.iter().any(|at| *at > time)
    }

    /// The turn that the fleet named, if this call can expect no better one.
    fn named_for(&self, question: &Question) -> Option<Turn> {
        self.named
            .filter(|named| question.priority <= named.priority && question.cost.covers(&named.cost))
            .map(|named| named.turn)
    }
}

impl Replica {
    /// Among how many processes a limit is shared while the store is away.
    fn members(&self) -> u32 {
        self.turns.members.max(self.peers.of_fleet).max(1)
    }

    pub(super) fn turn_to_ask(
        &self,
        pacer: &Pacer,
        limits: &Limits<[Window]>,
        admit: &Admit,
        question: &Question,
        time: Micros,
    ) -> Result<Turn, Obstacle> {
        if self.is_fresh(time) {
            pacer.paused_until(admit.max_retry_after, time)?;
        }
        let turns = &self.turns;
        let named = turns.named_for(question);
        let is_backlog = turns.named.is_none_or(|named| named.turn.opens <= time && !named.turn.is_blocked);
        let mut turn = Turn { has_rivals: turns.has_rivals, is_backlog, ..named.unwrap_or_default() };
        if time < turns.catches_up_at {
            limits.each_room(&question.cost, self.members(), |at, limit| {
                turn.consider(at.min(turns.catches_up_at), limit)
            });
            turn.ask_at = turn.ask_at.map(|at| at.max(turn.opens.min(turns.catches_up_at)));
        }
        let is_urgent = turns.named.is_some_and(|named| question.priority > named.priority);
        if turns.asks().count() + if is_urgent { 0 } else { turns.closed_slots } >= MOST_ASKS {
            turn.is_blocked = true;
            turn.ask_at = None;
        }
        Ok(turn)
    }

    /// While the store is away, a process keeps to an equal share of each limit, and counts on from the fleet's use.
    pub(super) fn offline_turn(
        &self,
        pacer: &mut Pacer,
        limits: &Limits<[Window]>,
        admit: &Admit,
        question: &Question,
        time: Micros,
    ) -> Result<Turn, Obstacle> {
        let (turns, members) = (&self.turns, self.members());
        let mut turn_among =
            |shares| pacer.turn(Some(limits), admit.max_retry_after, &question.cost, shares, time);
        let (mut turn, mut own_share) = (turn_among(1)?, turn_among(members)?);
        if let Some(named) = turns.named_for(question) {
            turn.consider(named.opens, &named.limit);
        }
        for (window, drained_at) in limits.windows().iter().zip(turns.drained_at).filter(|_| members > 1) {
            let takes = self.time_of(window, &question.cost).min(window.span());
            own_share.consider((drained_at + takes).saturating_sub(window.span()), &window.label);
        }
        // A share holds a call back only until the store returns, which it may have done by the next try.
        turn.consider(own_share.opens.min(time + TRY_AGAIN), &own_share.limit);
        // If every place was taken, the others still hold theirs, until their leases would have ended.
        let was_full =
            self.view.is_some_and(|view| time < view.heard_at + LEASE) && turns.places >= limits.concurrency;
        let equal_places = limits.concurrency.div_ceil(members);
        let places = if was_full { equal_places.min(turns.own_places) } else { equal_places };
        if limits.concurrency > 0 && limits.flying >= places {
            turn.crowd(time);
        }
        let waits = turn.is_blocked || turn.opens > time;
        turn.ask_at =
            waits.then(|| if turn.is_blocked { time + TRY_AGAIN } else { turn.opens.min(time + TRY_AGAIN) });
        Ok(turn)
    }

    /// How much of a limit's span the fleet would use, if every process spent this.
    fn time_of(&self, window: &Window, cost: &Cost) -> Micros {
        share(window.span(), cost.of(window.name).saturating_mul(self.members().into()), window.most)
    }

    /// Notes an attempt that has begun. One that the fleet did not grant is news to it.
    pub(super) fn started(&mut self, question: &Question, limits: &Limits<[Window]>, time: Micros) {
        let cost = &question.cost;
        if limits.concurrency > 0 {
            self.hold(time);
        }
        if let Some(number) = question.pacer_grant() {
            return self.turns.end_ask(number);
        }
        for (name, amount) in cost.charges() {
            self.corrections.add(name, (amount, 0), 0, time);
        }
        for (index, window) in limits.windows().iter().enumerate() {
            let takes = self.time_of(window, cost);
            if let Some(drained_at) = self.turns.drained_at.get_mut(index) {
                *drained_at = time.max(*drained_at).saturating_add(takes);
            }
        }
        self.turns.catches_up_at = time + 3 * TRY_AGAIN;
        self.change(0, time);
    }
}
