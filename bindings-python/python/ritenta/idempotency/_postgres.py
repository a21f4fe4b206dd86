"""The store in PostgreSQL, through psycopg 3."""

import math
from functools import cache
from typing import Any, Literal

from ritenta import _core
from ritenta._policy_options import Duration
from ritenta.idempotency._store import Store
from ritenta.idempotency._table import OWNERS_LOCK, POSTGRES, Ticket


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


class PostgresStore(Store):
    """Keeps records in PostgreSQL, for any number of machines. The database's clock decides.

    `conninfo` is a URL or a libpq connection string. `timeout` is how long to wait for a lock or a connection.
    It keeps nothing in a session, so it works behind PgBouncer in transaction mode.
    """

    _DIALECT = POSTGRES

    def __init__(self, conninfo: str, *, max_connections: int = 10, timeout: Duration = 10) -> None:
        if not isinstance(conninfo, str):
            raise TypeError(f"PostgresStore takes a URL or a connection string (got {type(conninfo).__name__})")
        self._conninfo = conninfo
        self._class = _connection_class()
        super().__init__(max_connections, timeout)

    def _open(self) -> Any:
        connection = self._class.connect(
            self._conninfo, autocommit=True, prepare_threshold=None, connect_timeout=math.ceil(self._timeout)
        )
        try:
            [(table,)] = self._execute(connection, "SELECT to_regclass('ritenta_idempotency')").fetchall()
            # A role that may not create tables can still use one that is there.
            if table is None:
                with connection.transaction():
                    connection.execute(_core.Receiver.POSTGRES_SCHEMA)
        except BaseException:
            connection.close()
            raise
        return connection

    def _execute(self, connection: Any, statement: str, *parameters: object) -> Any:
        from psycopg import ClientCursor, pq
        from psycopg.rows import tuple_row

        if connection.info.transaction_status == pq.TransactionStatus.IDLE:
            # Statements that are sent as one text are one transaction, so these settings end with it.
            statement = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {self._lock_timeout()}; {statement}"
        cursor = ClientCursor(connection, row_factory=tuple_row)
        cursor.execute(statement.replace("?", "%s"), parameters)
        while cursor.nextset():
            pass
        return cursor

    def _lock_timeout(self) -> str:
        return f"SET LOCAL lock_timeout = {_milliseconds(self._timeout)}"

    def _is_broken(self, connection: Any) -> bool:
        return bool(connection.broken)

    def _begin(self, connection: Any, ticket: Ticket, limit: float) -> None:
        from psycopg import Transaction

        # Inside a transaction block, psycopg refuses `commit` and `rollback`.
        connection.ritenta_block = Transaction(connection).__enter__()
        # A worker that is paused past its lease must not keep its row locks from the next one.
        idle_timeout = f"SET LOCAL idle_in_transaction_session_timeout = {_milliseconds(limit)}"
        self._execute(connection, f"{self._lock_timeout()}; {idle_timeout}")
        if ticket.terms.renew_every() is not None:
            lock = self._execute(connection, f"SELECT pg_try_advisory_xact_lock({OWNERS_LOCK})", ticket.owner)
            if lock.fetchall() != [(True,)]:
                raise TimeoutError("the lease was being renewed")

    def _state(self, connection: Any) -> Literal["open", "failed", "lost"]:
        from psycopg.pq import TransactionStatus

        if connection.broken:
            return "lost"
        return "open" if connection.info.transaction_status == TransactionStatus.INTRANS else "failed"

    def _commit(self, connection: Any) -> None:
        from psycopg.rows import tuple_row

        vars(connection).pop("ritenta_block").__exit__(None, None, None)
        connection.row_factory = tuple_row


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
