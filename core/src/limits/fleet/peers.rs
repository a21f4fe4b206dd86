//! How many processes a fleet has, which sets each one's share of a limit while the store is away.
//!
//! A pacer's copy for a key hears only of the processes that have used that key, and a new key of none. So while its
//! copies are in use, the original sends a message now and then, and they take the count that it gets.

use super::{FleetLimiter, LEASE};
use crate::call::Role;
use crate::time::{MILLISECOND, Micros};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Peers {
    /// For a copy, the count that its original last had.
    pub(super) of_fleet: u32,
    /// For an original, when a copy was first used, and when last.
    used: Option<(Micros, Micros)>,
}

impl Peers {
    /// When the original next asks. Processes tend to start together, so the gaps begin short, and double up to a lease.
    pub(super) fn next_count(&self, sent_at: Micros) -> Option<Micros> {
        let (first, last) = self.used?;
        let gap = sent_at.saturating_sub(first).clamp(50 * MILLISECOND, LEASE);
        Some(sent_at + gap).filter(|due| *due < last + LEASE)
    }
}

impl FleetLimiter<'_> {
    /// Tells a pacer that one of its copies is about to ask the fleet, and gives the count for
    /// [`set_peers`](Self::set_peers). The pacer may then have a message to send.
    pub fn count_peers(&mut self, now: Micros) -> u32 {
        let time = self.time_of(Role::Pacer, now);
        let Some(replica) = &mut self.replicas.pacer else { return 0 };
        replica.peers.used = Some((replica.peers.used.map_or(time, |(first, _)| first), time));
        replica.turns.members
    }

    /// Gives a pacer's copy the count of its original.
    pub const fn set_peers(&mut self, count: u32) {
        if let Some(replica) = &mut self.replicas.pacer {
            replica.peers.of_fleet = count;
        }
    }
}
