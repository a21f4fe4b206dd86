//! What the error codes of transports and databases mean. To add a code, add it to its list.
//!
//! A code is `Refused` or `Throttled` only if its source promises that the call had no effect. Each table says
//! what that promise is.

use crate::outcome::Kind::{self, Permanent, Refused, Throttled, Unknown};
use crate::text::{after, listed, take_while};

named_enum! {
    /// Whose error code it is.
    Domain {
        /// POSIX and `getaddrinfo` names, and the codes of Node, undici and Bun. Numbers differ between
        /// systems, so only names are known.
        System = 1 "system",
        /// libcurl's `CURLcode`, as a number.
        Curl = 2 "curl",
        /// A gRPC status, as a number or a name.
        Grpc = 3 "grpc",
        /// PostgreSQL's SQLSTATE.
        Postgres = 4 "postgres",
        /// A MySQL server or client error number.
        Mysql = 5 "mysql",
        /// A SQLite result code, as a number or a name.
        Sqlite = 6 "sqlite",
        /// A Prisma error code.
        Prisma = 7 "prisma",
    }
}

/// The first list that has the code decides. A code that ends in `*` is a prefix.
pub(crate) type Table = &'static [(Kind, &'static str)];

/// The refusals are errors of `getaddrinfo`, `socket`, `bind` and `connect` (their Linux manual pages), or a
/// runtime's name for one, so no connection existed. An unreachable host can also be reported in mid-transfer.
const SYSTEM: Table = &[
    // A name that does not resolve is retried: a short DNS outage looks the same.
    (
        Refused,
        "ECONNREFUSED EADDRNOTAVAIL EADDRINUSE EMFILE ENFILE ENOTFOUND EAI_AGAIN EAI_NONAME EAI_NODATA \
               EAI_MEMORY UND_ERR_CONNECT_TIMEOUT ERR_SOCKET_CONNECTION_TIMEOUT HOST_NOT_FOUND TRY_AGAIN ConnectionRefused FailedToOpenSocket",
    ),
    (
        Unknown,
        "ECONNRESET EPIPE ECONNABORTED ENETRESET ETIMEDOUT ENETDOWN ENETUNREACH EHOSTDOWN EHOSTUNREACH \
               EAI_SYSTEM UND_ERR_HEADERS_TIMEOUT UND_ERR_BODY_TIMEOUT UND_ERR_SOCKET \
               UND_ERR_RES_CONTENT_LENGTH_MISMATCH HPE_* ERR_SSL_SSLV3_ALERT_BAD_RECORD_MAC \
               ERR_SSL_SSL/TLS_ALERT_BAD_RECORD_MAC ERR_SSL_DECRYPTION_FAILED_OR_BAD_RECORD_MAC ConnectionClosed \
               Malformed_HTTP_Response ESHUTDOWN ESOCKETTIMEDOUT ERR_HTTP2_STREAM_ERROR ERR_HTTP2_STREAM_CANCEL \
               ERR_HTTP2_SESSION_ERROR ERR_HTTP2_GOAWAY_SESSION ERR_HTTP2_INVALID_SESSION \
               ERR_STREAM_PREMATURE_CLOSE",
    ),
    (
        Permanent,
        "EAI_FAIL EAI_BADFLAGS EAI_FAMILY EAI_SOCKTYPE EAI_SERVICE EPROTO ERR_INVALID_URL \
                 ERR_SSL_WRONG_VERSION_NUMBER ERR_SSL_PACKET_LENGTH_TOO_LONG ERR_TLS_CERT_ALTNAME_INVALID CERT_* \
                 DEPTH_ZERO_SELF_SIGNED_CERT SELF_SIGNED_CERT_IN_CHAIN UNABLE_TO_VERIFY_LEAF_SIGNATURE \
                 UNABLE_TO_GET_ISSUER_CERT* INVALID_CA HOSTNAME_MISMATCH UND_ERR_INVALID_ARG UND_ERR_NOT_SUPPORTED \
                 UND_ERR_REQ_CONTENT_LENGTH_MISMATCH UND_ERR_HEADERS_OVERFLOW UND_ERR_RES_EXCEEDED_MAX_SIZE \
                 UND_ERR_CLOSED UND_ERR_DESTROYED UND_ERR_ABORTED",
    ),
];

