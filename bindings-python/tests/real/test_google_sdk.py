"""Google's SDK, which retries by itself in some of its calls."""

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
