"""Checked by mypy, never run. Strict mode fails on an `ignore` that is not needed, so each one is an assertion."""

from collections.abc import AsyncIterator, Coroutine
from datetime import timedelta
from typing import Any

import aiohttp
import httpx
import requests
from fastapi import FastAPI
from typing_extensions import assert_type

import ritenta
from ritenta.idempotency import IdempotencyMiddleware, SqliteStore
from ritenta.opentelemetry import with_telemetry
from ritenta.testing import VirtualClock

retrier = ritenta.retry(on=(OSError, ritenta.transient), deadline=timedelta(seconds=5), clock=VirtualClock())


@retrier
def plain(number: int, *, text: str = "") -> bytes:
    return b""


class Service:
    @ritenta.retry(on=lambda error: ritenta.Failure(class_="slow"), **with_telemetry(name="service"))
    async def fetch(self, number: int) -> str:
        return ""

    @classmethod
    @retrier
    def create(cls) -> "Service":
        return cls()


async def uses() -> None:
    assert_type(plain(1, text="a"), bytes)
    assert_type(await Service.create().fetch(1), str)
    assert_type(retrier.call(plain, 1), bytes)
    await assert_type(retrier.call(Service().fetch, 1), Coroutine[Any, Any, str])
    async for attempt in ritenta.attempts(on=OSError, delays=[30, "2m"]):
        with attempt:
            assert_type(attempt.timeout, float | None)


async def ask(attempt: ritenta.Attempt) -> str:
    return attempt.target.name


async def tokens(attempt: ritenta.Attempt) -> AsyncIterator[int]:
    yield attempt.number


async def nothing(error: Exception, report: ritenta.Report) -> None:
    return None


async def a_fallback_is_in_the_result() -> None:
    lenient = ritenta.retry(on=OSError, fallback=lambda error, report: report.attempts)
    assert_type(lenient.call(plain, 1), bytes | int)
    assert_type(lenient(plain)(1), bytes | int)
    assert_type(await lenient(Service().fetch)(1), str | int)
    assert_type(await ritenta.retry(on=OSError, fallback=nothing).run(ask), str | None)
    assert_type(await retrier.run(ask), str)


async def a_stream_keeps_its_items_type() -> None:
    for word in retrier.stream(lambda attempt: ["a"]):
        assert_type(word, str)
    async for token in retrier.stream(tokens):
        assert_type(token, int)


async def a_batch_keeps_the_types_of_its_items_and_results() -> None:
    async def fetch(row: int, attempt: ritenta.Attempt) -> str:
        return str(row)

    checkpoint = ritenta.Checkpoint[int](SqliteStore("job.db"), "job", key=str)
    for result in retrier.each(lambda row, attempt: plain(row), [1, 2], checkpoint=checkpoint):
        assert_type(result.item, int)
    async for fetched in retrier.each(fetch, [1, 2], cost=lambda row: {"tokens": row}):
        if fetched.ok:
            assert_type(fetched.value, str)
        else:
            assert_type(fetched.error, Exception)


plain("1")  # type: ignore[arg-type]
retrier.call(plain)  # type: ignore[call-arg]
ritenta.retry()  # type: ignore[call-overload]
ritenta.retry(on=OSError, retries=3)  # type: ignore[call-overload]
ritenta.retry(on=OSError, backoff="cubic")  # type: ignore[call-overload]
ritenta.Policy(classes={"deadlock": {"deadline": 5}})  # type: ignore[typeddict-unknown-key]
ritenta.Failure("timeout")  # type: ignore[arg-type]

step = ritenta.Policy().start().next()
if step.action == "wait":
    assert_type(step.delay, float)
elif step.action == "stop":
    assert_type(step.reason, ritenta.Reason)
    print(step.delay)  # type: ignore[attr-defined]

assert_type(ritenta.httpx.with_retries(httpx.Client(), idempotent=True), httpx.Client)
assert_type(ritenta.httpx.with_retries(httpx.AsyncClient()), httpx.AsyncClient)
assert_type(ritenta.requests.with_retries(requests.Session()), requests.Session)
ritenta.httpx.with_retries(requests.Session())  # type: ignore[type-var]
aiohttp.ClientSession(middlewares=[ritenta.aiohttp.middleware(idempotency_key=True)])
FastAPI().add_middleware(IdempotencyMiddleware, store=SqliteStore("keys.db"), scope=lambda scope: "user")
