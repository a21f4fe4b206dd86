"""What a call costs when it succeeds at once, and when it first fails four times."""

import asyncio
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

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
    title: str, timer: Callable[[Any, int], float], make: Callable[[], Any], others: dict[str, Decorator]
) -> None:
    turns = {}
    for name, decorate in (DECORATORS | others).items():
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

measure("the first try succeeds", time_sync, lambda: work, {"a loop by hand": by_hand} | VARIANTS)
measure("the first try succeeds, async", time_async, lambda: work_async, VARIANTS)
with mock.patch("time.sleep", float):
    measure("4 failures then success, with sleep and logs off", time_sync, flaky, {"a loop by hand": by_hand})
