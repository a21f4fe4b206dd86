"""`attempts`: retrying a block of code."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from ritenta._classify.errors import examine
from ritenta._driver.driver import Driver, is_coroutine, settled
from ritenta._driver.loops import finish_pending
from ritenta._driver.options import On, RetryOptions
from ritenta._driver.plan import Plan
from ritenta._policy.policy import checked_key, new_key

if TYPE_CHECKING:
    from typing_extensions import Unpack


def attempts(*, on: On, idempotency_key: str | None = None, **options: Unpack[RetryOptions]) -> Attempts:
    """Retries a block, with `for` or `async for`. It takes the options of `retry` but `until` and `fallback`.

    for attempt in ritenta.attempts(on=ritenta.transient):
        with attempt:
            send(timeout=attempt.timeout)
    """
    caller = sys._getframe(1)
    operation = f"{caller.f_globals.get('__name__')}.{caller.f_code.co_name}"
    return Attempts(Plan(on, options), operation, checked_key(idempotency_key))


class Attempts:
    """What `attempts` returns. Each loop over it is a run of its own, so it can be kept and shared."""

    __slots__ = ("_key", "_operation", "_plan")

    def __init__(self, plan: Plan, operation: str, key: str | None) -> None:
        self._plan = plan
        self._operation = operation
        self._key = key

    def __iter__(self) -> Iterator[Attempt]:
        return _Loop(_Block(self._plan, self._operation, self._key, is_async=False))

    def __aiter__(self) -> AsyncIterator[Attempt]:
        return _Loop(_Block(self._plan, self._operation, self._key, is_async=True))


class Attempt:
    """One attempt of a block. `with` records how it ends, and holds back an error that will be retried."""

    __slots__ = ("_block", "number", "timeout")

    number: int
    """1 for the first."""
    timeout: float | None
    """The seconds that it may take. `async for` enforces this; sync code passes it to what it calls."""

    def __init__(self, block: _Block) -> None:
        self._block = block
        _, self.number, self.timeout, _ = block.run.step()

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt of the run."""
        if self._block.key is None:
            self._block.key = new_key()
        return self._block.key

    def __enter__(self) -> Attempt:
        self._block.enter()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return self._block.exit(error)


class _Block(Driver):
    """A driver whose attempts are `with` blocks. What has to be awaited is put off until the loop asks again."""

    stage: Literal["new", "offered", "entered", "asked", "recorded", "ended"] = "new"
    delay: float | None = None
    verdict: Any = None
    outer: BaseException | None = None

    def __init__(self, plan: Plan, operation: str, key: str | None, *, is_async: bool) -> None:
        super().__init__(plan, operation)
        self.key = key
        self.is_async = is_async

    def offer(self) -> Attempt:
        self.stage = "offered"
        self.error = self.timer = None
        return Attempt(self)

    def enter(self) -> None:
        if self.stage != "offered":
            raise RuntimeError("an attempt can be entered only once, inside the loop that gave it")
        self.stage = "entered"
        self.outer = sys.exc_info()[1]
        if self.marks is not None:
            self.marks.__enter__()
        if self.is_async:
            self.limit().__enter__()

    def exit(self, error: BaseException | None) -> bool:
        """Says whether the error is held back."""
        if self.marks is not None:
            self.marks.__exit__()
        try:
            self.error = error if isinstance(error, Exception) else None
            try:
                if self.timer is not None:
                    self.timer.__exit__(type(error) if error else None, error, error and error.__traceback__)  # type: ignore[arg-type]
            except TimeoutError as timeout:
                self.error = timeout
            if error is not None and self.error is None:
                self.close()
                return False

            verdict = self.ask()
            if self.is_async and is_coroutine(verdict):
                self.stage, self.verdict = "asked", verdict
                return True
            self.decide(settled(verdict))
            if self.stage == "recorded" or self.pending:
                return True
            if self.error is not None and self.error is not error:
                self.reraise()
        except BaseException:
            self.close()
            raise
        self.close()
        return False

    def decide(self, verdict: object) -> None:
        if self.error is None:
            self.delay = self.record(verdict)
        else:
            self.delay = self.fail(examine(self.error, self.outer), verdict)
        self.stage, self.outer, self.verdict = "recorded", None, None
        self.note_end()

    def note_end(self) -> None:
        if self.stage != "ended" and self.run.is_over():
            self.stage = "ended"
            self.end()

    def begin_step(self) -> None:
        if self.stage in ("offered", "entered"):
            raise RuntimeError("each attempt must run inside `with attempt:`")
        if self.stage == "new":
            self.delay = self.run.next(self.plan.clock.now())

    def close(self) -> None:
        super().close()
        self.stage, self.outer, self.delay = "ended", None, None


class _Loop:
    __slots__ = ("_block",)

    def __init__(self, block: _Block) -> None:
        self._block = block

    def __iter__(self) -> _Loop:
        return self

    def __next__(self) -> Attempt:
        block, clock = self._block, self._block.plan.clock
        try:
            block.begin_step()
            while block.delay is not None:
                clock.sleep(block.delay)
                block.delay = block.run.wake(clock.now())
            block.note_end()
            return self._attempt_or(StopIteration)
        except BaseException:
            block.close()
            raise

    def __aiter__(self) -> _Loop:
        return self

    async def __anext__(self) -> Attempt:
        block, clock = self._block, self._block.plan.clock
        try:
            block.begin_step()
            if block.stage == "asked":
                block.decide(await block.verdict)
            await finish_pending(block)
            while block.delay is not None:
                await clock.sleep_async(block.delay)
                block.delay = block.run.wake(clock.now())
            block.note_end()
            await finish_pending(block)
            return self._attempt_or(StopAsyncIteration)
        except BaseException:
            block.close()
            raise

    def _attempt_or(self, stop: type[Exception]) -> Attempt:
        if self._block.stage != "ended":
            return self._block.offer()
        if self._block.error is not None:
            self._block.reraise()
        raise stop

    def __del__(self) -> None:
        # The caller left the loop between two attempts.
        if self._block.stage == "recorded":
            self._block.close()
