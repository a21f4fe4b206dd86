"""The SQL of the table of records, over one connection.

A record is read, the core decides, and the answer is written only if the record is still the one that was read.
So no lock is held between statements, and a worker that is paused there blocks nobody.
"""

import time
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from ritenta import _core
from ritenta.idempotency._errors import KeyInProgress, KeyMismatch, OutcomeUnknown

Record: TypeAlias = tuple[bytes, bytes, int | None, int]
"""The columns `fingerprint`, `owner`, `lease_until` and `expires_at`."""
Execute: TypeAlias = Callable[..., Any]
"""Runs a statement with a `?` for each further argument, and gives a cursor."""
Spellings: TypeAlias = Callable[[], Iterable[bytes]]
"""Gives the other fingerprints that the same request may have."""

OWNERS_LOCK = "('x' || encode(substr(?, 1, 8), 'hex'))::bit(64)::bigint"
"""The number of the PostgreSQL advisory lock with which an owner's open transaction renews its lease."""

_AT = "scope = ? AND key = ?"
_HELD = f"{_AT} AND owner = ? AND lease_until IS NOT NULL"
_UNCHANGED = f"{_AT} AND owner = ? AND COALESCE(lease_until, -1) = ?"
_INSERT = """
    INSERT INTO ritenta_idempotency (fingerprint, owner, lease_until, expires_at, format, scope, key)
    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT"""
_TAKE_OVER = f"""
    UPDATE ritenta_idempotency
    SET fingerprint = ?, owner = ?, lease_until = ?, expires_at = ?, format = ?, head = NULL, result = NULL
    WHERE {_UNCHANGED}"""
_COMPLETED = "SET lease_until = NULL, expires_at = ?, head = ?, result = ?"


@dataclass(frozen=True)
class Dialect:
    now: str
    """The time in microseconds since 1970, or NULL if this machine's clock decides."""
    purge: str
    """Takes the time, the format and the size of the batch."""
    is_idle: str | None
    """Whether an owner has no transaction that renews its lease. SQLite's one write lock makes the question moot."""


SQLITE = Dialect(
    now="NULL",
    purge="""DELETE FROM ritenta_idempotency WHERE rowid IN (
        SELECT rowid FROM ritenta_idempotency WHERE expires_at <= ? AND format <= ? ORDER BY expires_at LIMIT ?)""",
    is_idle=None,
)
POSTGRES = Dialect(
    now="(extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
    purge="""DELETE FROM ritenta_idempotency WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM ritenta_idempotency WHERE expires_at <= ? AND format <= ? ORDER BY expires_at LIMIT ?
        FOR UPDATE SKIP LOCKED))""",
    is_idle=f"pg_try_advisory_xact_lock_shared({OWNERS_LOCK})",
)


@dataclass(frozen=True)
class Ticket:
    """One worker's attempt on one key."""

    scope: str
    key: str
    fingerprint: bytes
    owner: bytes
    terms: _core.Terms


@dataclass(frozen=True)
class Hold:
    """A key that has been taken."""

    record: Record
    claimed_at: int
    rerun: bool


@dataclass(frozen=True)
class Stored:
    """What completed work left. `result` is `None` if it could not be kept."""

    head: str | None = None
    result: bytes | None = None


