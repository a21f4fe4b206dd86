"""Rules in a list, changing and capping a policy, and `run`."""

import asyncio
import pickle
from unittest import mock

import pytest
from scripted import Flaky, each_library, each_style, run_async

import ritenta
from ritenta import Failure, Policy, report_of, retry
from ritenta.testing import capped

pytestmark = pytest.mark.usefixtures("virtual_clock")


def reason(_error, report):
    return report.reason, report.attempts


def mine(error):
    return {KeyError: True, ConnectionResetError: False}.get(type(error))


@pytest.mark.parametrize(
    ("error", "attempts"), [(KeyError, 5), (ConnectionResetError, 1), (ConnectionRefusedError, 5), (ValueError, 1)]
)
@each_style
def test_a_rule_with_no_answer_passes_to_the_next(call, error, attempts):
    assert call(retry(on=[mine, ritenta.transient], fallback=reason), Flaky(error))[1] == attempts


def test_transient_passes_on_only_what_it_does_not_know():
    retrier = retry(on=[ritenta.transient, lambda _: True], fallback=reason)
    assert [retrier.call(Flaky(error))[1] for error in (KeyError, TypeError)] == [5, 1]


@each_library
def test_async_rules_pass_to_the_next_too(library):
    rules = [mock.AsyncMock(return_value=None), mock.AsyncMock(side_effect=[True, None]), lambda _: Failure("quota")]
    assert run_async(library, retry(on=rules, fallback=reason)(mock.AsyncMock(side_effect=KeyError))) == ("quota", 2)


def test_replace_gives_a_copy_in_which_an_option_displaces_those_it_contradicts():
    policy = Policy(initial_delay=2, multiplier=3, deadline=60)
    assert policy.replace(delays=[1, 5]) == Policy(delays=[1, 5], deadline=60)
    assert policy.replace(deadline=None) == Policy(initial_delay=2, multiplier=3)
    assert policy == Policy(initial_delay=2, multiplier=3, deadline=60)
    with pytest.raises(ritenta.PolicyError, match="use max_attempts"):
        policy.replace(retries=3)


def test_options_beside_a_policy_change_it_and_none_does_not(virtual_clock):
    policy = Policy(delays=[7], max_attempts=9)
    assert retry(on=OSError, policy=policy, max_attempts=3, delays=None, fallback=reason).call(Flaky(OSError))[1] == 3
    assert virtual_clock.waits == [7, 7]


def test_a_policys_options_are_read_back_in_seconds():
    policy = Policy(delays=["250ms", "2m"], jitter="+1s", max_attempts=4, classes={"slowPath": {"max_delay": "1h"}})
    assert policy.options == {
        "delays": [0.25, 120],
        "jitter": "+1s",
        "max_attempts": 4,
        "classes": {"slowPath": {"max_delay": 3600}},
    }
    for each in (policy, Policy(), Policy(multiplier=1.5, max_attempts="unlimited", when_refused="wait")):
        assert Policy(**each.options) == each


@each_style
def test_caps_hold_for_the_block_even_on_a_retrier_made_before(call, virtual_clock):
    retrier = retry(on=OSError, delays=[30, 120, 600], fallback=reason)
    with capped(max_attempts=3), capped(max_attempts=9, max_wait="10ms"):
        assert call(retrier, Flaky(OSError)) == ("attempts", 3)
    assert call(retrier, Flaky(OSError)) == ("attempts", 4)
    assert virtual_clock.waits == [0.01, 0.01, 30, 120, 600]


def test_a_cap_does_not_cut_a_servers_wait_short():
    with capped(max_wait=1):
        retrier = retry(on=lambda _: Failure("throttled", retry_after=2), fallback=reason)
        assert retrier.call(Flaky(OSError)) == ("retry-after", 1)


@pytest.mark.parametrize("caps", [{"max_attempts": 0}, {"max_attempts": True}, {"max_wait": "soon"}])
def test_a_bad_cap_is_refused_by_name(caps):
    with pytest.raises(ritenta.PolicyError, match=next(iter(caps))), capped(**caps):
        pass


def test_a_saved_run_adopts_a_new_policy_only_when_asked():
    run = Policy(delays=[60] * 5).start(now=0)
    run.next()
    run.record(Failure("refused"))
    saved, deployed = run.save(), Policy(max_attempts=2)
    with pytest.raises(ValueError, match="policy"):
        deployed.resume(saved)
    resumed = deployed.resume(saved, adopt=True, now=0)
    assert (resumed.idempotency_key, resumed.next(60).number) == (run.idempotency_key, 2)
    assert resumed.record(Failure("refused")).reason == "attempts"


def test_run_gives_each_attempt_its_number_its_timeout_and_one_key():
    seen, work = [], Flaky(OSError, "done")

    def function(attempt):
        seen.append((attempt.number, attempt.timeout, attempt.idempotency_key))
        return work()

    assert retry(on=OSError, deadline=10, delays=[4]).run(function, idempotency_key="order-1") == "done"
    assert seen == [(1, 10, "order-1"), (2, 6, "order-1")]


def test_run_takes_a_lambda_that_returns_a_coroutine():
    work = mock.AsyncMock(side_effect=[OSError, "done"])
    assert asyncio.run(retry(on=OSError).run(lambda attempt: work(attempt.number))) == "done"
    assert work.await_args_list == [mock.call(1), mock.call(2)]


def test_a_retrier_survives_pickle():
    retrier = pickle.loads(
        pickle.dumps(retry(on=[mine, ritenta.transient], policy=Policy(delays=[1]), fallback=reason))
    )
    assert retrier.call(Flaky(KeyError)) == ("attempts", 2)


@pytest.mark.parametrize("option", ["budget", "breaker", "pacer", "hedger"])
def test_a_shared_object_says_why_it_cannot_be_pickled(option):
    with pytest.raises(TypeError, match="make one in each process"):
        pickle.dumps(retry(on=OSError, **{option: getattr(ritenta, option.title())()}))


def test_a_report_that_the_first_release_pickled_is_read():
    released = (
        b"ccopy_reg\n_reconstructor\n(critenta._records\nReport\nc__builtin__\nobject\nNtR"
        b"(dVreason\nVattempts\nsVkind\nVunknown\nsVattempts\nI5\nsVelapsed\nF1.5\nsVretry_after\nNsb."
    )
    assert pickle.loads(released) == ritenta.Report("attempts", "unknown", 5, 1.5, None)


@each_library
def test_the_error_before_is_the_cause_of_the_timeout_that_ends_a_call(library):
    first, outcomes = ConnectionRefusedError(), []

    async def work(attempt):
        outcomes.append(attempt.number)
        if attempt.number == 1:
            raise first
        await library.sleep(60)

    with pytest.raises(TimeoutError) as raised:
        run_async(library, lambda: retry(on=OSError, attempt_timeout="20ms", max_attempts=3).run(work))
    assert (raised.value.__cause__, report_of(raised.value).attempts) == (first, 3)


def test_a_refusal_that_is_the_cause_of_a_timeout_does_not_make_it_safe_to_repeat():
    work = Flaky(ConnectionRefusedError, 60)

    @retry(on=OSError, idempotent=False, fallback=reason)
    @retry(on=OSError, attempt_timeout="20ms", max_attempts=2)
    async def charge():
        await asyncio.sleep(work())

    assert (asyncio.run(charge()), work.calls) == (("unsafe", 1), 2)
