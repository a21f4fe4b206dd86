"""Failover and hedging. The order and the times of attempts are in the scenario vectors."""

import contextvars
import functools
import logging
from collections import Counter
from types import SimpleNamespace

import anyio
import pytest
from virtual_time import LoopClock, each_virtual_loop

import ritenta
from ritenta import Breaker, Hedger, Pacer, PolicyError, Target, Targets, report_of, retry


class Status(Exception):
    def __init__(self, status_code):
        self.status_code = status_code


@pytest.mark.parametrize("targets", [[], ["a", Target("a")], [""], "ab", [7], [str(each) for each in range(33)]])
def test_a_list_that_makes_no_sense_is_refused(targets):
    with pytest.raises(PolicyError, match="targets must"):
        Targets(targets)


def test_targets_are_refused_where_nothing_could_read_them():
    retrier = retry(on=OSError, targets=Targets(["a"]))
    for use in (retrier, retrier.call):
        with pytest.raises(PolicyError, match=r"read attempt\.target"):
            use(int)
    with pytest.raises(AttributeError, match="given no targets"):
        retry(on=OSError).run(lambda attempt: attempt.target)


def test_benched_shows_who_is_out_and_for_how_long(virtual_clock):
    targets = Targets(["a", "b"])
    retrier = retry(on=lambda _: ritenta.Failure("quota", retry_after="1h"), targets=targets)
    retrier.run(lambda attempt: 1 / (attempt.target.name == "b"))
    virtual_clock.advance(600)
    assert targets.benched == {"a": 3000}


def test_events_logs_and_reports_name_the_target_and_show_nothing_else_of_it(virtual_clock, caplog):
    caplog.set_level(logging.INFO, "ritenta")
    targets, events = Targets([Target("a\nforged", value="hunter2"), Target("b", value="hunter2")]), []

    def work(attempt):
        assert attempt.target.value == "hunter2"
        raise ConnectionRefusedError

    with pytest.raises(ConnectionRefusedError) as raised:
        retry(on=OSError, targets=targets, max_attempts=2, on_retry=events.append, on_give_up=events.append).run(work)
    assert [event.target for event in events] == [record.ritenta["target"] for record in caplog.records]
    assert ([event.target for event in events], report_of(raised.value).target) == (["a\nforged", "b"], "b")
    assert len(caplog.text.splitlines()) == 2
    assert "hunter2" not in f"{caplog.text}{events}{targets}{list(targets)}"


@pytest.mark.parametrize(("status", "tried"), [(401, "ab"), (403, "ab"), (404, "ab"), (400, "a")])
def test_a_fault_of_the_target_moves_on_and_one_of_the_request_does_not(virtual_clock, status, tried):
    seen = []

    def block():
        for attempt in ritenta.attempts(on=ritenta.transient, targets=Targets(["a", "b"])):
            with attempt:
                seen.append(attempt.target.name)
                raise Status(status)

    with pytest.raises(Status):
        block()
    assert "".join(seen) == tried


@pytest.mark.parametrize(("idempotent", "tried"), [(None, "aa"), (True, "ab")])
def test_a_call_that_relies_on_its_key_stays_where_it_may_have_been_carried_out(virtual_clock, idempotent, tried):
    seen = []

    def work(attempt):
        seen.append(attempt.idempotency_key and attempt.target.name)
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        retry(on=OSError, targets=Targets(["a", "b"]), max_attempts=2, idempotent=idempotent).run(work)
    assert "".join(seen) == tried


def test_a_call_whose_turn_would_come_late_goes_to_a_target_that_is_free(virtual_clock):
    targets = Targets([Target("a", pacer=Pacer(limits={"requests": "2/m"})), "b"])
    retrier = retry(on=OSError, targets=targets)
    assert [retrier.run(lambda attempt: attempt.target.name) for _ in range(4)] == ["a", "a", "b", "b"]
    assert virtual_clock.waits == []


def test_a_targets_own_breaker_hears_only_of_that_target(virtual_clock):
    changes = []
    own, common = Breaker(threshold=1, on_change=lambda state, _: changes.append(state)), Breaker(threshold=1)
    retrier = retry(on=OSError, targets=Targets([Target("a", breaker=own), Target("b", breaker=common)]))

    def work(attempt):
        if attempt.target.name == "a":
            raise ConnectionRefusedError
        return attempt.number

    assert [retrier.run(work), retrier.run(work)] == [2, 1]
    assert (changes, common.state) == (["open"], "closed")


def test_a_target_that_is_down_for_a_minute_loses_no_call_and_gets_its_traffic_back(virtual_clock):
    retrier, wasted = retry(on=OSError, targets=Targets(["a", "b"])), []

    def work(attempt):
        if attempt.target.name == "a" and virtual_clock.now() < 60:
            wasted.append(None)
            raise ConnectionRefusedError
        return attempt.target.name

    served = [virtual_clock.advance(0.05) or retrier.run(work) for _ in range(2000)]
    assert (len(wasted) <= 15, served[-100:]) == (True, ["a"] * 100)


