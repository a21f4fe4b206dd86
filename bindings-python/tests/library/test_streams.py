"""A retrier's `stream`, over plain generators. The real SDKs are in real/test_sdk_streams.py."""

import random
import threading

import anyio
import pytest
from virtual_time import LoopClock, each_virtual_loop, in_trio

import ritenta
from ritenta import StreamError, report_of, retry

START, STOP = {"type": "message_start"}, {"type": "message_stop"}
OVERLOAD = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


class Scripts:
    """Each attempt plays the next list: it yields a dictionary or a text, raises an error, and pauses for a number."""

    def __init__(self, *scripts):
        self.scripts, self.opened, self.closed = scripts, 0, 0

    def __call__(self, _attempt):
        self.opened += 1
        try:
            for step in self.scripts[min(self.opened, len(self.scripts)) - 1]:
                if isinstance(step, type):
                    raise step
                yield step
        finally:
            self.closed += 1

    async def in_async(self, attempt):
        steps = self(attempt)
        try:
            for step in steps:
                if isinstance(step, int):
                    await anyio.sleep(step)
                else:
                    yield step
        finally:
            steps.close()


def in_sync(options, scripts, seen, **more):
    for item in retry(**{"on": ritenta.transient, "initial_delay": 0} | options).stream(scripts, **more):
        seen.append(item)


def in_async(options, scripts, seen, **more):
    async def main():
        retrier = retry(**{"on": ritenta.transient, "clock": LoopClock()} | options)
        async for item in retrier.stream(scripts.in_async, **more):
            seen.append(item)

    in_trio(main)


each_form = pytest.mark.parametrize("read", [in_sync, in_async])


@each_form
@pytest.mark.parametrize("failure", [[OVERLOAD], [ConnectionResetError], []], ids=["event", "cut", "end"])
def test_a_failure_before_the_first_content_is_retried_and_the_preamble_comes_once(read, failure):
    scripts, seen = Scripts([START, *failure], [START, "Hello", STOP]), []
    read({}, scripts, seen)
    assert (seen, scripts.closed) == ([START, "Hello", STOP], 2)


@each_form
@pytest.mark.parametrize("failure", [[OVERLOAD], [ConnectionResetError], []], ids=["event", "cut", "end"])
def test_a_failure_after_it_is_raised_with_a_report_and_shared_objects_hear_of_it(read, failure):
    scripts, seen, events, breaker = Scripts([START, "Hello", *failure]), [], [], ritenta.Breaker()
    with pytest.raises((StreamError, ConnectionResetError)) as raised:
        read({"breaker": breaker, "on_give_up": events.append, "fallback": lambda *_: ["sorry"]}, scripts, seen)
    events_sent = [step for step in failure if step is OVERLOAD]
    assert (seen, scripts.opened, scripts.closed) == ([START, "Hello", *events_sent], 1, 1)
    assert (report_of(raised.value).reason, events[0].error, breaker.failures) == ("interrupted", raised.value, 1)


@each_form
def test_a_run_that_stops_at_an_error_event_gives_that_stream_and_then_what_the_server_said(read):
    scripts, seen = Scripts([START, OVERLOAD, "Hello"]), []
    with pytest.raises(StreamError, match=r": Overloaded$") as raised:
        read({"max_attempts": 2}, scripts, seen)
    assert (seen, scripts.closed, report_of(raised.value).reason) == ([START, OVERLOAD, "Hello"], 2, "attempts")


@each_form
def test_a_malformed_function_call_with_no_content_is_asked_for_again_once_and_then_delivered_as_it_came(read):
    slip = {"candidates": [{"finish_reason": "MALFORMED_FUNCTION_CALL"}]}
    scripts, seen = Scripts([slip]), []
    read({}, scripts, seen)
    assert (seen, scripts.opened) == ([slip], 2)


def test_any_list_of_a_users_own_items_passes_unchanged_though_they_borrow_the_words_of_the_vendors():
    words = ["start", "finish", "error", "abort", "ping", "raw", "message_start", "stream-start", "tool-error", "x"]
    names = ["type", "event_type", "error", "choices", "candidates", "usage_metadata", "model_version", "done"]
    values = [*words, 0, True, None, [], ["a"], [{"text": "a"}], [{"content": "a"}], {"message": "a", "code": 500}]
    draw, retrier = random.Random(1), retry(on=ritenta.transient, max_attempts=1)
    for _ in range(3000):
        items = [{"row": 1} | {name: draw.choice(values) for name in draw.sample(names, 3)} for _ in range(3)]
        assert list(retrier.stream(lambda _, items=items: items)) == items


@each_form
@pytest.mark.parametrize("items", [[], [START], [START, "Hello"]])
def test_with_check_end_off_a_stream_may_end_anywhere_and_its_errors_still_count(read, items):
    scripts, seen = Scripts([START, OVERLOAD], items), []
    read({}, scripts, seen, check_end=False)
    assert (seen, scripts.opened) == (items, 2)


