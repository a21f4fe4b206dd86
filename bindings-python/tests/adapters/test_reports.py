"""What a report says may have happened, and how errors, log lines and a route's reply name the cause."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

import ritenta
from ritenta import report_of, to_reply

LOST, LATER = {"fault": "reset"}, {"retry-after": "0"}


def problem(status, code, headers=None):
    return {"status": status, "headers": headers or {}, "body": json.dumps({"code": code})}


def replayed(status):
    return {"status": status, "headers": {"idempotent-replayed": "true"}}


def raised_by(function, *arguments):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        function(*arguments)
    return raised.value


@pytest.mark.parametrize(
    ("replies", "kind", "may_have_taken_effect"),
    [
        ([{"status": 429}, {"status": 503, "headers": LATER}], "refused", False),
        ([{"status": 400}], "permanent", False),
        ([LOST, {"status": 503, "headers": LATER}], "unknown", True),
        ([problem(409, "idempotency_key_in_use", LATER)], "unknown", True),
        ([problem(410, "idempotency_outcome_unknown")], "unknown", True),
        ([LOST, replayed(402)], "permanent", False),
        ([replayed(500)], "unknown", True),
    ],
)
def test_a_keyed_post_says_whether_it_may_have_taken_effect(connect, faults, replies, kind, may_have_taken_effect):
    report = connect(idempotency_key=True).request("POST", faults.script(*replies).url).report
    assert (report.kind, report.may_have_taken_effect) == (kind, may_have_taken_effect)


def test_the_code_is_the_services_or_the_systems(connect, faults, caplog):
    body = json.dumps({"error": {"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}})
    assert connect().request("GET", faults.script({"status": 400, "body": body}).url).report.code == "API_KEY_INVALID"
    assert "code=API_KEY_INVALID" in caplog.text
    client = ritenta.httpx.with_retries(httpx.Client(trust_env=False), max_attempts=1)
    assert report_of(raised_by(client.get, faults.dead_url())).code == "ECONNREFUSED"


@pytest.mark.parametrize(("limits", "span", "words"), [(["1/m", "9/d"], 60, "1m"), (["9/m", "1/d"], 86400, "1d")])
def test_a_pacers_refusal_names_its_limit_and_does_not_blame_the_upstream(limits, span, words, caplog, virtual_clock):
    retrier = ritenta.retry(on=OSError, pacer=ritenta.Pacer(limits={"requests": limits}), deadline=1)
    retrier.call(int)
    error = raised_by(retrier.call, int)
    assert f'limit "requests" for {words} has no turn' in str(error)
    assert report_of(error).span == span
    assert f"span_ms={span * 1000}" in caplog.text
    body, status, headers = to_reply(error)
    assert (status, headers["retry-after"]) == (429, str(span + 1))
    assert json.loads(body)["title"] == "This server's own limit has been reached."


def test_a_call_that_finds_every_quota_spent_says_so(faults):
    url = faults.script({"status": 429, "body": json.dumps({"error": {"code": "insufficient_quota"}})}).url
    retrier = ritenta.retry(on=ritenta.transient, targets=ritenta.Targets(["a", "b"]))
    errors = [raised_by(retrier.run, lambda _: httpx.get(url, trust_env=False).raise_for_status()) for _ in range(2)]
    assert "a quota is spent" in str(errors[1])
    assert [failure.code for failure in report_of(errors[1]).failures] == ["insufficient_quota"] * 2
    assert [to_reply(error).status for error in errors] == [429, 429]


@pytest.mark.parametrize(
    ("reply", "options", "status"),
    [
        ({"status": 429}, {}, 429),
        ({"status": 503}, {}, 502),
        ({"status": 503}, {"idempotent": True}, 503),
        ({"status": 401}, {}, 502),
        ({"fault": "hang"}, {"attempt_timeout": 0.05}, 504),
    ],
)
def test_a_reply_invites_a_repeat_only_if_that_is_safe(faults, reply, options, status):
    client = ritenta.httpx.with_retries(httpx.Client(trust_env=False), max_attempts=1, **options)
    error = raised_by(lambda: client.post(faults.script(reply).url).raise_for_status())
    assert to_reply(error).status == to_reply(getattr(error, "response", error)).status == status


def test_a_bug_of_the_routes_own_is_a_500():
    assert to_reply(raised_by(ritenta.retry(on=OSError).call, len)).status == 500


def test_a_keyed_post_in_a_thread_pool_is_not_sent_again_under_a_new_key(faults):
    script = faults.script(LOST)
    client = ritenta.httpx.with_retries(httpx.Client(trust_env=False), idempotency_key=True, max_attempts=1)
    with ThreadPoolExecutor() as pool:
        error = raised_by(ritenta.retry(on=Exception).call, lambda: pool.submit(client.post, script.url).result())
    assert (script.count, report_of(error).reason) == (1, "unsafe")
    assert "key of your own" in error.__notes__[0]


@pytest.mark.parametrize("options", [{"idempotent": False}, {"idempotency_key": True, "max_attempts": 1}])
@pytest.mark.parametrize("reply", [LOST, {"status": 500}])
def test_an_sdk_does_not_try_again_what_must_not_be_repeated(faults, options, reply):
    script = faults.script(reply)
    http_client = ritenta.httpx.with_retries(openai.DefaultHttpxClient(trust_env=False), **options)
    sdk = openai.OpenAI(api_key="k", base_url=script.url, http_client=http_client)
    raised_by(lambda: sdk.post("/charge", cast_to=object, body={}))
    assert script.count == 1


@pytest.mark.parametrize("beside", [{}, LOST], ids=["succeeded", "in-doubt"])
def test_a_keyed_request_in_a_thread_pool_is_not_sent_again_for_the_refusal_of_another(faults, beside):
    refusing, other = faults.script({"status": 429}), faults.script(beside)
    with ritenta.httpx.with_retries(httpx.Client(), idempotency_key=True, max_attempts=1) as client:

        def job():
            with ThreadPoolExecutor() as pool:
                sent = [
                    pool.submit(lambda url: client.post(url).raise_for_status(), each.url) for each in (refusing, other)
                ]
            return [each.result() for each in sent]

        report = report_of(raised_by(ritenta.retry(on=ritenta.transient, initial_delay=0).call, job))
    assert (report.reason, report.may_have_taken_effect, other.count) == ("unsafe", True, 1)


def test_a_route_does_not_invite_a_retry_of_a_job_that_has_used_a_generated_key(faults):
    script = faults.script({}, {"status": 429})
    with ritenta.httpx.with_retries(httpx.Client(), idempotency_key=True, max_attempts=1) as client:
        once = ritenta.retry(on=ritenta.transient, max_attempts=1)
        assert to_reply(once.call(lambda: [client.post(script.url, content=body) for body in "ab"][-1]))[1] == 502
