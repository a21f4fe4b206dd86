"""Calls from 50 workers against nginx's limit_req, which they were not told: the pacer beside plain retries."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import aiohttp
import services
import tenacity
from contenders import Decorator
from measuring import table

import ritenta

CALLS, WORKERS, RATE, ATTEMPTS = 1000, 50, 40, 20


async def measure(decorate: Decorator, url: str) -> tuple[int, str, str, str]:
    sent, succeeded, turns = 0, 0, iter(range(CALLS))

    async def get(session: aiohttp.ClientSession) -> None:
        nonlocal sent, succeeded
        sent += 1
        async with session.get(url) as response:
            await response.read()
            response.raise_for_status()
        succeeded += 1

    async def worker(call: Callable[[aiohttp.ClientSession], Awaitable[None]], session: aiohttp.ClientSession) -> None:
        for _ in turns:
            await asyncio.gather(call(session), return_exceptions=True)

    async with aiohttp.ClientSession() as session:
        start = time.perf_counter()
        await asyncio.gather(*(worker(decorate(get), session) for _ in range(WORKERS)))
    took = time.perf_counter() - start
    return succeeded, f"{sent / CALLS:.2f}", f"{took:.1f}", f"{took / (CALLS / RATE):.2f}"


CONTENDERS: dict[str, Decorator] = {
    "ritenta with a pacer": ritenta.retry(on=ritenta.transient, max_attempts=ATTEMPTS, pacer=ritenta.Pacer()),
    "tenacity": tenacity.retry(
        stop=tenacity.stop_after_attempt(ATTEMPTS), wait=tenacity.wait_random_exponential(0.5, max=60)
    ),
}


async def main() -> None:
    """Each has an nginx of its own. They run together, since nearly all their time is waiting."""
    with services.start("nginx", f"{RATE}r/s") as first, services.start("nginx", f"{RATE}r/s") as second:
        results = await asyncio.gather(*map(measure, CONTENDERS.values(), (first.url, second.url)))
    table(
        f"Python: {CALLS:,} calls from {WORKERS} workers against nginx at {RATE} a second",
        ["", "succeeded", "requests a call", "seconds", "times the shortest"],
        ((name, *result) for name, result in zip(CONTENDERS, results, strict=True)),
    )


asyncio.run(main())
