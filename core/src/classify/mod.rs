//! What a reply, an error code or an error of a host language means. The public modules are for the bindings, and
//! are outside the compatibility promise.

pub(crate) mod codes;
#[cfg(feature = "host")]
pub mod diagnosis;
pub(crate) mod http;
#[cfg(feature = "host")]
pub mod javascript;
#[cfg(feature = "host")]
pub mod protocols;
#[cfg(feature = "host")]
pub mod python;
#[cfg(feature = "host")]
pub mod sdk;
