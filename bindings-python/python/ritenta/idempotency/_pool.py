"""A store's connections: opened on demand, reused, limited in number and never shared with a forked child.

psycopg_pool would serve only one of the two stores, and its threads and connections do not survive a fork, which is
how Gunicorn and Celery start workers. It is also a separate package, which `PostgresStore` has never required.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any


class Pool:
    def __init__(self, connect: Callable[[], Any], size: int, timeout: float) -> None:
        self._connect = connect
        self._size = size
        self._timeout = timeout
        self._idle: list[Any] = []
        self._slots = threading.Semaphore(size)
        self._written_off: set[Any] = set()
        weakref.finalize(self, _close_all, self._idle)
        _pools.add(self)

    def take(self) -> tuple[Any, bool]:
        """A connection, and whether it has been used before."""
        if not self._slots.acquire(timeout=self._timeout):
            raise TimeoutError(f"all {self._size} of the store's connections stayed busy for {self._timeout:g} s")
        try:
            try:
                return self._idle.pop(), True
            except IndexError:
                pass
            return self._connect(), False
        except BaseException:
            self._slots.release()
            raise

    def give_back(self, connection: Any) -> None:
        self._idle.append(connection)
        self._slots.release()

    def discard(self, connection: Any) -> None:
        """Closing rolls back whatever the connection had begun."""
        try:
            connection.close()
        finally:
            if connection in self._written_off:
                self._written_off.remove(connection)
            else:
                self._slots.release()

    def write_off(self, connection: Any) -> None:
        """Frees the place of a connection that its holder may never discard."""
        self._written_off.add(connection)
        self._slots.release()

    def close_idle(self) -> None:
        _close_all(self._idle)

    def start_over(self) -> None:
        """In a forked child, the threads that held slots do not exist, and what is open belongs to the parent."""
        _inherited.extend(self._idle)
        self._idle.clear()
        self._slots = threading.Semaphore(self._size)


def _close_all(idle: list[Any]) -> None:
    while True:
        try:
            connection = idle.pop()
        except IndexError:
            return
        connection.close()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_inherited: list[Any] = []
"""Never closed, since that would end the parent's sessions."""


def _for_each_pool(action: Callable[[Pool], None]) -> Callable[[], None]:
    def hook() -> None:
        for pool in list(_pools):
            action(pool)

    return hook


if hasattr(os, "register_at_fork"):
    # SQLite's locks break if a connection is open across a fork, even an idle one.
    os.register_at_fork(before=_for_each_pool(Pool.close_idle), after_in_child=_for_each_pool(Pool.start_over))
