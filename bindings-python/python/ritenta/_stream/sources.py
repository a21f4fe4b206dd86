"""Reading one attempt's stream: up to its first content within the attempt, and then for its consumer.

Only a read from the source is ever timed, so a consumer may take as long as it likes over an item.
"""

from __future__ import annotations

import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any

from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.loops import catch_up, next_attempt, next_attempt_async
from ritenta._errors import StreamError
from ritenta._event_loop import Timeout
from ritenta._stream.gates import Gate
from ritenta._stream.watchdog import Watchdog


class _Source:
    def __init__(self, driver: Driver, flight: Flight, gate: Gate) -> None:
        self._driver, self._flight, self._gate = driver, flight, gate
        self._has_ended = False

    def _can_read(self) -> bool:
        return not self._has_ended and self._gate.failure is None

    def _is_delivering(self) -> bool:
        return self._flight.is_streaming and self._driver.ending == "deliver"

    def _end(self, broken: Exception | None) -> None:
        self._has_ended = True
        self._gate.finish(broken)

    def _begin(self) -> None:
        """Ends the attempt, with its failure or with a stream for the consumer."""
        if not self._gate.is_committed():
            try:
                raise self._gate.failure or StreamError("the stream ended with no content")
            finally:
                self._gate.failure = None
        # A body that has all arrived is a plain result, which the call need not follow any further.
        self._flight.is_streaming = not self._has_ended or self._gate.failure is not None

    def _stall(self) -> None:
        self._gate.failure = StreamError(f"the stream was silent for more than {self._driver.idle_timeout:g} s")

    def _report_end(self) -> None:
        """Tells the machine how the stream ended. With no failure, it was whole or its consumer has left."""
        driver, flight = self._driver, self._flight
        flight.error, self._gate.failure = self._gate.failure, None
        driver.earlier = None
        driver.record(flight, True if flight.error is None else driver.examine_broken_stream(flight))


class Source(_Source):
    """`sever` breaks off a read from another thread. Without it, time can be checked only between two reads."""

    def __init__(
        self,
        driver: Driver,
        flight: Flight,
        gate: Gate,
        items: Iterator[Any],
        close: Callable[[], object],
        sever: Callable[[], object] | None,
    ) -> None:
        super().__init__(driver, flight, gate)
        self._items, self._close, self._sever = items, close, sever
        self._watchdog: Watchdog | None = None
        flight.release = self._release

    def prime(self, began: float) -> None:
        """Reads up to the first content. `began` is the `time.monotonic` at which the attempt did."""
        timeout = self._flight.timeout
        due = math.inf if timeout is None else began + timeout
        while not self._gate.is_committed() and self._can_read():
            if time.monotonic() >= due or not self._read(due):
                self._flight.timer = _Expired()
                raise TimeoutError(f"the attempt took more than {timeout:g} s")
        self._begin()

    def _read(self, due: float) -> bool:
        """Says whether the read ended in time."""
        watchdog = None
        if due != math.inf and self._sever is not None:
            watchdog = self._watchdog = self._watchdog or Watchdog(self._sever, owner=self)
            watchdog.set(due)
        try:
            item = next(self._items)
        except StopIteration:
            self._end(None)
        except Exception as error:
            self._end(error)
        else:
            self._gate.feed(item)
        finally:
            if watchdog is not None:
                watchdog.set(math.inf)
                if self._has_ended:
                    watchdog.close()
        return watchdog is None or not watchdog.expired

    def deliver(self) -> Generator[Any, None, None]:
        driver, ready = self._driver, self._gate.ready
        idle_timeout = math.inf if driver.idle_timeout is None else driver.idle_timeout
        try:
            while ready or self._can_read():
                if ready:
                    yield ready.popleft()
                elif not self._read(time.monotonic() + idle_timeout):
                    self._flight.timer = _Expired()
                    self._stall()
            if self._gate.failure is not None:
                self._report_end()
                next_attempt(driver)
                driver.conclude()
        except GeneratorExit:
            raise
        except BaseException as error:
            driver.abandon(error)
            raise
        finally:
            self.close()

    def close(self) -> None:
        """For the consumer, who may do this at any time and more than once."""
        self._has_ended, self._gate.failure = True, None
        try:
            if self._is_delivering():
                self._report_end()
                next_attempt(self._driver)
        finally:
            if self._flight.is_streaming:
                self._driver.close()
            self._release()

    def _release(self) -> None:
        if self._watchdog is not None:
            self._watchdog.close()
        close, self._close = self._close, lambda: None
        close()


class _Expired:
    expired = True


class AsyncSource(_Source):
    def __init__(
        self,
        driver: Driver,
        flight: Flight,
        gate: Gate,
        items: AsyncIterator[Any],
        close: Callable[[], Awaitable[object]],
    ) -> None:
        super().__init__(driver, flight, gate)
        self._items = items
        self._close: Callable[[], Awaitable[object]] | None = close
        flight.release = self._release

    async def prime(self) -> None:
        while not self._gate.is_committed() and self._can_read():
            await self._read()
        self._begin()

    async def _read(self) -> None:
        try:
            item = await anext(self._items)
        except StopAsyncIteration:
            self._end(None)
        except Exception as error:
            self._end(error)
        else:
            self._gate.feed(item)

    async def _read_within(self, seconds: float) -> None:
        timer = self._flight.timer = Timeout(seconds)
        try:
            with timer:
                await self._read()
        except TimeoutError:
            self._stall()

    async def deliver(self) -> AsyncGenerator[Any, None]:
        driver, ready = self._driver, self._gate.ready
        try:
            while ready or self._can_read():
                if ready:
                    yield ready.popleft()
                else:
                    await (self._read() if driver.idle_timeout is None else self._read_within(driver.idle_timeout))
            if self._gate.failure is not None:
                self._report_end()
                await next_attempt_async(driver)
                driver.conclude()
        except GeneratorExit:
            raise
        except BaseException as error:
            driver.abandon(error)
            raise
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        self._has_ended, self._gate.failure = True, None
        if self._is_delivering():
            self._report_end()
            self._driver.advance()
        if self._flight.is_streaming:
            self._driver.close()
            await catch_up(self._driver)
        await self._release()

    async def _release(self) -> None:
        close, self._close = self._close, None
        if close is not None:
            await close()
