//! The scanner, on the bytes that each provider sends.

mod memory;
mod reader;
mod splits;