@each_form
def test_our_own_errors_are_retried_where_on_names_only_an_sdks(read):
    seen = []
    read({"on": KeyError}, Scripts([OVERLOAD], [START], ["Hello"]), seen)
    assert seen == ["Hello"]


@each_form
def test_a_fallback_is_streamed_in_place_of_a_stream_that_never_began(read):
    seen = []
    read({"fallback": lambda error, report: [error.body, report.attempts]}, Scripts([START, OVERLOAD]), seen)
    assert seen == [OVERLOAD, 5]


@each_form
def test_is_content_decides_what_may_be_repeated(read):
    seen = []
    read({}, Scripts(["header", ConnectionResetError], ["header", "row"]), seen, is_content=lambda item: item == "row")
    assert seen == ["header", "row"]


@each_form
def test_an_endless_preamble_is_handed_over_and_not_held(read):
    seen = []
    with pytest.raises(StreamError):
        read({}, scripts := Scripts([START] * 5000), seen)
    assert (len(seen), scripts.opened) == (5000, 1)


def test_a_stall_is_retried_before_the_first_content_and_raised_after_it():
    seen = []
    with pytest.raises(StreamError, match="silent for more than 3 s") as raised:
        in_async({"attempt_timeout": 9, "idle_timeout": 3}, Scripts([START, 10], [8, "a", 2, "b", 4, "c"]), seen)
    assert (seen, report_of(raised.value).reason, report_of(raised.value).attempts) == (["a", "b"], "interrupted", 2)


@each_virtual_loop
def test_a_slow_consumer_is_never_cancelled_and_nothing_is_read_ahead_of_it(run):
    made = []

    async def source(_attempt):
        for number in range(3):
            made.append(number)
            yield number

    async def main():
        async for number in retry(on=OSError, deadline=1, attempt_timeout=1, clock=LoopClock()).stream(source):
            await anyio.sleep(3600)
            assert made[-1] == number

    run(main)
    assert made == [0, 1, 2]


def test_a_consumer_that_leaves_closes_the_source_and_frees_its_place():
    retrier = retry(on=OSError, pacer=ritenta.Pacer(concurrency=1), deadline=1)
    scripts = Scripts(["a", "b"])
    for _ in range(2):
        for _ in retrier.stream(scripts):
            break
    with retrier.stream(scripts) as kept:
        next(iter(kept))
    assert scripts.closed == 3


@each_virtual_loop
@pytest.mark.parametrize("leaves_by", ["break", "cancellation"])
def test_an_async_consumer_that_leaves_does_so_too(run, leaves_by):
    retrier = retry(on=OSError, pacer=ritenta.Pacer(concurrency=1), deadline=1, clock=LoopClock())
    scripts = Scripts(["a", 60, "b"])

    async def main():
        for count in (1, 2):
            with anyio.move_on_after(5):
                async with retrier.stream(scripts.in_async) as items:
                    async for _ in items:
                        if leaves_by == "break":
                            break
            assert scripts.closed == count

    run(main)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_sync_source_that_stalls_under_async_for_is_given_up_and_closed_when_it_wakes(backend):
    wake, closed = threading.Event(), threading.Event()

    def source(_attempt):
        try:
            yield "Hello"
            wake.wait()
            yield "late"
        finally:
            closed.set()

    async def main():
        return [item async for item in retry(on=OSError, idle_timeout=0.05).stream(source)]

    with pytest.raises(StreamError, match="silent"):
        anyio.run(main, backend=backend)
    wake.set()
    assert closed.wait(60)


@each_form
def test_a_stream_that_ends_well_is_one_success_and_pays_into_the_budget(read):
    events, budget = [], ritenta.Budget(ratio=1, reserve=1, refill="100d")
    read(
        {"budget": budget, "on_success": events.append, "clock": ritenta.testing.VirtualClock()},
        Scripts([START], ["Hello"]),
        [],
    )
    assert (len(events), budget.tokens) == (1, 1)


def test_a_stream_can_settle_its_cost_as_it_ends(virtual_clock):
    retrier = retry(on=OSError, pacer=ritenta.Pacer(limits={"tokens": "100/h"}), cost={"tokens": 90})

    def source(attempt):
        yield "Hello"
        attempt.settle(tokens=5)

    assert [list(retrier.stream(source)) for _ in range(3)] == [["Hello"]] * 3
    assert virtual_clock.waits == []


def test_the_first_content_wins_a_hedge_and_the_other_stream_is_closed():
    scripts, seen = Scripts([START, 60, "slow", STOP], [START, "quick", STOP]), []
    in_async({"hedger": ritenta.Hedger(after=1)}, scripts, seen)
    assert (seen, scripts.closed) == ([START, "quick", STOP], 2)


@pytest.mark.parametrize("result", ["text", {"a": 1}, None])
def test_something_that_is_no_stream_is_refused(result):
    with pytest.raises(TypeError, match="needs a source"):
        list(retry(on=ritenta.transient).stream(lambda _: result))


def test_the_refusal_of_a_generator_function_points_here():
    with pytest.raises(TypeError, match="retrier's stream"):
        retry(on=OSError)(Scripts())
