//! The core, as functions that the TypeScript of the main entry calls. Times cross as milliseconds.

mod batch;
mod call;
mod failures;
mod finding;
mod fleet;
mod policy;
mod registers;
mod requests;
mod run;
mod shared;
mod stream;
#[path = "../values.rs"]
mod values;

use ritenta::Micros;

/// A third of the size of the default allocator.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

/// Saturates, and takes NaN or a negative number for zero.
fn micros(milliseconds: f64) -> Micros {
    (milliseconds * 1e3 + 0.5) as Micros
}
