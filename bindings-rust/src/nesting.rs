//! A call inside an attempt. It takes turns with the calls beside it at the place that the attempt holds at their
//! pacer, and is part of the attempt's probe of their breaker. Otherwise it would wait for its own caller.

use std::future::pending;
use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::attempt::{Attempt, Note};
use crate::limits::{Breaker, Cost, Objects, Pacer};

tokio::task_local! {
    /// What the nearest attempt holds, of those around the future that is being polled.
    static NEAREST: Arc<Holdings>;
}

pub(crate) struct Holdings {
    outer: Option<Arc<Self>>,
    attempt: Attempt,
    pacer: Option<Pacer>,
    probe: Option<Breaker>,
    /// It has one permit, and is closed when the attempt ends.
    place: Arc<Semaphore>,
    cost: Cost,
    /// Whether an inner call has yet to use what the attempt paid to the pacer.
    is_unspent: AtomicBool,
}

/// The side of an attempt that holds a place or a probe.
pub(crate) struct Scope(Arc<Holdings>);

impl Scope {
    pub(crate) fn new(
        attempt: &Attempt,
        pacer: Option<&Pacer>,
        probe: Option<&Breaker>,
        cost: Cost,
    ) -> Option<Self> {
        (pacer.is_some() || probe.is_some()).then(|| {
            Self(Arc::new(Holdings {
                outer: NEAREST.try_with(Arc::clone).ok(),
                attempt: attempt.clone(),
                pacer: pacer.cloned(),
                probe: probe.cloned(),
                place: Arc::new(Semaphore::new(1)),
                cost,
                is_unspent: AtomicBool::new(true),
            }))
        })
    }

    pub(crate) fn enter<T>(&self, action: impl FnOnce() -> T) -> T {
        NEAREST.sync_scope(Arc::clone(&self.0), action)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.0.place.close();
    }
}

/// The side of a call, which may be inside such attempts.
pub(crate) struct Nesting {
    lender: Option<Arc<Holdings>>,
    prober: Option<Arc<Holdings>>,
    borrowed: Option<OwnedSemaphorePermit>,
}

impl Nesting {
    pub(crate) fn new(objects: &Objects<'_>) -> Self {
        let nearest = |is_wanted: &dyn Fn(&Holdings) -> bool| {
            let innermost = NEAREST.try_with(Arc::clone).ok();
            successors(innermost, |holds| holds.outer.clone()).find(|holds| is_wanted(holds))
        };
        Self {
            lender: nearest(&|holds| objects.own_pacer(holds.pacer.as_ref()).is_some()),
            prober: nearest(&|holds| objects.own_breaker(holds.probe.as_ref()).is_some()),
            borrowed: None,
        }
    }

    /// The outer attempt's cost, and whether this is the call whose first request that has paid for.
    pub(crate) fn outer_cost(&self) -> Option<(Cost, bool)> {
        let lender = self.lender.as_ref()?;
        let is_prepaid = lender.is_unspent.swap(false, Ordering::Relaxed);
        if is_prepaid {
            lender.attempt.note(Note::Delegated);
        }
        Some((lender.cost, is_prepaid))
    }

    /// Borrows the place if it is free, and shows the objects what is shared. A hedge needs a place of its own.
    pub(crate) fn share(&mut self, objects: &mut Objects<'_>, is_flying: bool) {
        let is_live = |holds: &&Arc<Holdings>| !holds.place.is_closed();
        let lender = self.lender.as_ref().filter(is_live).filter(|_| !is_flying);
        if let (Some(lender), None) = (lender, &self.borrowed) {
            self.borrowed = Arc::clone(&lender.place).try_acquire_owned().ok();
        }
        let lender = lender.filter(|_| self.borrowed.is_some());
        objects.shared_place = objects.own_pacer(lender.and_then(|holds| holds.pacer.as_ref()));
        objects.shared_probe =
            objects.own_breaker(self.prober.as_ref().filter(is_live).and_then(|holds| holds.probe.as_ref()));
    }

    pub(crate) fn return_place(&mut self) {
        self.borrowed = None;
    }

    /// Ends once this call has borrowed a place that it did not have.
    pub(crate) async fn place_borrowed(&mut self) {
        if let (Some(lender), None) = (&self.lender, &self.borrowed)
            && let Ok(place) = Arc::clone(&lender.place).acquire_owned().await
        {
            self.borrowed = Some(place);
        } else {
            pending::<()>().await;
        }
    }
}
