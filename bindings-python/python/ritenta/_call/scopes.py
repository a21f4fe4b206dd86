"""Each attempt runs in a scope, through which the calls inside it find the attempts around them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from contextvars import ContextVar, Token
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ritenta import _core

if TYPE_CHECKING:
    from ritenta._call.ledger import Ledger, Sent
    from ritenta._classify.notes import Hazard


class InnerCall(Protocol):
    def hazard(self) -> Hazard | None: ...


class Inheritance(NamedTuple):
    """What a call takes over from an attempt around it that uses the same pacer."""

    call: _core.Call
    is_first: bool
    """Whether the attempt has only now handed its turn back, so that the inner call is charged its cost."""


class Scope:
    """One attempt, as the calls inside it see it."""

    number = 1
    """Its place among the attempts of its run."""
    token: Token[Scope | None] | None = None
    hand_back: Callable[[Container[object]], Inheritance | None] | None = None
    """Gives back what the attempt holds of these shared objects. It is absent if the attempt holds nothing."""
    sent: Sent | None = None
    _run: Run

    @property
    def run(self) -> Run:
        return self._run

    def __enter__(self) -> None:
        self.token = current.set(self)

    def __exit__(self, *_: object) -> None:
        token, self.token = self.token, None
        try:
            current.reset(token)  # type: ignore[arg-type]
        except ValueError:
            return  # An abandoned coroutine is closed in another context, which has nothing to undo.


class Run(Scope):
    """One run, as the calls inside its attempts see it. New work, as after a healthy session, is a run of its own.

    It is also the scope of its first attempt, and making one sets no field, since every call makes one.
    """

    outer: Scope | None = None
    """The attempt in which it began. That attempt's run may be over, if it left work running."""
    is_declared_idempotent = False
    """Whether the caller gave `idempotent=True`, and so answers for all that is inside."""
    is_over = False
    attempts = 1
    marked: dict[int, int] | None = None
    """The layers that gave up in an earlier attempt, each with how many of its runs had succeeded before that."""
    passed: dict[int, int] | None = None
    """How many runs of each layer have succeeded in the latest attempt."""
    under_way: dict[InnerCall, bool] | None = None
    """The calls that are under way inside its attempts, each with whether it can keep this run from going on."""
    has_effect = False
    hazard: Hazard | None = None
    """This and `has_effect` are what the inner calls that are over have left behind."""
    ledger: Ledger | None = None

    @property
    def run(self) -> Run:
        return self

    def next_scope(self) -> Scope:
        scope = Scope()
        scope._run = self
        scope.number = self.attempts = self.attempts + 1
        self.passed = None
        return scope

    def end(self) -> None:
        """It lets go of outer runs that are over, so that runs which each start the next form no endless chain."""
        self.is_over, self.outer = True, self.outer and live(self.outer)

    def new_work(self) -> Run:
        """Ends this run, for one that repeats nothing of it."""
        run = Run()
        run.outer, run.is_declared_idempotent, run.marked = self.outer, self.is_declared_idempotent, self.marked
        self.end()
        return run


current: ContextVar[Scope | None] = ContextVar("ritenta.scope", default=None)
"""Work that an attempt left running still has its scope when the run is over."""


def live(scope: Scope | None) -> Scope | None:
    """This scope or the nearest around it whose run is not over."""
    while scope is not None and scope.run.is_over:
        scope = scope.run.outer
    return scope


def around(scope: Scope | None) -> Iterator[Scope]:
    """This scope and all those around it, innermost first."""
    while scope is not None:
        yield scope
        scope = scope.run.outer


def enclosing(scope: Scope | None) -> list[Scope]:
    """Those of them whose runs are not over."""
    return [each for each in around(scope) if not each.run.is_over]


def answerable(scopes: list[Scope]) -> list[Scope]:
    """The scopes of a list that an inner call can stop."""
    return list(takewhile(lambda each: not each.run.is_declared_idempotent, scopes))
