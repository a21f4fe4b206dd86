//! Policy documents and saved runs.

pub(crate) mod fields;
mod policy;
mod saved;

#[cfg(feature = "host")]
pub(crate) use policy::read_options;
pub use saved::Resumed;
