"""The loop that carries out the actions of the core's receiver, and what it needs of a database."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeAlias

from ritenta import _core
from ritenta.idempotency._errors import (
    KeyInProgress,
    KeyMismatch,
    LeaseLost,
    OutcomeUnknown,
    StoreUnavailable,
    TableError,
)
from ritenta.idempotency._log import log_error

Outcome: TypeAlias = tuple[Any, ...]
"""Its first item is "done", "run", "replay", "refused", "changed" or "unknown"."""


class Rows(NamedTuple):
    rows: Sequence[Sequence[object]] = ()
    changed: int = 0


def rows_of(cursor: Any) -> Rows:
    """What a cursor of the DB-API gave."""
    return Rows((), max(cursor.rowcount, 0)) if cursor.description is None else Rows(cursor.fetchall())


class Unreachable(Exception):
    """Nothing was sent, since there was no connection. The cause says why."""

    sqlstate = "08001"


class Transaction(Protocol):
    connection: Any

    def query(self, statement: str, values: Sequence[object]) -> Rows: ...

    def probe(self, *, in_background: bool) -> None:
        """Raises unless it can still commit. In the background it never waits for the work's own statement."""

    def commit(self, *, reuse: bool) -> None: ...

    def rollback(self) -> None: ...

    def abort(self) -> None:
        """Ends it and frees its place in the pool, while another thread may be using it. `rollback` may follow."""


class Backend(Protocol):
    @property
    def table(self) -> _core.Table: ...

    def query(self, statement: str, values: Sequence[object], *, in_background: bool) -> Rows:
        """Runs SQL that has a `?` for each value."""

    def begin(self) -> Transaction: ...

    def later(self, delay: float, action: Callable[[], object]) -> None: ...


class Driver:
    """What the tasks of one claim, or of one call of a store, share."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.transaction: Transaction | None = None
        self.may_reuse_connection = True
        self.last_error: BaseException | None = None
        self.lock = threading.Lock()
        """Keeps a renewal's probe off a transaction that is being ended."""


class Task:
    """One machine, as far as it has come."""

    def __init__(self, driver: Driver, machine: _core.Receiver) -> None:
        self._driver, self._machine = driver, machine
        self._action: tuple[Any, ...] = ("start",)
        self._in_background = self._is_stopped = False

    def advance(self) -> float | Outcome:
        """Goes on until the machine has an outcome for the caller, or must sleep for some seconds."""
        table = self._driver.backend.table
        while not self._is_stopped:
            try:
                rows, changed = self._perform(*self._action) or Rows()
            except Exception as error:
                if not self._in_background:
                    self._driver.last_error = error.__cause__ if isinstance(error, Unreachable) else error
                # An ORM wraps its driver's error in one of its own.
                code = getattr(error, "sqlstate", None) or getattr(error.__cause__, "sqlstate", None) or ""
                self._action = self._machine.failed(table, code, _first_line(error), time.monotonic())
            else:
                self._action = self._machine.succeeded(table, rows, changed, time.monotonic())
            if self._action[0] in ("sleep", "detach", "finish"):
                given: float | Outcome = self._action[1]
                if self._action[0] == "detach":
                    self.start()
                return given
        return ("done",)

    def run(self) -> Outcome:
        """Blocks until there is an outcome, and raises the error of a refusal."""
        while isinstance(given := self.advance(), float):
            time.sleep(given)
        return self.checked(given)

    def checked(self, outcome: Outcome) -> Outcome:
        if outcome[0] != "refused":
            return outcome
        _, code, retry_after, detail = outcome
        if code == KeyInProgress._code:
            raise KeyInProgress(retry_after)
        for kind in (KeyMismatch, OutcomeUnknown):
            if code == kind._code:
                raise kind
        cause = self._driver.last_error if detail is None else TableError(detail)
        raise (LeaseLost if code == LeaseLost._code else StoreUnavailable) from cause

    def start(self) -> None:
        """Goes on with nobody waiting for it."""
        self._in_background = True
        self._driver.backend.later(0, self.go_on)

    def start_asleep(self) -> None:
        """`start`, for a machine whose first action is to sleep. Most are stopped before they wake."""
        self._in_background = True
        self.go_on()

    def stop(self) -> None:
        self._is_stopped = True

    def go_on(self) -> None:
        """This is the action that it gives to the backend's `later`."""
        if self._action[0] != "finish" and isinstance(delay := self.advance(), float):
            self._driver.backend.later(delay, self.go_on)

    def _perform(self, name: str, *details: Any) -> Rows | None:
        driver = self._driver
        if name == "query":
            return driver.backend.query(details[0], details[1], in_background=self._in_background)
        if name == "begin":
            driver.transaction = driver.backend.begin()
        elif name == "log-unknown":
            log_error("outcome-unknown", scope=details[0], key=details[1], fix=OutcomeUnknown._fix)
        elif name in ("query-in-transaction", "probe", "commit", "rollback", "abort"):
            # A commit may run the user's triggers, and the renewals of other keys must not wait for those.
            if not driver.lock.acquire(blocking=name != "probe" or not self._in_background):
                return None
            try:
                return self._in_transaction(name, *details)
            finally:
                driver.lock.release()
        return None

    def _in_transaction(self, name: str, *details: Any) -> Rows | None:
        driver, transaction = self._driver, self._driver.transaction
        if transaction is None:
            raise ConnectionError("the work has no transaction")
        if name == "query-in-transaction":
            return transaction.query(*details)
        if name == "probe":
            transaction.probe(in_background=self._in_background)
        elif name == "commit":
            transaction.commit(reuse=driver.may_reuse_connection)
            driver.transaction = None
        else:
            with suppress(Exception):
                if name == "abort":
                    transaction.abort()
                else:
                    driver.transaction = None
                    transaction.rollback()
            if details:
                driver.backend.query(details[0], details[1], in_background=True)
        return None


def _first_line(error: BaseException) -> str:
    """The later lines of an ORM's message may quote the values, which are a user's text."""
    cause = error.__cause__ if isinstance(error, Unreachable) else error
    return str(cause).partition("\n")[0].encode(errors="replace").decode()
