//! A first-come, first-served queue with no list of its members, for drivers that keep none. Each member holds a
//! number.
//!
//! Numbers given up near the front are marked, so that those behind move up at once. Farther back, the count
//! of members bounds what a gap can cost. A member that vanished is passed over when a later one is served.

use super::QueuePosition;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct NumberedQueue {
    /// The first number that has not been served or passed over.
    front: u64,
    /// The next number to give out.
    back: u64,
    /// Bit n is set if number `front + n` has left.
    gone: u64,
    members: u32,
    /// Earlier numbers are not among the members: the queue has been empty since.
    counted_from: u64,
}

impl NumberedQueue {
    pub(super) const fn members(&self) -> u32 {
        self.members
    }

    pub(super) fn join(&mut self) -> u64 {
        self.members = self.members.saturating_add(1);
        self.back = self.back.saturating_add(1);
        self.back - 1
    }

    /// Where a member stands, or where a newcomer would.
    pub(super) fn position(&self, number: Option<u64>) -> QueuePosition {
        let ahead = number.map_or(self.members, |number| self.ahead_of(number) as u32);
        QueuePosition { ahead, others: self.members.saturating_sub(number.is_some().into()) }
    }

    fn ahead_of(&self, number: u64) -> u64 {
        let distance = number.saturating_sub(self.front);
        let before = if distance < 64 { self.gone & ((1 << distance) - 1) } else { self.gone };
        (distance - u64::from(before.count_ones())).min(u64::from(self.members.saturating_sub(1)))
    }

    /// Passes over every number before this one.
    pub(super) fn promote(&mut self, number: u64) {
        self.skip(number.saturating_sub(self.front));
    }

    pub(super) fn serve(&mut self, number: u64) {
        self.promote(number);
        self.leave(number);
    }

    pub(super) fn leave(&mut self, number: u64) {
        self.members = self.members.saturating_sub(u32::from(number >= self.counted_from));
        match number.checked_sub(self.front) {
            Some(distance @ 0..64) => {
                self.gone |= 1 << distance;
                self.skip(u64::from(self.gone.trailing_ones()));
            }
            Some(_) if number.saturating_add(1) == self.back => self.back = number,
            _ => {}
        }
        if self.members == 0 || self.front >= self.back {
            self.clear();
        }
    }

    /// Forgets every member. One that returns is at the front.
    pub(super) fn clear(&mut self) {
        *self = Self { front: self.back, back: self.back, gone: 0, members: 0, counted_from: self.back };
    }

    fn skip(&mut self, count: u64) {
        self.front = self.front.saturating_add(count);
        self.gone = if count < 64 { self.gone >> count } else { 0 };
    }
}
