//! The shared objects, their fleets, and the calls and runs that use them.

mod call;
mod fleet;
mod objects;
mod registers;
mod run;
