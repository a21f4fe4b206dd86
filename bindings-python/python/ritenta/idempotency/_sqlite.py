"""The store in a SQLite file."""

import os
import sqlite3
from contextlib import suppress
from typing import Any, Literal

from ritenta import _core
from ritenta._classify.errors import transient
from ritenta._clock import Ambient
from ritenta._policy_options import Duration
from ritenta._retrier import retry
from ritenta.idempotency._store import Store
from ritenta.idempotency._table import SQLITE, Ticket


class _Connection(sqlite3.Connection):
    """Leaving `with` would commit the work without its record."""

    def __exit__(self, *_: object) -> Literal[False]:
        return False


def _keep_open(action: int, *_: object) -> int:
    """Denies COMMIT and ROLLBACK, after which writes would be committed without the record. Savepoints work."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK


def _allow(*_: object) -> int:
    return sqlite3.SQLITE_OK


class SqliteStore(Store):
    """Keeps records in a SQLite file, for the processes of one machine. The file is put in WAL mode.

    `timeout` is how long to wait for a lock or a connection.
    """

    _DIALECT = SQLITE

    def __init__(self, path: str | os.PathLike[str], *, max_connections: int = 10, timeout: Duration = 10) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError("SqliteStore needs a file: each connection to memory would have its own records")
        self._path = os.path.abspath(path)
        super().__init__(max_connections, timeout)

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=self._timeout, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        try:
            # When processes race to switch to WAL, SQLite fails one at once, whatever its busy timeout.
            setup = retry(
                on=transient, max_attempts="unlimited", delays=["10ms"], deadline=self._timeout, clock=Ambient()
            )
            setup.call(connection.executescript, f"PRAGMA journal_mode = WAL; {_core.Receiver.SQLITE_SCHEMA}")
            # Some builds do not sync each commit in WAL mode, and a power cut would then lose a record.
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
        return connection

    def _execute(self, connection: Any, statement: str, *parameters: object) -> Any:
        cursor = connection.cursor()
        cursor.row_factory = None  # The work may have set its own.
        return cursor.execute(statement, parameters)

    def _begin(self, connection: Any, ticket: Ticket, limit: float) -> None:
        connection.execute("BEGIN IMMEDIATE")
        connection.set_authorizer(_keep_open)

    def _state(self, connection: Any) -> Literal["open", "failed", "lost"]:
        with suppress(sqlite3.ProgrammingError):  # The work has closed it.
            if connection.in_transaction:
                return "open"
        return "failed"

    def _commit(self, connection: Any) -> None:
        connection.set_authorizer(_allow)  # Python 3.10 cannot remove one.
        connection.execute("COMMIT")
        connection.row_factory = None