/// The refusals are failures to resolve, to connect or to shake hands (`libcurl-errors(3)`). libcurl connects again
/// by itself when a reused connection dies, so a transfer needs more proof than its code. 22 is absent: the HTTP
/// status decides.
const CURL: Table = &[
    (Refused, "5 6 7 35 96 97"),
    (Unknown, "8 16 18 28 52 55 56 92 95"),
    (Permanent, "1 2 3 4 23 26 42 43 47 58 59 60 65 67 77 83 90 91 98"),
];

/// `google/rpc/code.proto` makes ABORTED a conflict, to be retried from the start, and warns that UNAVAILABLE is not
/// always safe to retry. The libraries raise UNAVAILABLE when a connection drops after the handler has run, and
/// RESOURCE_EXHAUSTED when its reply is too large.
const GRPC: Table = &[
    (Refused, "10 ABORTED"),
    (Unknown, "2 UNKNOWN 4 DEADLINE_EXCEEDED 8 RESOURCE_EXHAUSTED 13 INTERNAL 14 UNAVAILABLE"),
    (
        Permanent,
        "1 CANCELLED 3 INVALID_ARGUMENT 5 NOT_FOUND 6 ALREADY_EXISTS 7 PERMISSION_DENIED 9 FAILED_PRECONDITION \
                 11 OUT_OF_RANGE 12 UNIMPLEMENTED 15 DATA_LOSS 16 UNAUTHENTICATED",
    ),
];

/// A server that reports an error for a statement has rolled it back, and 08001, 08004, 53300 and 57P03 come before
/// any statement (the manual's appendix A). An error that ends the session may follow a commit. PgBouncer sends
/// its own timeouts and lost connections as 08P01. Classes 08 and 40 are mixed, so they are listed code by code.
const POSTGRES: Table = &[
    (Refused, "40001 40P01 55P03 25006 08001 08004 53300 57P03"),
    (Unknown, "08000 08003 08006 08007 40003 57P01 57P02 57P05 08P01 25P03 25P04"),
    (Permanent, "40002 57014 57P04 25P02 53100 0A* 21* 22* 23* 28* 3D* 3F* 42* P0*"),
];

/// A deadlock, a lock that was not granted and a read-only server undo or refuse the statement, and the other
/// refusals come before there is a session (the error lists of PyMySQL and mysql2).
const MYSQL: Table = &[
    (Refused, "1213 1205 3572 1792 1836 1040 1203 2002 2003 2005"),
    (Unknown, "2006 2013 2055 1053 1158 1159 1160 1161 1927 4031"),
    (Permanent, "1044 1045 1048 1049 1054 1062 1064 1146 1290 1317 1451 1452"),
];

/// BUSY means that a lock was not granted, so nothing was written (sqlite.org/rescode.html). Plain LOCKED
/// is a conflict within one connection, which waiting does not end.
const SQLITE: Table = &[
    (Refused, "5 261 517 773 262 SQLITE_BUSY* SQLITE_LOCKED_SHAREDCACHE"),
    (Unknown, "10 SQLITE_IOERR*"),
    (
        Permanent,
        "1 3 6 8 11 13 14 18 19 20 21 23 25 26 SQLITE_ERROR* SQLITE_PERM SQLITE_LOCKED* SQLITE_READONLY* \
                 SQLITE_CORRUPT* SQLITE_FULL SQLITE_CANTOPEN* SQLITE_TOOBIG SQLITE_CONSTRAINT* SQLITE_MISMATCH \
                 SQLITE_MISUSE SQLITE_AUTH* SQLITE_RANGE SQLITE_NOTADB",
    ),
];

/// P2034 is a transaction that was rolled back, and P2024 and P2037 had no connection. P1001 also stands for an I/O
/// error in mid-query, and P1002 does not say what timed out.
const PRISMA: Table = &[
    (Refused, "P2034 P2024 P2037"),
    (Unknown, "P1001 P1002 P1008 P1017 P2028"),
    (Permanent, "P1000 P1003 P1010 P1011 P1013 P2000 P2002 P2003 P2025"),
];

