"""What a call costs when it succeeds at once, when it is careful too, and when it first fails four times."""

import asyncio
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import pybreaker
from contenders import DECORATORS, Decorator
from measuring import compare, medians

import ritenta

ROUNDS = 41
SECONDS_A_TURN = 0.01


def by_hand(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for attempt in range(5):
            try:
                return function(*args, **kwargs)
            except ConnectionError:
                if attempt == 4:
                    raise
                time.sleep(2**attempt)
        return None

    return wrapper


def by_parts(function: Callable[..., Any]) -> Callable[..., Any]:
    breaker = pybreaker.CircuitBreaker()

    async def attempt(*args: Any) -> Any:
        with breaker.calling():
            async with asyncio.timeout(5):
                return await function(*args)

    return DECORATORS["backoff"](attempt)


def work(number: int) -> int:
    return number


async def work_async(number: int) -> int:
    return number


def flaky() -> Callable[[int], int]:
    fails = itertools.cycle([True] * 4 + [False])

    def attempt(number: int) -> int:
        if next(fails):
            raise ConnectionError
        return number

    return attempt


def time_sync(function: Callable[[int], int], count: int) -> float:
    start = time.perf_counter_ns()
    for number in range(count):
        function(number)
    return (time.perf_counter_ns() - start) / count


def time_async(function: Callable[[int], Any], count: int) -> float:
    async def main() -> float:
        start = time.perf_counter_ns()
        for number in range(count):
            await function(number)
        return (time.perf_counter_ns() - start) / count

    return asyncio.run(main())


def measure(
    title: str, timer: Callable[[Any, int], float], make: Callable[[], Any], contenders: dict[str, Decorator]
) -> None:
    turns = {}
    for name, decorate in contenders.items():
        function = decorate(make())
        turns[name] = partial(timer, function, round(SECONDS_A_TURN * 1e9 / timer(function, 100)) + 1)
    compare(f"Python: {title}", "ns a call", medians(turns, ROUNDS))


VARIANTS: dict[str, Decorator] = {
    "ritenta, named": ritenta.retry(on=ConnectionError, name="job"),
    "ritenta, with a deadline": ritenta.retry(on=ConnectionError, deadline=60),
    "ritenta, with a budget and a breaker": ritenta.retry(
        on=ConnectionError, budget=ritenta.Budget(), breaker=ritenta.Breaker()
    ),
}

measure("the first try succeeds", time_sync, lambda: work, DECORATORS | {"a loop by hand": by_hand} | VARIANTS)
measure("the first try succeeds, async", time_async, lambda: work_async, DECORATORS | VARIANTS)
careful = ritenta.retry(on=ConnectionError, breaker=ritenta.Breaker(), attempt_timeout=5)
CAREFUL: dict[str, Decorator] = {
    "ritenta": careful,
    "backoff with pybreaker": lambda function: DECORATORS["backoff"](pybreaker.CircuitBreaker()(function)),
}
CAREFUL_ASYNC: dict[str, Decorator] = {"ritenta": careful, "backoff with pybreaker and asyncio.timeout": by_parts}
measure("a careful call, with a breaker and a timeout", time_sync, lambda: work, CAREFUL)
measure("a careful call, async", time_async, lambda: work_async, CAREFUL_ASYNC)
with mock.patch("time.sleep", float):
    measure(
        "4 failures then success, with sleep and logs off", time_sync, flaky, DECORATORS | {"a loop by hand": by_hand}
    )
