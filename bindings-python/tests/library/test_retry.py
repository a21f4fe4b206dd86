import dataclasses
import time
import traceback
from unittest import mock

import pytest
from scripted import Flaky, each_style

import ritenta
from ritenta import Failure, Report, report_of, retry

pytestmark = pytest.mark.usefixtures("virtual_clock")


@each_style
def test_four_attempts_make_four_calls_three_sleeps_and_three_events(call, virtual_clock):
    events, last = [], ConnectionError("the last")
    work = Flaky(ConnectionError, ConnectionError, ConnectionError, last)
    with pytest.raises(ConnectionError) as raised:
        call(retry(on=ConnectionError, max_attempts=4, initial_delay=2, jitter="none", on_retry=events.append), work)
    assert raised.value is last
    assert last.__context__ is None
    assert (work.calls, virtual_clock.waits, [event.attempt for event in events]) == (4, [2, 4, 8], [1, 2, 3])
    assert report_of(last) == Report("attempts", "unknown", 4, 14, None, may_have_taken_effect=True)


@each_style
def test_a_run_gives_the_first_result(call, virtual_clock):
    assert call(retry(on=OSError, delays=[30, 120]), Flaky(OSError, OSError, "done")) == "done"
    assert virtual_clock.waits == [30, 120]


@each_style
def test_an_error_that_on_does_not_name_is_raised_at_once(call):
    work = Flaky(KeyError)
    with pytest.raises(KeyError) as raised:
        call(retry(on=(OSError, ValueError)), work)
    assert (work.calls, report_of(raised.value).reason) == (1, "permanent")


def test_not_on_outranks_on():
    work = Flaky(ConnectionError, FileNotFoundError)
    with pytest.raises(FileNotFoundError):
        retry(on=OSError, not_on=FileNotFoundError).call(work)
    assert work.calls == 2


def test_types_can_stand_beside_transient():
    work = Flaky(KeyError, ConnectionResetError, ValueError)
    with pytest.raises(ValueError):  # noqa: PT011
        retry(on=(ritenta.transient, KeyError)).call(work)
    assert work.calls == 3


@each_style
def test_a_first_attempt_that_outlasts_the_deadline_is_the_only_one(call, virtual_clock):
    work = Flaky(OSError)
    with pytest.raises(OSError) as raised:  # noqa: PT011
        call(retry(on=OSError, deadline=2), lambda: virtual_clock.advance(5) or work())
    assert (work.calls, virtual_clock.waits, report_of(raised.value).reason) == (1, [], "deadline")


def test_a_wait_that_would_pass_the_deadline_is_not_begun(virtual_clock):
    with pytest.raises(ConnectionError):
        retry(on=OSError, delays=[13, 5], deadline=15).call(Flaky(ConnectionError))
    assert virtual_clock.now() == 13


def test_a_sleep_that_overruns_the_deadline_ends_with_the_last_error(virtual_clock):
    work = Flaky(ConnectionError)
    with pytest.raises(ConnectionError) as raised:
        retry(on=OSError, deadline=15, on_retry=lambda _: virtual_clock.advance(20)).call(work)
    assert (work.calls, report_of(raised.value).reason) == (1, "deadline")


def test_a_wait_of_zero_is_a_retry():
    assert retry(on=OSError, delays=[0]).call(Flaky(OSError, "done")) == "done"


def test_ten_thousand_attempts_keep_the_stack_and_the_traceback_flat():
    work = Flaky(ConnectionError)
    with pytest.raises(ConnectionError) as raised:
        retry(on=OSError, max_attempts=10_000, initial_delay=0).call(work)
    assert work.calls == 10_000
    assert len(traceback.extract_tb(raised.value.__traceback__)) < 12


