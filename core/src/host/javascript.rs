//! What the errors of JavaScript runtimes and libraries show. To add a library, add its names to the tables.
//!
//! The binding describes each error of a chain as an object with whichever of these fields it found: `name`,
//! `class`, `own`, `message`, `code`, `errno`, `sqlState`, `errcode`, `grpc`, `digest`, `syscalls`, `retryAfter` (in
//! milliseconds), `status`, `headers` (pairs) and `body`.

use super::Node;
use super::diagnosis::{Clue, Diagnosis};
use crate::facts::{Finding, Interruption};
use crate::outcome::Kind::{self, Permanent, Refused, Unknown};
use crate::text::{after, contains, listed};
use crate::{Domain, Failure, MILLISECOND, Micros, Reply};

/// Starts of the `digest` with which Next.js and React unwind a render.
const CONTROL_FLOW: &str =
    "NEXT_* DYNAMIC_SERVER_USAGE BAILOUT_TO_CLIENT_SIDE_RENDERING HANGING_PROMISE_REJECTION";
/// Names, classes and codes of a call that its caller aborted.
const ABORTS: &str = "AbortError APIUserAbortError CanceledError ABORT_ERR ERR_CANCELED";

/// Ritenta's own errors, which the binding tells from others of the same name.
const OWN: [(Kind, &str); 3] = [
    (Permanent, "KeyMismatch ResultNotStored OutcomeUnknown PolicyError"),
    (Refused, "KeyInProgress StoreUnavailable RetryError"),
    (Unknown, "LeaseLost"),
];

/// By name or class.
const NAMES: [(Clue, &str); 2] = [
    (Clue::Vague(Unknown), "TimeoutError APIConnection* HTTPParserError NetworkError FetchError"),
    (Clue::Bug, "TypeError RangeError ReferenceError SyntaxError EvalError URIError AssertionError"),
];

/// The codes of axios and mysql2 that [`Domain`] does not have.
const CODES: [(Clue, &str); 2] = [
    (Clue::Vague(Unknown), "ERR_NETWORK PROTOCOL_CONNECTION_LOST"),
    (Clue::Certain(Failure::new(Permanent)), "ERR_BAD_OPTION* ERR_FR_TOO_MANY_REDIRECTS ERR_NOT_SUPPORT"),
];

/// Whole messages of undici and Safari, which are too common to look for inside others.
const MESSAGES: [(Clue, &[&str]); 2] = [
    (
        Clue::Certain(Failure::new(Permanent)),
        &["redirect count exceeded", "unexpected redirect", "unknown scheme", "bad port"],
    ),
    (Clue::Vague(Unknown), &["terminated", "Load failed"]),
];

/// Deno, workerd, browsers and pg have only prose. The first phrase that the message holds decides.
const PHRASES: [(Clue, &[&str]); 4] = [
    (Clue::BadCertificate, &["invalid peer certificate"]),
    (Clue::Certain(Failure::new(Permanent)), &["received corrupt message"]),
    (
        Clue::Certain(Failure::new(Refused)),
        &[
            "before secure TLS connection",
            "client error (Connect)",
            "timeout exceeded when trying to connect",
            "terminated due to connection timeout",
        ],
    ),
    (
        Clue::Vague(Unknown),
        &[
            "fetch failed",
            "failed to fetch",
            "Load failed (",
            "network error",
            "NetworkError when",
            "network request failed",
            "network connection lost",
            "connection appears to be offline",
            "error sending request",
            "error reading a body",
            "connection terminated",
            "encountered a connection error",
        ],
    ),
];

/// Whether this chain of errors is an interruption.
fn interruption(chain: &Node) -> Option<Interruption> {
    let errors = chain.items();
    if errors.iter().any(|error| is_listed(CONTROL_FLOW, error, &["digest"])) {
        return Some(Interruption::ControlFlow);
    }
    // Node reports an `AbortSignal.timeout` as an abort that a timeout caused.
    let any = |list| errors.iter().any(|error| is_listed(list, error, &["name", "class", "code"]));
    (any(ABORTS) && !any("TimeoutError APIConnectionTimeoutError")).then_some(Interruption::Abort)
}

