"""`attempts`: retrying a block of code.

The caller's `for` is the loop here. `with` ends an attempt, and the next turn of the loop waits for another.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Literal

from ritenta._call.attempt import Attempt
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.loops import next_attempt, next_attempt_async
from ritenta._call.operations import Place
from ritenta._call.options import On, RetryOptions
from ritenta._call.plan import Plan
from ritenta._call.verdicts import Pending, awaited
from ritenta._event_loop import Timeout
from ritenta._policy.checks import checked_key

if TYPE_CHECKING:
    from typing_extensions import Unpack


def attempts(*, on: On, idempotency_key: str | None = None, **options: Unpack[RetryOptions]) -> Attempts:
    """Retries a block, with `for` or `async for`. It takes the options of `retry` but `until`, `fallback` and `hedger`.

    for attempt in ritenta.attempts(on=ritenta.transient):
        with attempt:
            send(timeout=attempt.timeout)
    """
    caller = sys._getframe(1)
    place = Place(f"{caller.f_globals.get('__name__')}.{caller.f_code.co_name}", (id(caller.f_code), caller.f_lineno))
    plan = Plan(on, options)
    plan.refuse_hedger("a block cannot, so give an async function to a retrier's run")
    return Attempts(plan, place, checked_key(idempotency_key))


class Attempts:
    """What `attempts` returns. Each loop over it is a run of its own, so it can be kept and shared."""

    __slots__ = ("_key", "_place", "_plan")

    def __init__(self, plan: Plan, place: Place, key: str | None) -> None:
        self._plan = plan
        self._place = place
        self._key = key

    def __iter__(self) -> Iterator[Attempt]:
        return _Loop(_Block(self._plan, self._place, self._key, is_async=False))

    def __aiter__(self) -> AsyncIterator[Attempt]:
        return _Loop(_Block(self._plan, self._place, self._key, is_async=True))


class _Block(Driver):
    """A driver whose attempts are `with` blocks. What has to be awaited is put off until the loop asks again."""

    stage: Literal["between", "offered", "entered", "ended"] = "between"
    unanswered: tuple[Flight, Pending] | None = None
    outer: BaseException | None = None

    def __init__(self, plan: Plan, place: Place, key: str | None, *, is_async: bool) -> None:
        super().__init__(plan, place)
        self.is_async = is_async
        self.give_key(key)

    def offer(self, flight: Flight | None, stop: type[Exception]) -> Attempt:
        if flight is None:
            self.conclude()
            self.end()
            raise stop
        self.stage = "offered"
        return _BlockAttempt(self, flight)

    def enter(self, flight: Flight) -> None:
        if self.stage != "offered" or flight is not self.starting:
            raise RuntimeError("an attempt can be entered only once, inside the loop that gave it")
        self.stage, self.outer = "entered", sys.exc_info()[1]
        flight.scope.__enter__()
        if self.is_async:
            flight.limit().__enter__()

    def exit(self, flight: Flight, error: BaseException | None) -> bool:
        """Says whether the error is held back."""
        self.stage = "between"
        flight.scope.__exit__()
        try:
            flight.error = error if isinstance(error, Exception) else None
            try:
                if isinstance(flight.timer, Timeout):
                    flight.timer.__exit__(type(error) if error else None, error, error.__traceback__ if error else None)
            except TimeoutError as timeout:
                flight.error = timeout
            if error is None or flight.error is not None:
                if self._goes_on(flight):
                    return True
                if flight.error is not error:
                    self.conclude()
                elif error is not None:
                    self.final_error()  # This leaves the report on the error, which the block is raising already.
        except BaseException as raised:
            self.end(raised)
            raise
        self.end(error)
        return False

    def _goes_on(self, flight: Flight) -> bool:
        verdict, self.outer = self.ask(flight, self.outer), None
        if self.is_async and isinstance(verdict, Pending):
            self.unanswered = (flight, verdict)
            return True
        self.record(flight, verdict)
        self.advance()
        return self.ending is None or bool(self.hooks)

    def check_turn(self, stop: type[Exception]) -> None:
        if self.stage == "ended":
            raise stop
        if self.stage != "between":
            raise RuntimeError("each attempt must run inside `with attempt:`")

    def end(self, error: BaseException | None = None) -> None:
        self.abandon(error)
        self.close()
        self.stage, self.outer, self.unanswered = "ended", None, None


class _BlockAttempt(Attempt):
    __slots__ = ("_block", "_flight")

    def __init__(self, block: _Block, flight: Flight) -> None:
        super().__init__(block, flight)
        self._block, self._flight = block, flight

    def __enter__(self) -> Attempt:
        self._block.enter(self._flight)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return self._block.exit(self._flight, error)


class _Loop:
    __slots__ = ("_block",)

    def __init__(self, block: _Block) -> None:
        self._block = block

    def __iter__(self) -> _Loop:
        return self

    def __next__(self) -> Attempt:
        block = self._block
        try:
            block.check_turn(StopIteration)
            return block.offer(next_attempt(block), StopIteration)
        except BaseException as error:
            block.end(error)
            raise

    def __aiter__(self) -> _Loop:
        return self

    async def __anext__(self) -> Attempt:
        block = self._block
        try:
            block.check_turn(StopAsyncIteration)
            if block.unanswered is not None:
                (flight, verdict), block.unanswered = block.unanswered, None
                block.record(flight, await awaited(verdict))
            return block.offer(await next_attempt_async(block), StopAsyncIteration)
        except BaseException as error:
            block.end(error)
            raise

    def __del__(self) -> None:
        # The caller left the loop between two attempts.
        if self._block.stage == "between":
            self._block.end()