@pytest.mark.parametrize(("error", "calls"), [(TimeoutError, 5), (LookupError, 3), (ValueError, 1)])
@each_style
def test_each_class_has_its_own_limit_and_then_falls_back(call, error, calls):
    def classify(error):
        return {TimeoutError: Failure(class_="transient"), LookupError: Failure(class_="deadlock")}.get(type(error))

    classes = {"transient": {"max_attempts": 5}, "deadlock": {"max_attempts": 3}}
    retrier = retry(on=classify, classes=classes, fallback=lambda error, report: (type(error), report.attempts))
    work = Flaky(error)
    assert call(retrier, work) == (error, calls)
    assert work.calls == calls


@each_style
def test_until_retries_a_result_and_ends_in_retry_error(call):
    retrier = retry(on=OSError, until=lambda state: state == "ready", max_attempts=3, idempotent=False)
    assert call(retrier, Flaky("queued", "running", "ready")) == "ready"
    with pytest.raises(ritenta.RetryError) as raised:
        call(retrier, Flaky("queued", "running"))
    assert (raised.value.reason, raised.value.result, report_of(raised.value).attempts) == ("attempts", "running", 3)


def test_a_call_that_is_not_idempotent_is_repeated_only_after_a_refusal():
    work = Flaky(ConnectionRefusedError, ConnectionResetError, "charged twice")
    with pytest.raises(ConnectionResetError) as raised:
        retry(on=ConnectionError, idempotent=False).call(work)
    assert (work.calls, report_of(raised.value).reason) == (2, "unsafe")


class Busy(Exception):
    status_code = 429

    def __init__(self, wait):
        self.headers = {"Retry-After": wait}


def test_a_servers_wait_is_obeyed_under_an_explicit_on(virtual_clock):
    retry(on=Busy, max_delay=1).call(Flaky(Busy("20"), "done"))
    assert 20 <= virtual_clock.waits[0] <= 22


def test_a_server_that_asks_for_zero_gets_ordinary_backoff(virtual_clock):
    retry(on=Busy, delays=[3]).call(Flaky(Busy("0"), "done"))
    assert virtual_clock.waits == [3]


def test_a_server_that_asks_for_400_digits_stops_the_run():
    with pytest.raises(Busy) as raised:
        retry(on=Busy).call(Flaky(Busy("9" * 400)))
    assert report_of(raised.value).reason == "retry-after"


@each_style
def test_a_predicate_that_raises_ends_the_run_with_its_error(call):
    work = Flaky(ConnectionError)
    with pytest.raises(ZeroDivisionError) as raised:
        call(retry(on=lambda _: 1 / 0, fallback=lambda *_: "hidden"), work)
    assert work.calls == 1
    assert isinstance(raised.value.__context__, ConnectionError)


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: str


def test_a_frozen_error_is_retried_and_raised_as_it_was():
    error = Frozen("x")
    with pytest.raises(Frozen) as raised:
        retry(on=Frozen).call(Flaky(error))
    assert raised.value is error
    assert report_of(error).attempts == 5


def test_stop_iteration_passes_through_a_sync_run():
    with pytest.raises(StopIteration):
        retry(on=StopIteration).call(next, iter(()))


def test_an_error_that_the_caller_is_handling_is_neither_a_cause_nor_a_new_context():
    def work():
        try:
            raise KeyError
        except KeyError:
            raise ValueError  # noqa: B904

    try:
        raise ConnectionRefusedError
    except ConnectionRefusedError:
        with pytest.raises(ValueError) as raised:  # noqa: PT011
            retry(on=ritenta.transient).call(work)
    assert report_of(raised.value).attempts == 1
    assert isinstance(raised.value.__context__, KeyError)


def test_a_jump_of_the_wall_clock_changes_nothing():
    with mock.patch("time.time", side_effect=lambda hours=iter(range(999)): time.monotonic() + 3600 * next(hours)):  # noqa: B008
        assert retry(on=OSError, deadline=60).call(Flaky(OSError, OSError, "done")) == "done"


def test_an_object_that_no_run_has_touched_has_no_report():
    assert [report_of(each) for each in (ValueError(), None, "text", mock.Mock())] == [None] * 4
