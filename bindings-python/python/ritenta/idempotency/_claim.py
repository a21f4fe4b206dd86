"""Taking a key, and holding it until the work ends."""

import os
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ritenta import _core, _event_loop
from ritenta._policy_options import Duration
from ritenta.idempotency._addresses import checked_address
from ritenta.idempotency._detached import HasLeft, outlasting
from ritenta.idempotency._driver import Backend, Driver, Outcome, Task
from ritenta.idempotency._errors import LeaseLost, StoreUnavailable
from ritenta.idempotency._lanes import Lane, result_of
from ritenta.idempotency._results import Stored
from ritenta.idempotency._store import PooledBackend

T = TypeVar("T")


def terms_of(
    lease: Duration | None, retention: Duration | None, renew_for: Duration | None, at_most_once: bool
) -> _core.Terms:
    return _core.Terms({"lease": lease, "retention": retention, "renew_for": renew_for, "at_most_once": at_most_once})


class Request(NamedTuple):
    """What a call asks for."""

    scope: str
    key: str
    terms: _core.Terms
    body: bytes
    http: tuple[str, bytes, bytes] | None = None
    """The method, the path with the query as they were sent, and the content type."""
    wait: float = 0

    def machine(self, backend: Backend) -> _core.Receiver:
        address = checked_address(self.scope, self.key)
        return _core.Receiver.take(backend.table, address, self.body, self.http, self.terms, os.urandom(16), self.wait)


class Claim:
    """What the work is given while it holds a key."""

    scope: str
    key: str
    """The key to pass on to a provider. No two scopes share one. With no scope it is usually `request_key`."""
    request_key: str
    """The key that the client sent."""
    rerun: bool
    """Whether earlier work for this key began and left no result. Check what it did before you do it again."""

    def __init__(self, lease: _core.Lease) -> None:
        self.scope, self.request_key, self.key, self.rerun = lease.facts()
        self._lease = lease
        self._is_released = self._is_over = False

    def transaction(self) -> Any:
        """The `sqlite3` or psycopg connection, inside the transaction that will also complete the record.

        What the work writes through it is committed with the record or not at all. Do not commit it or keep it.
        It blocks, so async code uses `in_transaction`.
        """
        raise NotImplementedError

    async def in_transaction(self, function: Callable[[Any], T]) -> T:
        """Calls `function(claim.transaction())` in a thread. All such calls of one claim share the transaction."""
        return function(self.transaction())

    def release(self) -> None:
        """Says that the work did nothing. When it returns or raises, its transaction rolls back and its key is free."""
        if self._is_over:
            raise RuntimeError("the claim has ended, so it is too late to release it")
        self._is_released = True


