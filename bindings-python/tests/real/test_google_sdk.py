"""Google's SDK, which retries by itself in some of its calls."""

import asyncio

import aiohttp
import pytest
from google import genai

import ritenta


def client(script):
    return genai.Client(api_key="test", http_options={"base_url": script.url, "retry_options": {"attempts": 1}})


def test_an_agent_that_is_not_idempotent_does_not_start_again_when_a_poll_of_it_is_refused(faults):
    script = faults.script({"json": {"id": "a", "status": "in_progress"}}, {"status": 429, "body": "Slow down"})
    gemini = client(script)

    def research():
        return gemini.interactions.get(gemini.interactions.create(agent="research", input="Hi", background=True).id)

    with pytest.raises(Exception, match="Slow down") as raised:
        ritenta.retry(on=ritenta.transient, idempotent=False, initial_delay=0).call(research)
    methods = [request["method"] for request in script.requests]
    assert (ritenta.report_of(raised.value).reason, methods) == ("unsafe", ["POST", "GET"])


def test_with_the_recipes_options_each_attempt_of_an_interaction_is_one_request(faults):
    gemini = client(script := faults.script({"status": 503, "body": "Busy"}))
    with pytest.raises(Exception, match="Busy"):
        ritenta.retry(on=ritenta.transient, initial_delay=0).call(gemini.interactions.create, model="a", input="Hi")
    assert script.count == 5


def test_with_the_recipes_options_a_lost_reply_under_aiohttp_is_not_sent_again(faults):
    script = faults.script({"fault": "close"})

    async def main():
        async with client(script).aio as gemini:
            retrier = ritenta.retry(on=ritenta.transient, idempotent=False)
            await retrier(gemini.models.generate_content)(model="a", contents="Hi")

    with pytest.raises(aiohttp.ServerDisconnectedError):
        asyncio.run(main())
    assert script.count == 1
