"""What every store offers an operator, and what the stores with connections of their own have in common."""

import os
import threading
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from ritenta import _core
from ritenta._errors import refuse
from ritenta._policy_options import Duration
from ritenta._threads import Timers
from ritenta.idempotency._addresses import checked_address
from ritenta.idempotency._driver import Driver, Outcome, Rows, Task, Transaction, Unreachable
from ritenta.idempotency._lanes import Lanes
from ritenta.idempotency._pool import Pool
from ritenta.idempotency._results import Reply, stored_reply, stored_result

T = TypeVar("T")

_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, timezone.utc), timedelta(milliseconds=1)


class UnknownKey(NamedTuple):
    """A key whose work began and was not recorded."""

    scope: str
    key: str
    """The key that the client sent, as `resolve` and `release` take it."""
    provider_key: str
    """What the work had as `claim.key`, under which a provider knows it."""
    since: datetime


class BaseStore:
    def unknown(self, *, after: UnknownKey | None = None, limit: int | None = None) -> list[UnknownKey]:
        """A page of the unknown outcomes, oldest first. For the next page, give this one's last entry as `after`."""
        if not isinstance(after, UnknownKey | None):
            raise refuse("after", "must be an entry of the page before", after)
        if limit is not None and (type(limit) is not int or not 0 < limit < 2**32):
            raise refuse("limit", "must be a whole number from 1 to 1000", limit)
        start = None if after is None else (after.scope, after.key, (after.since - _EPOCH) // _MILLISECOND)
        _, page = self._operate(_core.Receiver.list_unknown(start, limit))
        return [UnknownKey(scope, key, other, _EPOCH + since * _MILLISECOND) for scope, key, other, since in page]

    def resolve(self, scope: str, key: str, result: object) -> bool:
        """Records what really happened, as a result or a `Reply`, for a key whose outcome is unknown.

        It says whether it did. A key that is completed, or whose worker still holds it, stays as it is.
        """
        if isinstance(result, Reply):
            if type(result.status) is not int or not 200 <= result.status <= 599:
                raise refuse("status", "must be a whole number from 200 to 599", result.status)
            stored = stored_reply(result.status, result.header_pairs, result.body)
        else:
            stored = stored_result(result)
        return bool(self._operate(_core.Receiver.settle(checked_address(scope, key), stored))[1])

    def release(self, scope: str, key: str) -> bool:
        """Frees a key whose outcome is unknown, once you have found that nothing happened. It answers as `resolve`."""
        return bool(self._operate(_core.Receiver.settle(checked_address(scope, key), None))[1])

    def purge(self) -> int:
        """Deletes one batch of expired records, and says how many. Claims do this by themselves now and then."""
        return int(self._operate(_core.Receiver.purge())[1])

    def _operate(self, machine: _core.Receiver) -> Outcome:
        raise NotImplementedError


class PooledBackend:
    """A database that is reached through connections of the store's own."""

    DATABASE: ClassVar[Literal["sqlite", "postgres"]]

    def __init__(self, max_connections: int, timeout: Duration) -> None:
        if type(max_connections) is not int or max_connections < 1:
            raise refuse("max_connections", "must be a whole number from 1 up", max_connections)
        self.timeout = _core.duration("timeout", timeout)
        if not 0.001 <= self.timeout <= min(threading.TIMEOUT_MAX, 86_400):
            raise refuse("timeout", "must be from 1 ms to a day", timeout)
        self.pool = Pool(self.open, max_connections, self.timeout)
        # A renewal cannot wait for the transactions of long work to give their connections back.
        self.spare = Pool(self.open, 1, self.timeout)
        self.lanes = Lanes(max_connections)
        self.timers = Timers()
        self.is_failing = False
        self._table = os.getpid(), _core.Table(self.DATABASE, False)

    @property
    def table(self) -> _core.Table:
        """A forked child has none of its parent's claims."""
        if self._table[0] != os.getpid():
            self._table = os.getpid(), _core.Table(self.DATABASE, False)
        return self._table[1]

    def open(self) -> Any:
        """A connection in autocommit mode."""
        raise NotImplementedError

    def execute(self, connection: Any, statement: str, values: Sequence[object]) -> Rows:
        raise NotImplementedError

    def is_broken(self, connection: Any) -> bool:
        return False

    def transaction_on(self, connection: Any) -> Transaction:
        """Opens a transaction that the work cannot commit by itself."""
        raise NotImplementedError

    def query(self, statement: str, values: Sequence[object], *, in_background: bool) -> Rows:
        pool = self.spare if in_background else self.pool
        connection, rows = self._with_connection(pool, lambda connection: self.execute(connection, statement, values))
        pool.give_back(connection)
        return rows

    def begin(self) -> Transaction:
        return self._with_connection(self.pool, self.transaction_on)[1]

    def later(self, delay: float, action: Callable[[], object]) -> None:
        self.timers.call_later(delay, action)

    def _with_connection(self, pool: Pool, action: Callable[[Any], T]) -> tuple[Any, T]:
        """Runs an action on a connection that the caller then holds."""
        lost: Exception | None = None
        while True:
            try:
                connection, reused = pool.take()
            except Exception as error:
                raise lost or Unreachable() from error
            try:
                return connection, action(connection)
            except BaseException as error:
                is_broken = self.is_broken(connection)
                pool.discard(connection)
                # A database that restarted has left dead connections behind. Every action is safe to repeat.
                if not (reused and is_broken and isinstance(error, Exception) and lost is None):
                    raise
                lost = error
                pool.close_idle()


class Store(BaseStore):
    _backend: PooledBackend

    def close(self) -> None:
        """Closes the idle connections. The store opens new ones if it is used again."""
        self._backend.pool.close_idle()
        self._backend.spare.close_idle()

    def _operate(self, machine: _core.Receiver) -> Outcome:
        return Task(Driver(self._backend), machine).run()


def backend_of(store: object) -> PooledBackend:
    if not isinstance(store, Store):
        raise TypeError(f"the store must be a SqliteStore or a PostgresStore (got {type(store).__name__})")
    return store._backend
