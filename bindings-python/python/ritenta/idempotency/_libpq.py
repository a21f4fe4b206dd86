"""Running one statement through psycopg's libpq layer, which is the only one that lets a wait for the server end."""

import itertools
import re
import selectors
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from ritenta.idempotency._driver import Rows

_BYTEA, _INTEGERS = 17, (20, 21, 23)
"""The numbers of PostgreSQL's types."""
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def execute(connection: Any, statement: str, values: Sequence[object], timeout: float) -> Rows:
    """The caller holds the connection's lock. A connection that is left in mid-statement is closed."""
    from psycopg import errors, pq

    link, encoding = connection.pgconn, connection.info.encoding
    is_blob = [isinstance(value, bytes) for value in values]
    encoded = [each if isinstance(each, bytes | None) else str(each).encode(encoding) for each in values]
    types = [_BYTEA if blob else 0 for blob in is_blob]
    link.send_query_params(_numbered(statement), encoded, types, list(map(int, is_blob)), pq.Format.BINARY)
    try:
        result = _result(link, time.monotonic() + timeout)
    except (TimeoutError, KeyboardInterrupt):
        connection.close()
        raise
    if result.status == pq.ExecStatus.FATAL_ERROR:
        code = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode()
        try:
            kind = errors.lookup(code)
        except KeyError:
            kind = errors.OperationalError
        raise kind(result.error_message.decode(encoding, "replace").strip())

    def column(row: int, at: int) -> object:
        data, kind = result.get_value(row, at), result.ftype(at)
        if data is None or kind == _BYTEA:
            return data
        return int.from_bytes(data, "big", signed=True) if kind in _INTEGERS else data.decode(encoding)

    rows = [[column(row, at) for at in range(result.nfields)] for row in range(result.ntuples)]
    return Rows(rows, result.command_tuples or 0)


@cache
def _numbered(statement: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement).encode()


def _result(link: Any, deadline: float) -> Any:
    """The statement's last result, which is the error if its commit failed."""
    last = None
    with _Selector() as selector:
        selector.register(socket := link.socket, selectors.EVENT_READ)

        def wait(events: int) -> None:
            selector.modify(socket, events)
            if not selector.select(max(deadline - time.monotonic(), 0)):
                raise TimeoutError("PostgreSQL did not answer within the store's timeout")
            link.consume_input()

        while link.flush():
            wait(selectors.EVENT_READ | selectors.EVENT_WRITE)
        while True:
            while link.is_busy():
                wait(selectors.EVENT_READ)
            if (result := link.get_result()) is None:
                return last
            last = result
