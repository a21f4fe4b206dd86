//! The one policy, run, budget, breaker and pacer that the exported functions work on.
//!
//! JavaScript owns all state, as copies of these values' bytes. It writes them here before a call and reads them
//! back after it, so nothing needs freeing and wasm memory stays flat. Each value is `Copy` and holds no pointer.

use std::cell::RefCell;

use ritenta::{Breaker, Budget, Pacer, Policy, Run};
use wasm_bindgen::prelude::*;

use crate::values::list;

pub struct Registers {
    pub policy: Policy,
    pub run: Run,
    pub budget: Budget,
    pub breaker: Breaker,
    pub pacer: Pacer,
}

thread_local! {
    static REGISTERS: &'static RefCell<Registers> = Box::leak(Box::new(RefCell::new(Registers {
        policy: Policy::default(),
        run: Run::new(0),
        budget: Budget::default(),
        breaker: Breaker::default(),
        pacer: Pacer::default(),
    })));
}

/// Read user objects before this, not while holding it: a getter could call back into the module.
pub fn registers() -> std::cell::RefMut<'static, Registers> {
    REGISTERS.with(|registers| registers.borrow_mut())
}

/// Gives the memory, then `[address, size]` for each register in the order of the fields.
#[wasm_bindgen]
pub fn layout() -> JsValue {
    fn place<T: Copy>(value: &mut T) -> JsValue {
        list(&[std::ptr::from_mut(value).expose_provenance().into(), size_of::<T>().into()])
    }
    let Registers { policy, run, budget, breaker, pacer } = &mut *registers();
    list(&[wasm_bindgen::memory(), place(policy), place(run), place(budget), place(breaker), place(pacer)])
}
