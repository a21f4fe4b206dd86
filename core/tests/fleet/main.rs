//! The fleet's script, on a real Redis: it gives the core's own answers, and keeps its promises in a crowd.

mod crowds;
mod same_answers;
mod state;
mod store;
mod world;
