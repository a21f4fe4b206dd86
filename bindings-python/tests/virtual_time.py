"""Event loops whose time jumps to the next timer, so that timeouts and tasks side by side take no real time."""

import asyncio
import selectors

import anyio
import pytest
import trio.testing


class LoopClock:
    """Give it as `clock`."""

    now = staticmethod(anyio.current_time)
    sleep_async = staticmethod(anyio.sleep)

    def sleep(self, seconds):
        raise AssertionError("async code must not block")


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        ready = super().select(None if timeout is None else 0)
        if not ready:
            self.now += timeout
        return ready


class _JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.selector = _JumpingSelector()
        super().__init__(self.selector)

    def time(self):
        return self.selector.now


def in_asyncio(main):
    return anyio.run(main, backend_options={"loop_factory": _JumpingLoop})


def in_trio(main):
    return anyio.run(main, backend="trio", backend_options={"clock": trio.testing.MockClock(autojump_threshold=0)})


each_virtual_loop = pytest.mark.parametrize("run", [in_asyncio, in_trio], ids=["asyncio", "trio"])
