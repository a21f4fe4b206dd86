//! What the exceptions of Python and its libraries show. To add an exception, add it to its list.
//!
//! A class is named `package.Class`, by the first part of its module with no trailing digits. So `httpx2`, a
//! fork with the same classes, is `httpx`; `psycopg2` is `psycopg`; and `urllib3` is `urllib`.

use alloc::format;
use alloc::string::String;

use super::diagnosis::Clue::{self, BadCertificate, Bug, Certain, Unusable, Vague};
use super::diagnosis::{Diagnosis, Phrases, UNSETTLED, by_phrase};
use super::protocols::Protocol::{self, Public};
use crate::outcome::Kind::{Permanent, Refused, Unknown};
use crate::text::listed;
use crate::{Domain, Micros};

/// The nearest class of an exception that is listed here decides. The source of each refusal raises it only while
/// it connects or waits for a connection, or for one of Redis's own refusals.
const CLASSES: &[(Clue, &str)] = &[
    (
        BadCertificate,
        "ssl.SSLCertVerificationError aiohttp.ClientConnectorCertificateError aiohttp.ServerFingerprintMismatch \
         urllib.CertificateError",
    ),
    (
        Certain(Refused),
        "builtins.ConnectionRefusedError httpx.ConnectError httpx.ConnectTimeout httpx.PoolTimeout \
         httpx.ProxyError httpcore.ConnectError httpcore.ConnectTimeout httpcore.PoolTimeout \
         requests.ConnectTimeout urllib.ConnectTimeoutError urllib.NewConnectionError urllib.EmptyPoolError \
         aiohttp.ClientConnectorError aiohttp.ConnectionTimeoutError psycopg.ConnectionTimeout \
         psycopg_pool.PoolTimeout psycopg_pool.TooManyRequests ritenta.RetryError ritenta.KeyInProgress \
         ritenta.StoreUnavailable botocore.EndpointConnectionError botocore.ConnectTimeoutError \
         botocore.ProxyConnectionError sqlalchemy.TimeoutError redis.BusyLoadingError redis.ReadOnlyError \
         redis.TryAgainError redis.ClusterDownError redis.MaxConnectionsError \
         pymongo.ServerSelectionTimeoutError pymongo.WaitQueueTimeoutError",
    ),
    (
        Certain(Unknown),
        "httpx.TimeoutException httpx.NetworkError httpx.RemoteProtocolError httpcore.TimeoutException \
         httpcore.NetworkError httpcore.RemoteProtocolError requests.ChunkedEncodingError \
         aiohttp.ServerConnectionError aiohttp.ClientPayloadError aiohttp.HttpProcessingError \
         http.IncompleteRead http.BadStatusLine asyncio.IncompleteReadError asyncio.TimeoutError \
         concurrent.TimeoutError trio.TooSlowError ritenta.LeaseLost subprocess.TimeoutExpired \
         botocore.ReadTimeoutError botocore.ConnectionClosedError botocore.ResponseStreamingError \
         botocore.IncompleteReadError smtplib.SMTPServerDisconnected websockets.InvalidMessage",
    ),
    (
        Certain(Permanent),
        "httpx.InvalidURL httpx.UnsupportedProtocol httpx.LocalProtocolError httpx.TooManyRedirects \
         httpx.StreamError requests.InvalidURL requests.InvalidSchema requests.MissingSchema \
         requests.InvalidHeader requests.TooManyRedirects aiohttp.InvalidURL aiohttp.NonHttpUrlClientError \
         aiohttp.TooManyRedirects ritenta.KeyMismatch ritenta.ResultNotStored \
         ritenta.OutcomeUnknown botocore.ParamValidationError redis.AuthenticationError redis.NoPermissionError \
         websockets.InvalidURI",
    ),
    (
        Vague,
        "builtins.ConnectionError builtins.TimeoutError ssl.SSLError requests.ConnectionError requests.Timeout \
         urllib.ProtocolError urllib.TimeoutError urllib.SSLError urllib.ProxyError \
         aiohttp.ClientConnectionError openai.APIConnectionError anthropic.APIConnectionError \
         stripe.APIConnectionError botocore.ConnectionError psycopg.OperationalError \
         asyncpg.ConnectionDoesNotExistError pymysql.InterfaceError sqlalchemy.DisconnectionError \
         redis.ConnectionError redis.TimeoutError pymongo.ConnectionFailure ollama.ResponseError",
    ),
    (
        Unusable,
        "json.JSONDecodeError pydantic_core.ValidationError jsonschema.ValidationError msgspec.DecodeError \
         openai.LengthFinishReasonError openai.ContentFilterFinishReasonError openai.APIResponseValidationError \
         anthropic.APIResponseValidationError langchain_core.OutputParserException \
         pydantic_ai.UnexpectedModelBehavior",
    ),
    (
        Bug,
        "builtins.TypeError builtins.NameError builtins.AttributeError builtins.SyntaxError \
         builtins.ImportError builtins.NotImplementedError builtins.RecursionError ritenta.PolicyError",
    ),
];

