"""Judges replies, codes, and exceptions with their causes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ritenta import _core
from ritenta._classify import fields, notes
from ritenta._policy_options import Domain, Kind
from ritenta._records import Failure

Headers: TypeAlias = Mapping[str, str] | Mapping[bytes, bytes] | Iterable[tuple[str | bytes, str | bytes]]

_MAX_MEMBERS = 1000
"""The most members of groups that are looked at for one error. A larger group shows nothing."""


def transient(error: BaseException) -> bool:
    """Whether the error, or one of its causes, shows a failure that is known to be temporary. Give it as `on`."""
    return examine(error)[0].is_transient()


def classify_error(error: BaseException) -> Failure | None:
    """The failure that an error and its causes show, or `None` if nothing in them is recognised."""
    return _failure_of(examine(error)[0])


def classify_reply(status: int, headers: Headers | None = None, body: str | bytes | None = None) -> Failure | None:
    """The failure that an HTTP reply is, or `None` for a status below 400."""
    if isinstance(status, bool) or not isinstance(status, int) or not 0 <= status <= 999:
        raise ValueError(f"status must be a whole number from 0 to 999 (got {status!r:.40})")
    reply = fields.read_head(status, () if headers is None else headers)
    if body is not None:
        reply.body(fields.encoded(body))
    return _failure_of(reply.finding())


def classify_code(domain: Domain, code: str | int) -> Kind | None:
    """What an error code means, or `None` if the domain's table does not have it."""
    return _core.classify_code(domain, str(int(code)) if isinstance(code, int) else code)


def _failure_of(finding: _core.Finding | None) -> Failure | None:
    found = finding.classification() if finding else None
    return Failure(found[0], retry_after=found[1], failover=found[2] or None) if found else None


def examine(
    error: BaseException, outer: BaseException | None = None
) -> tuple[_core.Finding, int | None, list[notes.Note]]:
    """What an error shows, its HTTP status, and the notes that inner runs have left on it or on its causes.

    `outer` was being handled when the attempt began, so it has no part in the failure.
    """
    walk = _Walk(outer)
    return walk.judge(error, (), is_raised=True), walk.status, walk.notes


class _Walk:
    """Visits an error, its causes, the members of a group among them, and the errors that were being handled."""

    def __init__(self, outer: BaseException | None) -> None:
        self.status: int | None = None
        self.notes: list[notes.Note] = []
        self._outer = outer
        self._room = _MAX_MEMBERS

    def judge(self, error: Any, above: tuple[int, ...], *, is_raised: bool) -> _core.Finding:
        """`above` has the ids of the errors that led here. `is_raised` is false for an error that was handled."""
        diagnosis, chain = _core.Diagnosis(), []
        while error is not None and len(above) < _core.MAX_CAUSES and id(error) not in above:
            chain.append(error)
            above += (id(error),)
            error = _cause_of(error)
        for link in chain:
            family = fields.family_of(type(link))
            status, found = fields.describe(link, family, diagnosis)
            if is_raised:
                self.status = self.status or status
                self.notes += found
            if family.is_group:
                diagnosis.add_group(self._judge_members(getattr(link, "exceptions", ()), above, is_raised))
            context = link.__context__
            if context is None or context is self._outer or id(context) in above:
                continue
            if link is chain[-1] and fields.replaces(link, context):
                diagnosis.add_replaced(self.judge(context, above, is_raised=is_raised))
            else:
                diagnosis.add_handled(self.judge(context, above, is_raised=False))
            above += (id(context),)
        return diagnosis.finding()

    def _judge_members(self, members: Sequence[Any], above: tuple[int, ...], is_raised: bool) -> list[_core.Finding]:
        self._room -= len(members)
        return [self.judge(member, above, is_raised=is_raised) for member in members] if self._room >= 0 else []


def _cause_of(error: BaseException) -> BaseException | None:
    """The error that this one was raised from, or else one that it was given, as requests does."""
    if error.__cause__ is None:
        for given in error.args:
            if isinstance(given, BaseException):
                return given
    return error.__cause__
