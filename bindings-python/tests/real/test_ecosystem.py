"""Loggers and serialisers that people already use."""

import subprocess
import sys

import cloudpickle
import loguru
import pytest
import structlog
from scripted import Flaky

import ritenta

pytestmark = pytest.mark.usefixtures("virtual_clock")
NAME = "{braces} %s <red>"


def retry_once(logger):
    ritenta.retry(on=OSError, name=NAME, delays=[2], logger=logger, on_retry=lambda _: 1 / 0).call(Flaky(OSError, "ok"))


def check(levels, fields):
    assert levels == ["warning", "error", "info"]
    assert [each["event"] for each in fields] == ["retry", "hook-error", "recovery"]
    assert (fields[0]["name"], fields[0]["wait_ms"]) == (NAME, 2000)


def test_structlog_gets_the_lines_with_their_fields():
    with structlog.testing.capture_logs() as entries:
        retry_once(structlog.get_logger())
    check([entry["log_level"] for entry in entries], [entry["ritenta"] for entry in entries])
    assert NAME in entries[0]["event"]


def test_loguru_gets_the_lines_with_their_fields():
    records = []
    sink = loguru.logger.add(lambda message: records.append(message.record))
    retry_once(loguru.logger)
    loguru.logger.remove(sink)
    check([each["level"].name.lower() for each in records], [each["extra"]["ritenta"] for each in records])
    assert (NAME in records[0]["message"], records[1]["exception"].type) == (True, ZeroDivisionError)


def test_a_decorated_function_goes_through_cloudpickle_and_follows_the_clock_and_the_nesting_of_its_new_process():
    @ritenta.retry(on=OSError, delays=[600], max_attempts=3)
    def work(calls):
        calls.append(None)
        if len(calls) != 4:
            raise OSError

    program = """
import pickle, sys, ritenta
work, calls = pickle.load(sys.stdin.buffer), []
with ritenta.testing.VirtualClock() as clock:
    outer = ritenta.retry(on=OSError, delays=[1], fallback=lambda *_: None)
    outer.call(lambda: (work(calls), work(calls)))
print(len(calls), clock.waits)
"""
    shown = subprocess.check_output([sys.executable, "-c", program], input=cloudpickle.dumps(work), timeout=60)
    assert shown.split(maxsplit=1) == [b"7", b"[600.0, 600.0, 1.0, 600.0, 600.0]\n"]
