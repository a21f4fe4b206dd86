import asyncio
import logging

import pytest

import ritenta
from ritenta.testing import VirtualClock


def used(pacer):
    return [limit["used"] for limit in pacer.snapshot()["limits"]]


def test_a_user_over_the_limit_gets_429_at_once_and_is_let_through_at_the_time_that_it_names(caplog):
    users = ritenta.Pacer(limits={"requests": "2/d"})
    with VirtualClock() as clock, caplog.at_level(logging.INFO):
        users.of("ann").take()
        users.of("ann").take()
        with pytest.raises(ritenta.RetryError) as refused:
            users.of("ann").take()
        reply = ritenta.to_reply(refused.value)
        assert (reply.status, ritenta.report_of(refused.value).retry_after, clock.now()) == (429, 86_401, 0)
        users.of("bob").take()
        clock.sleep(86_401)
        users.of("ann").take()
    assert not caplog.records


def test_it_waits_for_a_turn_that_comes_within_max_wait_and_not_at_all_for_a_later_one():
    pacer = ritenta.Pacer(limits={"requests": "1/10s"})
    with VirtualClock() as clock:
        pacer.take()
        with pytest.raises(ritenta.RetryError):
            pacer.take(max_wait="5s")
        assert clock.now() == 0
        asyncio.run(pacer.take_async(max_wait=12))
        assert clock.now() == 11


def test_a_turn_is_settled_or_given_back_and_holds_no_place():
    pacer = ritenta.Pacer(limits={"requests": "5/m", "tokens": "1000/m"})
    turn = pacer.take(cost={"tokens": 900})
    assert (used(pacer), pacer.snapshot()["in_flight"]) == ([1, 900], 0)
    turn.settle(tokens=100)
    assert used(pacer) == [1, 100]
    turn.settle(requests=0, tokens=0)
    assert used(pacer) == [0, 0]


def test_a_take_inside_a_call_is_no_effect_of_that_call():
    def work():
        ritenta.Pacer().take()
        raise ConnectionRefusedError

    with pytest.raises(ConnectionRefusedError) as failed:
        ritenta.retry(on=OSError, idempotent=False, max_attempts=2, initial_delay=0).call(work)
    report = ritenta.report_of(failed.value)
    assert (report.attempts, report.may_have_taken_effect) == (2, False)


def test_what_would_be_ignored_is_refused_with_the_fix():
    pacer, breaker = ritenta.Pacer(), ritenta.Breaker()
    targets = ritenta.Targets(["plain", ritenta.Target("own", pacer=ritenta.Pacer(), breaker=ritenta.Breaker())])
    for options in [{"pacer": pacer, "targets": targets}, {"breaker": breaker, "targets": targets}, {"pacer": [pacer]}]:
        with pytest.raises(ritenta.PolicyError, match="take"):
            ritenta.retry(on=OSError, **options)
    with pytest.raises(ritenta.PolicyError, match="concurrency cannot limit a take"):
        ritenta.Pacer(concurrency=2).take()
    with pytest.raises(ritenta.PolicyError, match=r"make one with ritenta.Pacer\(\)"):
        ritenta.retry(on=OSError, pacer=ritenta.Pacer)
