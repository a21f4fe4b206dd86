"""What the stores with connections of their own have in common."""

import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

from ritenta import _core
from ritenta._errors import refuse
from ritenta._policy_options import Duration
from ritenta.idempotency._addresses import check_address
from ritenta.idempotency._errors import Refusal, StoreUnavailable
from ritenta.idempotency._pool import Pool
from ritenta.idempotency._table import Dialect, Hold, Spellings, Stored, Table, Ticket
from ritenta.idempotency._threads import Threads

T = TypeVar("T")


class Store:
    _DIALECT: ClassVar[Dialect]

    def __init__(self, max_connections: int, timeout: Duration) -> None:
        if type(max_connections) is not int or max_connections < 1:
            raise refuse("max_connections", "must be a whole number from 1 up", max_connections)
        self._timeout = _core.duration("timeout", timeout)
        if not 0.001 <= self._timeout <= min(threading.TIMEOUT_MAX, 86_400):
            raise refuse("timeout", "must be from 1 ms to a day", timeout)
        self._pool = Pool(self._open, max_connections, self._timeout)
        # A renewal cannot wait for the transactions of long work to give their connections back.
        self._spare = Pool(self._open, 1, self._timeout)
        self._threads = Threads(max_connections)
        self._claims = itertools.count()
        self._is_failing = False
        self._attended: set[bytes] = set()
        """The owners in this process that hold their keys though the table cannot show it."""

    def purge(self) -> int:
        """Deletes one batch of expired records, and says how many. Claims do this by themselves now and then."""
        return self._use(Table.purge)

    def release(self, scope: str, key: str) -> bool:
        """Frees a key whose outcome is unknown, once you have found out what happened, and says whether it did.

        A key that is completed, or whose worker still holds it, stays as it is.
        """
        check_address(scope, key)
        try:
            return self._use(lambda table: table.release_lapsed(scope, key, self._attended))
        except Exception as error:
            raise StoreUnavailable from error

    def close(self) -> None:
        """Closes the idle connections. The store opens new ones if it is used again."""
        self._pool.close_idle()
        self._spare.close_idle()

    def _open(self) -> Any:
        """A connection in autocommit mode, to a database that has the table."""
        raise NotImplementedError

    def _execute(self, connection: Any, statement: str, *parameters: object) -> Any:
        raise NotImplementedError

    def _is_broken(self, connection: Any) -> bool:
        return False

    def _begin(self, connection: Any, ticket: Ticket, limit: float) -> None:
        """Opens a transaction that the work cannot commit by itself, and that may stay open for `limit` seconds."""
        raise NotImplementedError

    def _commit(self, connection: Any) -> None:
        raise NotImplementedError

    def _state(self, connection: Any) -> Literal["open", "failed", "lost"]:
        """Whether the work's transaction can commit, was undone by one of its statements, or was cut off."""
        raise NotImplementedError

    def _table(self, connection: Any) -> Table:
        return Table(self._DIALECT, partial(self._execute, connection))

    def _hold(self, action: Callable[[Any], T], pool: Pool) -> tuple[Any, T]:
        """Runs an action on a connection that the caller then holds."""
        while True:
            connection, reused = pool.take()
            try:
                return connection, action(connection)
            except Refusal:
                pool.give_back(connection)
                raise
            except BaseException as error:
                # A database that restarted has left dead connections behind. Every action is safe to repeat.
                again = reused and isinstance(error, Exception) and self._is_broken(connection)
                pool.discard(connection)
                if not again:
                    raise
                pool.close_idle()

    def _use(self, action: Callable[[Table], T], *, spare: bool = False) -> T:
        pool = self._spare if spare else self._pool
        connection, result = self._hold(lambda connection: action(self._table(connection)), pool)
        pool.give_back(connection)
        return result

    def _claim(self, ticket: Ticket, spellings: Spellings, waited: float) -> Hold | Stored:
        """`waited` is how long the call has queued for a thread."""
        if self._is_failing and waited > self._timeout:
            raise StoreUnavailable from TimeoutError(f"the store has been failing for over {self._timeout:g} s")
        try:
            taken = self._use(lambda table: table.claim(ticket, self._claims, spellings, self._attended))
        except Refusal:
            raise
        except Exception as error:
            self._is_failing = True
            raise StoreUnavailable from error
        self._is_failing = False
        return taken


def checked_store(store: object) -> Store:
    if not isinstance(store, Store):
        raise TypeError(f"the store must be a SqliteStore or a PostgresStore (got {type(store).__name__})")
    return store
