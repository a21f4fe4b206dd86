"""A time limit on a read in sync code. Nothing can interrupt a thread, so another thread shuts the socket down."""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial


class Watchdog:
    """One thread serves all the reads of a stream. Setting a limit wakes it only if it would wake too late."""

    def __init__(self, sever: Callable[[], object], owner: object) -> None:
        """The thread ends with `owner` at the latest, so that a stream that nobody closes does not keep it."""
        self.expired = False
        self._sever = sever
        self._due = self._wakes_at = math.inf
        self._is_closed = False
        self._changed = threading.Condition()
        weakref.finalize(owner, self.close)
        threading.Thread(target=self._watch, name="ritenta-watchdog", daemon=True).start()

    def set(self, due: float) -> None:
        """`due` is a reading of `time.monotonic`, or infinity for no limit."""
        with self._changed:
            self._due = due
            if due < self._wakes_at:
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while not self._is_closed:
                if (left := self._due - time.monotonic()) <= 0:
                    self.expired = True
                    with suppress(OSError, RuntimeError, ValueError):
                        self._sever()
                    return
                self._wakes_at = self._due
                self._changed.wait(min(left, threading.TIMEOUT_MAX))


def severing(response: object) -> Callable[[], None] | None:
    """What shuts down the socket of an httpx response. Under HTTP/2 other requests share it, so nothing may."""
    extensions = getattr(response, "extensions", None)
    if not isinstance(extensions, dict) or extensions.get("http_version") == b"HTTP/2":
        return None
    network = extensions.get("network_stream")
    import socket  # httpx has imported it already, and other programs need not.

    connected = network.get_extra_info("socket") if network else None
    # A TLS socket's own `shutdown` would take its encryption away from under the reader.
    return partial(socket.socket.shutdown, connected, socket.SHUT_RDWR) if connected else None