def test_a_hedger_is_refused_in_sync_code_before_anything_is_called():
    retrier = retry(on=OSError, hedger=Hedger())
    uses = (retrier, retrier.call, retrier.run, lambda work: list(retrier.stream(work)))
    for use in (*uses, lambda _: ritenta.attempts(on=OSError, hedger=Hedger())):
        with pytest.raises(PolicyError, match="hedger needs async code"):
            use(lambda *_: pytest.fail("it was called"))


@each_virtual_loop
def test_inside_an_event_loop_a_sync_function_is_still_refused_and_an_sdks_wrapper_is_not(run):
    retrier = retry(on=OSError, hedger=Hedger())

    @functools.wraps(anyio.sleep)
    def checking_its_arguments(seconds):
        return anyio.sleep(seconds)

    async def main():
        with pytest.raises(PolicyError, match="hedger needs async code"):
            retrier.call(Status, 200)
        await retrier.call(checking_its_arguments, 7)
        return anyio.current_time()

    assert run(main) == 7


@each_virtual_loop
@pytest.mark.parametrize(("slow_every", "slowest"), [(50, 0.3), (1, 5)])
def test_hedges_cut_the_tail_and_stay_within_their_share(run, slow_every, slowest):
    requests, times = [], []

    @retry(on=OSError, hedger=Hedger(), clock=LoopClock())
    async def work():
        requests.append(None)
        await anyio.sleep(5 if len(requests) % slow_every == 0 else 0.1)

    async def main():
        for _ in range(500):
            began = anyio.current_time()
            await work()
            times.append(anyio.current_time() - began)

    run(main)
    assert len(requests) <= 525
    assert sorted(times)[494] <= slowest + 1e-6


@each_virtual_loop
@pytest.mark.parametrize("ending", ["wins", "cancelled", "exits"])
def test_no_attempt_outlives_its_call_and_each_gives_its_place_back(run, ending):
    pacer, counts = Pacer(concurrency=2), Counter()
    request_id = contextvars.ContextVar("request_id")

    async def work(attempt):
        counts[request_id.get()] += 1
        try:
            await anyio.sleep(1 if attempt.number == 2 and ending != "cancelled" else 60)
        finally:
            counts["ended"] += 1
        if ending == "exits":
            raise SystemExit

    async def main():
        request_id.set("begun")
        retrier = retry(on=OSError, hedger=Hedger(after=1), pacer=pacer, clock=LoopClock())
        with anyio.move_on_after(10):
            try:
                await retrier.run(lambda attempt: work(attempt))  # noqa: PLW0108
            except SystemExit:
                counts["exits"] += 1
        assert counts == Counter(begun=2, ended=2, exits=int(ending == "exits"))
        runs = [ritenta.Policy().start(pacer=pacer, now=anyio.current_time()) for _ in range(2)]
        assert [each.next().action for each in runs] == ["attempt"] * 2

    run(main)


@each_virtual_loop
def test_what_a_loser_returns_despite_its_cancellation_is_closed(run):
    closed = []

    async def work(attempt):
        with anyio.CancelScope(shield=True):
            try:
                await anyio.sleep(3 if attempt.number == 1 else 1)
            except anyio.get_cancelled_exc_class():
                closed.append("resisted")
        return SimpleNamespace(number=attempt.number, close=lambda: closed.append(attempt.number))

    assert run(lambda: retry(on=OSError, hedger=Hedger(after=1), clock=LoopClock()).run(work)).number == 2
    assert (1 in closed, 2 in closed) == (True, False)


@each_virtual_loop
def test_a_hedge_that_fails_leaves_the_slow_attempt_to_finish(run):
    async def work(attempt):
        if attempt.number == 2:
            raise ConnectionRefusedError
        await anyio.sleep(5)
        return attempt.number

    assert run(lambda: retry(on=OSError, hedger=Hedger(after=1), clock=LoopClock()).run(work)) == 1


@pytest.mark.parametrize("backups_error", [Status(400), Status(404), TypeError("no such setting")])
def test_a_backup_that_cannot_serve_a_request_is_left_out_and_its_error_gives_way_to_the_first_targets(backups_error):
    def call(*errors_of_first):
        errors = list(errors_of_first)

        def work(attempt):
            if attempt.target.name == "backup":
                raise backups_error
            if errors:
                raise errors.pop()
            return "answer"

        return retry(on=ritenta.transient, initial_delay=0, targets=Targets(["first", "backup"])).run(work)

    assert call(Status(503)) == "answer"
    with pytest.raises(Status) as raised:
        call(Status(413))
    report = report_of(raised.value)
    assert (raised.value.status_code, report.target, report.reason, report.attempts) == (413, "first", "permanent", 2)
    assert [failure.target for failure in report.failures] == ["first", "backup"]
