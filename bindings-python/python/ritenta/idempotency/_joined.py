"""Stores that write the record through an ORM, inside its transaction.

The claim, the work and the result commit together or not at all, so no lease is involved: a worker that dies
leaves nothing behind, and a duplicate waits on the database's lock for the first to end.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple, NoReturn

from ritenta import _core
from ritenta.idempotency._claim import Claim, Request
from ritenta.idempotency._driver import Driver, Outcome, Rows, Task
from ritenta.idempotency._results import Stored
from ritenta.idempotency._store import BaseStore

_TABLES = {"sqlite": _core.Table("sqlite", True), "postgresql": _core.Table("postgres", True)}
"""Such a store may last for one request only, so the whole process shares the count that spaces the purges."""


class Joined(NamedTuple):
    """An ORM's open transaction, as a backend."""

    vendor: str
    execute: Callable[[str, Sequence[object]], Rows]
    handle: Any
    """What `claim.transaction()` gives."""

    @property
    def table(self) -> _core.Table:
        if self.vendor not in _TABLES:
            raise ValueError(f"an ORM's store needs SQLite or PostgreSQL (got {self.vendor})")
        return _TABLES[self.vendor]

    def query(self, statement: str, values: Sequence[object], *, in_background: bool) -> Rows:
        return self.execute(statement, values)

    def begin(self) -> NoReturn:
        raise RuntimeError("the work is already in the ORM's transaction")

    def later(self, delay: float, action: Callable[[], object]) -> NoReturn:
        raise RuntimeError("nothing outlasts the ORM's transaction")


class _Released(Exception):
    """Raised through the ORM's transaction, to roll back work that has released its key."""


class JoinedClaim(Claim):
    def __init__(self, joined: Joined, lease: _core.Lease) -> None:
        super().__init__(lease)
        self._joined = joined

    def transaction(self) -> Any:
        return self._joined.handle

    def _finish(self, stored: Stored) -> None:
        self._is_over = True
        if self._is_released:
            raise _Released
        machine = self._lease.end(
            stored, None, released=False, interrupted=False, in_transaction=True, store_failed=False
        )
        Task(Driver(self._joined), machine).run()


class JoinedStore(BaseStore):
    def _join(self) -> AbstractContextManager[Joined]:
        """A savepoint in the ORM's transaction, or a transaction if it has none. An error rolls it back."""
        raise NotImplementedError

    @contextmanager
    def _claim(self, request: Request) -> Iterator[JoinedClaim | Stored]:
        with suppress(_Released), self._join() as joined:
            outcome = Task(Driver(joined), request.machine(joined)).run()
            yield JoinedClaim(joined, outcome[1]) if outcome[0] == "run" else Stored(*outcome[1:])

    def _operate(self, machine: _core.Receiver) -> Outcome:
        with self._join() as joined:
            return Task(Driver(joined), machine).run()
