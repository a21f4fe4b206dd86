//! Reading replies and error codes.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::{Domain, Failure, Kind, Reply};

use crate::crossing::{Opaque, bytes, given, init, open, open_mut, text};
use crate::run::ritenta_outcome;
use crate::status::{RITENTA_ERROR_NUMBER, RITENTA_ERROR_UNLISTED, ritenta_status, status};

/// The most of an error body that is worth reading. A longer one is ignored.
pub const RITENTA_BODY_LIMIT: u32 = 65536;
const _: () = assert!(RITENTA_BODY_LIMIT as usize == Reply::BODY_LIMIT);

/// Reads an HTTP reply piece by piece: the status, each header, then the body of a failure. It keeps no text but
/// the error's short name.
#[repr(C)]
pub struct ritenta_reply {
    opaque: [MaybeUninit<u64>; 80],
}

impl Opaque for ritenta_reply {
    type Value = Reply;
    const TAG: [u8; 8] = *b"\xf7R-reply";
}

/// Starts on a reply with this status. Give 0 if a status line will supply it.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_reply_init(reply: Option<&mut ritenta_reply>, http_status: u32) -> ritenta_status {
    status(|| match http_status {
        0..1000 => init(reply, Reply::new(http_status as u16)),
        _ => Err(RITENTA_ERROR_NUMBER),
    })
}

/// Reads one header. One that is unknown or malformed is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_reply_header(
    reply: Option<&mut ritenta_reply>,
    name: *const c_char,
    name_length: usize,
    value: *const c_char,
    value_length: usize,
) -> ritenta_status {
    status(|| {
        open_mut(reply)?.header(unsafe { bytes(name, name_length) }?, unsafe { bytes(value, value_length) }?);
        Ok(())
    })
}

/// Reads one raw line, as CURLOPT_HEADERFUNCTION delivers them. A status line starts a new reply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_reply_header_line(
    reply: Option<&mut ritenta_reply>,
    line: *const c_char,
    length: usize,
) -> ritenta_status {
    status(|| {
        open_mut(reply)?.header_line(unsafe { bytes(line, length) }?);
        Ok(())
    })
}

/// Reads the whole body, after the headers. One that is cut off, too long, too deep or not JSON adds nothing.
#[cfg(feature = "std")]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_reply_body(
    reply: Option<&mut ritenta_reply>,
    body: *const c_char,
    length: usize,
) -> ritenta_status {
    status(|| {
        open_mut(reply)?.body(unsafe { bytes(body, length) }?);
        Ok(())
    })
}

/// The outcome that this reply is: a success if its status is below 400. `unix_now` measures a date only when
/// the reply has no Date header.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_reply_outcome(
    reply: Option<&ritenta_reply>,
    unix_now: u64,
    outcome: Option<&mut MaybeUninit<ritenta_outcome>>,
) -> ritenta_status {
    status(|| {
        given(outcome)?.write(ritenta_outcome::of(open(reply)?.failure(unix_now)));
        Ok(())
    })
}

/// ritenta_reply_outcome for a libcurl transfer, given its CURLcode, CURLINFO_REQUEST_SIZE and
/// CURLINFO_REDIRECT_COUNT. ritenta_curl.h calls this for you.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_reply_curl_outcome(
    reply: Option<&ritenta_reply>,
    code: u32,
    request_size: u64,
    redirects: u64,
    unix_now: u64,
    outcome: Option<&mut MaybeUninit<ritenta_outcome>>,
) -> ritenta_status {
    status(|| {
        let failure = open(reply)?.curl_failure(code, request_size, redirects, unix_now);
        given(outcome)?.write(ritenta_outcome::of(failure));
        Ok(())
    })
}

fn classify(
    domain: u32,
    look_up: impl FnOnce(Domain) -> Option<Kind>,
    outcome: Option<&mut MaybeUninit<ritenta_outcome>>,
) -> Result<(), ritenta_status> {
    let kind = look_up(Domain::from_number(domain).ok_or(RITENTA_ERROR_NUMBER)?);
    given(outcome)?.write(ritenta_outcome::of(Some(Failure::new(kind.unwrap_or(Kind::Unknown)))));
    kind.map(drop).ok_or(RITENTA_ERROR_UNLISTED)
}

/// The failure that a code of one of RITENTA_DOMAIN_* is, such as "ECONNRESET" or "40P01". A code that is not
/// listed gives RITENTA_ERROR_UNLISTED, and an outcome of kind RITENTA_KIND_UNKNOWN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_classify_code(
    domain: u32,
    code: *const c_char,
    length: usize,
    outcome: Option<&mut MaybeUninit<ritenta_outcome>>,
) -> ritenta_status {
    status(|| {
        let code = unsafe { text(code, length) }?;
        classify(domain, |domain| domain.classify(code), outcome)
    })
}

/// ritenta_classify_code for a code that is a number, as those of libcurl, gRPC, MySQL and SQLite are. For
/// RITENTA_DOMAIN_SYSTEM it is an `errno` or a Winsock error, which the bare build does not know.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_classify_number(
    domain: u32,
    code: u32,
    outcome: Option<&mut MaybeUninit<ritenta_outcome>>,
) -> ritenta_status {
    let look_up = |domain: Domain| match domain {
        #[cfg(feature = "std")]
        Domain::System => domain.classify(crate::errno::name(code)?),
        _ => domain.classify_number(code),
    };
    status(|| classify(domain, look_up, outcome))
}

/// Writes 1 if a request may be sent again after a lost reply, by its method or because it has an
/// Idempotency-Key header, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_is_idempotent(
    method: *const c_char,
    length: usize,
    has_key: u32,
    idempotent: Option<&mut MaybeUninit<u32>>,
) -> ritenta_status {
    status(|| {
        given(idempotent)?
            .write(ritenta::is_idempotent(unsafe { text(method, length) }?, has_key != 0).into());
        Ok(())
    })
}
