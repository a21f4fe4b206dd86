"""The streams of frameworks, and of the SDKs that the package's own tests do not install, beside the bare client."""

import asyncio

import httpx
import httpx2
import ollama
import pytest
from google import genai
from google.adk.models import Gemini, LlmRequest
from langchain_openai import ChatOpenAI
from test_sdks import aws

import ritenta

pytestmark = pytest.mark.filterwarnings("ignore")
RETRIER = ritenta.retry(on=ritenta.transient, initial_delay="1ms")


def beneath(client):
    return ritenta.httpx.with_retries(client, idempotent=True, wait_for="content", initial_delay="1ms")


def langchain(url, adapt):
    model = ChatOpenAI(model="demo", api_key="none", base_url=url, max_retries=0, http_client=adapt(httpx2.Client()))
    return model.stream("Hi")


def with_ollama(url, adapt):
    client = ollama.Client(url)
    adapt(client._client)
    return client.chat("demo", [], stream=True)


def bedrock(url, _):
    return aws("bedrock-runtime", url).converse_stream(modelId="demo", messages=[])["stream"]


def interactions(url, adapt):
    with genai.Client(api_key="none", http_options={"base_url": url, "httpx_client": adapt(httpx.Client())}) as client:
        yield from client.interactions.create(model="demo", input="Hi", stream=True)


def bare(client):
    return client


WAYS = {
    "around": lambda open_stream, url: RETRIER.stream(lambda _: open_stream(url, bare)),
    "beneath": lambda open_stream, url: open_stream(url, beneath),
}
each_case = pytest.mark.parametrize(
    ("open_stream", "stream", "way"),
    [
        (open_stream, stream, way)
        for open_stream, stream in [
            (langchain, "chat"),
            (langchain, "chat-with-no-reason"),
            (with_ollama, "ollama"),
            (interactions, "interactions"),
            (bedrock, "bedrock"),
        ]
        for way in WAYS
        if (open_stream, way) != (bedrock, "beneath")
    ],
)


def plain(items):
    return [item if isinstance(item, dict) else item.model_dump(exclude={"id"}) for item in items]


@each_case
@pytest.mark.parametrize("failures", [[], ["error"]])
def test_the_items_are_those_of_the_bare_client(faults_server, open_stream, stream, way, failures):
    expected = plain(open_stream(faults_server.script({"stream": stream}).url, bare))
    script = faults_server.script(*({"stream": stream, "fail": fail} for fail in [*failures, None]))
    assert (plain(WAYS[way](open_stream, script.url)), script.count) == (expected, len(failures) + 1)


@each_case
def test_the_first_text_comes_before_the_rest_exists(faults_server, open_stream, stream, way):
    script = faults_server.script({"stream": stream, "fail": "stall", "after": 1})
    assert any("Hello" in repr(item) for item in WAYS[way](open_stream, script.url))


def test_the_responses_of_googles_adk_pass_unchanged(faults_server):
    script = faults_server.script({"stream": "gemini"})

    async def main():
        model = Gemini(model="demo")
        model.api_client = genai.Client(api_key="none", http_options={"base_url": script.url})

        def open_stream(_=None):
            return model.generate_content_async(LlmRequest(model="demo", config={}), stream=True)

        return [item async for item in open_stream()], [item async for item in RETRIER.stream(open_stream)]

    expected, items = asyncio.run(main())
    assert (items, script.count) == (expected, 2)
