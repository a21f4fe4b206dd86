"""One request cannot condemn a service, and a target that cannot serve it does not end the chain."""

import json

import httpx
import pytest

import ritenta
from ritenta import Breaker, Failure, Targets, report_of, retry

pytestmark = pytest.mark.usefixtures("virtual_clock")


def reply(status, **error):
    response = httpx.Response(
        status,
        json={"error": error},
        request=httpx.Request("POST", "http://model.test"),
    )
    return lambda _attempt: response.raise_for_status()


MODERATED = reply(
    403,
    code=403,
    message="No.",
    metadata={"reasons": ["violence"], "flagged_input": "a"},
)
FILTERED = reply(400, code="content_filter", message="Filtered.")
TOO_LONG = reply(400, code="context_length_exceeded", message="Too long.")
GROQ = reply(413, type="tokens", code="rate_limit_exceeded", message="Request too large")


def through(targets, work, on=ritenta.transient, **options):
    """Gives the targets that were asked, as one word, and the call's result or error."""
    asked = []

    def noted(attempt):
        asked.append(attempt.target.name)
        return work(attempt)

    try:
        outcome = retry(on=on, targets=targets, **options).run(noted)
    except (httpx.HTTPStatusError, ValueError, ritenta.RetryError) as error:
        outcome = error
    return "".join(asked), outcome


@pytest.mark.parametrize("work", [reply(500), FILTERED, lambda _attempt: json.loads("{")])
def test_a_prompt_that_always_fails_opens_no_breaker_and_three_bench_no_target(work):
    breaker, targets = Breaker(), Targets(["a", "b", "c"])
    with pytest.raises((httpx.HTTPStatusError, ValueError)) as caught:
        retry(on=lambda _error: True, breaker=breaker).run(work)
    assert (report_of(caught.value).attempts, breaker.state) == (5, "closed")
    for _ in range(3):
        through(targets, work, on=lambda _error: True, max_attempts=9)
    assert targets.benched == {}


@pytest.mark.parametrize(("work", "asked"), [(MODERATED, "a"), (FILTERED, "a"), (TOO_LONG, "ab")])
def test_100_bad_prompts_leave_the_first_target_in_use(work, asked, virtual_clock):
    targets, breaker = Targets(["a", "b"]), Breaker()
    assert {through(targets, work, breaker=breaker)[0] for _ in range(100)} == {asked}
    assert through(targets, lambda _attempt: "ok", breaker=breaker) == ("a", "ok")
    assert virtual_clock.now() == 0


@pytest.mark.parametrize("refuse", [TOO_LONG, GROQ, reply(402)])
def test_a_target_that_cannot_serve_the_request_is_left_for_good(refuse):
    def work(attempt):
        if attempt.target.name == "a":
            refuse(attempt)
        return reply(500)(attempt) if attempt.number < 4 else "ok"

    assert through(Targets(["a", "b"]), work) == ("abbb", "ok")


def test_a_filters_refusal_moves_on_if_the_caller_says_so():
    def work(attempt):
        return FILTERED(attempt) if attempt.target.name == "a" else "ok"

    assert through(Targets(["a", "b"]), work, on=lambda _error: Failure(failover=True)) == ("ab", "ok")


def test_until_polls_one_target_or_moves_on_with_the_result_that_it_turned_down():
    def work(attempt):
        return (attempt.last_result or "") + attempt.target.name

    targets = Targets(["a", "b", "c"])
    assert through(targets, work, until=lambda text: len(text) == 3)[1] == "aaa"
    assert through(targets, work, until=lambda text: len(text) == 3 or Failure(failover=True))[1] == "abc"
    asked, error = through(targets, work, until=lambda _text: Failure(failover=True))
    assert (asked, error.result, targets.benched) == ("abc", "abc", {})


@pytest.mark.parametrize("status", [401, 404])
def test_a_revoked_key_or_a_404_on_every_target_fails_each_call_at_once(status, virtual_clock):
    targets = Targets(["a", "b"])
    reports = [report_of(through(targets, reply(status))[1]) for _ in range(20)]
    assert [(each.target, each.status) for each in reports[0].failures] == [
        ("a", status),
        ("b", status),
    ]
    assert ({report.reason for report in reports}, virtual_clock.now()) == (
        {"permanent"},
        0,
    )


def refuse_connection(_attempt):
    raise ConnectionRefusedError


@pytest.mark.parametrize(("work", "calls"), [(reply(500), 5), (refuse_connection, 1)])
def test_a_real_outage_opens_the_breaker_in_five_calls_or_at_five_refused_connections(work, calls):
    breaker = Breaker()
    for _ in range(calls):
        with pytest.raises((httpx.HTTPStatusError, ConnectionRefusedError)):
            retry(on=ritenta.transient, breaker=breaker).run(work)
    assert breaker.state == "open"
