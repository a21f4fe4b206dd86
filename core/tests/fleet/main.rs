//! Admission, in one process and with the fleet's script on a real Redis, in virtual time.

mod crowds;
mod faults;
mod process;
mod same_answers;
mod simulation;
mod state;
mod store;
mod world;
