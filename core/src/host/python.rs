//! What the exceptions of Python and its libraries show. To add an exception, add it to its list.
//!
//! A class is named `package.Class`, by the first part of its module with no trailing digits. So `httpx2`, a
//! fork with the same classes, is `httpx`; `psycopg2` is `psycopg`; and `urllib3` is `urllib`.

use alloc::format;
use alloc::string::String;

use super::diagnosis::Clue;
use crate::outcome::Kind::{Permanent, Refused, Throttled, Unknown};
use crate::outcome::{Failure, Kind};
use crate::text::{contains, listed};
use crate::{Domain, Micros};

const fn certain(kind: Kind) -> Clue {
    Clue::Certain(Failure::new(kind))
}

/// The nearest class of an exception that is listed here decides.
const CLASSES: &[(Clue, &str)] = &[
    (
        Clue::BadCertificate,
        "ssl.SSLCertVerificationError aiohttp.ClientConnectorCertificateError aiohttp.ServerFingerprintMismatch \
         urllib.CertificateError",
    ),
    (
        certain(Refused),
        "builtins.ConnectionRefusedError httpx.ConnectError httpx.ConnectTimeout httpx.PoolTimeout \
         httpx.ProxyError httpcore.ConnectError httpcore.ConnectTimeout httpcore.PoolTimeout \
         requests.ConnectTimeout urllib.ConnectTimeoutError urllib.NewConnectionError urllib.EmptyPoolError \
         aiohttp.ClientConnectorError aiohttp.ConnectionTimeoutError psycopg.ConnectionTimeout \
         psycopg_pool.PoolTimeout psycopg_pool.TooManyRequests ritenta.RetryError ritenta.KeyInProgress \
         ritenta.StoreUnavailable",
    ),
    (
        certain(Unknown),
        "httpx.TimeoutException httpx.NetworkError httpx.RemoteProtocolError httpcore.TimeoutException \
         httpcore.NetworkError httpcore.RemoteProtocolError requests.ChunkedEncodingError \
         aiohttp.ServerConnectionError aiohttp.ClientPayloadError aiohttp.HttpProcessingError \
         http.IncompleteRead http.BadStatusLine asyncio.IncompleteReadError asyncio.TimeoutError \
         concurrent.TimeoutError trio.TooSlowError ritenta.LeaseLost",
    ),
    (
        certain(Permanent),
        "httpx.InvalidURL httpx.UnsupportedProtocol httpx.LocalProtocolError httpx.TooManyRedirects \
         httpx.StreamError requests.InvalidURL requests.InvalidSchema requests.MissingSchema \
         requests.InvalidHeader requests.TooManyRedirects aiohttp.InvalidURL aiohttp.NonHttpUrlClientError \
         aiohttp.TooManyRedirects ritenta.PolicyError ritenta.KeyMismatch ritenta.ResultNotStored \
         ritenta.OutcomeUnknown",
    ),
    (
        Clue::Vague(Unknown),
        "builtins.ConnectionError builtins.TimeoutError ssl.SSLError requests.ConnectionError requests.Timeout \
         urllib.ProtocolError urllib.TimeoutError urllib.SSLError urllib.ProxyError \
         aiohttp.ClientConnectionError openai.APIConnectionError anthropic.APIConnectionError \
         psycopg.OperationalError asyncpg.ConnectionDoesNotExistError",
    ),
    (
        Clue::Bug,
        "builtins.TypeError builtins.NameError builtins.AttributeError builtins.SyntaxError \
         builtins.ImportError builtins.NotImplementedError builtins.RecursionError",
    ),
];

/// The classes that carry an error code.
const CODED: &[(Domain, &str)] = &[
    (Domain::System, "builtins.OSError"),
    (Domain::Postgres, "psycopg.Error asyncpg.PostgresError"),
    (Domain::Sqlite, "sqlite.Error"),
    (Domain::Mysql, "pymysql.MySQLError MySQLdb.MySQLError mysql.Error"),
    (Domain::Grpc, "grpc.RpcError"),
    (Domain::Curl, "pycurl.error"),
];

