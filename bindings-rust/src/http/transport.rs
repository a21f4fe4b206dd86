//! What reqwest's errors show.

use std::any::Any;
use std::error::Error;

use ritenta::call::Finding;
use ritenta::{Failure, Kind, Reply};

use crate::verdict::{chain, of_system};

pub(super) fn as_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    match error.downcast_ref::<reqwest_middleware::Error>() {
        Some(error) => Some(error),
        None => Some(error.downcast_ref::<reqwest::Error>()?),
    }
}

/// reqwest follows redirects without saying so. An earlier request may thus have been accepted, whatever the error.
pub(super) fn examine(error: &(dyn Error + 'static)) -> Option<Finding> {
    let error = match error.downcast_ref() {
        Some(reqwest_middleware::Error::Reqwest(error)) => error,
        _ => error.downcast_ref::<reqwest::Error>()?,
    };
    Some(Finding { doubt: true, ..finding(error)? })
}

/// What the error shows of the last request that was tried.
pub(super) fn finding(error: &reqwest::Error) -> Option<Finding> {
    // The TLS libraries have no type in common, but each names the certificate when it rejects one.
    let rejects_certificate = || chain(error).skip(1).any(|cause| cause.to_string().contains("certificate"));
    let found = match error.status() {
        Some(status) => Reply::new(status.as_u16()).without_headers().finding(0),
        None if error.is_builder() => Some(Finding { local: true, ..Failure::new(Kind::Permanent).into() }),
        None if error.is_redirect() => Some(Failure::new(Kind::Permanent).into()),
        None if error.is_connect() && rejects_certificate() => {
            Some(Finding { rejected: true, ..Failure::new(Kind::Permanent).into() })
        }
        None if error.is_connect() => Some(Failure::new(Kind::Refused).into()),
        None if error.is_timeout() || error.is_request() || error.is_body() => {
            Some(Failure::new(Kind::Unknown).into())
        }
        None => None,
    }?;
    Some(Finding { code: chain(error).find_map(of_system).and_then(|cause| cause.code), ..found })
}
