import json
from pathlib import Path

import pytest
from scripted import Flaky

import ritenta
from ritenta import Failure, Policy

TESTS = Path(__file__).parents[3] / "tests"


def each_case(name):
    cases = json.loads((TESTS / "vectors" / f"{name}.json").read_text(encoding="utf-8"))
    return pytest.mark.parametrize("case", cases, ids=[str(case.get("name") or case["code"]) for case in cases])


def micros(seconds):
    return None if seconds is None else round(seconds * 1e6)


def policy_of(case):
    return Policy.from_json(json.dumps(case["policy"]))


@each_case("schedules")
def test_a_policy_and_seed_give_the_waits_of_the_oracle(case):
    assert [micros(wait) for wait in policy_of(case).schedule(seed=int(case["seed"]))] == case["waits"]


@each_case("schedules")
def test_the_loop_sleeps_those_waits(case, virtual_clock):
    with pytest.raises(ConnectionRefusedError):
        ritenta.retry(on=OSError, policy=policy_of(case), seed=int(case["seed"])).call(Flaky(ConnectionRefusedError))
    assert [micros(wait) for wait in virtual_clock.waits] == case["waits"]


@each_case("runs")
def test_a_run_gives_each_answer(case):
    run = policy_of(case).start(seed=int(case["seed"]), idempotent=case["idempotent"])
    for step in case["steps"]:
        now = step["now"] / 1e6
        if isinstance(outcome := step.get("record"), dict):
            wait = outcome["retryAfter"] / 1e6 if "retryAfter" in outcome else None
            run.record(Failure(outcome["kind"], retry_after=wait, class_=outcome.get("class")), now)
        elif outcome:
            run.record(outcome, now)
        else:
            answer = run.next(now)
            for field, expected in step["next"].items():
                value = getattr(answer, "retry_after" if field == "retryAfter" else field)
                assert (micros(value) if isinstance(value, float) else value) == expected, step


@each_case("bounds")
def test_a_policy_has_its_bounds(case):
    bounds = policy_of(case).bounds()
    assert case["bounds"] == {
        "attempts": bounds.attempts,
        "minWait": micros(bounds.min_wait),
        "maxWait": micros(bounds.max_wait),
        "maxElapsed": micros(bounds.max_elapsed),
    }


@each_case("bad-policies")
def test_a_bad_document_is_refused_with_its_cause(case):
    with pytest.raises(ritenta.PolicyError) as refusal:
        Policy.from_json(case["text"])
    assert [piece for piece in case["mentions"] if piece not in str(refusal.value)] == []


@each_case("replies")
def test_a_reply_gives_its_kind_and_wait(case):
    failure = ritenta.classify_reply(case["status"], case.get("headers"), case.get("body"))
    assert (failure and failure.kind) == case["kind"]
    assert (failure and failure.failover) == case.get("failover")
    expected = case.get("retryAfterMs")
    assert micros(failure and failure.retry_after) == (None if expected is None else round(expected * 1000))


@each_case("codes")
def test_a_code_gives_its_kind(case):
    assert ritenta.classify_code(case["domain"], case["code"]) == case["kind"]


def test_the_documents_of_version_1_still_open():
    policy = Policy.from_json((TESTS / "fixtures/policy-v1.json").read_text(encoding="utf-8"))
    run = policy.resume((TESTS / "fixtures/run-v1.json").read_text())
    assert (run.idempotency_key, run.report().attempts, run.report().kind) == ("order-1", 2, "refused")
