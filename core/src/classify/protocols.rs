//! The errors of servers that libraries of both languages pass on. To add a code, add it to its list.

use alloc::string::ToString;

use crate::classify::codes::{Table, find};
use crate::facts::Finding;
use crate::outcome::Kind::{self, Permanent, Refused, Unknown};
use crate::text::{after_each, contains};
use crate::{Domain, Micros, Reply};

/// Redis sends the refusals in place of running a command (`processCommand` in its `server.c`).
const REDIS: Table = &[
    (Refused, "LOADING READONLY TRYAGAIN CLUSTERDOWN MASTERDOWN BUSY NOREPLICAS"),
    (Permanent, "WRONGTYPE WRONGPASS NOAUTH NOPERM CROSSSLOT"),
];

/// Labels and codes. The drivers' specification lets a transaction with the first label be run again from the
/// start, and 112 is a write that lost a conflict. A primary that steps down may have made a part of a write.
const MONGODB: Table = &[
    (Unknown, "UnknownTransactionCommitResult"),
    (Refused, "TransientTransactionError NoWritesPerformed 112"),
    (Unknown, "RetryableWriteError 6 7 64 89 91 134 189 262 9001 10107 11600 11602 13435 13436"),
    (Permanent, "2 9 13 14 18 121 11000"),
];

/// Close codes (RFC 6455, section 7.4.1, and IANA's list). None says what became of the messages before it.
const WEBSOCKET: Table =
    &[(Unknown, "1001 1006 1011 1012 1013 1014"), (Permanent, "1002 1003 1007 1008 1009 1010")];

/// After a reply of 4yz "the requested action did not occur" (RFC 5321, section 4.2.1).
const SMTP: Table = &[(Refused, "4*"), (Permanent, "5*")];

/// Whose codes an error carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// One that `classifyCode` knows too.
    Public(Domain),
    /// The first word of an error reply.
    Redis,
    /// An error's labels and its number.
    Mongodb,
    /// A close code.
    Websocket,
    /// A reply code.
    Smtp,
}

impl Protocol {
    /// The name by which a binding knows where to find the code.
    pub fn name(self) -> &'static str {
        match self {
            Self::Public(domain) => domain.name(),
            Self::Redis => "redis",
            Self::Mongodb => "mongodb",
            Self::Websocket => "websocket",
            Self::Smtp => "smtp",
        }
    }

    /// What these codes mean. They are separated by spaces, and the first row that has one of them decides.
    pub(super) fn classify(self, codes: &str) -> Option<Kind> {
        let table = match self {
            Self::Public(domain) => return domain.classify(codes),
            Self::Redis => REDIS,
            Self::Mongodb => MONGODB,
            Self::Websocket => WEBSOCKET,
            Self::Smtp => SMTP,
        };
        let words = || codes.as_bytes().split(|byte| *byte == b' ');
        table.chunks(1).find_map(|row| words().find_map(|word| find(row, word)))
    }
}

/// Judges a gRPC status. `reply` has read its trailers, and `details` is its `grpc-status-details-bin`.
pub fn grpc(mut reply: Reply, code: u64, details: &[u8], unix_now: Micros) -> Option<Finding> {
    reply.header(b"grpc-status", code.to_string().as_bytes());
    if let Some(wait) = retry_delay(details) {
        reply.header(b"retry-after-ms", wait.to_string().as_bytes());
    }
    if code == 8 && contains(details, "PerDay") {
        reply.daily_quota();
    }
    reply.kept_by_sdk().finding(unix_now)
}

/// The milliseconds of a `RetryInfo`. In protobuf its type's name is followed by the tags and lengths of the
/// value and of its one field, a `Duration`, whose seconds and nanoseconds are each left out if zero.
fn retry_delay(details: &[u8]) -> Option<u64> {
    let [0x12, _, 0x0a, length, rest @ ..] = after_each(details, "google.rpc.RetryInfo").next()? else {
        return None;
    };
    let (mut fields, mut wait) = (rest.get(..usize::from(*length))?, 0_u64);
    while let [tag, rest @ ..] = fields {
        let (digits, after) = rest.split_at_checked(rest.iter().position(|byte| *byte < 0x80)? + 1)?;
        let value = digits.iter().rev().fold(0_u64, |value, digit| value << 7 | u64::from(digit & 0x7f));
        let part = if *tag == 0x08 { value.saturating_mul(1000) } else { value.div_ceil(1_000_000) };
        (fields, wait) = (after, wait.saturating_add(part));
    }
    Some(wait)
}
