"""Whose fault a batch takes a failure for, when it stops, and which mistakes it refuses at once."""

import math
import random
from collections import Counter

import httpx
import pytest
from seeded import seeds

import ritenta
from ritenta import Pacer, RetryError, Targets
from ritenta.testing import VirtualClock


class Reply(Exception):
    def __init__(self, status):
        self.status_code, self.headers = status, {}


def retrier(**options):
    return ritenta.retry(on=ritenta.transient, **options)


def failed_of(results):
    return [result.item for result in results if not result.ok]


@pytest.mark.parametrize("seed", seeds(30))
def test_in_threads_under_a_virtual_clock_exactly_the_bad_rows_fail_with_their_true_count_of_attempts(seed):
    dice, clock, calls, outage = random.Random(seed), VirtualClock(), Counter(), []
    count, step = dice.randint(100, 300), dice.choice([1, 7])
    first = dice.randint(0, count)
    bad = list(range(first, count, step))[: dice.randint(0, 12)]
    bad_status, status = dice.choice([500, 503, 429, 403]), dice.choice([500, 503])
    trigger, length = dice.randint(0, count // 2), dice.randint(0, 120)

    def work(row, attempt):
        calls[row] += 1
        if row == trigger and not outage:
            outage.append(clock.now() + length)
        if outage and clock.now() < outage[0]:
            raise Reply(status)
        if row in bad:
            raise Reply(bad_status)

    options = {"targets": Targets(["first", "second"])} if dice.random() < 0.5 else {}
    results = list(retrier(clock=clock, **options).each(work, range(count), concurrency=dice.randint(1, 32)))
    assert (len(results), failed_of(results)) == (count, bad)
    assert [result.report.attempts for result in results] == [calls[row] for row in range(count)]
    assert all(result.report.reason != "cancelled" for result in results)


def test_a_returned_400_is_a_failed_item_unless_until_is_given_and_a_returned_401_stops_the_batch():
    results = list(retrier().each(lambda row, _: httpx.Response(400), range(50)))
    assert (failed_of(results), results[0].value.status_code) == (list(range(50)), 400)
    assert failed_of(retrier(until=lambda _: True).each(lambda row, _: httpx.Response(404), range(50))) == []
    with pytest.raises(RetryError, match="status 401"):
        list(retrier().each(lambda row, _: httpx.Response(401), range(50)))


@pytest.mark.parametrize(("max_failures", "least", "most"), [(None, 101, 120), (0, 1, 20)])
def test_a_typo_after_the_paid_call_stops_the_batch_early(max_failures, least, most):
    calls = []
    with pytest.raises(AttributeError) as raised:
        list(retrier().each(lambda row, _: calls.append(row).typo, range(5000), max_failures=max_failures))
    assert least <= len(calls) <= most
    assert "too many" in raised.value.__notes__[0]
    assert len(list(retrier().each(lambda row, _: row.typo, range(300), max_failures=math.inf))) == 300


def test_a_stated_limit_whose_next_turn_is_past_max_pause_stops_the_batch():
    clock = VirtualClock()
    paced = retrier(clock=clock, pacer=Pacer(limits={"requests": "3/d"}))
    with pytest.raises(RetryError, match='"requests" for 1d has no turn') as raised:
        list(paced.each(lambda row, _: row, range(50), max_pause="2s"))
    assert (ritenta.report_of(raised.value).reason, clock.now()) == ("quota", 0)


def test_log_lines_carry_the_items_index(caplog):
    list(retrier().each(lambda row, _: 1 / row, [1, 1, 0]))
    assert [" index=2 " in message for message in caplog.messages] == [True]


def test_a_mistake_that_would_fail_every_row_is_raised_at_once():
    class DataFrame(list):
        columns, shape = ("text",), (0, 1)

    with pytest.raises(TypeError, match=r"function\(item, attempt\), and this function takes \(row\)"):
        retrier().each(lambda row: row, [1])
    with pytest.raises(TypeError, match="the rows of a table"):
        retrier().each(lambda row, _: row, DataFrame())
    with pytest.raises(ritenta.PolicyError, match="max_failures"):
        retrier().each(lambda row, _: row, [1], max_failures=-1)
