"""The store in PostgreSQL, through psycopg 3."""

import math
from functools import cache
from typing import Any

from ritenta import _core
from ritenta._policy_options import Duration
from ritenta.idempotency._store import Store

_LONGEST_SETTING_MS = 2**31 - 1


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
    """

    _NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
    _PURGE = """
        DELETE FROM ritenta_idempotency WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM ritenta_idempotency WHERE expires_at <= ? AND format <= ? ORDER BY expires_at LIMIT ?
            FOR UPDATE SKIP LOCKED))"""

    def __init__(self, conninfo: str, *, max_connections: int = 10, timeout: Duration = 10) -> None:
        if not isinstance(conninfo, str):
            raise TypeError(f"PostgresStore takes a URL or a connection string (got {type(conninfo).__name__})")
        self._conninfo = conninfo
        self._class = _connection_class()
        super().__init__(max_connections, timeout)

    def _open(self) -> Any:
        connection = self._class.connect(self._conninfo, autocommit=True, connect_timeout=math.ceil(self._timeout))
        try:
            setup = "SELECT to_regclass('ritenta_idempotency'), set_config('lock_timeout', ?, false)"
            [(table, _)] = self._execute(connection, setup, _setting(self._timeout)).fetchall()
            # A role that may not create tables can still use one that is there.
            if table is None:
                with connection.transaction():
                    connection.execute(_core.Receiver.POSTGRES_SCHEMA)
        except BaseException:
            connection.close()
            raise
        return connection

    def _execute(self, connection: Any, statement: str, *parameters: object) -> Any:
        from psycopg.rows import tuple_row

        cursor = connection.cursor(binary=True, row_factory=tuple_row)
        return cursor.execute(statement.replace("?", "%s"), parameters)

    def _is_broken(self, connection: Any) -> bool:
        return bool(connection.broken)

    def _begin(self, connection: Any, lease: float) -> None:
        from psycopg import Transaction

        # Inside a transaction block, psycopg refuses `commit` and `rollback`.
        connection.ritenta_block = Transaction(connection).__enter__()
        # A worker that is paused past its lease must not keep its row locks from the next one.
        self._execute(connection, "SELECT set_config('idle_in_transaction_session_timeout', ?, true)", _setting(lease))

    def _check_open(self, connection: Any) -> None:
        import psycopg

        if connection.info.transaction_status != psycopg.pq.TransactionStatus.INTRANS:
            raise psycopg.OperationalError("the work's transaction has failed or ended")

    def _commit(self, connection: Any) -> None:
        from psycopg.rows import tuple_row

        vars(connection).pop("ritenta_block").__exit__(None, None, None)
        connection.row_factory = tuple_row


def _setting(seconds: float) -> str:
    return str(min(math.ceil(seconds * 1000), _LONGEST_SETTING_MS))
