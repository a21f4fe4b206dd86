//! What a batch knows of one item.
//!
//! ```text
//!   Untried --> Running --> Finished
//!               |  ^  \--> Held: it would give up, and waits to learn whose fault that is
//!               v  |         |
//!         Resting -> Ready   |
//!            ^---------------+ it may try again
//! ```

use super::protocol::Cause;
use crate::call::Verdict;
use crate::time::Micros;

/// Bad items can open a breaker or meet a limit again and again, so the excuses of each are counted.
const MOST_PARDONS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Untried,
    Running,
    Resting,
    Ready,
    Held,
    /// It has been told to give up.
    Ending,
    Finished,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    pub(super) stage: Stage,
    /// One while it runs, and two with a hedge.
    pub(super) slots: u8,
    /// The number of its first attempt, or zero.
    pub(super) first_attempt: u64,
    /// The number of its latest attempt that counts as evidence about the service.
    pub(super) counted_attempt: u64,
    /// The number of its latest attempt. If it was held before it could make one, that of the batch's latest by then.
    pub(super) last_attempt: u64,
    /// Whether it has begun an attempt since it got its slot.
    pub(super) has_attempted: bool,
    /// Whether its counted attempt has failed.
    pub(super) has_failed: bool,
    /// Its latest attempt began after the success of an attempt that began after its first.
    pub(super) follows_success: bool,
    pub(super) cause: Cause,
    /// The end of the wait that it was last asked for.
    pub(super) not_before: Micros,
    /// What it is told when it next gets a slot, unless an outage has ended since it last did.
    pub(super) verdict: Verdict,
    outages_seen: u32,
    /// How often its failures have been put down to something else.
    pardons: u8,
    pub(super) has_had_last_attempt: bool,
    /// It failed in an earlier run of the batch.
    pub(super) failed_before: bool,
}

impl Item {
    pub(super) const fn new(is_finished: bool, failed_before: bool) -> Self {
        Self {
            stage: if is_finished { Stage::Finished } else { Stage::Untried },
            slots: 0,
            first_attempt: 0,
            counted_attempt: 0,
            last_attempt: 0,
            has_attempted: false,
            has_failed: false,
            follows_success: false,
            cause: Cause::Unrelated,
            not_before: 0,
            verdict: Verdict::Go,
            outages_seen: 0,
            pardons: 0,
            has_had_last_attempt: false,
            failed_before,
        }
    }

    /// Whether its failure is its own on the face of it, and so no evidence about the service.
    pub(super) const fn is_plainly_bad(&self) -> bool {
        match self.cause {
            Cause::Answered | Cause::Unrelated => true,
            Cause::Broke | Cause::Denied => self.failed_before,
            Cause::Unavailable | Cause::Deferred => false,
        }
    }

    /// Notes an attempt that counts as evidence, as its first does.
    pub(super) const fn begin_anew(&mut self, attempt: u64) {
        (self.counted_attempt, self.has_failed, self.pardons) = (attempt, false, 0);
    }

    /// Says whether its latest failure may be put down to a limit. A call that made no attempt is never at fault.
    pub(super) const fn pardon(&mut self) -> bool {
        !self.has_attempted || self.count_pardon()
    }

    const fn count_pardon(&mut self) -> bool {
        self.pardons = self.pardons.saturating_add(1);
        self.pardons <= MOST_PARDONS
    }

    /// Says whether it starts over for an outage that has ended since it last looked.
    pub(super) fn excuse(&mut self, outages: u32) -> bool {
        let is_suspect = self.follows_success && self.cause != Cause::Deferred;
        core::mem::replace(&mut self.outages_seen, outages) != outages && (!is_suspect || self.count_pardon())
    }

    pub(super) const fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Resting | Stage::Ready | Stage::Held)
    }
}
