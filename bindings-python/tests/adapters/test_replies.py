import gzip
import json
import logging
import uuid

import pytest
from servers import answering

import ritenta
from ritenta import report_of


def test_a_gemini_call_outlasts_a_limit_and_an_overload_and_is_never_early(connect, faults):
    script, events = faults.script({"gemini": "minute", "waitMs": 200}, {"gemini": "overloaded"}, {"gemini": "ok"}), []
    answer = connect(on_retry=events.append, on_success=events.append).request("POST", script.url, body=b"{}")
    assert b"Hello" in answer.read()
    assert (script.count, script.early, answer.report.attempts, answer.report.reason) == (3, 0, 3, None)
    assert [(event.status, event.kind, event.wait_source) for event in events] == [
        (429, "throttled", "server"),
        (503, "refused", "backoff"),
        (200, None, None),
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("reply", "reason"), [("daily", "quota"), ("bad-key", "permanent")])
def test_a_spent_quota_or_a_bad_key_takes_one_request_and_stays_readable(connect, faults, reply, reason, stream):
    script = faults.script({"gemini": reply})
    answer = connect().request("POST", script.url, stream=stream)
    assert json.loads(answer.read())["error"]["code"] == answer.status
    assert (script.count, answer.report.reason) == (1, reason)


def test_a_compressed_error_body_is_understood(connect):
    body = b'{"error": {"type": "insufficient_quota"}}'
    with answering(429, {"Content-Encoding": "gzip"}, gzip.compress(body)) as url:
        answer = connect().request("GET", url)
    assert (answer.report.reason, answer.read()) == ("quota", body)


