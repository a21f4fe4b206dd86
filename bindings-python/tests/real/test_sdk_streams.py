"""The real SDKs against failing streams: through a retrier's `stream`, and through a client that waits for content."""

import asyncio
import time
from contextlib import AsyncExitStack, ExitStack

import httpx2
import openai
import pytest
from google import genai
from sdks import MESSAGES, NO_TRUST, SDKS, claude_client

import ritenta
from ritenta import report_of


class Reader:
    def __init__(self, faults, sdk, way, is_async):
        self.faults, self.sdk, self.way, self.is_async = faults, sdk, way, is_async
        self.items, self.stops = [], []

    def reason_of(self, error):
        """These two SDKs make an error from an event, and keep nothing with it that leads to our report."""
        has_no_report = self.way == "client" and isinstance(error, openai.APIError | genai.errors.APIError)
        return (report_of(error) or (self.stops[-1] if has_no_report else None)).reason

    @property
    def text(self):
        return "".join(SDKS[self.sdk][2](item) or "" for item in self.items)

    def read(self, *replies, **options):
        self.script = self.faults.script(*({"stream": self.sdk} | reply for reply in replies))
        library, opener, _ = SDKS[self.sdk]
        options |= {"initial_delay": "1ms", "idempotent": True, "on_give_up": self.stops.append}
        # google-genai hides its response, so in sync code only the client's own timeout can end a stall.
        is_hidden = (self.sdk, self.way, self.is_async) == ("gemini", "stream", False)
        limit = options.get("attempt_timeout") or options.get("idle_timeout") if is_hidden else None
        http = (library.AsyncClient if self.is_async else library.Client)(verify=NO_TRUST, trust_env=False)
        if limit:
            http.event_hooks["request"] = [lambda request: request.extensions["timeout"].update(read=limit)]
        open_stream = opener(self.script.url, http, self.is_async)
        if self.way == "client":
            ritenta.httpx.with_retries(http, wait_for="content", **options)
        retried = ritenta.retry(on=ritenta.transient, **options).stream(lambda _: open_stream())

        async def read_async():
            async with AsyncExitStack() as stack:
                stack.push_async_callback(http.aclose)
                async for item in await (open_stream() if self.way != "stream" else stack.enter_async_context(retried)):
                    self.items.append(item)

        if self.is_async:
            return asyncio.run(read_async())
        with ExitStack() as stack:
            stack.callback(http.close)
            self.items.extend(open_stream() if self.way != "stream" else retried)
        return None


@pytest.fixture(
    params=[(sdk, way, is_async) for sdk in SDKS for way in ("stream", "client") for is_async in (False, True)],
    ids=lambda given: f"{given[0]}-{given[1]}-{'async' if given[2] else 'sync'}",
)
def reader(request, faults):
    return Reader(faults, *request.param)


@pytest.mark.parametrize("bytewise", [False, True])
def test_an_error_a_cut_and_an_early_end_before_the_first_content_give_one_clean_answer(reader, bytewise):
    reader.read(*({"fail": fail, "bytewise": bytewise} for fail in ("error", "cut", "end", None)))
    assert (reader.text, reader.script.count) == ("Hello world", 4)
    assert [getattr(item, "type", None) for item in reader.items].count("message_start") <= 1


def test_a_good_stream_gives_the_items_of_the_bare_client_from_one_request(reader, faults):
    variants = {"chat": ["chat-with-no-reason"], "responses": ["responses-with-type-last"]}
    for stream in (reader.sdk, *variants.get(reader.sdk, ())):
        bare = Reader(faults, reader.sdk, "bare", reader.is_async)
        reader.items.clear()
        for each in (bare, reader):
            each.read({"stream": stream})
        fields = [[item.model_dump(exclude={"sdk_http_response"}) for item in each.items] for each in (bare, reader)]
        assert (fields[1], reader.script.count) == (fields[0], 1)


def test_a_stall_before_the_first_content_gives_one_clean_answer(reader):
    reader.read({"fail": "stall"}, {}, attempt_timeout=0.4, idle_timeout=30, max_attempts=50)
    assert reader.text == "Hello world"


@pytest.mark.parametrize("fail", ["error", "cut", "end", "stall"])
def test_a_failure_after_it_gives_the_text_so_far_and_a_report_and_no_second_request(reader, fail):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        reader.read({"fail": fail, "after": 1}, {}, idle_timeout=0.4 if fail == "stall" else None)
    assert (reader.text, reader.reason_of(raised.value), reader.script.count) == ("Hello", "interrupted", 1)


def test_a_spent_quota_inside_a_stream_costs_one_request(reader):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        reader.read({"fail": "quota"})
    assert (reader.reason_of(raised.value), reader.script.count) == ("quota", 1)


@pytest.mark.parametrize("sdk", SDKS)
def test_a_consumer_that_leaves_closes_the_socket(faults, sdk):
    script = faults.script({"stream": sdk, "fail": "stall", "after": 1})
    library, opener, _ = SDKS[sdk]
    open_stream = opener(script.url, library.Client(verify=NO_TRUST, trust_env=False), False)
    for _ in ritenta.retry(on=ritenta.transient).stream(lambda _: open_stream()):
        break
    while not script.requests[0].get("abandoned"):
        time.sleep(0.01)
    assert script.count == 1


def test_a_stream_helper_that_is_a_context_manager_is_entered(faults):
    script = faults.script({"stream": "anthropic", "fail": "error"}, {"stream": "anthropic"})
    messages = claude_client(script.url, httpx2.Client(verify=NO_TRUST, trust_env=False), False).messages
    retrier = ritenta.retry(on=ritenta.transient, initial_delay=0)
    events = retrier.stream(lambda _: messages.stream(model="demo", max_tokens=9, messages=MESSAGES))
    assert "".join(event.text for event in events if event.type == "text") == "Hello world"


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("reply", [{"status": 503}, {"fault": "reset"}])
def test_an_sdks_own_error_keeps_the_report_of_our_client_so_that_attempts_add(faults, sdk, reply):
    script, (library, opener, _) = faults.script(reply), SDKS[sdk]
    options = {"max_attempts": 3, "initial_delay": 0}
    http = ritenta.httpx.with_retries(library.Client(verify=NO_TRUST, trust_env=False), idempotent=True, **options)
    reports, open_stream = [], opener(script.url, http, False)
    outer = ritenta.retry(
        on=ritenta.transient, on_retry=lambda event: reports.append(report_of(event.error)), **options
    )
    with pytest.raises(Exception):  # noqa: B017, PT011
        outer.call(lambda: list(open_stream()))
    assert (script.count, [report.reason for report in reports]) == (5, ["attempts", "nested"])
