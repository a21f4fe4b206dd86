"""One Python process of a fleet, as benches/npm/fleet/worker.mjs is a Node one."""

import asyncio
import json
import logging
import sys
import time
from typing import Any

import httpx
import redis.asyncio

import ritenta

job: dict[str, Any] = json.loads(sys.argv[1])
logging.disable()


def cost_of(request: httpx.Request) -> dict[str, float]:
    return {"tokens": int(request.url.params["tokens"])}


def new_client(store: redis.asyncio.Redis) -> httpx.AsyncClient:
    fleet = ritenta.redis.RedisFleet(store, job["name"])
    options: dict[str, Any] = {"max_attempts": job["attempts"], "attempt_timeout": 2}
    if "pacer" in job:
        options["pacer"] = ritenta.Pacer(**job["pacer"], fleet=fleet)
        options["cost"] = cost_of if "limits" in job["pacer"] else None
    if "budget" in job:
        options["budget"] = ritenta.Budget(fleet=fleet)
    if "breaker" in job:
        options["breaker"] = ritenta.Breaker(cooldown=job["breaker"]["cooldown"], fleet=fleet)
    return ritenta.httpx.with_retries(httpx.AsyncClient(verify=False, trust_env=False), **options)


async def main() -> None:
    store = redis.asyncio.Redis.from_url(job["redis"])
    kept, costs, tally = new_client(store), iter(job["costs"]), {"lost": 0, "longest": 0.0}

    async def work() -> None:
        for cost in costs:
            await asyncio.sleep(job.get("gap", 0) / 1000)
            client, start = new_client(store) if "gap" in job else kept, time.perf_counter()
            try:
                (await client.get(f"{job['url']}/?tokens={cost}")).raise_for_status()
            except Exception:
                tally["lost"] += 1
            tally["longest"] = max(tally["longest"], (time.perf_counter() - start) * 1000)

    await store.ping()
    async with httpx.AsyncClient(verify=False, trust_env=False) as plain:
        await plain.get(f"{job['url']}/warm")
    print("ready", flush=True)
    sys.stdin.readline()
    await asyncio.gather(*(work() for _ in range(job["workers"])))
    print(json.dumps(tally), flush=True)
    await store.aclose()


asyncio.run(main())
