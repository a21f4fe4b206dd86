//! The calls that wait for one pacer, for a driver that can wake them.

use alloc::collections::VecDeque;
use core::cmp::Reverse;

use super::QueuePosition;

/// What orders a call in the queue. The call keeps it when it leaves the queue and comes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    /// A higher priority comes first.
    pub priority: Reverse<i32>,
    /// The call's number, or that of the outer call whose position it has taken. A lower one comes first.
    pub arrival: u64,
    /// The call's own number, which orders the calls inside one outer call.
    pub number: u64,
}

impl QueueKey {
    /// For a call that is behind all those of its priority with a lower number.
    pub const fn new(priority: i32, number: u64) -> Self {
        Self { priority: Reverse(priority), arrival: number, number }
    }

    /// This call at the position of an outer one. It keeps its priority only if the caller gave it one.
    #[must_use]
    pub const fn inside(self, outer: Self, has_own_priority: bool) -> Self {
        let priority = if has_own_priority { self.priority } else { outer.priority };
        Self { priority, arrival: outer.arrival, number: self.number }
    }
}

/// `T` is what the driver needs to wake a call.
#[derive(Debug)]
pub struct WaitQueue<T>(VecDeque<(QueueKey, T)>);

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> WaitQueue<T> {
    fn find(&self, key: QueueKey) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key, |(key, _)| *key)
    }

    /// Where a call stands, or would if it joined.
    pub fn position(&self, key: QueueKey) -> QueuePosition {
        let found = self.find(key);
        let (Ok(ahead) | Err(ahead)) = found;
        QueuePosition { ahead: ahead as u32, others: self.0.len() as u32 - u32::from(found.is_ok()) }
    }

    /// Says whether the call is new to the queue.
    pub fn join(&mut self, key: QueueKey, waker: impl FnOnce() -> T) -> bool {
        self.find(key).map_err(|index| self.0.insert(index, (key, waker()))).is_err()
    }

    /// Takes a call out, if it is there.
    pub fn leave(&mut self, key: QueueKey) -> Option<T> {
        let (_, waker) = self.0.remove(self.find(key).ok()?)?;
        if self.0.is_empty() {
            self.0.shrink_to_fit();
        }
        Some(waker)
    }

    /// The call whose turn is next.
    pub fn first(&self) -> Option<&T> {
        self.0.front().map(|(_, waker)| waker)
    }

    /// How many calls wait.
    pub fn waiting(&self) -> u32 {
        self.0.len() as u32
    }
}
