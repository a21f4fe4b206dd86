"""Stores that write the record through an ORM, inside its transaction.

The claim, the work and the result commit together or not at all, so no lease is involved: a worker that dies
leaves nothing behind, and a duplicate waits on the database's lock for the first to end.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeVar

from ritenta import _core
from ritenta._errors import refuse
from ritenta.idempotency._addresses import check_address
from ritenta.idempotency._claim import Claim
from ritenta.idempotency._errors import LeaseLost, Refusal, StoreUnavailable
from ritenta.idempotency._table import POSTGRES, SQLITE, Execute, Hold, Stored, Table, Ticket

T = TypeVar("T")

_claims = itertools.count()
"""Such a store may last for one request only, so the whole process shares the count that spaces the purges."""


class Joined(NamedTuple):
    """An ORM's open transaction."""

    vendor: str
    execute: Execute
    handle: Any
    """What `claim.transaction()` gives."""


class JoinedClaim(Claim):
    def __init__(self, table: Table, ticket: Ticket, hold: Hold, handle: Any) -> None:
        self.key, self.scope, self.rerun = ticket.key, ticket.scope, hold.rerun
        self._table, self._ticket, self._hold, self._handle = table, ticket, hold, handle

    def transaction(self) -> Any:
        return self._handle

    async def in_transaction(self, function: Callable[[Any], T]) -> T:
        return function(self._handle)

    def _finish(self, stored: Stored, status: int | None = None, *, work_has_ended: bool = True) -> None:
        try:
            is_recorded = self._table.complete_in_transaction(self._ticket, self._hold, stored)
        except Exception as error:
            raise LeaseLost from error
        if not is_recorded:
            raise LeaseLost


class JoinedStore:
    def _join(self) -> AbstractContextManager[Joined]:
        """A savepoint in the ORM's transaction, or a transaction if it has none. An error rolls it back."""
        raise NotImplementedError

    @contextmanager
    def _claim(self, terms: _core.Terms, scope: str, key: str, fingerprint: bytes) -> Iterator[JoinedClaim | Stored]:
        check_address(scope, key)
        if terms.at_most_once():
            fix = f"needs a SqliteStore or a PostgresStore, since a {type(self).__name__} forgets work that rolls back"
            raise refuse("at_most_once", fix, True)
        ticket = Ticket(scope, key, fingerprint, os.urandom(16), terms)
        with self._join() as joined:
            if joined.vendor not in ("sqlite", "postgresql"):
                raise ValueError(f"{type(self).__name__} needs SQLite or PostgreSQL (got {joined.vendor})")
            try:
                table = _table_in(joined)
                taken = table.claim(ticket, _claims)
            except Refusal:
                raise
            except Exception as error:
                raise StoreUnavailable from error
            yield taken if isinstance(taken, Stored) else JoinedClaim(table, ticket, taken, joined.handle)


def _table_in(joined: Joined) -> Table:
    """It looks for the table each time, because a rollback can take away one that it made."""
    if joined.vendor == "postgresql":
        [(is_missing,)] = joined.execute("SELECT to_regclass('ritenta_idempotency') IS NULL").fetchall()
        if is_missing:
            _create(joined, _core.Receiver.POSTGRES_SCHEMA)
        return Table(POSTGRES, joined.execute)
    try:
        # SQLite lets a transaction wait for the write lock only if it has read nothing yet, so a write comes first.
        joined.execute("DELETE FROM ritenta_idempotency WHERE 0")
    except Exception as error:
        if "no such table" not in str(error):
            raise
        _create(joined, _core.Receiver.SQLITE_SCHEMA)
    return Table(SQLITE, joined.execute)


def _create(joined: Joined, schema: str) -> None:
    for statement in schema.strip().rstrip(";").split(";"):
        joined.execute(statement)