/// The throttles and transient errors of botocore's `retries/standard.py`. AWS sends most of them as 400. Bedrock
/// sends a model that ran out of time as 408, one that broke as 424, and a failure inside a stream with no status.
const AWS: Table = &[
    (
        Throttled,
        "Throttling ThrottlingException ThrottledException RequestThrottled RequestThrottledException \
         TooManyRequestsException ProvisionedThroughputExceededException RequestLimitExceeded \
         BandwidthLimitExceeded LimitExceededException SlowDown EC2ThrottledException",
    ),
    (Refused, "PriorRequestNotComplete TransactionConflictException"),
    (
        Unknown,
        "RequestTimeout RequestTimeoutException TransactionInProgressException ModelTimeoutException \
         ModelStreamErrorException ModelErrorException InternalServerException ServiceUnavailableException",
    ),
];

/// AWS may put a namespace before an error's name, and an address or a culprit after it.
fn aws_name(text: &[u8]) -> &[u8] {
    let name = take_while(text, |byte| !matches!(byte, b':' | b';')).0;
    name.rsplit(|byte| *byte == b'#').next().unwrap_or(name)
}

/// What the name of an AWS error means.
pub(crate) fn aws(name: &[u8]) -> Option<Kind> {
    find(AWS, aws_name(name))
}

/// Whether the name of an AWS error blames the credentials.
pub(crate) fn is_aws_rejection(name: &[u8]) -> bool {
    listed(
        "UnrecognizedClientException InvalidClientTokenId ExpiredToken* AccessDeniedException",
        aws_name(name),
    )
}

/// What a gRPC status means. Only a server that has turned the call away sends a wait with it.
pub(crate) fn grpc(code: u32, has_wait: bool) -> Option<Kind> {
    match code {
        8 if has_wait => Some(Throttled),
        14 if has_wait => Some(Refused),
        _ => Domain::Grpc.classify_number(code),
    }
}

/// Whether a gRPC status is the twin of 404, 403 or 401.
pub(crate) const fn is_grpc_rejection(code: u32) -> bool {
    code == 16
}

pub(crate) fn find(table: Table, code: &[u8]) -> Option<Kind> {
    table.iter().find(|(_, codes)| listed(codes, code)).map(|(kind, _)| *kind)
}

impl Domain {
    /// What this code means, or `None` if the table does not have it. Numbers are given as decimal text.
    ///
    /// ```
    /// use ritenta::{Domain, Kind};
    ///
    /// assert_eq!(Domain::Postgres.classify("40P01"), Some(Kind::Refused));
    /// assert_eq!(Domain::System.classify("ECONNRESET"), Some(Kind::Unknown));
    /// ```
    pub fn classify(self, code: &str) -> Option<Kind> {
        match crate::text::whole(code.as_bytes()).and_then(|number| u32::try_from(number).ok()) {
            Some(number) if self == Self::Sqlite => self.classify_number(number),
            _ => self.look_up(code.as_bytes()),
        }
    }

    /// [`classify`](Self::classify) for a code that is a number.
    pub fn classify_number(self, code: u32) -> Option<Kind> {
        let look_up = |mut number: u32| {
            let mut digits = [0; 10];
            for digit in digits.iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
            self.look_up(take_while(&digits, |digit| *digit == b'0').1)
        };
        // The low byte of an extended SQLite code is its primary code.
        look_up(code).or_else(|| look_up(code & 0xff).filter(|_| self == Self::Sqlite))
    }

    fn look_up(self, code: &[u8]) -> Option<Kind> {
        let table = match self {
            // Windows puts WSA before the names of its socket errors.
            Self::System => return find(SYSTEM, after(code, "WSA").unwrap_or(code)),
            Self::Curl => CURL,
            Self::Grpc => GRPC,
            Self::Postgres if code.len() != 5 => return None,
            Self::Postgres => POSTGRES,
            Self::Mysql => MYSQL,
            Self::Sqlite => SQLITE,
            Self::Prisma => PRISMA,
        };
        find(table, code)
    }
}
