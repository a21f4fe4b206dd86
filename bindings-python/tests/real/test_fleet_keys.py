"""Copies for each key, priorities and snapshots across a fleet. Each fleet of one name stands for a process."""

import asyncio
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio
from scripted import Flaky

from ritenta import Breaker, Pacer, RetryError, retry
from ritenta.redis import RedisFleet


def pair_of(client):
    name = str(uuid.uuid4())
    return [RedisFleet(client, name, 20) for _ in range(2)]


@pytest.fixture
def client(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        yield client


def test_two_processes_share_each_keys_state_and_redis_sees_only_a_digest(client):
    def call(pacer):
        return retry(on=OSError, pacer=pacer, deadline="1m", fallback=lambda _, report: report.limit).call(
            str, "served"
        )

    first, second = (Pacer(limits={"requests": "1/h"}, fleet=fleet) for fleet in pair_of(client))
    with client.monitor() as monitor:
        outcomes = [call(first.of("sk-secret")), call(second.of("sk-secret")), call(second.of("other"))]
        client.echo("the end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO the end"))
    assert outcomes == ["served", "requests", "served"]
    assert any(command.startswith("EVAL") for command in commands)
    assert "sk-secret" not in "".join(commands)


def test_a_new_processs_snapshot_shows_the_fleets_open_breaker_and_its_reset_closes_it_for_all(client):
    first, second = (Breaker(threshold=1, cooldown="1h", fleet=fleet) for fleet in pair_of(client))
    with pytest.raises(ConnectionRefusedError):
        retry(on=OSError, breaker=first).call(Flaky(ConnectionRefusedError))
    assert second.snapshot().items() >= {"state": "open", "fleet": "connected"}.items()
    second.reset()
    assert (first.snapshot()["state"], retry(on=OSError, breaker=first).call(int)) == ("closed", 0)


def test_a_call_of_higher_priority_takes_the_next_free_place_before_10000_calls_of_another_process(redis_server):
    order = []

    async def note(what):
        order.append(what)

    async def main():
        client = redis.asyncio.Redis.from_url(redis_server.url)
        busy, other = (Pacer(concurrency=1, fleet=fleet) for fleet in pair_of(client))
        holding, release, batch = asyncio.Event(), asyncio.Event(), retry(on=OSError, pacer=busy)

        async def hold():
            holding.set()
            await release.wait()

        crowd = [asyncio.ensure_future(batch.call(hold))]
        await holding.wait()
        crowd += [asyncio.ensure_future(batch.call(note, "batch")) for _ in range(10_000)]
        while busy.waiting < 9990:
            await asyncio.sleep(0.01)
        await retry(on=OSError, pacer=other, priority=1, on_wait=lambda _: release.set()).call(note, "chat")
        for task in crowd:
            task.cancel()
        await asyncio.wait(crowd)
        await client.aclose()

    asyncio.run(main())
    assert order.index("chat") == 0


@pytest.mark.parametrize("is_async", [False, True])
def test_of_10000_takes_at_once_over_2500_keys_no_key_passes_its_limit(redis_server, is_async):
    name, library = str(uuid.uuid4()), redis.asyncio if is_async else redis
    clients = [library.Redis.from_url(redis_server.url) for _ in range(2)]
    pacers = [Pacer(limits={"requests": "2/d"}, fleet=RedisFleet(client, name)) for client in clients]
    copies = [pacers[index % 2].of(str(index // 4)) for index in range(10_000)]

    async def take_all():
        turns = await asyncio.gather(*(copy.take_async() for copy in copies), return_exceptions=True)
        await asyncio.gather(*(client.aclose() for client in clients))
        return turns

    if is_async:
        outcomes = asyncio.run(take_all())
    else:
        with ThreadPoolExecutor(400) as pool, clients[0], clients[1]:
            outcomes = [taking.exception() for taking in [pool.submit(copy.take) for copy in copies]]
    refused = [isinstance(outcome, RetryError) for outcome in outcomes]
    allowed = [4 - sum(refused[first : first + 4]) for first in range(0, 10_000, 4)]
    assert max(allowed) == 2
    # If starting them all blocks the event loop for a second, the first grants come too late to be used.
    assert allowed.count(2) >= 2450


def test_processes_that_are_restored_from_one_snapshot_are_each_a_sender_of_their_own(redis_server):
    program = """
import ctypes, os, sys, redis, ritenta
fleet = ritenta.redis.RedisFleet(redis.Redis.from_url(sys.argv[1]), sys.argv[2], 20)
pacer = ritenta.Pacer(limits={"requests": "5/m"}, fleet=fleet)
for _ in range(8):
    if ctypes.PyDLL(None).fork() == 0:  # Unlike os.fork, this runs no hooks.
        try:
            pacer.take()
            os.write(1, b"went ")
        finally:
            os._exit(0)
    os.wait()
"""
    command = [sys.executable, "-c", program, redis_server.url, str(uuid.uuid4())]
    assert subprocess.check_output(command).split() == [b"went"] * 5
