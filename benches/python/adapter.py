"""What an adapter adds to a request that succeeds on loopback."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import httpx
import requests
import services
from measuring import table

import ritenta

PAIRS = 3000


async def overhead(client: Any, adapt: Callable[[Any], object], url: str) -> tuple[str, str, str]:
    """One client and one connection serve both, request by request, so that only the adapter differs."""
    sends = [client.send]
    adapt(client)
    sends.append(client.send)
    samples: tuple[list[int], list[int]] = ([], [])
    for turn in range(2 * PAIRS):
        which = (turn + turn // 2) % 2
        client.send = sends[which]
        start = time.perf_counter_ns()
        if isinstance(response := client.get(url), Awaitable):
            await response
        samples[which].append(time.perf_counter_ns() - start)
    plain, adapted = (statistics.median(taken) / 1000 for taken in samples)
    return f"{plain:.0f}", f"{adapted:.0f}", f"{adapted / plain - 1:+.1%}"


async def main(url: str) -> None:
    with_deadline = partial(ritenta.httpx.with_retries, deadline=55)
    rows = [
        ("httpx.Client", *await overhead(httpx.Client(), ritenta.httpx.with_retries, url)),
        ("httpx.AsyncClient", *await overhead(httpx.AsyncClient(), ritenta.httpx.with_retries, url)),
        ("httpx.Client, with a deadline", *await overhead(httpx.Client(), with_deadline, url)),
        ("httpx.AsyncClient, with a deadline", *await overhead(httpx.AsyncClient(), with_deadline, url)),
        ("requests.Session", *await overhead(requests.Session(), ritenta.requests.with_retries, url)),
    ]
    table("Python: a successful loopback request", ["", "µs plain", "µs with retries", "added"], rows)


with services.start("faults") as faults:
    asyncio.run(main(faults.script().url))