/// Judges a chain of errors, the outermost first.
pub fn diagnose(chain: &Node, unix_now: Micros) -> Finding {
    let mut diagnosis = Diagnosis::default();
    for error in chain.items() {
        let by_reply = reply_in(error).kept_by_sdk().finding(unix_now).map(Clue::Replied);
        if let Some(clue) = by_reply.or_else(|| by_code(error)).or_else(|| by_words(error)) {
            diagnosis.add(clue);
        }
    }
    let doubt = chain.items().iter().any(|error| error.get("redirected").is(true));
    Finding { doubt, interruption: interruption(chain), ..diagnosis.finding() }
}

/// The failure that a description's `status`, `headers` and `body` amount to.
pub fn reply(fields: &Node, unix_now: Micros) -> Option<Finding> {
    read_reply(fields).finding(unix_now)
}

/// Reads a description's `status`, `headers` and `body`.
pub fn read_reply(fields: &Node) -> Reply {
    read_with(fields.get("status").whole().filter(|status| *status < 1000), fields)
}

/// An error that comes with a good status arose inside a stream, so its body says what it is.
fn reply_in(error: &Node) -> Reply {
    let status = error.get("status").whole().filter(|status| *status < 1000);
    read_with(status.map(|status| if status < 400 { 0 } else { status }), error)
}

fn read_with(status: Option<u64>, fields: &Node) -> Reply {
    let mut reply = Reply::new(status.map_or(0, |status| status as u16));
    for header in fields.get("headers").items() {
        if let [name, value] = header.items() {
            reply.header(name.text().as_bytes(), value.text().as_bytes());
        }
    }
    // The Gemini SDK keeps the body only as its message.
    let in_message = status.is_some() && fields.get("body").text().is_empty();
    reply.body(fields.get(if in_message { "message" } else { "body" }).text().as_bytes());
    reply
}

fn is_listed(list: &str, error: &Node, fields: &[&str]) -> bool {
    fields.iter().any(|field| listed(list, error.get(field).text().as_bytes()))
}

fn by_code(error: &Node) -> Option<Clue> {
    let certain = |kind: Kind| Clue::Certain(Failure::new(kind));
    // With several addresses there is one call for each. If none connected, nothing was sent.
    let calls = error.get("syscalls").items();
    if !calls.is_empty() && calls.iter().all(|call| call.text() == "connect") {
        return Some(certain(Refused));
    }
    let number = |domain: Domain, field| domain.classify_number(error.get(field).whole()?.try_into().ok()?);
    let code = error.get("code").text();
    let by_database = number(Domain::Grpc, "grpc")
        .or_else(|| number(Domain::Sqlite, "errcode"))
        .or_else(|| number(Domain::Mysql, "errno").filter(|_| !error.get("sqlState").text().is_empty()))
        .or_else(|| Domain::Sqlite.classify(code).filter(|_| after(code.as_bytes(), "SQLITE_").is_some()))
        .or_else(|| Domain::Prisma.classify(code))
        .or_else(|| Domain::Postgres.classify(code));
    by_database.map(certain).or_else(|| match Domain::System.classify(code) {
        // The message or a cause may show that the connection was never made.
        Some(Unknown) => by_phrase(error).or(Some(Clue::Vague(Unknown))),
        Some(kind) => Some(certain(kind)),
        None => CODES.iter().find(|(_, codes)| listed(codes, code.as_bytes())).map(|(clue, _)| *clue),
    })
}

fn by_phrase(error: &Node) -> Option<Clue> {
    let message = error.get("message").text().as_bytes();
    let start = message.get(..1024).unwrap_or(message);
    let whole = MESSAGES.iter().find(|(_, texts)| texts.iter().any(|text| text.as_bytes() == message));
    let partial = || PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| contains(start, phrase)));
    whole.or_else(partial).map(|(clue, _)| *clue)
}

fn by_words(error: &Node) -> Option<Clue> {
    if let Some((kind, _)) = OWN.iter().find(|(_, names)| is_listed(names, error, &["own"])) {
        let wait = error.get("retryAfter").scaled(MILLISECOND);
        return Some(Clue::Certain(Failure::new(*kind).with_retry_after(wait)));
    }
    match NAMES.iter().find(|(_, names)| is_listed(names, error, &["name", "class"])).map(|(clue, _)| *clue) {
        // A reply that is not the JSON it should be is the other side's fault.
        Some(Clue::Bug)
            if is_listed("SyntaxError", error, &["name"])
                && contains(error.get("message").text().as_bytes(), "JSON") =>
        {
            None
        }
        by_name => by_phrase(error).or(by_name),
    }
}