def test_a_long_wait_comes_back_in_the_report(connect, faults):
    report = connect().request("GET", faults.script({"status": 429, "headers": {"Retry-After": "3600"}}).url).report
    assert (report.reason, report.retry_after, report.attempts) == ("retry-after", 3600, 1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_pool_of_one_connection_survives_discarded_replies_and_keeps_it(connect, faults, stream):
    script = faults.script({"status": 429, "times": 2}, {})
    assert connect().request("GET", script.url, stream=stream).read() == b"ok"
    assert len({request["port"] for request in script.requests}) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_huge_error_body_is_dropped_unread_and_the_last_is_whole(connect, faults, stream):
    script = faults.script({"status": 503, "size": 5_000_000})
    answer = connect(max_attempts=3).request("GET", script.url, stream=stream)
    assert (len(answer.read()), script.count) == (5_000_000, 3)


def test_an_error_body_that_stalls_is_not_waited_for(connect, faults):
    script = faults.script({"status": 503, "size": 100, "trickleMs": 600_000}, {})
    assert connect(deadline=15).request("GET", script.url).read() == b"ok"


def test_the_last_error_body_is_whole_though_it_trickles(connect, faults):
    script = faults.script({"status": 503, "size": 1000, "trickleMs": 130})
    assert connect(max_attempts=1).request("GET", script.url, stream=True).read() == b"x" * 1000


def test_an_error_body_that_is_cut_off_leaves_the_status_to_decide(connect, faults):
    script = faults.script({"gemini": "daily", "fault": "cut"}, {})
    assert connect().request("POST", script.url).status == 200


def test_a_stream_is_handed_over_unread(connect, faults):
    script = faults.script({"size": 100, "trickleMs": 600_000})
    answer = connect().request("GET", script.url, stream=True)
    assert answer.status == 200


def test_the_attempt_timeout_ends_at_the_headers(connect):
    with answering(200, {}, b"slow", pause=1.2) as url:
        answer = connect(attempt_timeout=0.6, max_attempts=9).request("GET", url, stream=True)
        assert answer.read() == b"slow"


def test_a_server_that_hangs_is_timed_out_and_asked_again(connect, faults):
    script = faults.script({"fault": "hang"}, {})
    answer = connect(attempt_timeout=0.4, deadline=15).request("GET", script.url)
    assert answer.status == 200
    assert answer.report.attempts > 1


@pytest.mark.parametrize("fault", ["reset", "close", "garbage"])
def test_a_get_is_retried_after_a_lost_reply_as_often_as_the_policy_says(connect, faults, fault):
    script = faults.script({"fault": fault})
    with pytest.raises(Exception) as raised:  # noqa: PT011
        connect(max_attempts=3).request("GET", script.url)
    assert (script.count, report_of(raised.value).reason, report_of(raised.value).kind) == (3, "attempts", "unknown")


def test_a_body_that_is_cut_off_is_fetched_again(connect, faults):
    if connect.kind == "Aiohttp":
        pytest.skip("aiohttp always hands a response over at its headers")
    assert connect().request("GET", faults.script({"fault": "cut"}, {}).url).read() == b"ok"


@pytest.mark.parametrize("deadline", [None, 60])
def test_a_post_is_retried_when_the_connection_is_refused(connect, faults, deadline):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        connect(deadline=deadline).request("POST", faults.dead_url())
    assert (report_of(raised.value).attempts, report_of(raised.value).kind) == (5, "refused")


def test_a_payment_whose_reply_is_lost_is_not_sent_again_without_a_key(connect, faults):
    script = faults.script({"fault": "reset"}, {})
    with pytest.raises(Exception) as raised:  # noqa: PT011
        connect().request("POST", script.url, body=b"amount=5")
    assert (script.count, report_of(raised.value).reason) == (1, "unsafe")
    assert connect().request("POST", faults.script({"status": 502}, {}).url).report.reason == "unsafe"


def test_a_payment_is_sent_again_with_the_same_key_and_the_next_has_another(connect, faults):
    script, client = faults.script({"fault": "reset"}, {"status": 502}, {}), connect(idempotency_key=True)
    client.request("POST", script.url)
    client.request("POST", script.url)
    client.request("POST", script.url, headers={"idempotency-key": "mine"})
    client.request("GET", script.url)
    keys = [request["headers"].get("idempotency-key") for request in script.requests]
    assert keys == [str(uuid.UUID(keys[0]))] * 3 + [keys[3], "mine", None]
    assert keys[3] not in (keys[0], None)


def test_a_key_of_the_callers_own_makes_a_post_idempotent(connect, faults):
    script = faults.script({"fault": "reset"}, {})
    assert connect().request("POST", script.url, headers={"Idempotency-Key": "order-1"}).status == 200


def test_one_key_for_a_whole_client_is_refused(connect):
    with pytest.raises(ritenta.PolicyError, match="give it the header"):
        connect(idempotency_key="order-1")


@pytest.mark.parametrize(("status", "deadline"), [(303, None), (307, 60)])
def test_a_post_that_was_accepted_and_redirected_to_a_dead_port_is_not_sent_again(connect, faults, status, deadline):
    script = faults.script({"status": status, "headers": {"location": faults.dead_url()}})
    client = connect(deadline=deadline)
    outer = ritenta.retry(on=ritenta.transient, idempotent=False, initial_delay=0)
    with pytest.raises(Exception) as raised:  # noqa: PT011
        outer.call(client.request, "POST", script.url, body=b"amount=5")
    assert (script.count, report_of(raised.value).reason) == (1, "unsafe")


@pytest.mark.parametrize(("status", "outcome", "methods"), [(303, 200, ["GET", "GET"]), (307, 429, ["POST"])])
def test_behind_a_posts_redirect_only_a_get_is_retried(connect, faults, status, outcome, methods):
    result = faults.script({"status": 429}, {})
    script = faults.script({"status": status, "headers": {"location": result.url}})
    assert connect().request("POST", script.url, body=b"amount=5").status == outcome
    assert (script.count, [request["method"] for request in result.requests]) == (1, methods)


def test_a_predicate_sees_failed_responses(connect, faults):
    script = faults.script({"status": 404}, {"status": 503})
    client = connect(
        on=lambda response: 404 in (getattr(response, "status_code", None), getattr(response, "status", None))
    )
    assert (client.request("GET", script.url).status, script.count) == (503, 2)


def test_until_polls_and_ends_with_the_last_response(connect, faults):
    pending, client = {"headers": {"state": "pending"}}, connect(until=lambda response: "state" not in response.headers)
    assert client.request("GET", faults.script(pending, {"status": 503}, {"body": "done"}).url).read() == b"done"
    answer = client.request("GET", faults.script(pending).url)
    assert (answer.report.reason, answer.read()) == ("attempts", b"ok")


def test_a_fallback_that_raises_leaves_no_response_open(connect, faults):
    def fallback(error, report):
        raise LookupError(error.reason, report.attempts)

    client = connect(fallback=fallback, max_attempts=2)
    with pytest.raises(LookupError, match="'attempts', 2"):
        client.request("GET", faults.script({"status": 503, "size": 500_000}).url, stream=True)
    assert client.request("GET", faults.script().url).status == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_after_the_wait_returns_the_last_response_still_readable(connect, faults, virtual_clock, stream):
    client = connect(deadline=100, on_retry=lambda _: virtual_clock.advance(100))
    answer = client.request("GET", faults.script({"status": 503, "body": "busy"}).url, stream=stream)
    assert (answer.report.reason, answer.read()) == ("deadline", b"busy")


def test_no_url_is_logged(connect, faults, caplog):
    caplog.set_level(logging.INFO, "ritenta")
    connect().request("GET", faults.script({"status": 503}, {}).url + "/?token=hunter2")
    ours = [record.getMessage() for record in caplog.records if record.name == "ritenta"]
    assert len(ours) == 2
    assert "hunter2" not in str(ours)
    assert "127.0.0.1" not in str(ours)
