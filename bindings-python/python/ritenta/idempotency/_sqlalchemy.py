"""The store in a SQLAlchemy session."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ritenta.idempotency._driver import Rows
from ritenta.idempotency._joined import Joined, JoinedStore


class SqlAlchemyStore(JoinedStore):
    """Keeps records through a `Session`, so that `once` commits them with what the session writes.

    If the session is in a transaction, the record joins it and is yours to commit or roll back. Otherwise `once`
    commits. The work may flush, and may not commit. A rollback leaves no sign that the work began, so `once`
    needs `at_most_once=False` with this store.
    """

    def __init__(self, session: Any) -> None:
        from sqlalchemy.orm import Session, scoped_session

        if not isinstance(session, Session | scoped_session):
            raise TypeError(f"SqlAlchemyStore takes a Session (got {type(session).__name__})")
        self._session = session

    @contextmanager
    def _join(self) -> Iterator[Joined]:
        from sqlalchemy import event, text

        session = self._session() if callable(self._session) else self._session
        with ExitStack() as stack:
            if not session.in_transaction():
                stack.enter_context(session.begin())
            connection = session.connection()
            driver = connection.connection.dbapi_connection
            if connection.dialect.name == "sqlite" and not getattr(driver, "in_transaction", True):
                # sqlite3 begins no transaction for a savepoint, whose release would then commit.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            stack.enter_context(session.begin_nested())
            event.listen(connection, "commit", _refuse_commit)
            stack.callback(event.remove, connection, "commit", _refuse_commit)

            def execute(statement: str, values: Sequence[object]) -> Rows:
                numbers = itertools.count()
                named = re.sub(r"\?", lambda _: f":v{next(numbers)}", statement)
                result = session.connection().execute(text(named), {f"v{at}": each for at, each in enumerate(values)})
                return Rows([list(row) for row in result]) if result.returns_rows else Rows((), max(result.rowcount, 0))

            yield Joined(connection.dialect.name, execute, session)


def _refuse_commit(connection: Any) -> None:
    # SQLAlchemy does not roll back after a commit that fails, so the connection is ended to make sure of it.
    connection.invalidate()
    raise RuntimeError("the work must not commit the session: it is committed together with the record")