class Table:
    """Every method is safe to repeat after a connection is lost."""

    def __init__(self, dialect: Dialect, execute: Execute) -> None:
        self._dialect, self._execute = dialect, execute

    def claim(
        self, ticket: Ticket, claims: Iterator[int], spellings: Spellings = tuple, attended: Container[bytes] = ()
    ) -> Hold | Stored:
        """Takes the key, or gives what an earlier holder stored.

        `claims` counts the store's claims, to space its purges. `attended` has owners that are known to be alive.
        """
        while True:
            now, record, stored = self._read(ticket.scope, ticket.key)
            if record is not None and record[1] == ticket.owner:
                # This claim was written, but the database's answer was lost. There may have been an earlier holder.
                return Hold(record, now, rerun=True)
            fingerprint = ticket.fingerprint
            if record is not None and record[0] != fingerprint and record[0] in spellings():
                fingerprint = record[0]
            answer, times, wait = ticket.terms.claim(record, fingerprint, ticket.owner, now)
            if answer == "replay":
                return stored
            if answer == "mismatch":
                raise KeyMismatch
            if answer == "in-progress":
                raise KeyInProgress(wait)
            if record is not None and answer != "run" and self._is_alive(record[1], attended):
                raise KeyInProgress(_core.Receiver.STORE_RETRY_AFTER)
            if times is None:
                if record is not None and self._stays(ticket, record):
                    raise OutcomeUnknown
            elif next(claims) % _core.Receiver.PURGE_EVERY == 0:
                self.purge()
            elif self._write(ticket, claim := (fingerprint, ticket.owner, *times), over=record):
                return Hold(claim, now, rerun=answer == "rerun")

    def renew(self, ticket: Ticket, hold: Hold) -> bool:
        """Says whether the lease may need renewing again."""
        now, record, _ = self._read(ticket.scope, ticket.key)
        if (times := record and ticket.terms.renew(record, ticket.owner, hold.claimed_at, now)) is None:
            return False
        # Above READ COMMITTED, a transaction cannot complete a record that has changed since it began.
        guard = (f" AND {self._dialect.is_idle}", ticket.owner) if self._dialect.is_idle else ("",)
        self._set_times(ticket, times, *guard)
        return True

    def abandon(self, ticket: Ticket) -> None:
        now, record, _ = self._read(ticket.scope, ticket.key)
        if times := record and ticket.terms.abandon(record, ticket.owner, now):
            self._set_times(ticket, times, "")

    def complete(self, ticket: Ticket, hold: Hold, stored: Stored) -> bool:
        """Says whether the record is now this owner's, and completed."""
        values = (*self._completed(ticket, hold, stored), ticket.scope, ticket.key, ticket.owner)
        statement = f"UPDATE ritenta_idempotency {_COMPLETED} WHERE {_HELD}"
        return self._changes(statement, *values) or self.is_completed(ticket)

    def complete_in_transaction(self, ticket: Ticket, hold: Hold, stored: Stored) -> bool:
        """`complete`, for a transaction that rolls back if the answer is no."""
        if self._dialect is SQLITE:
            return self.complete(ticket, hold, stored)
        # Under SERIALIZABLE an UPDATE marks a page of the index as read, so that the work of neighbouring keys
        # would conflict. An upsert marks nothing. If the record is gone, the row that it inserts has a lease.
        statement = f"""{_INSERT} (scope, key) DO UPDATE {_COMPLETED}
            WHERE ritenta_idempotency.owner = excluded.owner RETURNING lease_until"""
        row = (*hold.record, _core.Receiver.FORMAT, ticket.scope, ticket.key, *self._completed(ticket, hold, stored))
        return [lease for (lease,) in self._execute(statement, *row).fetchall()] == [None]

    def is_completed(self, ticket: Ticket) -> bool:
        _, record, _ = self._read(ticket.scope, ticket.key)
        return record is not None and record[1:3] == (ticket.owner, None)

    def release(self, ticket: Ticket, hold: Hold) -> None:
        if times := ticket.terms.release(hold.record, hold.rerun, hold.claimed_at):
            self._set_times(ticket, times, "")
        else:
            self._execute(f"DELETE FROM ritenta_idempotency WHERE {_HELD}", ticket.scope, ticket.key, ticket.owner)

    def release_lapsed(self, scope: str, key: str, attended: Container[bytes] = ()) -> bool:
        now, record, _ = self._read(scope, key)
        if record is None or not _core.Receiver.has_lapsed(record, now) or self._is_alive(record[1], attended):
            return False
        return self._changes(f"DELETE FROM ritenta_idempotency WHERE {_UNCHANGED}", scope, key, *record[1:3])

    def purge(self) -> int:
        # As a parameter, the time lets the database use the index.
        batch = (self._now(), _core.Receiver.FORMAT, _core.Receiver.PURGE_BATCH)
        return int(self._execute(self._dialect.purge, *batch).rowcount)

    def _changes(self, statement: str, *values: object) -> bool:
        return bool(self._execute(statement, *values).rowcount == 1)

    def _now(self) -> int:
        [(now,)] = self._execute(f"SELECT {self._dialect.now}").fetchall()
        return now or time.time_ns() // 1000

    def _read(self, scope: str, key: str) -> tuple[int, Record | None, Stored]:
        """The time, the record if there is one, and its result."""
        statement = f"""
            SELECT {self._dialect.now}, format, fingerprint, owner, lease_until, expires_at, head, result
            FROM (SELECT 1) AS always LEFT JOIN ritenta_idempotency ON {_AT}"""
        [(now, version, fingerprint, owner, *times, head, result)] = self._execute(statement, scope, key).fetchall()
        if version is not None and version > _core.Receiver.FORMAT:
            raise ValueError(f"the record has format {version}, which needs a newer Ritenta")
        record = None if version is None else (bytes(fingerprint), bytes(owner), times[0], times[1])
        return now or time.time_ns() // 1000, record, Stored(head, None if result is None else bytes(result))

    def _is_alive(self, owner: bytes, attended: Container[bytes]) -> bool:
        if owner in attended or self._dialect.is_idle is None:
            return owner in attended
        [(is_idle,)] = self._execute(f"SELECT {self._dialect.is_idle}", owner).fetchall()
        return not is_idle

    def _stays(self, ticket: Ticket, record: Record) -> bool:
        """In SQLite, a write that changes nothing waits for a holder that is still in its transaction."""
        statement = f"UPDATE ritenta_idempotency SET format = format WHERE {_UNCHANGED}"
        return self._dialect is not SQLITE or self._changes(statement, ticket.scope, ticket.key, *record[1:3])

    def _write(self, ticket: Ticket, claim: Record, over: Record | None) -> bool:
        row = (*claim, _core.Receiver.FORMAT, ticket.scope, ticket.key)
        if over is None:
            return self._changes(f"{_INSERT} DO NOTHING", *row)
        _, owner, lease_until, _ = over
        return self._changes(_TAKE_OVER, *row, owner, -1 if lease_until is None else lease_until)

    def _set_times(self, ticket: Ticket, times: tuple[int, int], guard: str, *values: object) -> None:
        statement = f"UPDATE ritenta_idempotency SET lease_until = ?, expires_at = ? WHERE {_HELD}{guard}"
        self._execute(statement, *times, ticket.scope, ticket.key, ticket.owner, *values)

    def _completed(self, ticket: Ticket, hold: Hold, stored: Stored) -> tuple[object, ...]:
        return ticket.terms.complete(hold.record, ticket.owner, self._now()), stored.head, stored.result
