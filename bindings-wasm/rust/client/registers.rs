//! The one value of each type that the exported functions work on.
//!
//! JavaScript owns all state, as copies of these values' bytes. It writes them here before a call, and reads them
//! back when another value needs the place. Each value is `Copy` and holds no pointer.

use std::cell::{RefCell, RefMut};

use js_sys::{Uint8Array, WebAssembly};
use ritenta::call::LimitedCall;
use ritenta::limits::fleet::{Link, Replica, Replicas};
use ritenta::limits::{Bench, Cost, Hedger, Limiter, Limits, Objects, Standing};
use ritenta::stream::{Progress, Scanner};
use ritenta::{Breaker, Budget, Pacer, Policy, Run};
use wasm_bindgen::prelude::*;

use crate::values::list;

/// The limits come last, so that JavaScript keeps no room for those that a pacer does not have.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Paced(pub Pacer, pub Limits);

/// These are borrowed apart from the others, since JavaScript fills them in the middle of a step.
pub struct Shared {
    pub budget: Budget,
    pub breaker: Breaker,
    pub pacer: Paced,
    pub bench: Bench,
    pub hedger: Hedger,
    /// Those of the bench, the breaker, the budget and the pacer.
    pub replicas: [Replica; 4],
    /// How many calls are ahead of this one in the pacer's queue, and how many others there are.
    pub standing: [f64; 2],
}

pub struct Registers {
    pub policy: Policy,
    pub run: Run,
    pub call: LimitedCall,
    pub outer_cost: Cost,
    pub link: Link,
    pub progress: Progress,
    pub scanner: Scanner,
    /// The numbers that go with the call's last action.
    pub output: [f64; 3],
}

thread_local! {
    static REGISTERS: &'static RefCell<Registers> = Box::leak(Box::new(RefCell::new(Registers {
        policy: Policy::default(),
        run: Run::new(0),
        call: LimitedCall::new(0, 0),
        outer_cost: Cost::default(),
        link: Link::default(),
        progress: Progress::default(),
        scanner: Scanner::default(),
        output: [0.0; 3],
    })));
    static SHARED: &'static RefCell<Shared> = Box::leak(Box::new(RefCell::new(Shared {
        budget: Budget::default(),
        breaker: Breaker::default(),
        pacer: Default::default(),
        bench: Bench::new(""),
        hedger: Hedger::default(),
        replicas: [Replica::new(0, 0); 4],
        standing: [0.0; 2],
    })));
}

/// Read user objects before this, not while holding it: a getter could call back into the module.
pub fn registers() -> RefMut<'static, Registers> {
    REGISTERS.with(|registers| registers.borrow_mut())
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

    fn lend(&mut self, target: usize, visit: &mut dyn FnMut(&mut Limiter<'_>)) {
        let uses = self.uses_for(target);
        visit(&mut limiter(&mut shared(), uses));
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
pub fn limiter(shared: &mut Shared, uses: u32) -> Limiter<'_> {
    let has = |bit: u32| uses & 1 << bit != 0;
    let ([bench, breaker, budget, pacer], [ahead, others]) = (&mut shared.replicas, shared.standing);
    Limiter {
        bench: has(0).then_some(&mut shared.bench),
        breaker: has(1).then_some(&mut shared.breaker),
        budget: has(2).then_some(&mut shared.budget),
        pacer: has(3).then_some(&mut shared.pacer.0),
        limits: has(3).then_some(&mut shared.pacer.1),
        hedger: has(4).then_some(&mut shared.hedger),
        replicas: Replicas {
            bench: has(5).then_some(bench),
            breaker: has(6).then_some(breaker),
            budget: has(7).then_some(budget),
            pacer: has(8).then_some(pacer),
        },
        own_breaker: has(9),
        shares_pacer: has(10),
        standing: has(11).then_some(Standing { ahead: ahead as u32, others: others as u32 }),
    }
}

fn address<T>(value: &mut T) -> u32 {
    std::ptr::from_mut(value).expose_provenance() as u32
}

/// A copy of a new value's bytes, for JavaScript to keep.
pub fn bytes_of<T: Copy>(value: T) -> JsValue {
    first_bytes_of(value, size_of::<T>())
}

pub fn first_bytes_of<T: Copy>(mut value: T, size: usize) -> JsValue {
    let buffer = wasm_bindgen::memory().unchecked_into::<WebAssembly::Memory>().buffer();
    let size = size as u32;
    Uint8Array::new_with_byte_offset_and_length(&buffer, address(&mut value), size).slice(0, size).into()
}

/// Gives the memory, the addresses of the output and of the standing, and `[name, address, size]` for each register.
#[wasm_bindgen]
pub fn layout() -> JsValue {
    fn place<T: Copy>(name: &str, value: &mut T) -> JsValue {
        list(&[name.into(), address(value).into(), size_of::<T>().into()])
    }
    let (own, shared) = (&mut *registers(), &mut *shared());
    let places = [
        place("policy", &mut own.policy),
        place("run", &mut own.run),
        place("call", &mut own.call),
        place("outerCost", &mut own.outer_cost),
        place("link", &mut own.link),
        place("progress", &mut own.progress),
        place("scanner", &mut own.scanner),
        place("budget", &mut shared.budget),
        place("breaker", &mut shared.breaker),
        place("pacer", &mut shared.pacer),
        place("bench", &mut shared.bench),
        place("hedger", &mut shared.hedger),
        place("benchReplica", &mut shared.replicas[0]),
        place("breakerReplica", &mut shared.replicas[1]),
        place("budgetReplica", &mut shared.replicas[2]),
        place("pacerReplica", &mut shared.replicas[3]),
    ];
    list(&[
        wasm_bindgen::memory(),
        address(&mut own.output).into(),
        address(&mut shared.standing).into(),
        list(&places),
    ])
}
