"""Reading one attempt's stream: up to its first content within the attempt, and then for its consumer.

Only a read from the source is ever timed, so a consumer may take as long as it likes over an item.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any

from ritenta import _core
from ritenta._call.driver import Driver
from ritenta._call.flight import Flight
from ritenta._call.loops import catch_up, next_attempt, next_attempt_async
from ritenta._errors import StreamError
from ritenta._event_loop import Timeout
from ritenta._stream.gates import Gate
from ritenta._stream.unread import UnreadWatch
from ritenta._stream.watchdog import Watchdog


class _Source:
    stall_error: Callable[[str], Exception] = StreamError
    """An adapter sets this for a plain body, whose reader catches the errors of its own client."""

    def __init__(self, driver: Driver, flight: Flight, gate: Gate) -> None:
        self._driver, self._flight, self._gate = driver, flight, gate
        self._has_ended = False
        self._silence = self._total = math.inf
        self._watch = UnreadWatch()

    def _can_read(self) -> bool:
        return not self._has_ended and self._gate.failure is None

    def _awaits_content(self) -> bool:
        return self._can_read() and not self._gate.is_committed() and self._gate.reported is None

    def stopped_with(self) -> Exception | None:
        """The error of a stream that was handed over only because its call has stopped."""
        return self._gate.reported if self._flight.has_failed_stream else None

    def _is_delivering(self) -> bool:
        return self._flight.is_streaming and self._driver.ending == "deliver"

    def _end(self, broken: Exception | None) -> None:
        self._has_ended = True
        self._gate.finish(broken)

    def _begin(self) -> float | None:
        """Ends the attempt. Gives the time for which the stream may lie unread, if it keeps other calls waiting."""
        driver, flight, gate = self._driver, self._flight, self._gate
        if not gate.is_committed() and gate.reported is not None:
            flight.error, flight.has_failed_stream, flight.outlives_release = gate.reported, True, False
        elif not gate.is_committed():
            try:
                raise gate.failure or StreamError("the stream ended with no content")
            finally:
                gate.failure = None
        handover = gate.handover()
        elapsed = driver.call.status().elapsed if handover != "content" else 0
        self._silence, self._total, unread = _core.Scanner.read_limits(driver.plan.policy, handover, elapsed)
        # A stream that has all arrived is a plain result, which the call need not follow any further.
        is_open = not self._has_ended or (gate.failure or gate.reported) is not None
        flight.is_streaming = is_open and gate.is_committed() and driver.follows(handover)
        return unread if flight.is_streaming and driver.plan.objects is not None else None

    def _limit(self) -> float:
        """How long the next read may take."""
        if self._total != math.inf and self._gate.handover() == "content":
            self._total = math.inf
        return max(min(self._silence, self._total), 0)

    def _stall(self, limit: float) -> None:
        late = "the body took longer than its call allows"
        silent = f"the stream was silent for more than {limit:g} s"
        self._gate.failure = self.stall_error(silent if limit == self._silence else late)
        if self._is_delivering():
            self._flight.timer = _Expired()

    def _report_end(self, failure: Exception | None) -> None:
        """Tells the machine how the stream ended. With no failure, it was whole or its consumer has left."""
        driver, flight = self._driver, self._flight
        flight.error, driver.earlier = failure, None
        driver.record(flight, True if failure is None else driver.examine_broken_stream(flight))

    def _has_news(self) -> bool:
        """Whether the call has yet to hear of an error event. A consumer that is given one may leave at once."""
        return self._gate.reported is not None and self._is_delivering()

    def _leave_notes(self) -> None:
        """An SDK makes an error of its own from an error event, and may keep the response with it."""
        self._driver.final_error()
        self._driver.leave_note(self._flight.result)

    def _leave_call(self) -> None:
        """Ends the call as a success, and leaves the source open."""
        if self._is_delivering():
            self._flight.release = None
            self._report_end(None)
            self._driver.advance()
            self._driver.close()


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
        self._lock = threading.RLock()
        """It keeps the consumer and the watch for an unread stream from ending the call at once."""

    def prime(self, began: float) -> None:
        """Reads up to the first content. `began` is the `time.monotonic` at which the attempt did."""
        timeout = self._flight.timeout
        due = math.inf if timeout is None else began + timeout
        self._flight.release = self._release
        while self._awaits_content():
            if time.monotonic() >= due or not self._read(due):
                self._flight.timer = _Expired()
                raise TimeoutError(f"the attempt took more than {timeout:g} s")
        if (unread := self._begin()) is not None:
            self._watch.start_thread(unread, self._leave_unread)

    def _leave_unread(self) -> None:
        with self._lock:
            self._leave_call()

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
        driver, gate, watch = self._driver, self._gate, self._watch
        try:
            while self._has_news() or gate.ready or self._can_read():
                if self._has_news():
                    self._report_event()
                    continue
                if gate.ready:
                    watch.rest()
                    yield gate.ready.popleft()
                    continue
                watch.is_reading = True
                limit, began = self._limit(), time.monotonic()
                if not self._read(began + limit):
                    self._stall(limit)
                self._total -= time.monotonic() - began
            if gate.failure is not None:
                with self._lock:
                    if not self._is_delivering():
                        raise gate.failure
                    self._report_end(gate.failure)
                    next_attempt(driver)
                    driver.conclude()
        except GeneratorExit:
            raise
        except BaseException as error:
            with self._lock:
                if self._is_delivering():
                    driver.abandon(error)
            raise
        finally:
            self.close()

    def _report_event(self) -> None:
        with self._lock:
            if self._has_news():
                self._report_end(self._gate.reported)
                next_attempt(self._driver)
                self._leave_notes()

    def close(self) -> None:
        """For the consumer, who may do this at any time and more than once."""
        self._has_ended, self._gate.failure = True, None
        try:
            with self._lock:
                self._leave_call()
                if self._flight.is_streaming and self._driver.ending is not None:
                    self._driver.close()
        finally:
            self._release()

    def _release(self) -> None:
        self._watch.stop()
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

    async def prime(self) -> None:
        self._flight.release = self._release
        while self._awaits_content():
            await self._read()
        if (unread := self._begin()) is not None:
            self._watch.start_task(unread, self._leave_unread)

    async def _leave_unread(self) -> None:
        self._leave_call()
        await catch_up(self._driver)

    async def _read(self) -> None:
        try:
            item = await anext(self._items)
        except StopAsyncIteration:
            self._end(None)
        except Exception as error:
            self._end(error)
        else:
            self._gate.feed(item)

    async def _read_within(self, limit: float) -> None:
        began = time.monotonic()
        try:
            with Timeout(limit):
                await self._read()
        except TimeoutError:
            self._stall(limit)
        self._total -= time.monotonic() - began

    async def deliver(self) -> AsyncGenerator[Any, None]:
        driver, gate, watch = self._driver, self._gate, self._watch
        try:
            while self._has_news() or gate.ready or self._can_read():
                if self._has_news():
                    self._report_end(gate.reported)
                    await next_attempt_async(driver)
                    self._leave_notes()
                    continue
                if gate.ready:
                    watch.rest()
                    yield gate.ready.popleft()
                    continue
                watch.is_reading = True
                await (self._read() if (limit := self._limit()) == math.inf else self._read_within(limit))
            if gate.failure is not None:
                if not self._is_delivering():
                    raise gate.failure
                self._report_end(gate.failure)
                await next_attempt_async(driver)
                driver.conclude()
        except GeneratorExit:
            raise
        except BaseException as error:
            if self._is_delivering():
                driver.abandon(error)
            raise
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        self._has_ended, self._gate.failure = True, None
        self._leave_call()
        try:
            if self._flight.is_streaming and self._driver.ending is not None:
                self._driver.close()
                await catch_up(self._driver)
        finally:
            await self._release()

    async def _release(self) -> None:
        self._watch.stop()
        close, self._close = self._close, None
        if close is not None:
            await close()
