import asyncio
import os
import random
import signal
import subprocess
import sys
from unittest import mock

import pytest
import trio
from scripted import Flaky, each_library, run_async

import ritenta
from ritenta import report_of, retry


def never(*_):
    pytest.fail("this must not be called")


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, asyncio.CancelledError, GeneratorExit])
@pytest.mark.parametrize("before", [[], [OSError]])
def test_control_flow_reaches_no_predicate_hook_or_fallback(error, before):
    work = Flaky(*before, error)
    retrier = retry(on=(OSError, never), initial_delay=0, fallback=never, on_give_up=never)
    with pytest.raises(error):
        retrier.call(work)
    assert work.calls == len(before) + 1


@pytest.mark.parametrize("during", ["attempt", "hook", "wait"])
@each_library
def test_cancelling_ends_the_run_with_no_further_call(library, during):
    work, reached = Flaky(OSError), []

    async def hang_in(place):
        reached.append(place)
        if place == during:
            await library.sleep(60)

    @retry(on=BaseException, delays=[60], on_retry=lambda _: hang_in("hook"), fallback=never)
    async def operation():
        await hang_in("attempt")
        work()

    async def main():
        if library is trio:
            with trio.move_on_after(0.05) as scope:
                await operation()
            assert scope.cancelled_caught
        else:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(operation(), 0.05)

    run_async(library, main)
    assert reached == (["attempt"] if during == "attempt" else ["attempt", "hook"])


def test_a_result_is_kept_when_cancellation_comes_as_the_attempt_succeeds():
    async def main():
        with trio.CancelScope() as scope:

            @retry(on=OSError, attempt_timeout=60)
            async def operation():
                scope.cancel()
                return "kept"

            return await operation()

    assert trio.run(main) == "kept"


@each_library
def test_two_attempts_time_out_and_the_third_succeeds(library):
    events, hangs = [], iter([True, True, False])

    @retry(on=ConnectionError, attempt_timeout="30ms", initial_delay=0, on_retry=events.append)
    async def operation():
        if next(hangs):
            await library.sleep(60)
        return "done"

    assert run_async(library, operation) == "done"
    assert [(event.error_type, event.kind) for event in events] == [("TimeoutError", "unknown")] * 2


@each_library
def test_the_deadline_cuts_an_attempt_short(library):
    with pytest.raises(TimeoutError) as raised:
        run_async(library, lambda: retry(on=OSError, deadline="50ms").call(library.sleep, 60))
    assert report_of(raised.value).reason == "deadline"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="before 3.11 a task does not count its cancellations")
def test_the_callers_cancellation_wins_over_a_timeout_at_the_same_moment():
    @retry(on=OSError, attempt_timeout="10ms", on_retry=never)
    async def operation():
        try:
            await asyncio.sleep(60)
        finally:
            asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(operation())


def test_a_thousand_runs_leave_no_timer():
    @retry(on=OSError, attempt_timeout=60)
    async def operation():
        await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*(operation() for _ in range(1000)))
        return [timer for timer in asyncio.get_running_loop()._scheduled if not timer.cancelled()]

    assert asyncio.run(main()) == []


def test_other_tasks_run_between_attempts_with_no_wait():
    async def main():
        other = asyncio.ensure_future(asyncio.sleep(0.01))

        async def poll():
            return other.done()

        return await retry(on=OSError, until=bool, max_attempts="unlimited", initial_delay=0).call(poll)

    assert asyncio.run(main())


@each_library
def test_async_predicates_hooks_and_fallbacks_are_awaited(library):
    on, hook = mock.AsyncMock(side_effect=[True, False]), mock.AsyncMock()
    fallback = mock.AsyncMock(return_value="fell back")
    until = mock.AsyncMock(return_value=False)
    retrier = retry(on=on, until=until, on_retry=hook, on_give_up=hook, fallback=fallback, initial_delay=0)
    assert run_async(library, retrier(mock.AsyncMock(side_effect=[OSError, "early", OSError]))) == "fell back"
    assert [call.args[0].reason for call in hook.await_args_list] == [None, None, "permanent"]


def test_an_async_predicate_is_a_type_error_in_a_sync_run():
    work = Flaky(OSError)
    with pytest.raises(TypeError, match="only in an async run"):
        retry(on=mock.AsyncMock()).call(work)
    assert work.calls == 1


def test_a_patched_sleep_is_used_and_counts_towards_the_deadline():
    with mock.patch("time.sleep") as sleep, pytest.raises(ConnectionError) as raised:
        retry(on=OSError, delays=[1000], max_attempts="unlimited", deadline=3500).call(Flaky(ConnectionError))
    assert sleep.call_args_list == [mock.call(1000)] * 3
    assert report_of(raised.value).reason == "deadline"


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_a_sleep():
    program = """
import ritenta, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
ritenta.retry(on=Exception, delays=[600], on_retry=lambda _: print("waiting", flush=True)).call(lambda: 1 / 0)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.3)
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forked_workers_have_different_schedules_and_the_global_random_state_is_untouched(virtual_clock):
    retrier, state = retry(on=OSError), random.getstate()
    retrier.call(Flaky(OSError, "done"))
    assert random.getstate() == state

    reader, writer = os.pipe()
    for _ in range(8):
        if (child := os.fork()) == 0:
            try:
                retrier.call(Flaky(OSError, OSError, "done"))
                os.write(writer, f"{virtual_clock.waits}\n".encode())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    os.close(writer)
    with os.fdopen(reader) as lines:
        assert len(set(lines)) == 8


def test_an_async_run_under_an_unknown_event_loop_says_what_it_needs():
    with pytest.raises(RuntimeError, match="asyncio or trio"):
        ritenta.retry(on=OSError)(mock.AsyncMock(side_effect=OSError))().send(None)
