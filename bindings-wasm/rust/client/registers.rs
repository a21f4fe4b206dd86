//! The one value of each type that the exported functions work on.
//!
//! JavaScript owns all state, as copies of these values' bytes. It writes them here before a call, and reads them
//! back when another value needs the place. Each value is `Copy` and holds no pointer.

use std::cell::{RefCell, RefMut};

use js_sys::{Uint8Array, WebAssembly};
use ritenta::call::{Call, Finding};
use ritenta::limits::LimitedCall;
use ritenta::{Policy, Run};
use wasm_bindgen::prelude::*;

use crate::values::list;

pub struct Registers {
    pub policy: Policy,
    pub run: Run,
    /// A call with no shared objects uses only the first part of it.
    pub call: LimitedCall,
    /// JavaScript keeps a finding only to give it back.
    pub finding: Finding,
    /// The numbers that go with the call's last action, or those of its status.
    pub output: Output,
}

pub type Output = [f64; 10];

thread_local! {
    static REGISTERS: &'static RefCell<Registers> = Box::leak(Box::new(RefCell::new(Registers {
        policy: Policy::default(),
        run: Run::new(0),
        call: LimitedCall::new(0, 0),
        finding: Finding::default(),
        output: Output::default(),
    })));
}

/// Read user objects before this, not while holding it: a getter could call back into the module.
pub fn registers() -> RefMut<'static, Registers> {
    REGISTERS.with(|registers| registers.borrow_mut())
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

/// Gives `[name, address, size]`.
pub fn place<T: Copy>(name: &str, value: &mut T) -> JsValue {
    list(&[name.into(), address(value).into(), size_of::<T>().into()])
}

/// Gives the place of each register.
#[wasm_bindgen]
pub fn layout() -> JsValue {
    let Registers { policy, run, call, finding, output } = &mut *registers();
    list(&[
        place("policy", policy),
        place("run", run),
        place("call", call),
        place("finding", finding),
        place("output", output),
    ])
}

/// How much of the call's register a call with no shared objects uses.
#[wasm_bindgen]
pub fn size_of_call() -> usize {
    size_of::<Call>()
}
