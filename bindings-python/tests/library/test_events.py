import asyncio
import functools
import logging
import re
from unittest import mock

import pytest
from scripted import Flaky, each_style

from ritenta import retry
from ritenta.testing import VirtualClock

pytestmark = pytest.mark.usefixtures("virtual_clock")


@pytest.fixture(autouse=True)
def _every_level(caplog):
    caplog.set_level(logging.DEBUG, "ritenta")


def lines(caplog):
    return [(each.levelname, re.sub(r"run_id=[0-9a-f]{16}", "ID", each.getMessage())) for each in caplog.records]


@each_style
def test_a_retry_and_a_recovery_are_one_line_each(call, caplog):
    call(retry(on=OSError, delays=[30], name="nightly"), Flaky(ConnectionRefusedError, "done"))
    retried = "attempt=1 kind=refused error_type=ConnectionRefusedError wait_ms=30000 wait_source=backoff"
    assert lines(caplog) == [
        ("WARNING", f'ritenta event=retry name="nightly" ID {retried} elapsed_ms=0'),
        ("INFO", 'ritenta event=recovery name="nightly" ID attempt=2 elapsed_ms=30000'),
    ]
    first, second = (record.ritenta for record in caplog.records)
    assert (first["wait_ms"], first["name"], first["run_id"]) == (30000, "nightly", second["run_id"])


def test_a_give_up_is_an_error_with_its_reason(caplog):
    retry(on=OSError, name="job", fallback=lambda *_: None).call(Flaky(KeyError))
    fields = "attempt=1 kind=permanent error_type=KeyError reason=permanent elapsed_ms=0"
    assert lines(caplog) == [("ERROR", f'ritenta event=give-up name="job" ID {fields}')]


@each_style
def test_only_a_named_operation_logs_a_first_success(call, caplog, virtual_clock):
    call(retry(on=OSError), Flaky("done"))
    call(retry(on=OSError, name="job"), lambda: virtual_clock.advance(2))
    assert lines(caplog) == [("INFO", 'ritenta event=success name="job" ID attempt=1 elapsed_ms=2000')]


def test_no_secret_is_logged_and_a_name_forges_no_line(caplog):
    def connect(password):
        raise ConnectionError(f"postgresql://user:{password}@db")

    def hook(event):
        logging.getLogger("ritenta").info("%r", event)
        raise event.error

    secret = "hunter" + "2"
    for name in (None, 'a\nritenta event=success %s "b"\u2028'):
        with pytest.raises(ConnectionError):
            retry(on=OSError, name=name, on_give_up=hook).call(functools.partial(connect, secret))
    assert secret not in caplog.text
    assert "<locals>.connect" in caplog.text
    assert len(caplog.text.splitlines()) == len(caplog.records) == 14


@each_style
def test_a_hook_that_raises_changes_nothing_and_is_reported(call, caplog):
    broken = mock.Mock(side_effect=ZeroDivisionError)
    assert call(retry(on=OSError, on_retry=broken, on_success=broken), Flaky(OSError, "done")) == "done"
    reported = [(each.ritenta["hook"], each.exc_info[0]) for each in caplog.records if each.exc_info]
    assert reported == [("on_retry", ZeroDivisionError), ("on_success", ZeroDivisionError)]


def test_an_async_hook_in_a_sync_run_is_reported(caplog):
    assert retry(on=OSError, on_success=mock.AsyncMock()).call(Flaky("done")) == "done"
    assert "on_success is async" in caplog.text


def test_a_hook_gets_the_error_and_a_given_logger_gets_the_lines(caplog):
    events, error = [], OSError()
    retry(on=OSError, on_retry=events.append, logger=logging.getLogger("billing")).call(Flaky(error, "done"))
    assert events[0].error is error
    assert [record.name for record in caplog.records] == ["billing"]


def test_a_virtual_clock_is_scoped_and_can_be_an_option(virtual_clock):
    own = VirtualClock()
    with VirtualClock() as inner:
        retry(on=OSError, delays=["1h"]).call(Flaky(OSError, "done"))
        retry(on=OSError, delays=[1], clock=own).call(Flaky(OSError, "done"))
    retry(on=OSError, delays=[2]).call(Flaky(OSError, "done"))
    assert (inner.waits, own.waits, virtual_clock.waits) == ([3600], [1], [2])


def test_tasks_wait_side_by_side_in_virtual_time(virtual_clock):
    woke = []

    async def main():
        async def one(wait):
            await retry(on=OSError, delays=[wait]).call(mock.AsyncMock(side_effect=[OSError, None]))
            woke.append(virtual_clock.now())

        await asyncio.gather(one(100), one(1), one(10), one(10))

    asyncio.run(main())
    assert woke == [1, 10, 10, 100]
