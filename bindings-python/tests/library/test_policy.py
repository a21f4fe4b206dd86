import copy
import json
import math
import pickle
import random
import uuid
from datetime import timedelta
from decimal import Decimal

import pytest

import ritenta
from ritenta import Failure, Policy, PolicyError


def test_durations_are_seconds_timedeltas_or_text():
    policy = Policy(delays=(0.25, timedelta(minutes=1, microseconds=1), "2m30s", Decimal("1.5"), 0))
    assert policy.schedule() == [0.25, 60.000001, 150, 1.5, 0]


@pytest.mark.parametrize("value", [0, -1, 1.5, math.nan, math.inf, True, "five", 10**400, object(), [3], b"3"])
def test_a_bad_number_of_attempts_is_refused_by_name_when_first_given(value):
    for build in (Policy, lambda **options: ritenta.retry(on=OSError, **options)):
        with pytest.raises(PolicyError, match="max_attempts must be a whole number") as refusal:
            build(max_attempts=value)
        assert refusal.value.option == "max_attempts"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retries": 3}, "use max_attempts"),
        ({"maxAttempts": 3}, "the nearest is max_attempts"),
        ({"on_retri": print}, "the nearest is on_retry"),
        ({"deadline": -1}, "deadline must be"),
        ({"initial_delay": timedelta(seconds=-1)}, "initial_delay must be"),
        ({"delays": range(10**12)}, "delays must be a list of 1 to 16"),
        ({"delays": {1, 2}}, "<set>"),
        ({"classes": {"deadlock": {"max_attempts": 0}}}, "classes.deadlock.max_attempts"),
        ({"policy": Policy(), "deadline": "soon"}, "deadline must be"),
        ({"policy": {"deadline": 5}}, "policy must be a ritenta.Policy"),
        ({"seed": -1}, "seed must be"),
        ({"seed": 2**64}, "seed must be"),
        ({"idempotent": "no"}, "idempotent must be"),
        ({"on_retry": "log"}, "on_retry must be a function"),
        ({"not_on": "KeyError"}, "not_on must be"),
        ({"budget": ritenta.Breaker()}, "budget must be a ritenta.Budget"),
        ({"nested": True}, "nested must be"),
        ({"name": 7}, "name must be text"),
        ({"clock": object()}, "clock must have"),
        ({"idempotency_key": "k"}, "use ritenta.attempts"),
        ({"on": OSError()}, "on must be"),
        ({"on": int}, "on must be"),
        ({"on": ()}, "on must be"),
        ({"on": None}, "on must be"),
    ],
)
def test_a_bad_option_is_refused_with_the_fix(options, message):
    with pytest.raises(PolicyError, match=message):
        ritenta.retry(**{"on": OSError, **options})


def test_a_value_that_contains_itself_is_refused():
    circular = []
    circular.extend([circular] * 1000)
    with pytest.raises(PolicyError, match="delays"):
        Policy(delays=circular)


def test_an_option_that_is_none_takes_its_default():
    assert Policy(deadline=None, jitter=None) == Policy()


def test_a_policy_survives_json_pickle_and_copy():
    policy = Policy(initial_delay=1.5, jitter="±20%", classes={"deadlock": {"max_attempts": 3}})
    assert json.loads(policy.to_json())["initialDelay"] == "1.5s"
    for other in (Policy.from_json(policy.to_json()), pickle.loads(pickle.dumps(policy)), copy.deepcopy(policy)):
        assert {other} == {policy} != {Policy()}


def test_a_document_may_be_bytes_as_a_file_holds_them():
    policy = Policy.from_json('\ufeff{\r\n"jitter": "±20%"}'.encode())
    assert policy == Policy(jitter="+-20%")
    assert policy.resume(policy.start(idempotency_key="k").save().encode()).idempotency_key == "k"
    with pytest.raises(TypeError, match="JSON text"):
        Policy.from_json({"jitter": "full"})