/// The classes that carry an error code.
const CODED: &[(Protocol, &str)] = &[
    (Public(Domain::System), "builtins.OSError"),
    (Public(Domain::Postgres), "psycopg.Error asyncpg.PostgresError asyncpg.InterfaceError"),
    (Public(Domain::Sqlite), "sqlite.Error"),
    (Public(Domain::Mysql), "pymysql.MySQLError MySQLdb.MySQLError mysql.Error"),
    (Public(Domain::Grpc), "grpc.RpcError google.GoogleAPICallError"),
    (Public(Domain::Curl), "pycurl.error"),
    (Protocol::Redis, "redis.RedisError"),
    (Protocol::Mongodb, "pymongo.PyMongoError"),
    (Protocol::Websocket, "websockets.ConnectionClosed"),
    (Protocol::Smtp, "smtplib.SMTPResponseException smtplib.SMTPRecipientsRefused"),
];

/// The classes with a status that no server sent: a parser's complaint, and LiteLLM's timeout and lost connection.
const INVENTED_STATUS: &str = "aiohttp.HttpProcessingError litellm.Timeout litellm.APIConnectionError";

/// libpq gives no SQLSTATE for a failure to connect, and `sqlite3` has no codes before Python 3.11.
const fn phrases_of(protocol: Protocol) -> Phrases {
    match protocol {
        Public(Domain::Postgres) => &[
            (
                Certain(Permanent),
                "authentication failed|no password supplied|no pg_hba.conf entry|does not exist",
            ),
            (BadCertificate, "certificate verify failed"),
            (Certain(Refused), "connection failed|connection to server at|failed to resolve host"),
            (Vague, "connection is closed|connection already closed"),
        ],
        Public(Domain::Sqlite) => &[(Certain(Refused), "database is locked")],
        // TLS spoken to a plain port lasts as a bad certificate does, and is also reported as a failure to connect.
        Public(Domain::System) => &[(BadCertificate, "[SSL: WRONG_VERSION_NUMBER]")],
        Protocol::Redis => &[
            (Certain(Permanent), "WRONGTYPE"),
            (BadCertificate, "certificate verify failed"),
            (Certain(Refused), " connecting to |No connection available|max number of clients"),
        ],
        _ => &[],
    }
}

/// What an exception's type shows, worked out once for each type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Family {
    clue: Option<Clue>,
    /// Whose error codes the exception carries.
    pub protocol: Option<Protocol>,
    /// Whether its status is one that no server sent.
    pub invents_status: bool,
    is_unsettled: bool,
}

/// What one exception holds beside its type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    /// Its code in the family's protocol.
    pub code: &'a str,
    /// The start of its message.
    pub message: &'a str,
    /// The function that raised it.
    pub raised_in: &'a str,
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
            family.protocol = family.protocol.or(find(CODED, &class));
            family.is_unsettled |= package == "ritenta" && listed(UNSETTLED, name.as_bytes());
            family.invents_status |= listed(INVENTED_STATUS, class.as_bytes());
        }
        family
    }

    /// Adds an exception of this type that is not a server's reply, and the wait that it states.
    pub fn add_to(&self, diagnosis: &mut Diagnosis, facts: Facts<'_>, wait: Option<Micros>) {
        diagnosis.add(self.clue(facts), wait);
        // Some libraries keep a message where others keep a code, and no code has small letters.
        if !facts.code.bytes().any(|byte| byte.is_ascii_lowercase()) {
            diagnosis.add_code(facts.code.trim());
        }
        if self.is_unsettled {
            diagnosis.add_unsettled();
        }
    }

    fn clue(&self, facts: Facts<'_>) -> Option<Clue> {
        let by_code = || self.protocol?.classify(facts.code).map(Certain);
        let by_phrase = || by_phrase(phrases_of(self.protocol?), facts.message);
        let found = match self.clue {
            Some(BadCertificate) => self.clue,
            Some(Certain(_)) => by_phrase().or(self.clue),
            _ => by_code().or_else(by_phrase).or(self.clue),
        };
        match (found, facts.raised_in) {
            // Nothing is sent before the TLS handshake ends.
            (Some(Vague | Certain(Unknown)), "do_handshake") => Some(Certain(Refused)),
            // The other commands of a Redis pipeline may have run.
            (Some(Certain(Refused)), _) if facts.message.contains("of pipeline caused error") => {
                Some(Certain(Unknown))
            }
            // smtplib raises for a bad reply to its QUIT, when the mail has gone.
            (Some(Certain(Refused)), "__exit__") if self.protocol == Some(Protocol::Smtp) => {
                Some(Certain(Unknown))
            }
            _ => found,
        }
    }
}

fn find<T: Copy>(table: &[(T, &str)], class: &str) -> Option<T> {
    table.iter().find(|(_, classes)| listed(classes, class.as_bytes())).map(|(found, _)| *found)
}
