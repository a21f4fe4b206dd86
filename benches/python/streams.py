"""Time to the first token, and throughput, of an event stream on loopback: plain httpx beside waiting for content."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx
import services
from measuring import medians, table

import ritenta

OPTIONS: dict[str, Any] = {"wait_for": "content", "attempt_timeout": 30}


def read(client: httpx.Client, url: str) -> float:
    """The seconds until the line that holds the last word, which an SDK would read in the same way."""
    start, took = time.perf_counter(), 0.0
    with client.stream("GET", url) as response:
        for line in response.iter_lines():
            if "Goodbye" in line:
                took = time.perf_counter() - start
    return took


async def read_async(client: httpx.AsyncClient, url: str) -> float:
    start, took = time.perf_counter(), 0.0
    async with client.stream("GET", url) as response:
        async for line in response.aiter_lines():
            if "Goodbye" in line:
                took = time.perf_counter() - start
    return took


def row(name: str, reader: Callable[[Any, str], float], new_client: Callable[[], Any]) -> list[str]:
    clients = {"plain": new_client(), "ritenta": ritenta.httpx.with_retries(new_client(), **OPTIONS)}
    first = medians({key: partial(reader, client, short.url) for key, client in clients.items()}, 301)
    whole = medians({key: partial(reader, client, long.url) for key, client in clients.items()}, 9)
    speeds = (f"{long.requests[0]['sent'] / whole[key] / 1e6:.0f}" for key in clients)
    return [name, *(f"{first[key] * 1e6:.0f}" for key in clients), *speeds, f"{whole['plain'] / whole['ritenta']:.0%}"]


with services.start("faults") as faults, asyncio.Runner() as runner:
    short = faults.script({"stream": "chat", "pieces": ["Goodbye"]})
    long = faults.script({"stream": "chat", "pieces": ["Hello", "Goodbye"], "repeat": 50_000})
    table(
        "Python: an event stream on loopback",
        ["", "µs to first token, plain", "with retries", "MB/s plain", "with retries", "share"],
        [
            row("httpx.Client", read, httpx.Client),
            row("httpx.AsyncClient", lambda client, url: runner.run(read_async(client, url)), httpx.AsyncClient),
        ],
    )
