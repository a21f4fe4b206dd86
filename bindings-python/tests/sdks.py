"""Opens a stream with each vendor's real SDK, given a URL, an HTTP client, and whether that is async."""

import ssl

import anthropic
import httpx
import httpx2
import openai
from google import genai

MESSAGES = [{"role": "user", "content": "Hi"}]
NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Loading the system's certificates would take longer than a test."""


def gemini(url, http, is_async):
    clients = {"httpx_async_client" if is_async else "httpx_client": http}
    unused = {"client_args": {"verify": NO_TRUST}, "async_client_args": {"verify": NO_TRUST, "ssl": NO_TRUST}}
    client = genai.Client(api_key="test", http_options={"base_url": url, **clients, **unused})
    return lambda: (client.aio if is_async else client).models.generate_content_stream(model="demo", contents="Hi")


def openai_client(url, http, is_async):
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(
        api_key="test", base_url=url, max_retries=0, http_client=http
    )


def chat(*given):
    return lambda: openai_client(*given).chat.completions.create(model="demo", messages=MESSAGES, stream=True)


def responses(*given):
    return lambda: openai_client(*given).responses.create(model="demo", input="Hi", stream=True)


def claude_client(url, http, is_async):
    kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
    return kind(api_key="test", base_url=url, max_retries=0, http_client=http)


def claude(*given):
    return lambda: claude_client(*given).messages.create(model="demo", max_tokens=9, messages=MESSAGES, stream=True)


SDKS = {
    "gemini": (httpx, gemini, lambda chunk: chunk.text),
    "chat": (httpx2, chat, lambda chunk: chunk.choices[0].delta.content),
    "responses": (httpx2, responses, lambda event: getattr(event, "delta", None)),
    "anthropic": (httpx2, claude, lambda event: getattr(getattr(event, "delta", None), "text", None)),
}
