//! A call inside an attempt. The attempt hands back its permit at each object that the call uses, since the call
//! would otherwise wait for its own caller. The call then queues like any other, from the outer call's position.

use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ritenta::call::Role;
use ritenta::limits::QueueKey;

use crate::attempt::{Attempt, Note};
use crate::limits::{Breaker, Cost, Objects, Pacer, Targets};

tokio::task_local! {
    /// The nearest attempt that holds a permit, of those around the future that is being polled.
    static NEAREST: Arc<Holder>;
}

/// An attempt that holds a permit, as the calls inside it see it.
pub(crate) struct Holder {
    outer: Option<Arc<Self>>,
    attempt: Attempt,
    targets: Option<Targets>,
    breaker: Option<Breaker>,
    pacer: Option<Pacer>,
    queue_key: QueueKey,
    cost: Cost,
    /// Whether an inner call has taken that cost over.
    is_inherited: AtomicBool,
}

impl Holder {
    pub(crate) fn new(attempt: &Attempt, objects: &Objects<'_>, cost: Cost) -> Option<Arc<Self>> {
        let target = attempt.target_index();
        objects.grant_permits().then(|| {
            Arc::new(Self {
                outer: NEAREST.try_with(Arc::clone).ok(),
                attempt: attempt.clone(),
                targets: objects.targets.cloned(),
                breaker: objects.breaker_of(target).cloned(),
                pacer: objects.pacer_of(target).cloned(),
                queue_key: objects.queue_key,
                cost,
                is_inherited: AtomicBool::new(false),
            })
        })
    }

    pub(crate) fn enter<T>(self: &Arc<Self>, action: impl FnOnce() -> T) -> T {
        NEAREST.sync_scope(Arc::clone(self), action)
    }

    /// The roles of this attempt's objects that an inner call uses too.
    fn shared_with(&self, inner: &Objects<'_>) -> impl Iterator<Item = Role> + use<> {
        let roles = [
            self.targets.as_ref().is_some_and(|targets| inner.uses_targets(targets)).then_some(Role::Bench),
            self.breaker.as_ref().is_some_and(|breaker| inner.uses_breaker(breaker)).then_some(Role::Breaker),
            self.pacer.as_ref().is_some_and(|pacer| inner.uses_pacer(pacer)).then_some(Role::Pacer),
        ];
        roles.into_iter().flatten()
    }
}

/// What a call takes over from the nearest attempt around it that uses the same pacer.
pub(crate) struct Inheritance {
    pub(crate) queue_key: QueueKey,
    pub(crate) cost: Cost,
    pub(crate) is_first: bool,
}

/// Has every attempt around a call give back what it holds of the objects that the call uses.
pub(crate) async fn take_over(objects: &Objects<'_>) -> Option<Inheritance> {
    let (mut inheritance, mut has_asked) = (None, false);
    for holder in successors(NEAREST.try_with(Arc::clone).ok(), |holder| holder.outer.clone()) {
        for role in holder.shared_with(objects) {
            holder.attempt.note(Note::HandBack(role));
            has_asked = true;
            if role == Role::Pacer {
                let is_first = !holder.is_inherited.swap(true, Ordering::Relaxed);
                inheritance.get_or_insert(Inheritance {
                    queue_key: holder.queue_key,
                    cost: holder.cost,
                    is_first,
                });
            }
        }
    }
    if has_asked {
        // An outer call reads its notes when its attempt next returns from a poll.
        tokio::task::yield_now().await;
    }
    inheritance
}