def test_errors_and_values_survive_pickle():
    values = [Failure("throttled", retry_after=2, class_="slow"), Policy().bounds(), Policy().start().next()]
    assert pickle.loads(pickle.dumps(values)) == values
    refusal, stop = pickle.loads(pickle.dumps([PolicyError("no", "jitter"), ritenta.RetryError("budget", 7, 1.5)]))
    assert (str(refusal), refusal.option, stop.reason, stop.result, stop.retry_after) == (
        "no",
        "jitter",
        "budget",
        7,
        1.5,
    )


def test_a_value_cannot_be_changed():
    with pytest.raises(AttributeError):
        Failure("refused").kind = "unknown"


def test_a_failure_is_checked_when_it_is_made():
    with pytest.raises(ValueError, match="kind must be one of refused, throttled"):
        Failure("timeout")
    with pytest.raises(PolicyError, match="retry_after"):
        Failure("throttled", retry_after=math.nan)
    assert Failure("throttled", retry_after="2m").retry_after == 120


@pytest.mark.parametrize("jitter", ["full", "equal", "decorrelated", "+30%", "±500ms"])
def test_waits_at_the_cap_still_spread(jitter):
    waits = Policy(max_attempts="unlimited", max_delay=8, jitter=jitter).schedule(seed=1, limit=10_100)[100:]
    assert max(waits) <= 8
    assert waits.count(8) < 100


def test_a_wait_of_3_ms_still_varies():
    assert len({Policy(initial_delay="3ms").schedule(seed=seed)[0] for seed in range(100)}) > 80


def test_a_late_attempt_gets_the_capped_wait():
    waits = Policy(max_attempts="unlimited", jitter="none").schedule(limit=1025)
    assert waits[63] == waits[1024] == 60


def test_an_endless_schedule_needs_a_limit():
    with pytest.raises(ValueError, match="limit is needed"):
        Policy(max_attempts="unlimited").schedule()


def test_no_sampled_run_falls_outside_the_bounds():
    dice = random.Random(7)
    for _ in range(300):
        jitter = dice.choice(["none", "full", "equal", "decorrelated", "±20%"])
        policy = Policy(max_attempts=dice.randint(1, 12), initial_delay=dice.uniform(0, 5), jitter=jitter)
        bounds = policy.bounds()
        assert bounds.min_wait - 1e-9 <= sum(policy.schedule(seed=dice.getrandbits(64))) <= bounds.max_wait + 1e-9


def test_covering_outlasts_the_outage():
    bounds = Policy.covering("150s", max_attempts=3).bounds()
    assert bounds.attempts == 3
    assert 150 <= bounds.min_wait < 151


def test_a_run_told_to_come_back_in_an_hour_resumes_with_its_counts_and_key():
    policy = Policy()
    run = policy.start()
    run.next()
    stop = run.record(Failure("throttled", retry_after=3600))
    assert (stop.action, stop.reason, stop.retry_after) == ("stop", "retry-after", 3600)

    later = policy.resume(run.save(), now=0)
    assert later.idempotency_key == run.idempotency_key == str(uuid.UUID(run.idempotency_key))
    assert 3500 < later.next(0).delay <= 3600
    assert later.next(3600).number == 2


def test_a_saved_run_that_is_damaged_or_has_another_policy_is_refused():
    text = Policy().start(seed=7).save()
    with pytest.raises(ValueError, match="different policy"):
        Policy(max_attempts=9).resume(text)
    with pytest.raises(ValueError, match="damaged"):
        Policy().resume(text.replace('"seed":"7"', '"seed":"8"'))
    with pytest.raises(ValueError, match="newer Ritenta"):
        Policy().resume(text.replace('"version":1', '"version":2'))


def test_runs_with_one_seed_have_different_keys():
    assert Policy().start(seed=1).idempotency_key != Policy().start(seed=1).idempotency_key


def test_misusing_a_run_is_an_error_that_leaves_it_unchanged():
    run = Policy().start()
    with pytest.raises(RuntimeError, match="no attempt is under way"):
        run.record("success")
    with pytest.raises(TypeError, match=r"ritenta\.Failure"):
        run.record({"kind": "refused"})
    with pytest.raises(PolicyError, match="printable ASCII"):
        Policy().start(idempotency_key="a\r\nb")
    assert run.next().number == 1
    with pytest.raises(ValueError, match="now must be"):
        run.next(math.nan)
    assert run.record("success").action == "done"
