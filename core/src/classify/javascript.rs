//! What the errors of JavaScript runtimes and libraries show. To add a library, add its names to the tables.
//!
//! The binding describes each error of a chain as an object with whichever of these fields it found: `name`,
//! `class`, `own`, `message`, `code`, `kind`, `number` (a code that is one), `errno`, `sqlState`, `errcode`, `labels`,
//! `isClose`, `isGroup`, `smtp`, `grpc`, `digest`, `syscall`, `trace`, `hadTimeout`,
//! `retryAfter` (in milliseconds), `resent`
//! (after a redirect, or a try of the library's own), `method`, `status`, `headers` (pairs) and `body`.

use alloc::format;
use alloc::vec::Vec;

use super::diagnosis::Clue::{self, BadCertificate, Bug, Certain, Unusable, Vague};
use super::diagnosis::{self, Diagnosis, Phrases, UNSETTLED};
use super::protocols::{self, Protocol};
use crate::facts::{Finding, Interruption};
use crate::json::Node;
use crate::outcome::Kind::{self, Permanent, Refused, Unknown};
use crate::text::{after, contains, listed, whole};
use crate::{Domain, MILLISECOND, Micros, Reply, stream};

/// Starts of the `digest` with which Next.js and React unwind a render.
const CONTROL_FLOW: &str =
    "NEXT_* DYNAMIC_SERVER_USAGE BAILOUT_TO_CLIENT_SIDE_RENDERING HANGING_PROMISE_REJECTION";
/// Names, classes and codes of a call that its caller aborted.
const ABORTS: &str = "AbortError APIUserAbortError CanceledError ABORT_ERR ERR_CANCELED";

/// Ritenta's own errors, which the binding tells from others of the same name.
const OWN: &[(Clue, &str)] = &[
    (Certain(Permanent), "KeyMismatch ResultNotStored OutcomeUnknown"),
    (Bug, "PolicyError"),
    (Certain(Refused), "KeyInProgress StoreUnavailable RetryError"),
    (Certain(Unknown), "LeaseLost"),
];

/// By name or class. The source of each refusal throws it only while it has no connection.
const NAMES: &[(Clue, &str)] = &[
    (Certain(Refused), "MongoServerSelectionError MongoWaitQueueTimeoutError ClientOfflineError"),
    (
        Vague,
        "TimeoutError APIConnection* HTTPParserError NetworkError FetchError StripeConnectionError MongoNetwork* \
         PoolClearedError MongoPoolClearedError SocketClosedUnexpectedlyError ConnectionTimeoutError \
         SocketTimeoutError ClientClosedError MaxRetriesPerRequestError ClusterAllFailedError",
    ),
    (
        Unusable,
        "ZodError $ZodError ValiError AI_JSONParseError AI_TypeValidationError AI_NoObjectGeneratedError \
         AI_InvalidToolInputError AI_InvalidResponseDataError LengthFinishReasonError \
         ContentFilterFinishReasonError OutputParserException",
    ),
    (Bug, "TypeError RangeError ReferenceError SyntaxError EvalError URIError AssertionError"),
    // A provider of the AI SDK throws these before it sends anything.
    (
        Bug,
        "AI_LoadAPIKeyError AI_LoadSettingError AI_InvalidArgumentError AI_InvalidPromptError \
         AI_UnsupportedFunctionalityError AI_TooManyEmbeddingValuesForCallError",
    ),
];

/// The errors of libraries that by default send a request again by themselves, and leave no sign of it. Stripe's SDK
/// does so even with its retries off, ioredis after it reconnects, and MongoDB's driver for a write. node-redis gives
/// the same error for one command as for a pipeline of which a part has run.
const MAY_HIDE_A_TRY: &str = "Stripe* MongoServerSelectionError MongoWaitQueueTimeoutError ReplyError SimpleError ErrorReply BlobError";

/// The codes of axios, mysql2, postgres.js, Nodemailer and Prisma's driver adapters that [`Domain`] does not have.
const CODES: &[(Clue, &str)] = &[
    (Certain(Refused), "CONNECT_TIMEOUT TransactionWriteConflict TooManyConnections"),
    (
        Vague,
        "ERR_NETWORK PROTOCOL_CONNECTION_LOST PROTOCOL_SEQUENCE_TIMEOUT CONNECTION_CLOSED CONNECTION_DESTROYED \
         DatabaseNotReachable ConnectionClosed SocketTimeout ECONNECTION ESOCKET",
    ),
    (Certain(Permanent), "ERR_BAD_OPTION* ERR_FR_TOO_MANY_REDIRECTS ERR_NOT_SUPPORT"),
];

/// Whole messages of undici, Safari, ioredis and mysql2, which are too common to look for inside others.
const MESSAGES: Phrases = &[
    (Certain(Permanent), "redirect count exceeded|unexpected redirect|unknown scheme|bad port"),
    (Certain(Refused), "Queue limit reached.|No connections available."),
    (Vague, "terminated|Load failed|Connection is closed.|Command timed out"),
];

