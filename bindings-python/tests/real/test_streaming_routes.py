"""A retrier's streams as the body of FastAPI's `StreamingResponse`."""

import threading

import pytest
from fastapi import FastAPI, Response
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import ritenta

retrier = ritenta.retry(on=ritenta.transient, initial_delay=0, max_attempts=2)
OVERLOAD = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def words(attempt):
    if attempt.number == 1:
        raise ConnectionResetError
    yield from ("Hello", " world")


async def words_async(attempt):
    for word in words(attempt):
        yield word


def overloaded(_attempt):
    yield OVERLOAD


def answer_of(function, way):
    app = FastAPI()
    app.add_exception_handler(ritenta.StreamError, lambda _, error: Response(*ritenta.to_reply(error)))

    async def in_async():
        return StreamingResponse(retrier.stream(function))

    async def awaited():
        return StreamingResponse(await retrier.stream(function))

    routes = {
        "sync": lambda: StreamingResponse(retrier.stream(function)),
        "started": lambda: StreamingResponse(retrier.stream(function).start()),
        "async": in_async,
        "awaited": awaited,
    }
    app.get("/")(routes[way])
    return TestClient(app).get("/")


@pytest.mark.parametrize(
    ("function", "way"),
    [(words, "started"), *((each, way) for each in (words, words_async) for way in ("sync", "async", "awaited"))],
)
def test_a_sync_or_an_async_source_is_the_body_of_a_sync_or_an_async_route(function, way):
    assert answer_of(function, way).text == "Hello world"


@pytest.mark.parametrize("way", ["started", "awaited"])
def test_a_route_that_waits_for_the_first_content_can_still_choose_its_status(way):
    assert answer_of(overloaded, way).status_code == 503


def test_the_function_of_a_sync_route_is_not_called_on_the_event_loop():
    def blocking(_attempt):
        return [threading.current_thread().name]

    assert answer_of(blocking, "sync").text.startswith("ritenta-stream")
