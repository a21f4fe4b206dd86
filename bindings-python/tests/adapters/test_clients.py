"""What a client was set up with is kept, and what only one library has."""

import asyncio

import aiohttp
import httpx
import pytest
import requests
import trustme
from servers import answering

import ritenta
from ritenta import report_of

QUICK = {"initial_delay": "1ms"}


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trust(authority):
    with authority.cert_pem.tempfile() as path:
        yield path


def test_a_bad_certificate_takes_one_attempt(connect, authority):
    with (
        answering(200, {}, b"", certificate=authority.issue_cert("127.0.0.1")) as url,
        pytest.raises(Exception) as raised,  # noqa: PT011
    ):
        connect().request("GET", url)
    assert (report_of(raised.value).attempts, report_of(raised.value).reason) == (1, "permanent")


def test_a_dropped_handshake_is_retried_even_for_a_post_under_the_clients_own_trust(connect, authority, trust):
    with answering(200, {}, b"ok", certificate=authority.issue_cert("127.0.0.1"), dropped_handshakes=2) as url:
        answer = connect(trust).request("POST", url)
    assert (answer.read(), answer.report.attempts) == (b"ok", 3)


def test_tls_to_a_plain_port_takes_one_attempt(connect, faults):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        connect().request("GET", faults.url.replace("http:", "https:"))
    assert report_of(raised.value).attempts == 1


def test_an_httpx_clients_proxy_and_mounts_are_kept_and_retried(faults):
    mounted = iter([503, 503, 200])
    mounts = {"http://mounted.invalid": httpx.MockTransport(lambda _: httpx.Response(next(mounted), text="mock"))}
    with answering(503, {}, b"from the proxy") as proxy:
        client = ritenta.httpx.with_retries(httpx.Client(proxy=proxy, mounts=mounts), **QUICK)
        proxied = client.get(faults.dead_url())
    assert (proxied.text, report_of(proxied).attempts) == ("from the proxy", 5)
    assert report_of(client.get("http://mounted.invalid")).attempts == 3


def test_an_event_hook_that_raises_for_the_status_is_understood(faults):
    client = httpx.Client(event_hooks={"response": [httpx.Response.raise_for_status]})
    script = faults.script({"status": 429, "headers": {"retry-after-ms": "100"}}, {})
    assert ritenta.httpx.with_retries(client, **QUICK).post(script.url).text == "ok"
    assert script.early == 0


def test_an_auth_challenge_is_not_taken_for_a_redirect(faults):
    challenge = {"status": 401, "headers": {"www-authenticate": 'Digest realm="shop", nonce="1"'}}
    client = ritenta.httpx.with_retries(httpx.Client(auth=httpx.DigestAuth("user", "secret")), **QUICK)
    assert client.post(faults.script(challenge, {"status": 429}, {}).url).status_code == 200


def test_a_report_counts_the_time_of_the_first_attempt_too(virtual_clock):
    transport = httpx.MockTransport(lambda _: virtual_clock.advance(7) or httpx.Response(503))
    response = ritenta.httpx.with_retries(httpx.Client(transport=transport), delays=[1]).get("http://shop.invalid")
    assert report_of(response).elapsed == 15


def test_a_clients_own_shorter_timeout_still_applies(faults):
    for adapter, client in ((ritenta.httpx, httpx.Client()), (ritenta.requests, requests.Session())):
        adapter.with_retries(client, attempt_timeout=600, max_attempts=2, **QUICK)
        with pytest.raises((httpx.ReadTimeout, requests.ReadTimeout)) as raised:
            client.get(faults.script({"fault": "hang"}).url, timeout=0.3)
        assert report_of(raised.value).attempts == 2


def test_an_async_attempt_timeout_is_one_of_httpxs_own(faults):
    client = ritenta.httpx.with_retries(httpx.AsyncClient(), attempt_timeout="50ms", max_attempts=2, **QUICK)
    with pytest.raises(httpx.TimeoutException) as raised:
        asyncio.run(client.get(faults.script({"fault": "hang"}).url))
    assert report_of(raised.value).attempts == 2


def test_cancelling_while_an_error_body_is_read_frees_the_connection(faults):
    script = faults.script({"status": 503, "size": 100, "trickleMs": 600_000})

    async def main():
        async with ritenta.httpx.with_retries(httpx.AsyncClient(limits=httpx.Limits(max_connections=1))) as client:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.get(script.url), 0.3)
            return await client.get(faults.script().url)

    assert report_of(asyncio.run(main())).attempts == 1


def test_wrapping_twice_replaces_the_options(faults):
    for adapter, client in ((ritenta.httpx, httpx.Client()), (ritenta.requests, requests.Session())):
        script = faults.script({"status": 503})
        adapter.with_retries(adapter.with_retries(client, **QUICK), max_attempts=2, **QUICK).get(script.url)
        assert script.count == 2


def test_a_prepared_request_that_is_sent_twice_is_two_operations(faults):
    script = faults.script()
    for adapter, client, request in (
        (ritenta.httpx, httpx.Client(), httpx.Request("POST", script.url)),
        (ritenta.requests, requests.Session(), requests.Request("POST", script.url).prepare()),
    ):
        adapter.with_retries(client, idempotency_key=True).send(request)
        client.send(request)
    assert len({request["headers"]["idempotency-key"] for request in script.requests}) == 4


def test_something_that_is_no_client_is_refused():
    with pytest.raises(TypeError, match=r"needs an httpx\.Client"):
        ritenta.httpx.with_retries(requests.Session())
    with pytest.raises(TypeError, match=r"needs a requests\.Session"):
        ritenta.requests.with_retries(httpx.Client())


def test_a_nightly_job_around_a_retrying_client_makes_all_its_own_attempts(faults, virtual_clock):
    job, inner = ritenta.retry(on=ritenta.transient, delays=[30, 120]), {"delays": [1, 1]}

    async def with_aiohttp(url):
        async with aiohttp.ClientSession(middlewares=[ritenta.aiohttp.middleware(**inner)]) as session:
            await session.get(url, raise_for_status=True)

    for run in (
        job(lambda url: ritenta.httpx.with_retries(httpx.Client(), **inner).get(url).raise_for_status()),
        job(lambda url: ritenta.requests.with_retries(requests.Session(), **inner).get(url).raise_for_status()),
        lambda url: asyncio.run(job.call(with_aiohttp, url)),
    ):
        script = faults.script({"status": 503})
        virtual_clock.waits.clear()
        with pytest.raises(Exception, match="503"):
            run(script.url)
        assert (script.count, virtual_clock.waits) == (5, [1, 1, 30, 120])


def test_a_success_at_another_host_does_not_make_a_layer_whole_again(faults, virtual_clock):
    client, down = ritenta.httpx.with_retries(httpx.Client(), max_attempts=3), faults.script({"status": 503})
    with answering(200, {}, b"") as up, pytest.raises(httpx.HTTPStatusError):
        ritenta.retry(on=ritenta.transient, max_attempts=3).call(
            lambda: client.get(up) and client.get(down.url).raise_for_status()
        )
    assert down.count == 5
