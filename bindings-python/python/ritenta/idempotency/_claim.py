"""One worker's hold on a key, from taking it to completing or releasing it."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ritenta import _core, _event_loop
from ritenta.idempotency import _threads
from ritenta.idempotency._errors import LeaseLost, Refusal, StoreUnavailable
from ritenta.idempotency._store import Store, Stored, Ticket

T = TypeVar("T")


class Claim:
    """What the work is given while it holds a key."""

    key: str
    """Pass it on to another service, to make an effect there safe to repeat."""
    scope: str

    def __init__(self, store: Store, terms: _core.Terms, scope: str, key: str, fingerprint: bytes) -> None:
        if not isinstance(scope, str):
            raise TypeError(f"the scope must be text (got {type(scope).__name__})")
        if "\0" in scope or len(scope.encode()) > _core.Receiver.MAX_SCOPE:
            raise ValueError(f"the scope must be at most {_core.Receiver.MAX_SCOPE} bytes long, with no NUL")
        self.key, self.scope = key, scope
        self._store = store
        self._ticket = Ticket(scope, key, fingerprint, os.urandom(16), terms)
        self._connection: Any = None
        self._is_held = self._is_over = False
        # Async code may be cancelled while a thread is still at work. The lock puts the release after that.
        self._lock = threading.RLock()

    def transaction(self) -> Any:
        """The `sqlite3` or psycopg connection, inside the transaction that will also complete the record.

        What the work writes through it is committed with the record or not at all. Do not commit it or keep it.
        It blocks, so async code uses `in_transaction`.
        """
        if _event_loop.running() is not None:
            raise RuntimeError("transaction() would block the event loop; use `await claim.in_transaction(function)`")
        with self._lock:
            if self._is_over:
                raise RuntimeError("the claim has ended, and its transaction with it")
            if self._connection is None:
                lease = self._ticket.terms.lease()
                try:
                    self._connection, _ = self._store._hold(lambda db: self._store._begin(db, lease))
                except Exception as error:
                    raise StoreUnavailable from error
            return self._connection

    async def in_transaction(self, function: Callable[[Any], T]) -> T:
        """Calls `function(claim.transaction())` in a thread. All such calls of one claim share the transaction."""

        def call() -> T:
            with self._lock:
                return function(self.transaction())

        return await _threads.in_thread(call)

    def _take(self) -> Stored | None:
        """Takes the key, or gives what an earlier holder stored."""
        with self._lock:
            if self._is_over:
                return None
            try:
                stored = self._store._use(lambda db: self._store._claim(db, self._ticket))
            except Refusal:
                raise
            except Exception as error:
                raise StoreUnavailable from error
            self._is_held = stored is None
            return stored

    def _complete(self, stored: Stored, *, work_has_ended: bool = True) -> None:
        with self._lock:
            self._is_over = True
            try:
                if self._connection is None:
                    # Whatever comes of this, the effect is done: the key must not be released early.
                    self._is_held = False
                    recorded = self._store._use(lambda db: self._store._complete(db, self._ticket, stored))
                else:
                    recorded = self._commit(stored, reuse=work_has_ended)
            except Exception as error:
                raise LeaseLost from error
            finally:
                self._release()
            if not recorded:
                raise LeaseLost

    def _commit(self, stored: Stored, *, reuse: bool) -> bool:
        store, connection = self._store, self._connection
        store._check_open(connection)
        if not store._complete(connection, self._ticket, stored):
            return False
        store._commit(connection)
        self._is_held = False
        if reuse:
            self._connection = None
            store._pool.give_back(connection)
        return True

    def _release(self) -> None:
        """Rolls back, and frees the key. If the store is down, the lease frees it."""
        with self._lock:
            self._is_over = True
            connection, self._connection = self._connection, None
            held, self._is_held = self._is_held, False
            # Closed and not reused, so that work which runs on in some thread can write no more.
            with suppress(Exception):
                if connection is not None:
                    self._store._pool.discard(connection)
            with suppress(Exception):
                if held:
                    self._store._use(lambda db: self._store._release(db, self._ticket))

    async def _take_async(self) -> Stored | None:
        try:
            return await _threads.in_thread(self._take)
        except Refusal:
            raise
        except BaseException:
            _threads.start(self._release)
            raise

    async def _release_after(self, error: BaseException | None) -> None:
        """A task that is being cancelled or closed cannot wait."""
        if error is None or isinstance(error, Exception):
            await _threads.in_thread(self._release)
        else:
            _threads.start(self._release)


def checked_store(store: Store) -> Store:
    if not isinstance(store, Store):
        raise TypeError(f"the store must be a SqliteStore or a PostgresStore (got {type(store).__name__})")
    return store
