//! Admission, in one process and with the fleet's script on a real Redis, in virtual time.

mod crowds;
mod fairness;
mod faults;
mod outages;
mod process;
mod same_answers;
#[path = "../seeds/mod.rs"]
mod seeds;
mod simulation;
mod state;
mod store;
mod sweep;
mod world;
