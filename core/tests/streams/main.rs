//! The scanner, on the bytes that each provider sends.

mod bodies;
mod memory;
mod reader;
mod splits;
