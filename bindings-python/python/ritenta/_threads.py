"""Timers, and threads that start when they are needed. All are daemons, so none keeps a program from ending."""

from __future__ import annotations

import heapq
import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Protocol
from weakref import WeakSet

_IDLE_SECONDS = 30


class Restartable(Protocol):
    def start_over(self) -> None: ...


_restartable: WeakSet[Restartable] = WeakSet()


def start_with_each_fork(owner: Restartable) -> None:
    """Has it start over now, and in every forked child, which has none of its parent's threads."""
    owner.start_over()
    _restartable.add(owner)


def _start_all_over() -> None:
    for owner in list(_restartable):
        owner.start_over()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_all_over)


class Timers:
    """One thread for what must happen later with nobody waiting, such as the renewal of a lease. It ends when idle."""

    def __init__(self) -> None:
        start_with_each_fork(self)

    def start_over(self) -> None:
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._has_thread = False
        self._wakes_at = math.inf

    def call_later(self, delay: float, action: Callable[[], object]) -> None:
        """The action must not raise. The other timers wait while it runs."""
        with self._changed:
            due = time.monotonic() + delay
            heapq.heappush(self._due, (due, next(self._order), action))
            if due < self._wakes_at:
                self._changed.notify()
            if not self._has_thread:
                threading.Thread(target=self._keep_time, name="ritenta-timers", daemon=True).start()
                self._has_thread = True

    def cancel(self, action: Callable[[], object]) -> None:
        """The thread is left asleep, so a run of short timers does not wake it for each."""
        with self._changed:
            self._due[:] = [timer for timer in self._due if timer[2] != action]
            heapq.heapify(self._due)

    def _keep_time(self) -> None:
        while (action := self._next_due()) is not None:
            action()

    def _next_due(self) -> Callable[[], object] | None:
        with self._changed:
            while self._due and (left := self._due[0][0] - time.monotonic()) > 0:
                self._wakes_at = self._due[0][0]
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
            self._has_thread = bool(self._due)
            return heapq.heappop(self._due)[2] if self._due else None


timers = Timers()
"""For actions that are quick. Those that may block need timers of their own."""


class Workers:
    """A pool of threads, each of which ends once it has been idle for a while."""

    def __init__(self, name: str, most: int = sys.maxsize) -> None:
        self._name, self._most = name, most
        start_with_each_fork(self)

    def start_over(self) -> None:
        self._queue: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._threads: set[threading.Thread] = set()
        self._unfinished = 0
        self._lock = threading.RLock()

    def start(self, work: Callable[[], object]) -> None:
        """The work must not raise."""
        with self._lock:
            self._unfinished += 1
            self._queue.put(work)
            if len(self._threads) < min(self._unfinished, self._most):
                thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                thread.start()
                self._threads.add(thread)

    def close(self) -> None:
        """Waits for all the work that has been started, which nothing can interrupt."""
        with self._lock:
            threads = list(self._threads)
            for _ in threads:
                self._queue.put(None)
        for thread in threads:
            if thread is not threading.current_thread() and not sys.is_finalizing():
                thread.join()

    def _serve(self) -> None:
        while (work := self._next_work()) is not None:
            work()
            del work
            with self._lock:
                self._unfinished -= 1

    def _next_work(self) -> Callable[[], object] | None:
        while True:
            try:
                return self._queue.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if self._queue.empty():
                        self._threads.remove(threading.current_thread())
                        return None
