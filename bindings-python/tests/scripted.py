"""Functions that fail as a test says, and one way to call them in sync code, asyncio and trio."""

import asyncio

import pytest
import trio


class Flaky:
    """Raises or returns each outcome in turn. The last one repeats."""

    def __init__(self, *outcomes):
        self.outcomes = outcomes
        self.calls = 0

    def __call__(self):
        outcome = self.outcomes[min(self.calls, len(self.outcomes) - 1)]
        self.calls += 1
        if isinstance(outcome, BaseException) or (isinstance(outcome, type) and issubclass(outcome, BaseException)):
            raise outcome
        return outcome


def run_async(library, main):
    return asyncio.run(main()) if library is asyncio else trio.run(main)


def _as_async(function):
    async def work():
        return function()

    return work


STYLES = {
    "decorator": lambda retrier, function: retrier(function)(),
    "call": lambda retrier, function: retrier.call(function),
    "asyncio": lambda retrier, function: asyncio.run(retrier(_as_async(function))()),
    "trio": lambda retrier, function: trio.run(retrier(_as_async(function))),
    "async-call": lambda retrier, function: asyncio.run(retrier.call(_as_async(function))),
}

each_style = pytest.mark.parametrize("call", STYLES.values(), ids=STYLES)
each_library = pytest.mark.parametrize("library", [asyncio, trio], ids=["asyncio", "trio"])
