//! `ritenta._core`: the core's types as Python objects. The module is private, and `_core.pyi` describes it.
//!
//! Times cross as seconds. Every class is frozen, and keeps what changes in a [`Guarded`](guarded::Guarded).

mod batch;
mod call;
mod convert;
mod diagnosis;
mod fleet;
mod guarded;
mod objects;
mod policy;
mod receiver;
mod requests;
mod run;
mod seed;
mod shared;
mod status;
mod stream;

use pyo3::prelude::*;

// `Guarded` relies on the GIL to be safe across fork.
#[pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::batch::Batch;
    #[pymodule_export]
    use crate::call::Call;
    #[pymodule_export]
    use crate::diagnosis::{Diagnosis, Family, Finding, Reply, check_kind, classify_code};
    #[pymodule_export]
    use crate::fleet::{FleetReply, Link};
    #[pymodule_export]
    use crate::objects::Objects;
    #[pymodule_export]
    use crate::policy::{Policy, duration};
    #[pymodule_export]
    use crate::receiver::{
        Lease, Receiver, Table, Terms, check_key, is_replayed_header, is_safe, parse_key, refusal,
        retry_after_seconds,
    };
    #[pymodule_export]
    use crate::requests::{is_idempotent, later_tries, request_digest, sender_of, stops_try};
    #[pymodule_export]
    use crate::run::Run;
    #[pymodule_export]
    use crate::shared::{Cost, Shared, priority};
    #[pymodule_export]
    use crate::status::Status;
    #[pymodule_export]
    use crate::stream::{Progress, Scanner};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_CAUSES: usize = ritenta::classify::diagnosis::MAX_CAUSES;
    #[pymodule_export]
    const BODY_LIMIT: usize = ritenta::Reply::BODY_LIMIT;
    #[pymodule_export]
    const BODY_TIMEOUT: f64 = crate::convert::seconds(ritenta::Reply::BODY_TIMEOUT);
    #[pymodule_export]
    const SDK_MEMORY: f64 = crate::convert::seconds(ritenta::classify::sdk::MEMORY);
}
