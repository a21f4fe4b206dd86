"""Judges replies, codes, and exceptions with their causes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from ritenta import _core
from ritenta._classify import fields, notes
from ritenta._policy_options import Domain, Kind
from ritenta._records import Failure

Headers: TypeAlias = Mapping[str, str] | Mapping[bytes, bytes] | Iterable[tuple[str | bytes, str | bytes]]

_MAX_MEMBERS = 1000
"""The most members of groups that are looked at for one error. A larger group shows nothing."""


class Findings(NamedTuple):
    """All that a driver needs to know of a failure."""

    finding: _core.Finding
    status: int | None = None
    """The HTTP status, for events."""
    layers: tuple[int, ...] = ()
    """The inner runs that have given up on the failure."""


def transient(error: BaseException) -> bool:
    """Whether the error, or one of its causes, shows a failure that is known to be temporary. Give it as `on`."""
    return examine(error).finding.is_transient()


def classify_error(error: BaseException) -> Failure | None:
    """The failure that an error and its causes show, or `None` if nothing in them is recognised."""
    return _failure_of(examine(error).finding)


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


def examine(error: BaseException, outer: BaseException | None = None) -> Findings:
    """`outer` was being handled when the attempt began, so it has no part in the failure."""
    walk = _Walk(outer)
    return Findings(walk.judge(error, is_raised=True), walk.status, tuple(walk.layers))


class _Walk:
    """Visits an error, its causes, the members of a group among them, and the errors that were being handled."""

    def __init__(self, outer: BaseException | None) -> None:
        self.status: int | None = None
        self.layers: set[int] = set()
        self._outer = outer
        self._room = _MAX_MEMBERS

    def judge(self, error: BaseException, *, is_raised: bool, above: tuple[int, ...] = ()) -> _core.Finding:
        """`is_raised` is false for an error that was handled. `above` has the ids of those that led here."""
        diagnosis, chain = _core.Diagnosis(), _chain(error, above)
        above += tuple(map(id, chain))
        for link in chain:
            self._add(diagnosis, link, is_raised)
            members = link.exceptions if _is_group(link) else ()  # type: ignore[attr-defined]
            self._room -= len(members)
            if members and self._room >= 0:
                diagnosis.add_group([self.judge(member, is_raised=is_raised, above=above) for member in members])
            context = link.__context__
            if context is None or context is self._outer or id(context) in above:
                continue
            above_context, above = above, (*above, id(context))
            if link is chain[-1] and fields.replaces(link, context):
                diagnosis.add_replaced(self.judge(context, is_raised=is_raised, above=above_context))
            else:
                diagnosis.add_handled(self.judge(context, is_raised=False, above=above_context))
        return diagnosis.finding()

    def _add(self, diagnosis: _core.Diagnosis, error: BaseException, is_raised: bool) -> None:
        for (reason, *_), layers in notes.found_on(error):
            self.layers.update(layers if is_raised else ())
            # An inner run knew that the call may have taken effect, even if the error says "refused".
            if reason == "unsafe":
                diagnosis.add_doubt()
        try:
            status, reply = fields.reply_in(error)
            self.status = self.status or (status if is_raised else None)
            if reply:
                diagnosis.add_reply(reply)
            else:
                fields.add_error(diagnosis, error)
            if fields.follows_a_request(error):
                diagnosis.add_doubt()
        except Exception:
            # A field that raises tells nothing, and must not take the place of the caller's error.
            diagnosis.add_error(fields.family_of(error), "", "", "", None)


def _is_group(error: BaseException) -> bool:
    return hasattr(type(error), "exceptions") and any(
        kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__
    )


def _chain(error: BaseException | None, above: tuple[int, ...]) -> list[BaseException]:
    """An error's cause is the one that it was raised from, or else one that it was given, as requests does."""
    chain: list[BaseException] = []
    while error is not None and len(above) < _core.MAX_CAUSES and id(error) not in above:
        chain.append(error)
        above += (id(error),)
        given = (each for each in error.args if isinstance(each, BaseException))
        error = error.__cause__ if error.__cause__ is not None else next(given, None)
    return chain
