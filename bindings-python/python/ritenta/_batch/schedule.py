"""The core's batch machine and the items that it has not given out. This file serves threads and tasks alike.

Any item's thread may bring an event, and then passes on the verdicts that follow. What runs the caller's own code,
such as reading the source, is left for the consumer.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ritenta import _core
from ritenta._batch.item import BatchItem
from ritenta._batch.job import Job
from ritenta._call.waiting import Waiter
from ritenta._errors import advise


class Schedule:
    def __init__(self, job: Job, start: Callable[[BatchItem], None], read: Callable[[], None]) -> None:
        """`start` and `read` must not block."""
        self.job = job
        self.consumer = Waiter()
        self._start, self._read = start, read
        self.machine = job.new_machine()
        self._lock = threading.RLock()
        self._items: dict[int, BatchItem] = {}
        self._by_key: dict[str, BatchItem] = {}
        self._first = 0
        self._announcements: deque[Callable[[], Any]] = deque()
        self._failure: Callable[[], BaseException | None] | None = None
        self._timer: float | None = None

    @contextmanager
    def event(self, *, wakes_consumer: bool = True) -> Iterator[_core.Batch]:
        """Lends the machine, and then carries out its actions."""
        with self._lock:
            yield self.machine
            while self._perform(self.machine.poll(self.job.plan.clock.now())):
                pass
        if wakes_consumer:
            self.consumer.wake()

    def _perform(self, action: tuple[Any, ...]) -> bool:
        match action:
            case ("read",):
                self._read()
            case ("start", number):
                self._start(self._items[number])
            case ("tell", number, verdict):
                self._items[number].tell(verdict)
            case ("announce", number, wait):
                self._announcements.append(self._items[number].announcement(wait))
            case ("stop", number):
                item = self._items[number]
                self._failure = self._failure or (lambda: item.last_error)
            case ("too-many-failures", number):
                error = self._items[number].final_result().error
                self._failure = self._failure or (lambda: error and advise(error, _core.Batch.TOO_MANY_FAILURES))
            case ("wait", timer):
                self._timer = timer
                return False
        return True

    def new_item(self, value: object) -> BatchItem:
        item = BatchItem(self, value)
        item.original = None if item.key is None else self._by_key.get(item.key)
        return item

    def add(self, item: BatchItem) -> None:
        with self.event() as machine:
            if machine.add(item.original is not None or item.result is not None, item.failed_before):
                item.number = self._first + len(self._items)
                self._items[item.number] = item
                if item.key is not None and item.original is None:
                    self._by_key[item.key] = item

    def end_source(self, error: Exception | None = None) -> None:
        """The items that were read before an error are finished and given first."""
        with self.event() as machine:
            machine.end_source()
            if error is not None:
                self._failure = self._failure or (lambda: error)

    def halt(self, error: BaseException) -> None:
        with self.event() as machine:
            machine.stop()
            self._failure = self._failure or (lambda: error)

    def close(self) -> None:
        with self.event() as machine:
            machine.stop()
            for item in self._items.values():
                item.cancel()

    def step(self) -> tuple[Any, ...]:
        """What the consumer does next: it announces a pause, gives a result, waits, or is done."""
        with self._lock:
            with self.event(wakes_consumer=False):
                pass
            if self._announcements:
                return "announce", self._announcements.popleft()
            if self.machine.take():
                item = self._items.pop(self._first)
                self._first += 1
                if item.key is not None and item.original is None:
                    del self._by_key[item.key]
                return "give", item.final_result()
            if not self.machine.is_done():
                return "wait", self._timer
        if self._failure is not None and (error := self._failure()) is not None:
            raise error
        return ("done",)
