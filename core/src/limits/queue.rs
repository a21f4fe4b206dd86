//! The calls that wait for one pacer, for a driver that can wake them.

use alloc::collections::VecDeque;
use core::cmp::Reverse;

use super::Standing;

/// A call's position: a higher priority comes first, and then whoever came earlier. A call keeps its key when it
/// leaves the queue and comes back.
pub type QueueKey = (Reverse<i32>, u64);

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
    pub fn standing(&self, key: QueueKey) -> Standing {
        let found = self.find(key);
        let (Ok(ahead) | Err(ahead)) = found;
        Standing { ahead: ahead as u32, others: self.0.len() as u32 - u32::from(found.is_ok()) }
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
