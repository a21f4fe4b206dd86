//! The core, as functions that the TypeScript of the main entry calls. Times cross as milliseconds.
//!
//! The build cuts the module into a base and parts that share its memory. A function whose name starts with
//! `batch`, `http`, `limits`, `plans` or `streams` goes into that part, with all the code that only the parts need.

mod batch;
mod call;
mod failures;
mod finding;
mod http;
mod limits;
mod plans;
mod policy;
mod registers;
mod streams;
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
