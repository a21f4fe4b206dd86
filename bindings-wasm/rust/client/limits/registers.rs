//! The registers of the shared objects, and lending them to the core.

use std::cell::{RefCell, RefMut};

use ritenta::limits::fleet::{FleetLimiter, Link, Replica, Replicas};
use ritenta::limits::{Bench, Hedger, Inheritance, Limiter, Limits, Objects, QueuePosition};
use ritenta::{Breaker, Budget, Pacer};
use wasm_bindgen::prelude::*;

use crate::registers::place;
use crate::values::list;

/// The limits come last, so that JavaScript keeps no room for those that a pacer does not have.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Paced(pub Pacer, pub Limits);

/// These are borrowed apart from the call's, since JavaScript fills them in the middle of a step.
pub struct Shared {
    pub budget: Budget,
    pub breaker: Breaker,
    pub pacer: Paced,
    pub bench: Bench,
    pub hedger: Hedger,
    /// Those of the bench, the breaker, the budget and the pacer.
    pub replicas: [Replica; 4],
    pub link: Link,
    /// What a new call takes over from an attempt around it.
    pub inheritance: Inheritance,
    /// How many calls are ahead of this one in the pacer's queue, and how many others there are.
    pub position: [f64; 2],
}

thread_local! {
    static SHARED: &'static RefCell<Shared> = Box::leak(Box::new(RefCell::new(Shared {
        budget: Budget::default(),
        breaker: Breaker::default(),
        pacer: Default::default(),
        bench: Bench::new(""),
        hedger: Hedger::default(),
        replicas: [Replica::new(0); 4],
        link: Link::default(),
        inheritance: Inheritance::default(),
        position: [0.0; 2],
    })));
}

pub fn shared() -> RefMut<'static, Shared> {
    SHARED.with(|shared| shared.borrow_mut())
}

/// A call's shared objects. With `lend` there are `uses` targets, and it fills the registers for one of them.
/// Without it the registers are filled already, and `uses` says with what.
pub struct Lender {
    pub uses: u32,
    pub lend: Option<js_sys::Function>,
}

impl Objects for Lender {
    fn targets(&self) -> usize {
        if self.lend.is_some() { self.uses as usize } else { 0 }
    }

    fn lend<T>(&mut self, target: usize, visit: impl FnOnce(&mut FleetLimiter<'_>) -> T) -> T {
        let uses = self.uses_for(target);
        visit(&mut limiter(&mut shared(), uses))
    }
}

impl Lender {
    fn uses_for(&self, target: usize) -> u32 {
        let Some(lend) = &self.lend else { return self.uses };
        lend.call1(&JsValue::UNDEFINED, &target.into()).ok().and_then(|uses| uses.as_f64()).unwrap_or(0.0)
            as u32
    }
}

/// `uses` has the bits of src/limits/member.ts.
pub fn limiter(shared: &mut Shared, uses: u32) -> FleetLimiter<'_> {
    let has = |bit: u32| uses & 1 << bit != 0;
    let [bench, breaker, budget, pacer] = &mut shared.replicas;
    let [ahead, others] = shared.position;
    FleetLimiter {
        local: Limiter {
            bench: has(0).then_some(&mut shared.bench),
            breaker: has(1).then_some(&mut shared.breaker),
            budget: has(2).then_some(&mut shared.budget),
            pacer: has(3).then_some(&mut shared.pacer.0),
            limits: has(3).then_some(&mut shared.pacer.1),
            hedger: has(4).then_some(&mut shared.hedger),
            own_breaker: has(9),
            shares_pacer: has(10),
            position: has(11).then_some(QueuePosition { ahead: ahead as u32, others: others as u32 }),
        },
        replicas: Replicas {
            bench: has(5).then_some(bench),
            breaker: has(6).then_some(breaker),
            budget: has(7).then_some(budget),
            pacer: has(8).then_some(pacer),
        },
    }
}

/// Gives the place of each register.
#[wasm_bindgen]
pub fn limits_layout() -> JsValue {
    let shared = &mut *shared();
    list(&[
        place("budget", &mut shared.budget),
        place("breaker", &mut shared.breaker),
        place("pacer", &mut shared.pacer),
        place("bench", &mut shared.bench),
        place("hedger", &mut shared.hedger),
        place("benchReplica", &mut shared.replicas[0]),
        place("breakerReplica", &mut shared.replicas[1]),
        place("budgetReplica", &mut shared.replicas[2]),
        place("pacerReplica", &mut shared.replicas[3]),
        place("link", &mut shared.link),
        place("inheritance", &mut shared.inheritance),
        place("position", &mut shared.position),
    ])
}
