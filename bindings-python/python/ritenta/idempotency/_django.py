"""The receiver's dealings with Django, which is never imported unless the program uses it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ritenta.idempotency._driver import Rows, rows_of
from ritenta.idempotency._joined import Joined, JoinedStore

_READING = ("SELECT", "SAVEPOINT", "RELEASE", "ROLLBACK", "SHOW", "SET", "PRAGMA")


class DjangoStore(JoinedStore):
    """Keeps records in one of Django's databases, so that `once` commits them with what the ORM writes.

    The work runs inside `atomic()`. If an outer block rolls back, the record goes with it. That leaves no sign
    that the work began, so `once` needs `at_most_once=False` with this store.
    """

    def __init__(self, using: str = "default") -> None:
        self._using = using

    @contextmanager
    def _join(self) -> Iterator[Joined]:
        from django.db import connections, transaction  # type: ignore[import-untyped]

        connection = connections[self._using]
        with transaction.atomic(self._using), connection.cursor() as cursor:

            def execute(statement: str, values: Sequence[object]) -> Rows:
                cursor.execute(statement.replace("?", "%s"), values)
                return rows_of(cursor)

            yield Joined(connection.vendor, execute, connection)


@contextmanager
def uncommitted_writes() -> Iterator[list[Any]]:
    """Gives a list that gains each of Django's connections that the block writes to inside an outer `atomic()`."""
    written: list[Any] = []

    def note(execute: Callable[..., object], sql: object, values: object, many: bool, context: Any) -> object:
        if not written and not str(sql).lstrip("( \n").upper().startswith(_READING):
            written.append(context["connection"])
        return execute(sql, values, many, context)

    with ExitStack() as stack:
        for connection in _in_atomic_blocks():
            stack.enter_context(connection.execute_wrapper(note))
        yield written


def _in_atomic_blocks() -> list[Any]:
    """The blocks of Django's `TestCase` never commit, and do not count."""
    db, conf = sys.modules.get("django.db"), sys.modules.get("django.conf")
    if db is None or conf is None or not conf.settings.configured:
        return []
    return [
        connection
        for connection in db.connections.all()
        if any(not getattr(block, "_from_testcase", False) for block in getattr(connection, "atomic_blocks", ()))
    ]
