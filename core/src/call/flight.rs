//! One attempt of a call, from its admission until every shared object has heard of its end.

use crate::facts::Heard;
use crate::limits::fleet::Roles;
use crate::limits::{Allowance, Cost, Holds, News};
use crate::time::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Free,
    /// The objects in this process have let it through, and the fleets are being asked.
    Asking,
    /// A fleet has given it a time to start.
    Reserved,
    Admitted,
    Flying,
    /// It has ended, and the fleets are being told.
    Closing,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    pub(super) stage: Stage,
    /// Zero until it starts.
    pub(super) number: u32,
    pub(super) target: u8,
    pub(super) began: Micros,
    /// The driver has yet to be told to abort it.
    pub(super) aborted: bool,
    pub(super) holds: Holds,
    /// What it costs, as far as that has been settled.
    pub(super) cost: Cost,
    pub(super) remote: Remote,
}

/// An attempt's dealings with the objects that live in a fleet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Remote {
    /// The objects that a fleet decides for, those that have let the attempt through, and those that have yet to
    /// be asked or told.
    pub(super) all: Roles,
    pub(super) granted: Roles,
    pub(super) pending: Roles,
    pub(super) holds: Holds,
    /// How long the fleet said to wait before the start, and the longest that the attempt would.
    pub(super) wait: Micros,
    pub(super) longest_wait: Micros,
    /// It counts among the attempts of this process that hold a start time from a fleet, or are asking for one.
    pub(super) is_reserving: bool,
    /// The fleet needs to hear of this attempt even if it succeeds.
    pub(super) watched: bool,
    /// The fleet needs to hear of a success whose reply reports limits.
    pub(super) wants_reading: bool,
    pub(super) allowance: Allowance,
    pub(super) news: News,
    pub(super) payment: Payment,
}

/// What to do with a fleet's budget when it is told of an attempt's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Payment {
    None,
    Charge,
    Refund,
}

impl Flight {
    pub(super) const FREE: Self = Self {
        stage: Stage::Free,
        number: 0,
        target: 0,
        began: 0,
        aborted: false,
        holds: Holds::NONE,
        cost: Cost::NONE,
        remote: Remote {
            all: Roles::NONE,
            granted: Roles::NONE,
            pending: Roles::NONE,
            holds: Holds::NONE,
            wait: 0,
            longest_wait: 0,
            is_reserving: false,
            watched: false,
            wants_reading: false,
            allowance: Allowance { requests: None, tokens: None },
            news: News::NOTHING,
            payment: Payment::None,
        },
    };

    pub(super) const fn is_open(&self) -> bool {
        !matches!(self.stage, Stage::Free | Stage::Closing)
    }

    /// Notes which fleets must be told of this end. While all is well, none is told of a success.
    pub(super) fn report(&mut self, news: News) {
        let remote = &mut self.remote;
        let is_routine = matches!(news.heard, Heard::Served | Heard::Began) && !remote.watched;
        (remote.news, remote.pending) = (news, if is_routine { Roles::NONE } else { remote.granted });
        if news.heard != Heard::Began {
            self.stage = if remote.pending.is_empty() { Stage::Free } else { Stage::Closing };
        }
    }
}
