"""The SQL that both databases share.

A record is read, the core decides, and the answer is written only if the record is still the one that was read.
So no lock is held between statements, and a worker that is paused there blocks nobody.
"""

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ritenta import _core
from ritenta._errors import refuse
from ritenta._policy_options import Duration
from ritenta.idempotency._errors import KeyInProgress, KeyMismatch
from ritenta.idempotency._pool import Pool

T = TypeVar("T")

_COLUMNS = "format, fingerprint, owner, lease_until, expires_at, head, result"
_INSERT = """
    INSERT INTO ritenta_idempotency (fingerprint, owner, lease_until, expires_at, format, scope, key)
    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
_TAKE_OVER = """
    UPDATE ritenta_idempotency
    SET fingerprint = ?, owner = ?, lease_until = ?, expires_at = ?, format = ?, head = NULL, result = NULL
    WHERE scope = ? AND key = ? AND owner = ? AND COALESCE(lease_until, -1) = ?"""
_STILL_HELD = "scope = ? AND key = ? AND owner = ? AND lease_until IS NOT NULL"
_COMPLETE = (
    f"UPDATE ritenta_idempotency SET lease_until = NULL, expires_at = ?, head = ?, result = ? WHERE {_STILL_HELD}"
)
_RELEASE = f"DELETE FROM ritenta_idempotency WHERE {_STILL_HELD}"


@dataclass(frozen=True)
class Ticket:
    """One worker's attempt on one key."""

    scope: str
    key: str
    fingerprint: bytes
    owner: bytes
    terms: _core.Terms


@dataclass(frozen=True)
class Stored:
    """What completed work left. `result` is `None` if it could not be kept."""

    head: str | None
    result: bytes | None


class Store:
    _NOW: str
    """An SQL expression for the time, in microseconds since 1970."""
    _PURGE: str
    """Takes the time, the format and the size of the batch."""

    def __init__(self, max_connections: int, timeout: Duration) -> None:
        if type(max_connections) is not int or max_connections < 1:
            raise refuse("max_connections", "must be a whole number from 1 up", max_connections)
        self._timeout = _core.duration("timeout", timeout)
        if not 0.001 <= self._timeout <= min(threading.TIMEOUT_MAX, 86_400):
            raise refuse("timeout", "must be from 1 ms to a day", timeout)
        self._pool = Pool(self._open, max_connections, self._timeout)
        self._claims = itertools.count()

    def purge(self) -> int:
        """Deletes one batch of expired records, and says how many. Claims do this by themselves now and then."""
        return self._use(self._purge)

    def close(self) -> None:
        """Closes the idle connections. The store opens new ones if it is used again."""
        self._pool.close_idle()

    def _open(self) -> Any:
        """A connection in autocommit mode, to a database that has the table."""
        raise NotImplementedError

    def _execute(self, connection: Any, statement: str, *parameters: object) -> Any:
        raise NotImplementedError

    def _is_broken(self, connection: Any) -> bool:
        return False

    def _begin(self, connection: Any, lease: float) -> None:
        """Opens a transaction that the work cannot commit by itself."""
        raise NotImplementedError

    def _commit(self, connection: Any) -> None:
        raise NotImplementedError

    def _check_open(self, connection: Any) -> None:
        """Raises if the work's transaction has been rolled back."""
        raise NotImplementedError

    def _hold(self, action: Callable[[Any], T]) -> tuple[Any, T]:
        """Runs an action on a connection that the caller then holds."""
        while True:
            connection, reused = self._pool.take()
            try:
                return connection, action(connection)
            except (KeyInProgress, KeyMismatch):
                self._pool.give_back(connection)
                raise
            except BaseException as error:
                # A database that restarted has left dead connections behind. Every action is safe to repeat.
                again = reused and isinstance(error, Exception) and self._is_broken(connection)
                self._pool.discard(connection)
                if not again:
                    raise
                self._pool.close_idle()

    def _use(self, action: Callable[[Any], T]) -> T:
        connection, result = self._hold(action)
        self._pool.give_back(connection)
        return result

    def _read(self, connection: Any, ticket: Ticket) -> tuple[int, "_core._Columns | None", Stored]:
        """The time, the record if there is one, and its result."""
        statement = f"""
            SELECT {self._NOW}, {_COLUMNS} FROM (SELECT 1) AS always
            LEFT JOIN ritenta_idempotency ON scope = ? AND key = ?"""
        [(now, version, fingerprint, owner, lease_until, expires_at, head, result)] = self._execute(
            connection, statement, ticket.scope, ticket.key
        ).fetchall()
        if version is not None and version > _core.Receiver.FORMAT:
            raise ValueError(f"the record has format {version}, which needs a newer Ritenta")
        record = None if version is None else (fingerprint, owner, lease_until, expires_at)
        return now, record, Stored(head, result)

    def _claim(self, connection: Any, ticket: Ticket) -> Stored | None:
        """Takes the key, or gives what an earlier holder stored."""
        while True:
            now, record, stored = self._read(connection, ticket)
            answer, times, wait = ticket.terms.claim(record, ticket.fingerprint, ticket.owner, now)
            if answer == "mismatch":
                raise KeyMismatch
            if answer == "in-progress":
                raise KeyInProgress(wait)
            if times is None:
                return stored
            if next(self._claims) % _core.Receiver.PURGE_EVERY == 0:
                self._purge(connection)
                continue
            row = (ticket.fingerprint, ticket.owner, *times, _core.Receiver.FORMAT, ticket.scope, ticket.key)
            if record is None:
                written = self._execute(connection, _INSERT, *row)
            else:
                _, owner, lease_until, _ = record
                written = self._execute(connection, _TAKE_OVER, *row, owner, -1 if lease_until is None else lease_until)
            if written.rowcount == 1:
                return None

    def _complete(self, connection: Any, ticket: Ticket, stored: Stored) -> bool:
        """Says whether the lease still held."""
        now, record, _ = self._read(connection, ticket)
        expires_at = None if record is None else ticket.terms.complete(record, ticket.owner, now)
        if expires_at is None:
            return False
        row = (expires_at, stored.head, stored.result, ticket.scope, ticket.key, ticket.owner)
        return bool(self._execute(connection, _COMPLETE, *row).rowcount == 1)

    def _release(self, connection: Any, ticket: Ticket) -> None:
        self._execute(connection, _RELEASE, ticket.scope, ticket.key, ticket.owner)

    def _purge(self, connection: Any) -> int:
        # As a parameter, the time lets the database use the index.
        [(now,)] = self._execute(connection, f"SELECT {self._NOW}").fetchall()
        batch = (now, _core.Receiver.FORMAT, _core.Receiver.PURGE_BATCH)
        return int(self._execute(connection, self._PURGE, *batch).rowcount)
