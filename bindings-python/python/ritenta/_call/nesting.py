"""What runs inside runs know of each other. tests/vectors/layers.json holds every driver to these rules.

Retries add, and do not multiply. A layer is a policy and an operation. When a run retries a failure that inner layers
gave up on, it marks them for its later attempts. There a run of a marked layer gets one attempt, until one succeeds.
Two functions behind one helper look alike, so as many runs of the layer as succeeded before keep their retries.

An inner call that must not be repeated keeps the outer run from making another attempt, and does not begin once the
outer run has made one.

A generated key is sent again only with an equal request. See ledger.py.

An outer attempt hands back its permit at a pacer or a breaker that an inner call uses.
"""

from __future__ import annotations

import time
from collections.abc import Container, Iterable, Set
from typing import NamedTuple

from ritenta._call import ledger
from ritenta._call.scopes import Inheritance, InnerCall, Run, Scope, answerable, around, enclosing
from ritenta._classify.notes import Hazard, Note

_unseen_effects: dict[Hazard, float] = {}
"""When a request with no run in sight last had an effect that an outer run could repeat."""


class Inside(NamedTuple):
    """What the calls inside a run's attempts have done so far."""

    has_effect: bool
    hazard: Hazard | None
    has_doubtful_key: bool = False


def take_over(outer: Scope, used: Container[object]) -> Inheritance | None:
    """Has every attempt around a run give back what it holds of the objects that the run uses."""
    inheritances = [hand_back(used) for scope in enclosing(outer) if (hand_back := scope.hand_back) is not None]
    return next(filter(None, inheritances), None)


def is_superseded(outer: Scope) -> bool:
    """Whether a run around a call has begun a later attempt, which does the same work again."""
    return any(scope.number < scope.run.attempts for scope in answerable(enclosing(outer)))


def join(outer: Scope, call: InnerCall) -> None:
    stoppable = answerable(enclosing(outer))
    for scope in enclosing(outer):
        vars(scope.run).setdefault("under_way", {})[call] = scope in stoppable


def leave(outer: Scope | None, call: InnerCall, left: Inside) -> None:
    """The call is taken off each list last, so that a run on another thread never misses what it did."""
    for scope in enclosing(outer):
        run = scope.run
        if run.under_way is not None and call in run.under_way:
            _keep(run, left if run.under_way[call] else left._replace(hazard=None))
            del run.under_way[call]


def record(innermost: Scope, request: ledger.KeyedRequest) -> ledger.KeyedRequest | None:
    """Enters a request in the ledgers of the runs around it.

    Gives the earlier request that it repeats, or else itself, or `None` if it must not be sent. A run that is over
    still counts, since its attempts may have left work running.
    """
    with ledger.lock:
        scopes = [scope for scope in around(innermost) if not scope.run.is_over or scope.run.attempts > 1]
        unaware: list[Scope] = []
        for scope in scopes:
            earlier = None if scope.run.ledger is None else scope.run.ledger.find(request, scope.sent or {})
            if earlier is not None:
                request = earlier
                _note_sent(scope, request)
                break
            unaware.append(scope)
        else:
            ledgers = ((scope.run.ledger, scope.sent or {}) for scope in answerable(scopes))
            if any(each is not None and each.could_repeat(request, sent) for each, sent in ledgers):
                return None
        for scope in unaware:
            scope.run.ledger = scope.run.ledger or ledger.Ledger()
            scope.run.ledger.add(request)
            _note_sent(scope, request)
        return request


def _note_sent(scope: Scope, request: ledger.KeyedRequest) -> None:
    scope.sent = scope.sent or {}
    if request.is_generated or request.identity not in scope.sent:
        scope.sent.setdefault(request.identity, []).append(request)


def read_notes(run: Run, notes: Iterable[Note], age: float) -> None:
    """A call that ran where this run could not see it, as in a thread pool, shows what it did only in its note.

    It may have had others beside it, so any unseen request that has had an effect since the run began counts too.
    """
    for note in notes:
        if not note["was_seen"]:
            _keep(run, Inside(note["report"]["may_have_taken_effect"], note["hazard"]))
            for hazard, at in dict(_unseen_effects).items():
                if time.monotonic() - at <= age:
                    _keep(run, Inside(True, hazard))


def note_unseen_effect(hazard: Hazard) -> None:
    _unseen_effects[hazard] = time.monotonic()


def note_effect(innermost: Scope) -> None:
    """Says that something may have happened in this scope which the attempts around it must not repeat."""
    stoppable = answerable(enclosing(innermost))
    for scope in enclosing(innermost):
        _keep(scope.run, Inside(True, "doubt" if scope in stoppable else None))


def _keep(run: Run, left: Inside) -> None:
    if left.has_effect:
        run.has_effect = True
    if left.hazard is not None and run.hazard is None:
        run.hazard = left.hazard


def inside(run: Run) -> Inside:
    calls, keyed = dict(run.under_way or {}), run.ledger
    hazards = [call.hazard() for call, can_stop in calls.items() if can_stop]
    hazard = run.hazard or next(filter(None, hazards), None) or ("key" if keyed and keyed.is_ambiguous() else None)
    has_doubtful_key = bool(keyed and keyed.in_doubt())
    return Inside(bool(calls) or has_doubtful_key or run.has_effect, hazard, has_doubtful_key)


def would_lose_key(run: Run) -> bool:
    """Whether a request with a generated key may have taken effect. That key is lost when the run ends."""
    return run.ledger is not None and not run.is_declared_idempotent and run.ledger.has_used_generated_key()


def mark(run: Run, layers: Set[int]) -> None:
    run.marked = (run.marked or {}) | {layer: (run.passed or {}).get(layer, 0) for layer in layers}


def has_marks(outer: Scope) -> bool:
    return any(scope.run.marked for scope in enclosing(outer))


def is_marked(outer: Scope, layer: int) -> bool:
    return any(_holds_back(scope.run, layer) for scope in enclosing(outer))


def note_success(outer: Scope, layer: int) -> None:
    for scope in enclosing(outer):
        run = scope.run
        if run.marked and _holds_back(run, layer):
            run.marked.pop(layer, None)
        passed = run.passed = run.passed or {}
        passed[layer] = passed.get(layer, 0) + 1


def _holds_back(run: Run, layer: int) -> bool:
    marked = (run.marked or {}).get(layer)
    return marked is not None and (run.passed or {}).get(layer, 0) >= marked