/// Deno, workerd, browsers, ws and the database drivers often have only prose.
const PHRASES: Phrases = &[
    (BadCertificate, "invalid peer certificate"),
    (Certain(Permanent), "received corrupt message"),
    // Anthropic's provider for AI SDK 7 throws this in place of a first chunk that it cannot read, and keeps no cause.
    (Certain(Permanent), "Expected a normalized Anthropic stream error"),
    (
        Certain(Refused),
        "before secure TLS connection|client error (Connect)|timeout exceeded when trying to connect|\
         terminated due to connection timeout|Unable to start a transaction in the given time|\
         Stream isn't writeable|Opening handshake has timed out",
    ),
    (
        Vague,
        "fetch failed|failed to fetch|Load failed (|network error|NetworkError when|network request failed|\
         network connection lost|connection appears to be offline|error sending request|error reading a body|\
         connection terminated|encountered a connection error|connection is in closed state|\
         WebSocket is not open|Incomplete JSON segment at the end",
    ),
];

/// Whether this chain of errors is an interruption.
fn interruption(errors: &[Node]) -> Option<Interruption> {
    if errors.iter().any(|error| is_listed(CONTROL_FLOW, error, &["digest"])) {
        return Some(Interruption::ControlFlow);
    }
    // Node reports an `AbortSignal.timeout` as an abort that a timeout caused.
    let any = |list| errors.iter().any(|error| is_listed(list, error, &["name", "class", "code"]));
    let is_timeout = any("TimeoutError APIConnectionTimeoutError") || errors.iter().any(is_false_abort);
    (any(ABORTS) && !is_timeout).then_some(Interruption::Abort)
}

/// ioredis calls a lost connection an abort. @google/genai throws the same error for its own timeout as for an abort,
/// so only the run's own signal cancels a call of that SDK.
fn is_false_abort(error: &Node) -> bool {
    let says = |field, phrase| contains(error.get(field).text().as_bytes(), phrase);
    (error.get("hadTimeout").is(true) && says("name", "AbortError"))
        || says("trace", "/genai/")
        || says("trace", "Models.generateContent")
        || says("message", "due to connection close")
}

/// Judges a chain of errors, the outermost first. `members` has what each member of its first group shows.
pub fn diagnose(chain: &Node, members: &[Finding], unix_now: Micros) -> Finding {
    let mut diagnosis = Diagnosis::default();
    for error in chain.items() {
        match by_reply(with_reply(error, chain.items()), unix_now) {
            Some(reply) => diagnosis.add_reply(reply),
            None => {
                diagnosis.add(
                    by_code(error).or_else(|| by_words(error)),
                    error.get("retryAfter").scaled(MILLISECOND),
                );
                diagnosis.add_code(error.get("code").text());
            }
        }
        diagnosis.add_method(error.get("method").text());
        if is_listed(UNSETTLED, error, &["own"]) {
            diagnosis.add_unsettled();
        }
        let hides_a_try = may_hide_a_try(error);
        if hides_a_try && is_listed("Stripe*", error, &["class"]) {
            diagnosis.add_keyed_try();
        } else if hides_a_try || error.get("resent").is(true) {
            diagnosis.add_doubt();
        }
        if error.get("isGroup").is(true) {
            diagnosis.add_group(members);
        }
    }
    let found = diagnosis.finding();
    // An SDK that cannot read the server's good reply will not be able to read the next one.
    let has_good_status = |error: &Node| error.get("status").whole().is_some_and(|status| status < 300);
    let found =
        stream::unreadable(&found).filter(|_| chain.items().iter().any(has_good_status)).unwrap_or(found);
    Finding { interruption: interruption(chain.items()).or(found.interruption), ..found }
}

fn may_hide_a_try(error: &Node) -> bool {
    let says = |field, phrase| contains(error.get(field).text().as_bytes(), phrase);
    let is_first_try =
        is_listed("StripeConnectionError", error, &["class"]) && !says("message", "was retried");
    is_listed(MAY_HIDE_A_TRY, error, &["class"]) && !is_first_try && !says("trace", "Topology._connect")
}

/// An error that has a status, but no headers or body, takes them from a cause that has the same status.
fn with_reply<'a>(error: &'a Node, chain: &'a [Node]) -> &'a Node {
    let has_reply =
        |each: &Node| !each.get("headers").items().is_empty() || !each.get("body").text().is_empty();
    let Some(status) = error.get("status").whole().filter(|_| !has_reply(error)) else { return error };
    chain
        .iter()
        .find(|cause| cause.get("status").whole() == Some(status) && has_reply(cause))
        .unwrap_or(error)
}

