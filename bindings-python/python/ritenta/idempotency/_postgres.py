"""The store in PostgreSQL, through psycopg 3."""

import math
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from ritenta._policy_options import Duration
from ritenta.idempotency import _libpq
from ritenta.idempotency._driver import Rows
from ritenta.idempotency._pool import Pool
from ritenta.idempotency._store import PooledBackend, Store


class PostgresStore(Store):
    """Keeps records in PostgreSQL, for any number of machines. The database's clock decides.

    `conninfo` is a URL or a libpq connection string. `timeout` is how long to wait for a connection, a lock or the
    answer to one of the store's statements. It keeps nothing in a session, so it works behind PgBouncer in
    transaction mode.
    """

    def __init__(self, conninfo: str, *, max_connections: int = 10, timeout: Duration = 10) -> None:
        if not isinstance(conninfo, str):
            raise TypeError(f"PostgresStore takes a URL or a connection string (got {type(conninfo).__name__})")
        if conninfo.startswith(("postgresql+", "postgres+")):
            raise ValueError(
                "PostgresStore takes a URL that starts with postgresql://, so leave out SQLAlchemy's +driver"
            )
        self._backend = _Backend(conninfo, max_connections, timeout)


@cache
def _connection_class() -> Any:
    try:
        import psycopg
    except ImportError as error:
        raise ImportError("PostgresStore needs psycopg 3: install psycopg, or the extra ritenta[postgres]") from error

    class Connection(psycopg.Connection[Any]):
        """Leaving `with` would commit the work without its record, and close."""

        def __exit__(self, *_: object) -> None:
            return None

    return Connection


class _Backend(PooledBackend):
    DATABASE = "postgres"

    def __init__(self, conninfo: str, max_connections: int, timeout: Duration) -> None:
        self._conninfo, self._class = conninfo, _connection_class()
        super().__init__(max_connections, timeout)

    def open(self) -> Any:
        return self._class.connect(
            self._conninfo, autocommit=True, prepare_threshold=None, connect_timeout=math.ceil(self.timeout)
        )

    def execute(self, connection: Any, statement: str, values: Sequence[object]) -> Rows:
        return _libpq.execute(connection, statement, values, self.timeout)

    def is_broken(self, connection: Any) -> bool:
        return bool(connection.broken)

    def transaction_on(self, connection: Any) -> "_Transaction":
        return _Transaction(connection, self.pool, self.timeout)


class _Transaction:
    def __init__(self, connection: Any, pool: Pool, timeout: float) -> None:
        from psycopg import Transaction

        self.connection, self._pool, self._timeout = connection, pool, timeout
        # Inside a transaction block, psycopg refuses `commit` and `rollback`.
        self._block = Transaction(connection).__enter__()
        self.query(f"SET LOCAL lock_timeout = {math.ceil(timeout * 1000)}", ())

    def query(self, statement: str, values: Sequence[object]) -> Rows:
        with self.connection.lock:
            return _libpq.execute(self.connection, statement, values, self._timeout)

    def probe(self, *, in_background: bool) -> None:
        # A connection that the work is using is not idle, so it needs no probe to keep it open.
        if not self.connection.lock.acquire(blocking=not in_background):
            return
        try:
            if not self.connection.pgconn.pipeline_status:
                _libpq.execute(self.connection, "SELECT 1", (), self._timeout)
        finally:
            self.connection.lock.release()

    def commit(self, *, reuse: bool) -> None:
        from psycopg.rows import tuple_row

        # psycopg commits nothing on a connection that is closed, and does not say so.
        if self.connection.closed:
            raise ConnectionError("the connection of the work's transaction was lost")
        self._block.__exit__(None, None, None)
        self.connection.row_factory = tuple_row
        (self._pool.give_back if reuse else self._pool.discard)(self.connection)

    def rollback(self) -> None:
        """The connection is not reused, so that work which runs on in some thread can write no more."""
        self._pool.discard(self.connection)

    def abort(self) -> None:
        from psycopg import OperationalError

        self._pool.write_off(self.connection)
        # Closing would free memory that the work's thread may be using. This only makes its statements fail.
        with (
            suppress(OperationalError, OSError),  # The connection is lost already.
            socket.socket(fileno=socket.dup(self.connection.fileno())) as link,
        ):
            link.shutdown(socket.SHUT_RDWR)
