//! The one value of each type that the exported functions work on.
//!
//! JavaScript owns all state, as copies of these values' bytes. It writes them here before a call, and reads them
//! back when another value needs the place. Each value is `Copy` and holds no pointer.

use std::cell::{RefCell, RefMut};

use js_sys::{Uint8Array, WebAssembly};
use ritenta::call::{Bench, Call, Guards, Hedger, Limits, Objects};
use ritenta::limits::fleet::{Fleets, Link};
use ritenta::stream::{Progress, Scanner};
use ritenta::{Breaker, Budget, Pacer, Policy, Run};
use wasm_bindgen::prelude::*;

use crate::values::list;

/// These are borrowed apart from the others, since JavaScript fills them in the middle of a step.
pub struct Shared {
    pub budget: Budget,
    pub breaker: Breaker,
    pub pacer: (Pacer, Limits),
    pub bench: Bench,
    pub hedger: Hedger,
}

pub struct Registers {
    pub policy: Policy,
    pub run: Run,
    pub call: Call,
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
        call: Call::new(0, 0),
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

    fn lend<T>(&mut self, target: usize, visit: impl FnOnce(&mut Guards<'_>) -> T) -> T {
        let uses = self.uses_for(target);
        visit(&mut guards(&mut shared(), uses))
    }
}

impl Lender {
    fn uses_for(&self, target: usize) -> u32 {
        let Some(lend) = &self.lend else { return self.uses };
        lend.call1(&JsValue::UNDEFINED, &target.into()).ok().and_then(|uses| uses.as_f64()).unwrap_or(0.0)
            as u32
    }
}

/// `uses` has the bits of src/limits/guards.ts.
#[inline(never)] // Every step of the machine lends, and a copy in each would add kilobytes to the package.
pub fn guards(shared: &mut Shared, uses: u32) -> Guards<'_> {
    let (has, fleet) = (|bit: u32| uses & bit != 0, |shift: u32| (uses >> shift & 63) as u8);
    Guards {
        budget: has(1).then_some(&mut shared.budget),
        breaker: has(2).then_some(&mut shared.breaker),
        pacer: has(4).then_some(&mut shared.pacer.0),
        limits: has(4).then_some(&mut shared.pacer.1),
        bench: has(8).then_some(&mut shared.bench),
        hedger: has(16).then_some(&mut shared.hedger),
        own_breaker: has(32),
        shares_pacer: has(64),
        fleets: Fleets { bench: fleet(7), breaker: fleet(13), budget: fleet(19), pacer: fleet(25) },
    }
}

fn address<T>(value: &mut T) -> u32 {
    std::ptr::from_mut(value).expose_provenance() as u32
}

/// A copy of a new value's bytes, for JavaScript to keep.
pub fn bytes_of<T: Copy>(mut value: T) -> JsValue {
    let buffer = wasm_bindgen::memory().unchecked_into::<WebAssembly::Memory>().buffer();
    let size = size_of::<T>() as u32;
    Uint8Array::new_with_byte_offset_and_length(&buffer, address(&mut value), size).slice(0, size).into()
}

/// Gives the memory, the address of the output, and `[name, address, size]` for each register.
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
        place("link", &mut own.link),
        place("progress", &mut own.progress),
        place("scanner", &mut own.scanner),
        place("budget", &mut shared.budget),
        place("breaker", &mut shared.breaker),
        place("pacer", &mut shared.pacer),
        place("bench", &mut shared.bench),
        place("hedger", &mut shared.hedger),
    ];
    list(&[wasm_bindgen::memory(), address(&mut own.output).into(), list(&places)])
}