fn by_reply(error: &Node, unix_now: Micros) -> Option<Finding> {
    let Some(code) = error.get("grpc").whole() else {
        return by_event(error, unix_now).or_else(|| reply_in(error).finding(unix_now));
    };
    // The binding gives each byte of the details as one character.
    let details: Vec<u8> = error.get("body").text().chars().map(|byte| byte as u8).collect();
    protocols::grpc(read_with(None, error), code, &details, unix_now)
}

/// A provider of the AI SDK makes up a 500 for a stream's error event that it does not know, and for a first chunk
/// that it cannot read. The body that it keeps says more.
fn by_event(error: &Node, unix_now: Micros) -> Option<Finding> {
    let is_of_events = |header: &Node| match header.items() {
        [name, value] => name.text() == "content-type" && stream::is_event_stream(value.text()),
        _ => false,
    };
    let is_made_up =
        error.get("status").whole() == Some(500) && error.get("headers").items().iter().any(is_of_events);
    is_made_up.then(|| stream::reported_failure(error.get("body").text().as_bytes(), unix_now))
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
    // ws has the status of a failed handshake only in its message.
    let said = || whole(after(error.get("message").text().as_bytes(), "Unexpected server response: ")?);
    let status = error.get("status").whole().or_else(said).filter(|status| *status < 1000);
    read_with(status.map(|status| if status < 400 { 0 } else { status }), error)
}

fn read_with(status: Option<u64>, fields: &Node) -> Reply {
    let mut reply = Reply::new(status.map_or(0, |status| status as u16));
    for header in fields.get("headers").items() {
        if let [name, value] = header.items() {
            reply.header(name.text().as_bytes(), value.text().as_bytes());
        }
    }
    // The Gemini SDK keeps the body only as its message, and no headers.
    let in_message = status.is_some() && fields.get("body").text().is_empty();
    reply.body(fields.get(if in_message { "message" } else { "body" }).text().as_bytes());
    if in_message { reply.kept_by_sdk() } else { reply }
}

fn is_listed(list: &str, error: &Node, fields: &[&str]) -> bool {
    fields.iter().any(|field| listed(list, error.get(field).text().as_bytes()))
}

fn find(table: &[(Clue, &str)], error: &Node, fields: &[&str]) -> Option<Clue> {
    table.iter().find(|(_, list)| is_listed(list, error, fields)).map(|(clue, _)| *clue)
}

fn by_code(error: &Node) -> Option<Clue> {
    if error.get("syscall").text() == "connect" {
        return Some(Certain(Refused));
    }
    let number = |domain: Domain, field| domain.classify_number(error.get(field).whole()?.try_into().ok()?);
    let code = error.get("code").text();
    let is_mysql = !error.get("sqlState").text().is_empty() || is_listed("ER_*", error, &["code"]);
    let by_database = by_protocol(error)
        .or_else(|| number(Domain::Sqlite, "errcode"))
        .or_else(|| number(Domain::Mysql, "errno").filter(|_| is_mysql))
        .or_else(|| Domain::Sqlite.classify(code).filter(|_| is_listed("SQLITE_*", error, &["code"])))
        .or_else(|| Domain::Postgres.classify(code));
    by_database.map(Certain).or_else(|| {
        match Domain::Prisma.classify(code).or(Domain::System.classify(code)) {
            // The message or a cause may show that the connection was never made.
            Some(Unknown) => by_phrase(error).or(Some(Vague)),
            Some(kind) => Some(Certain(kind)),
            None => find(CODES, error, &["code", "kind"]),
        }
    })
}

fn by_protocol(error: &Node) -> Option<Kind> {
    let is_named = |names| is_listed(names, error, &["name", "class"]);
    if is_named("ReplyError SimpleError ErrorReply BlobError") {
        return Protocol::Redis.classify(error.get("message").text().split(' ').next()?);
    }
    if let Some(reply) = error.get("smtp").whole() {
        return Protocol::Smtp.classify(&format!("{reply}"));
    }
    let protocol = if is_named("Mongo*") {
        Protocol::Mongodb
    } else {
        error.get("isClose").is(true).then_some(Protocol::Websocket)?
    };
    protocol.classify(&format!("{} {}", error.get("labels").text(), error.get("number").whole().unwrap_or(0)))
}

fn by_phrase(error: &Node) -> Option<Clue> {
    let message = error.get("message").text();
    let whole = MESSAGES.iter().find(|(_, texts)| texts.split('|').any(|text| text == message));
    whole.map(|(clue, _)| *clue).or_else(|| diagnosis::by_phrase(PHRASES, message))
}

fn by_words(error: &Node) -> Option<Clue> {
    find(OWN, error, &["own"]).or_else(|| match find(NAMES, error, &["name", "class"]) {
        // A reply that is not the JSON it should be is no fault of the program.
        Some(Bug)
            if is_listed("SyntaxError", error, &["name"])
                && contains(error.get("message").text().as_bytes(), "JSON") =>
        {
            Some(Unusable)
        }
        _ if is_false_abort(error) => Some(Vague),
        by_name => by_phrase(error).or(by_name),
    })
}
