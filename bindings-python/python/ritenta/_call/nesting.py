"""What runs inside runs know of each other. Each attempt runs in a scope, through which four rules hold.

Retries add, and do not multiply. A layer is a policy and an operation. When a run retries a failure that inner layers
gave up on, it marks them for its later attempts. There a run of a marked layer gets one attempt, until one succeeds.
Two functions behind one helper look alike, so as many runs of the layer as succeeded before keep their retries.

An inner run that must not be repeated keeps the outer attempt from being repeated.

A key that an adapter generates is the same on each outer attempt.

An outer attempt hands back its permit at a pacer or a breaker that an inner run uses.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Set
from contextvars import ContextVar, Token
from typing import NamedTuple, Protocol

from ritenta import _core
from ritenta._policy.checks import new_key


class InnerRun(Protocol):
    def forbids_repeat(self) -> bool: ...


class Inheritance(NamedTuple):
    """What a call takes over from an attempt around it that uses the same pacer."""

    call: _core.Call
    is_first: bool
    """Whether the attempt has only now handed its turn back, so that the inner call is charged its cost."""


class Scope:
    """One attempt, as the runs inside it see it. Making one sets no field, since every call that succeeds makes one."""

    token: Token[Scope | None] | None = None
    outer: Scope | None = None
    is_declared_idempotent = False
    """Whether the caller gave `idempotent=True`, and so answers for all that is inside."""
    is_over = False
    """Work that an attempt left running still has its scope, which means nothing once the run is over."""
    marked: dict[int, int] | None = None
    """The layers that gave up in an earlier attempt, each with how many of its runs had succeeded before that."""
    passed: dict[int, int] | None = None
    """How many runs of each layer have succeeded in this attempt."""
    keys: dict[int, list[str]] | None = None
    """The keys that the run's attempts have sent, by a digest of the request."""
    keys_taken: dict[int, int] | None = None
    hand_back: Callable[[Container[object]], Inheritance | None] | None = None
    """Gives back what the attempt holds of these shared objects. It is absent if the attempt holds nothing."""
    inner: set[InnerRun] | None = None
    """The runs inside it that are under way, or that have left an effect in doubt."""

    def __enter__(self) -> None:
        self.token = current.set(self)

    def __exit__(self, *_: object) -> None:
        token, self.token = self.token, None
        try:
            current.reset(token)  # type: ignore[arg-type]
        except ValueError:
            return  # An abandoned coroutine is closed in another context, which has nothing to undo.

    def for_next_attempt(self, *, is_new_work: bool) -> Scope:
        scope = Scope()
        scope.outer, scope.is_declared_idempotent, scope.marked = self.outer, self.is_declared_idempotent, self.marked
        if not is_new_work:
            scope.keys = self.keys = self.keys or {}
        return scope

    def mark(self, layers: Set[int]) -> None:
        self.marked = (self.marked or {}) | {layer: (self.passed or {}).get(layer, 0) for layer in layers}

    def holds_back(self, layer: int) -> bool:
        return layer in (marked := self.marked or {}) and (self.passed or {}).get(layer, 0) >= marked[layer]

    def has_unsafe_inner(self) -> bool:
        return self.inner is not None and any(run.forbids_repeat() for run in tuple(self.inner))


current: ContextVar[Scope | None] = ContextVar("ritenta.scope", default=None)


def live(scope: Scope | None) -> Scope | None:
    while scope is not None and scope.is_over:
        scope = scope.outer
    return scope


def enclosing(scope: Scope | None) -> Iterator[Scope]:
    while (scope := live(scope)) is not None:
        yield scope
        scope = scope.outer


def take_over(outer: Scope, used: Container[object]) -> Inheritance | None:
    """Has every attempt around a run give back what it holds of the objects that the run uses."""
    inheritances = [hand_back(used) for scope in enclosing(outer) if (hand_back := scope.hand_back) is not None]
    return next(filter(None, inheritances), None)


def join(outer: Scope, run: InnerRun) -> None:
    for scope in enclosing(outer):
        if scope.is_declared_idempotent:
            return
        vars(scope).setdefault("inner", set()).add(run)


def leave(outer: Scope, run: InnerRun) -> None:
    for scope in enclosing(outer):
        if scope.inner is not None:
            scope.inner.discard(run)


def is_marked(outer: Scope, layer: int) -> bool:
    return any(scope.holds_back(layer) for scope in enclosing(outer))


def has_marks(outer: Scope | None) -> bool:
    return any(scope.marked for scope in enclosing(outer))


def note_success(outer: Scope, layer: int) -> None:
    for scope in enclosing(outer):
        if scope.marked and scope.holds_back(layer):
            scope.marked.pop(layer, None)
        passed = vars(scope).setdefault("passed", {})
        passed[layer] = passed.get(layer, 0) + 1


def key_for(scope: Scope | None, request: int) -> str:
    """The key that this request had at this point of the attempt before, or else a new one."""
    if (scope := live(scope)) is None:
        return new_key()
    keys: list[str] = vars(scope).setdefault("keys", {}).setdefault(request, [])
    taken: dict[int, int] = vars(scope).setdefault("keys_taken", {})
    index = taken[request] = taken.get(request, -1) + 1
    while len(keys) <= index:
        keys.append(key_for(scope.outer, request))
    return keys[index]
