"""What Ritenta makes of the error that a call raises."""

import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import ritenta

PACIFIC = ZoneInfo("America/Los_Angeles")


def failure_of(call, *arguments, **options):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        call(*arguments, **options)
    print(repr(raised.value))  # pytest shows it if the test fails.
    return ritenta.classify_error(raised.value) or ritenta.Failure()


def kind_of(call, *arguments, **options):
    return failure_of(call, *arguments, **options).kind


def check_daily_quota(call, *arguments):
    """The wait ends at midnight Pacific time, counted from some moment of the call."""
    began, failure = time.time(), failure_of(call, *arguments)
    assert failure.kind == "quota"
    first, last = (datetime.fromtimestamp(each + failure.retry_after, PACIFIC) for each in (began - 1, time.time() + 1))
    assert last.date() - first.date() == timedelta(days=1)
