//! What only a kept `Policy` needs: its document, its bounds, and runs for a loop of the caller's own.

mod policy;
pub mod run;