class ActiveClaim(Claim):
    """A claim on a store with connections of its own, whose lease is renewed until its key is settled."""

    def __init__(self, backend: PooledBackend, lease: _core.Lease) -> None:
        super().__init__(lease)
        self._lanes, self._timers, self._driver = backend.lanes, backend.timers, Driver(backend)
        self._store_failed = False
        # Async code may be cancelled while a thread is still at work. The lock puts the settling after that.
        self._lock = threading.RLock()
        self._renewal = Task(self._driver, lease.renew())
        self._renewal.start_asleep()

    @property
    def has_transaction(self) -> bool:
        return self._driver.transaction is not None

    def transaction(self) -> Any:
        if _event_loop.running() is not None:
            raise RuntimeError("transaction() would block the event loop; use `await claim.in_transaction(function)`")
        with self._lock:
            if self._is_over:
                raise RuntimeError("the claim has ended, and its transaction with it")
            if self._driver.transaction is None:
                self._store_failed = True
                Task(self._driver, self._lease.begin()).run()
                self._store_failed = False
            assert self._driver.transaction is not None
            return self._driver.transaction.connection

    async def in_transaction(self, function: Callable[[Any], T]) -> T:
        def call() -> T:
            with self._lock:
                return function(self.transaction())

        if not self.has_transaction:
            await self._lanes.run("waiting", self.transaction)
        return await self._lanes.run("holding", call)

    def _finish(self, stored: Stored, status: int | None = None, *, work_has_ended: bool = True) -> None:
        """Settles the key of work that gave a result, or a reply with this status. `LeaseLost` replaces either."""
        self._driver.may_reuse_connection = work_has_ended
        self._end(stored, status)

    def _fail(self, error: BaseException, *, is_own: bool | None = None) -> None:
        """Settles the key of work that raised. `LeaseLost` replaces an error that the store's trouble led to."""
        is_own = isinstance(error, Exception | KeyboardInterrupt) if is_own is None else is_own
        try:
            self._end(None, interrupted=not is_own)
        except LeaseLost as lost:
            if isinstance(error, Exception):
                raise lost from error

    def _abandon_soon(self) -> None:
        """Settles a claim whose work will never be heard of again. It does nothing if the claim has ended."""

        def abandon() -> None:
            """Settling waits for a connection, which the thread that renews every lease must not do."""
            with suppress(RuntimeError):  # The process is ending.
                self._lanes.start(self._lane(), lambda: self._fail(GeneratorExit()))

        if not self._is_over:
            self._timers.call_later(0, abandon)

    def _end(self, stored: Stored | None, status: int | None = None, *, interrupted: bool = False) -> None:
        with self._lock:
            if self._is_over:
                return
            self._is_over = True
            machine = self._lease.end(
                stored,
                status,
                released=self._is_released,
                interrupted=interrupted,
                in_transaction=self.has_transaction,
                store_failed=self._store_failed,
            )
            task = Task(self._driver, machine)
            try:
                task.run()
            except KeyboardInterrupt:
                task.start()
                raise
            finally:
                # The result may have to wait for a connection, and the key is this worker's until then.
                self._renewal.stop()
                self._timers.cancel(self._renewal.go_on)

    def _lane(self) -> Lane:
        return "holding" if self.has_transaction else "waiting"

    async def _carry_out(self, work: Callable[[HasLeft], Awaitable[T]]) -> T:
        return await outlasting(work, lambda: self._lease.time_left(time.monotonic()))

    async def _in_thread(self, action: Callable[[], T]) -> T:
        return await self._lanes.run(self._lane(), action)

    async def _fail_async(self, error: BaseException, has_left: HasLeft) -> None:
        if isinstance(error, Exception):
            await self._in_thread(lambda: self._fail(error))
            return
        # A task that is being cancelled or closed cannot wait. Work that cancels itself has raised its own error.
        is_own = not has_left() and not isinstance(error, GeneratorExit | SystemExit)
        self._lanes.start(self._lane(), lambda: self._fail(error, is_own=is_own))


def take(backend: PooledBackend, request: Request) -> ActiveClaim | Stored:
    """Takes the key, or gives what an earlier holder stored."""
    return _taken(backend, Task(Driver(backend), request.machine(backend)).run())


async def take_async(backend: PooledBackend, request: Request) -> ActiveClaim | Stored:
    task = Task(Driver(backend), request.machine(backend))

    def advance(queued_at: float) -> ActiveClaim | Stored | float:
        # In an outage each call would otherwise wait out the timeouts of all those before it.
        if backend.is_failing and time.monotonic() - queued_at > backend.timeout:
            raise StoreUnavailable from TimeoutError(f"the store has been failing for over {backend.timeout:g} s")
        if isinstance(given := task.advance(), float):
            return given
        backend.is_failing = given[:2] == ("refused", StoreUnavailable._code)
        return _taken(backend, task.checked(given))

    def give_back(done: Any) -> None:
        """The caller was cancelled, so no work will begin."""
        if done.exception() is None and isinstance(claim := done.result(), ActiveClaim):
            claim.release()
            with suppress(RuntimeError):  # The process is ending.
                backend.lanes.start("waiting", lambda: claim._end(None))

    while True:
        future = backend.lanes.start("claiming", partial(advance, time.monotonic()))
        try:
            given = await result_of(future)
        except BaseException:
            future.add_done_callback(give_back)
            raise
        if not isinstance(given, float):
            return given
        await _event_loop.sleep(given)


def _taken(backend: PooledBackend, outcome: Outcome) -> ActiveClaim | Stored:
    return ActiveClaim(backend, outcome[1]) if outcome[0] == "run" else Stored(*outcome[1:])
