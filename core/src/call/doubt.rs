//! What a call knows of its own effects. Two questions rest on it: whether the call may be made again, and whether its
//! report must say that it may have taken effect.

use super::Idempotence;
use crate::facts::{Facts, KeyState, ServiceResponse};

/// What the calls inside a call's attempts have done. Its driver keeps track of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inside {
    /// One of them has taken effect, may have, or may yet.
    pub has_effect: bool,
    /// Another attempt could repeat such an effect.
    pub forbids_repeat: bool,
    /// One of them is a keyed request in doubt, which another attempt may send again under the same key.
    pub has_doubtful_key: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Doubt {
    pub(super) idempotence: Idempotence,
    pub(super) inside: Inside,
    /// An attempt may have taken effect, and nothing has settled that since.
    is_open: bool,
    /// An attempt did its work for certain, though the call went on: `until` turned its result down, it was a healthy
    /// session, or its stream began.
    has_worked: bool,
    /// The request has been accepted, and the later attempts only fetch its result.
    only_fetches: bool,
}

impl Doubt {
    pub(super) const NONE: Self = Self {
        idempotence: Idempotence::Yes,
        inside: Inside { has_effect: false, forbids_repeat: false, has_doubtful_key: false },
        is_open: false,
        has_worked: false,
        only_fetches: false,
    };

    pub(super) const fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) const fn open(&mut self) {
        self.is_open = true;
    }

    pub(super) const fn note_accepted(&mut self) {
        self.is_open = true;
        self.only_fetches = true;
    }

    /// `is_new_work` says that the attempt did its work, so that the next one is no repeat of it.
    pub(super) fn note_failure(&mut self, facts: &Facts<'_>, is_new_work: bool) {
        self.has_worked |= facts.response == ServiceResponse::Served;
        self.is_open = match facts.key_state {
            Some(KeyState::Settled) => false,
            Some(KeyState::Unsettled) => true,
            None => facts.effect_possible || (self.is_open && !is_new_work),
        };
    }

    /// A stream that has only begun may still fail.
    pub(super) const fn note_success(&mut self, is_streaming: bool) {
        *self = Self { idempotence: self.idempotence, has_worked: is_streaming, ..Self::NONE };
    }

    /// Whether an attempt that may have taken effect can be followed by another.
    pub(super) fn allows_repeat(&self) -> bool {
        (self.idempotence != Idempotence::No || self.only_fetches) && !self.inside.forbids_repeat
    }

    /// Whether only a key makes a repeat safe. A key proves nothing to another server.
    pub(super) const fn rests_on_key(&self) -> bool {
        matches!(self.idempotence, Idempotence::ByKey) || self.inside.has_doubtful_key
    }

    /// Whether it would do harm to make the whole call again without care.
    pub(super) const fn repeat_matters(&self) -> bool {
        matches!(self.idempotence, Idempotence::No) || self.rests_on_key() || self.inside.forbids_repeat
    }

    pub(super) const fn may_have_taken_effect(&self) -> bool {
        self.is_open || self.has_worked || self.inside.has_effect
    }
}
