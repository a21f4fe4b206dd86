"""One worker's hold on a key, from taking it to settling it as the core says."""

import itertools
import os
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, TypeAlias, TypeVar

from ritenta import _core, _event_loop
from ritenta.idempotency._addresses import check_address
from ritenta.idempotency._detached import HasLeft, outlasting
from ritenta.idempotency._errors import LeaseLost, Refusal, StoreUnavailable
from ritenta.idempotency._store import Store
from ritenta.idempotency._table import Hold, Spellings, Stored, Table, Ticket
from ritenta.idempotency._threads import Lane

T = TypeVar("T")
Ending: TypeAlias = Literal["returned", "rolled-back", "threw", "interrupted"]


class Claim:
    """What the work is given while it holds a key."""

    key: str
    """Pass it on to another service, to make an effect there safe to repeat."""
    scope: str
    rerun: bool
    """Whether an earlier worker held this key and left no result. Check what it did before you do it again."""

    _hold: Hold

    def __init__(self, store: Store, terms: _core.Terms, scope: str, key: str, fingerprint: bytes) -> None:
        check_address(scope, key)
        self.key, self.scope, self.rerun = key, scope, False
        self._store, self._terms = store, terms
        self._ticket = Ticket(scope, key, fingerprint, os.urandom(16), terms)
        self._since = time.monotonic()
        self._connection: Any = None
        self._trouble: Exception | None = None
        self._is_held = self._is_over = False
        # Async code may be cancelled while a thread is still at work. The lock puts the settling after that.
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
                self._begin()
            return self._connection

    async def in_transaction(self, function: Callable[[Any], T]) -> T:
        """Calls `function(claim.transaction())` in a thread. All such calls of one claim share the transaction."""

        def call() -> T:
            with self._lock:
                return function(self.transaction())

        if self._connection is None:
            await self._store._threads.run("waiting", self.transaction)
        return await self._store._threads.run("holding", call)

    def _held_for(self) -> float:
        return time.monotonic() - self._since

    def _take(self, spellings: Spellings = tuple) -> Stored | None:
        """Takes the key, or gives what an earlier holder stored."""
        with self._lock:
            if self._is_over:
                return None
            taken = self._store._claim(self._ticket, spellings, self._held_for())
            if isinstance(taken, Stored):
                return taken
            self._hold, self.rerun, self._is_held, self._since = taken, taken.rerun, True, time.monotonic()
            self._renew_later()
            return None

    def _renew_later(self) -> None:
        def renew() -> None:
            goes_on = self._is_held
            with suppress(Exception):
                goes_on = goes_on and self._store._use(lambda table: table.renew(self._ticket, self._hold), spare=True)
            if goes_on and self._held_for() < self._terms.longest_hold():
                self._renew_later()

        if (interval := self._terms.renew_every()) is not None:
            self._store._threads.later(interval, renew)

    def _begin(self) -> None:
        """The work may already have had an effect, so this tries for longer than a claim does."""
        store = self._store

        def begin(connection: Any) -> None:
            store._begin(connection, self._ticket, self._terms.transaction_time(self._held_for()))

        for failures in itertools.count(1):
            try:
                self._connection, _ = store._hold(begin, store._pool)
                break
            except Exception as error:
                if (pause := _core.Receiver.begin_pause(failures)) is None:
                    self._trouble = error
                    raise StoreUnavailable from error
                time.sleep(pause)
        self._trouble = None
        if self._terms.renew_every() is not None:
            store._attended.add(self._ticket.owner)

    def _finish(self, stored: Stored, status: int | None = None, *, work_has_ended: bool = True) -> None:
        """Settles the key of work that gave a result, or a reply with this status. `LeaseLost` replaces either."""
        with self._lock:
            settlement = self._settlement("returned", status)
            if settlement == "record" and self._connection is not None:
                self._commit(stored, reuse=work_has_ended)
            elif settlement == "record":
                self._record(stored)
            else:
                self._let_go(settlement)
                if settlement == "abandon" or status is None or not _core.releases_key(status):
                    raise LeaseLost from self._trouble

    def _fail(self, error: BaseException, *, is_own: bool | None = None) -> None:
        """Settles the key of work that raised. `LeaseLost` replaces an error that the store's trouble led to."""
        is_own = isinstance(error, Exception | KeyboardInterrupt) if is_own is None else is_own
        with self._lock:
            self._let_go(self._settlement("threw" if is_own else "interrupted", None))
        if self._trouble is not None and isinstance(error, Exception):
            raise LeaseLost from error

    def _settlement(self, ending: Ending, status: int | None) -> str:
        """Ends the work's use of the claim, and rolls back unless the transaction is to be committed."""
        self._is_over = True
        state = "open" if self._connection is None else self._store._state(self._connection)
        if state == "lost":
            self._trouble = ConnectionError("the connection of the work's transaction was lost")
        if state != "open" and ending == "returned":
            ending = "rolled-back"
        settlement = self._terms.settlement(ending, status, self._trouble is not None)
        if state != "open" or settlement != "record":
            self._close()
        return settlement

    def _close(self) -> None:
        """The connection is not reused, so that work which runs on in some thread can write no more."""
        connection, self._connection = self._connection, None
        self._store._attended.discard(self._ticket.owner)
        if connection is not None:
            with suppress(Exception):
                self._store._pool.discard(connection)

    def _commit(self, stored: Stored, *, reuse: bool) -> None:
        store, connection = self._store, self._connection
        try:
            is_recorded = store._table(connection).complete_in_transaction(self._ticket, self._hold, stored)
            if is_recorded:
                store._commit(connection)
            if is_recorded and reuse:
                self._connection = None
                store._pool.give_back(connection)
        except Exception as error:
            is_recorded, self._trouble = False, error
        finally:
            self._is_held = False
            self._close()
        if self._trouble is not None:
            # A commit whose answer was lost may have gone through.
            with suppress(Exception):
                is_recorded = store._use(lambda table: table.is_completed(self._ticket))
        if not is_recorded:
            self._let_go("abandon")
            raise LeaseLost from self._trouble

    def _record(self, stored: Stored) -> None:
        """The effect is done, and only its record keeps a retry from repeating it."""
        self._store._attended.add(self._ticket.owner)
        patience = self._terms.finishing_time(self._held_for())
        if not self._persist(lambda table: table.complete(self._ticket, self._hold, stored), patience):
            raise LeaseLost from self._trouble

    def _let_go(self, settlement: str) -> None:
        self._is_held = False
        if settlement == "release":
            self._persist(lambda table: table.release(self._ticket, self._hold), 0)
        elif self._terms.at_most_once():
            self._persist(lambda table: table.abandon(self._ticket), 0)

    def _persist(self, write: Callable[[Table], T], patience: float) -> T | None:
        """Tries a write for `patience` seconds, and then in the background for as long as the record could last."""
        store, failures, gives_up = self._store, itertools.count(1), time.monotonic() + patience
        record_lasts = (self._hold.record[3] - self._hold.claimed_at) / 1e6 + self._terms.longest_hold()

        def attempt(*, spare: bool) -> T:
            result = store._use(write, spare=spare)
            stop()
            return result

        def stop() -> None:
            self._is_held = False
            store._attended.discard(self._ticket.owner)

        def go_on() -> None:
            try:
                attempt(spare=True)
            except Exception:
                if self._held_for() >= record_lasts:
                    return stop()
                store._threads.later(_core.Receiver.store_pause(next(failures)), go_on)

        try:
            while True:
                try:
                    return attempt(spare=False)
                except Exception as error:
                    if time.monotonic() >= gives_up:
                        self._trouble = error if patience else self._trouble
                        break
                time.sleep(_core.Receiver.store_pause(next(failures)))
        except BaseException:
            store._threads.later(0, go_on)
            raise
        store._threads.later(0, go_on)
        return None

    def _lane(self) -> Lane:
        return "waiting" if self._connection is None else "holding"

    async def _take_async(self, spellings: Spellings = tuple) -> Stored | None:
        def give_back() -> None:
            with self._lock:
                self._is_over = True
                if self._is_held:
                    self._let_go("release")  # No work has begun.

        try:
            return await self._store._threads.run("claiming", lambda: self._take(spellings))
        except Refusal:
            raise
        except BaseException:
            self._store._threads.start("waiting", give_back)
            raise

    async def _carry_out(self, work: Callable[[HasLeft], Awaitable[T]]) -> T:
        """Under `at_most_once` nothing can be repeated, so a cancellation goes straight to the work."""
        if self._terms.at_most_once():
            return await work(lambda: False)
        return await outlasting(work, lambda: max(self._terms.longest_hold() - self._held_for(), 0))

    async def _in_thread(self, action: Callable[[], T]) -> T:
        return await self._store._threads.run(self._lane(), action)

    async def _fail_async(self, error: BaseException, has_left: HasLeft) -> None:
        if isinstance(error, Exception):
            await self._in_thread(lambda: self._fail(error))
            return
        # A task that is being cancelled or closed cannot wait. Work that cancels itself has raised its own error.
        is_own = not has_left() and not isinstance(error, GeneratorExit | SystemExit)
        self._store._threads.start(self._lane(), lambda: self._fail(error, is_own=is_own))
