"""Looking at the thing that is retried: its name, its identity, and whether it is async."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine
from functools import partial
from types import MethodType
from typing import Any, NamedTuple


class Place(NamedTuple):
    """An operation that is no function: a block of code, or a client's requests to one host."""

    name: str
    identity: object


def name_of(operation: object) -> str:
    if isinstance(operation, Place):
        return operation.name
    # Never its repr, which for a partial or a callable object can show arguments.
    named = getattr(operation, "func", operation)
    if not isinstance(getattr(named, "__qualname__", None), str):
        named = type(named)
    return f"{getattr(named, '__module__', None) or 'builtins'}.{named.__qualname__}"  # type: ignore[attr-defined]


def identity_of(operation: Any) -> object:
    """A function is known by its code, so a lambda that is made anew for each call is still one operation."""
    if isinstance(operation, Place):
        return operation
    # All the functions that one decorator has wrapped share the code of its wrapper.
    return name_of(operation), id(_code_of(inspect.unwrap(_unbound(operation))))


def likely_async_code(function: Any) -> Any:
    """The code of a plain function that may well return a coroutine: a lambda, or a wrapper of an async function."""
    inner = inspect.unwrap(_unbound(function))
    return _code_of(inner) if getattr(inner, "__name__", None) == "<lambda>" or wraps_async(function) else None


def wraps_async(function: Any) -> bool:
    return bool(_flags_of(inspect.unwrap(_unbound(function))) & inspect.CO_COROUTINE)


def _code_of(function: object) -> Any:
    """The code that calling this runs, or `None` if it is not written in Python."""
    function = _unbound(function)
    # An AsyncMock has a `__code__` too. A callable object runs its class's `__call__`.
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def _unbound(function: Any) -> Any:
    while isinstance(function, MethodType | partial):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    return function


def _flags_of(function: object) -> int:
    flags = getattr(_code_of(function), "co_flags", 0)
    return flags if isinstance(flags, int) else 0


def refuse_uncallable(function: object) -> None:
    if not callable(function):
        if isinstance(function, Coroutine):
            function.close()
        raise TypeError(f"retry needs a function that it can call again (got {type(function).__name__})")


def refuse_signature(caller: str, function: Callable[..., Any], *parameters: str) -> None:
    try:
        # A decorator may supply arguments of the function that it wraps.
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:
        return  # Some built-in functions have no signature.
    try:
        signature.bind(*parameters)
    except TypeError as error:
        call = f"function({', '.join(parameters)})"
        raise TypeError(f"{caller} calls {call}, and this function takes {signature}: {error}") from None


def is_async(function: object) -> bool:
    """Also refuses what cannot be retried as a function."""
    refuse_uncallable(function)
    flags = _flags_of(function)
    if flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
        raise TypeError(
            "a generator function cannot be retried, since it fails while its items are being used: give it to the "
            "retrier's stream, which retries until the first item, or retry the code that consumes it"
        )
    return bool(flags & inspect.CO_COROUTINE)
