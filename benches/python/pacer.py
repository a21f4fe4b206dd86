"""Calls from 50 workers against a limit that they were not told: the pacer beside plain retries."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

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


def with_pacer() -> Decorator:
    return ritenta.retry(on=ritenta.transient, max_attempts=ATTEMPTS, pacer=ritenta.Pacer())


def with_tenacity() -> Decorator:
    wait = tenacity.wait_random_exponential(0.5, max=60)
    return tenacity.retry(stop=tenacity.stop_after_attempt(ATTEMPTS), wait=wait)


async def main() -> None:
    """Each contender has a limit of its own. They run together, since nearly all their time is waiting."""
    with ExitStack() as stack:
        faults = stack.enter_context(services.start("faults"))
        limits: dict[str, Callable[[], str]] = {
            "nginx, no burst": lambda: stack.enter_context(services.start("nginx", f"{RATE}r/s")).url,
            "fixed windows": lambda: faults.script(limit={"count": RATE, "windowMs": 1000}).url,
        }
        contenders = {"ritenta with a pacer": with_pacer, "tenacity": with_tenacity}
        cases = [(limit, name) for limit in limits for name in contenders]
        results = await asyncio.gather(*(measure(contenders[name](), limits[limit]()) for limit, name in cases))
    table(
        f"Python: {CALLS:,} calls from {WORKERS} workers against {RATE} a second",
        ["limit", "", "succeeded", "requests a call", "seconds", "times the shortest"],
        ((*case, *result) for case, result in zip(cases, results, strict=True)),
    )


asyncio.run(main())
