"""Asking the caller's `on` and `not_on` about a failure."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any, NamedTuple, NoReturn

from ritenta import _core
from ritenta._classify.errors import transient
from ritenta._errors import StreamError, refuse
from ritenta._records import Failure

_PLAIN_TYPES = frozenset((type(None), bool, int, float, str, bytes, tuple, list, dict))


class Rules:
    """`not_on` is asked first, then the types of `on`, then its functions in order until one has an answer.

    A verdict is a `Failure`, the name of one of the core's choices, or `Pending`.
    """

    __slots__ = ("_excluded", "_functions", "_retried", "has_predicate")

    def __init__(self, on: Any, not_on: Any) -> None:
        listed = _listed(on)
        self._retried = tuple(filter(_is_exception_type, listed))
        self._functions = [each for each in listed if not _is_exception_type(each)]
        if not listed or any(isinstance(each, type) or not callable(each) for each in self._functions):
            raise refuse("on", "must be an exception type, a predicate or ritenta.transient, or a list of them", on)
        self._excluded = _listed(not_on)
        if not all(map(_is_exception_type, self._excluded)):
            raise refuse("not_on", "must be an exception type, or a tuple of them", not_on)
        self.has_predicate = any(each is not transient for each in self._functions)

    def of_error(self, error: Exception, finding: _core.Finding, *, timed_out: bool) -> Any:
        if isinstance(error, self._excluded):
            return "forbid"
        if timed_out or isinstance(error, self._retried):
            return "retry"
        # A caller lists an SDK's errors in `on`, so Ritenta's own `StreamError` is judged without being listed.
        default = "transient" if isinstance(error, StreamError) else "stop"
        return _ask(iter(self._functions), error, finding, default) if finding.wants_choice() else "stop"

    def of_reply(self, response: object, finding: _core.Finding) -> Any:
        return _ask(iter(self._functions), response, finding, "stop" if self.has_predicate else "transient")

    def of_returned(self, response: object, finding: _core.Finding) -> Any:
        """The verdict on a failed response that a function returned."""
        try:
            return self.of_reply(response, finding)
        except (AttributeError, TypeError):
            return "stop"  # A predicate that was written for errors may trip over a response.


def _ask(functions: Iterator[Callable[[Any], Any]], failed: object, finding: _core.Finding, default: str) -> Any:
    for function in functions:
        if function is transient:
            if finding.classification() is not None:
                return "transient"
            default = "transient"
        elif is_coroutine(answer := function(failed)):
            ask_rest = partial(_ask, functions, failed, finding, default)
            return Pending(answer, partial(_verdict_or, ask_rest))
        elif answer is not None:
            return _verdict(answer)
    return default


class Pending(NamedTuple):
    """An answer that has to be awaited, and what makes a verdict of it. That verdict may be pending in turn."""

    answer: Coroutine[Any, Any, Any]
    then: Callable[[Any], Any]


async def awaited(verdict: Any) -> Any:
    while isinstance(verdict, Pending):
        verdict = verdict.then(await verdict.answer)
    return verdict


def refuse_coroutine(coroutine: Coroutine[Any, Any, Any]) -> NoReturn:
    coroutine.close()
    raise TypeError("on, until and fallback may be async only in an async run, and this run is sync")


def _verdict(answer: object) -> Failure | str:
    return answer if isinstance(answer, Failure) else "retry" if answer else "stop"


def _verdict_or(ask_rest: Callable[[], Any], answer: object) -> Any:
    return ask_rest() if answer is None else _verdict(answer)


def is_coroutine(value: object) -> bool:
    # Asking the abstract class is slow, and few values get that far.
    return type(value) not in _PLAIN_TYPES and issubclass(type(value), Coroutine)


def _listed(given: Any) -> tuple[Any, ...]:
    return () if given is None else tuple(given) if isinstance(given, tuple | list) else (given,)


def _is_exception_type(given: object) -> bool:
    return isinstance(given, type) and issubclass(given, BaseException)