/// What only the message tells: libpq gives no SQLSTATE for a failure to connect, and `sqlite3` has no codes
/// before Python 3.11. The first phrase that is found decides.
const PHRASES: &[(Domain, &str, Clue)] = &[
    (Domain::Postgres, "authentication failed", certain(Permanent)),
    (Domain::Postgres, "no password supplied", certain(Permanent)),
    (Domain::Postgres, "no pg_hba.conf entry", certain(Permanent)),
    (Domain::Postgres, "does not exist", certain(Permanent)),
    (Domain::Postgres, "certificate verify failed", Clue::BadCertificate),
    (Domain::Postgres, "connection failed", certain(Refused)),
    (Domain::Postgres, "connection to server at", certain(Refused)),
    (Domain::Postgres, "failed to resolve host", certain(Refused)),
    (Domain::Sqlite, "database is locked", certain(Refused)),
    // TLS spoken to a plain port lasts as a bad certificate does, and is also reported as a failure to connect.
    (Domain::System, "[SSL: WRONG_VERSION_NUMBER]", Clue::BadCertificate),
];

/// What an exception's type shows, worked out once for each type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Family {
    clue: Option<Clue>,
    /// Whose error codes the exception carries.
    pub domain: Option<Domain>,
    /// Whether it is a parser's complaint, which aiohttp passes on under a status that no server sent.
    pub invents_status: bool,
}

/// What one exception holds beside its type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    /// Its code in the family's domain.
    pub code: &'a str,
    /// The start of its message.
    pub message: &'a str,
    /// The function that raised it.
    pub raised_in: &'a str,
    /// A wait that it states in an attribute of its own.
    pub retry_after: Option<Micros>,
}

impl Family {
    /// Reads the (module, name) of each class of an exception, nearest first.
    pub fn of<'a>(classes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut family = Self::default();
        for (module, name) in classes {
            let package = module.split('.').next().unwrap_or(module);
            let class: String =
                format!("{}.{name}", package.trim_end_matches(|last: char| last.is_ascii_digit()));
            family.clue = family.clue.or(find(CLASSES, &class));
            family.domain = family.domain.or(find(CODED, &class));
            family.invents_status |= class == "aiohttp.HttpProcessingError";
        }
        family
    }

    /// What an exception of this type shows, if it is not an HTTP reply.
    pub fn clue(&self, facts: Facts<'_>) -> Option<Clue> {
        let by_code = || self.domain?.classify(facts.code).map(certain);
        let by_phrase = || {
            let said = |(domain, phrase, _): &&(Domain, &str, Clue)| {
                self.domain == Some(*domain) && contains(facts.message.as_bytes(), phrase)
            };
            PHRASES.iter().find(said).map(|(.., clue)| *clue)
        };
        let found = match self.clue {
            Some(Clue::Certain(_) | Clue::BadCertificate) => self.clue,
            _ => by_code().or_else(by_phrase).or(self.clue),
        };
        // Nothing is sent before the TLS handshake ends.
        let found = match found {
            Some(Clue::Vague(_) | Clue::Certain(Failure { kind: Unknown, .. }))
                if facts.raised_in == "do_handshake" =>
            {
                Some(certain(Refused))
            }
            found => found,
        };
        let kind = match (found, facts.retry_after) {
            (Some(Clue::Certain(Failure { kind, .. }) | Clue::Vague(kind)), Some(_)) => kind,
            (None, Some(_)) => Throttled,
            _ => return found,
        };
        Some(Clue::Certain(Failure::new(kind).with_retry_after(facts.retry_after)))
    }
}

fn find<T: Copy>(table: &[(T, &str)], class: &str) -> Option<T> {
    table.iter().find(|(_, classes)| listed(classes, class.as_bytes())).map(|(found, _)| *found)
}
