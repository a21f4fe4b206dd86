"""The store in a SQLite file."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from ritenta._policy_options import Duration
from ritenta.idempotency._driver import Rows, rows_of
from ritenta.idempotency._pool import Pool
from ritenta.idempotency._store import PooledBackend, Store


class SqliteStore(Store):
    """Keeps records in a SQLite file, for the processes of one machine. The file is put in WAL mode.

    `timeout` is how long to wait for a lock or a connection.
    """

    def __init__(self, path: str | os.PathLike[str], *, max_connections: int = 10, timeout: Duration = 10) -> None:
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError("SqliteStore needs a file: each connection to memory would have its own records")
        if os.fspath(path).startswith("sqlite:"):
            raise ValueError('SqliteStore takes the path of a file and not a URL, as in SqliteStore("keys.db")')
        self._backend = _Backend(os.path.abspath(path), max_connections, timeout)


class _Connection(sqlite3.Connection):
    """Leaving `with` would commit the work without its record."""

    def __exit__(self, *_: object) -> Literal[False]:
        return False


class _Backend(PooledBackend):
    DATABASE = "sqlite"

    def __init__(self, path: str, max_connections: int, timeout: Duration) -> None:
        self._path = path
        super().__init__(max_connections, timeout)

    def open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=self.timeout, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        try:
            _switch_to_wal(connection, self.timeout)
            # Some builds do not sync each commit in WAL mode, and a power cut would then lose a record.
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
        return connection

    def execute(self, connection: Any, statement: str, values: Sequence[object]) -> Rows:
        return _execute(connection, statement, values)

    def transaction_on(self, connection: Any) -> "_Transaction":
        return _Transaction(connection, self.pool)


def _switch_to_wal(connection: sqlite3.Connection, timeout: float) -> None:
    """When processes race to switch, SQLite fails one at once, whatever its busy timeout."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            connection.executescript("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() >= deadline:
                raise
        time.sleep(0.01)


def _execute(connection: Any, statement: str, values: Sequence[object]) -> Rows:
    cursor = connection.cursor()
    cursor.row_factory = None  # The work may have set its own.
    return rows_of(cursor.execute(statement, values))


class _RolledBack(Exception):
    sqlstate = "25P02"


class _Transaction:
    def __init__(self, connection: Any, pool: Pool) -> None:
        self.connection, self._pool = connection, pool
        self._is_aborted = False
        connection.execute("BEGIN IMMEDIATE")
        connection.set_authorizer(self._keep_open)

    def query(self, statement: str, values: Sequence[object]) -> Rows:
        return _execute(self.connection, statement, values)

    def probe(self, *, in_background: bool) -> None:
        if self._is_aborted:
            raise TimeoutError("the transaction outlasted its lease")
        with suppress(sqlite3.ProgrammingError):  # The work has closed it.
            if self.connection.in_transaction:
                return
        raise _RolledBack("one of the work's statements undid its transaction")

    def commit(self, *, reuse: bool) -> None:
        self.connection.set_authorizer(_allow)  # Python 3.10 cannot remove one.
        self.connection.execute("COMMIT")
        self.connection.row_factory = None
        (self._pool.give_back if reuse else self._pool.discard)(self.connection)

    def rollback(self) -> None:
        """The connection is not reused, so that work which runs on in some thread can write no more."""
        self._pool.discard(self.connection)

    def abort(self) -> None:
        """The connection stays open, since closing it would free memory that the work's thread may be using."""
        self._pool.write_off(self.connection)
        self.connection.execute("PRAGMA query_only = ON")
        self._is_aborted = True
        self.connection.rollback()

    def _keep_open(self, action: int, verb: str | None, *_: object) -> int:
        """Denies COMMIT and ROLLBACK, after which writes would be committed without the record. Savepoints work."""
        is_allowed = action != sqlite3.SQLITE_TRANSACTION or (self._is_aborted and verb == "ROLLBACK")
        return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _allow(*_: object) -> int:
    return sqlite3.SQLITE_OK
