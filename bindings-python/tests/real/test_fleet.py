"""Fleets on a real Redis. Objects that are made twice, with a fleet each, stand for two processes."""

import asyncio
import contextlib
import logging
import os
import pickle
import random
import re
import subprocess
import sys
import threading
import time
import uuid

import pytest
import redis
import redis.asyncio
import services
import trio
from scripted import Flaky

import ritenta
from ritenta import Breaker, Budget, Failure, Pacer, PolicyError, Targets, retry
from ritenta.redis import RedisFleet

PATIENT = 20
"""A timeout for the tests in which a busy machine must not pass for a lost Redis."""


@pytest.fixture(scope="module")
def cluster():
    with services.start("redis", "cluster") as service:
        yield service


@pytest.fixture
def own_server():
    with services.start("redis") as service:
        yield service


@pytest.fixture
def name():
    return f'{uuid.uuid4()} "); redis.call("flushall") --{{'


class Process:
    """Makes calls in one of the ways that a program can reach Redis."""

    def __init__(self, way, url, name, timeout=PATIENT):
        library = redis.asyncio if way.startswith("async") else redis
        self.client = (library.RedisCluster if way.endswith("cluster") else library.Redis).from_url(url)
        self.fleet, self.way = RedisFleet(self.client, name, timeout), way
        self.runner = asyncio.Runner()

    def call(self, work, **options):
        retrier = retry(**{"on": OSError, "initial_delay": 0, "fallback": lambda _, report: report.reason} | options)

        async def in_async(attempt):
            return work(attempt)

        if self.way.startswith("sync"):
            return retrier.run(work)
        if self.way == "trio":
            return trio.run(retrier.run, in_async)
        return self.runner.run(retrier.run(in_async))

    def idle(self):
        self.runner.run(asyncio.sleep(0.01))

    def close(self):
        self.runner.run(self.client.aclose()) if self.way.startswith("async") else self.client.close()
        self.runner.close()


@pytest.fixture
def start(name):
    started = []
    yield lambda way, url, **options: started.append(Process(way, url, name, **options)) or started[-1]
    for process in started:
        process.close()


@pytest.fixture(params=["sync", "async", "thread-from-asyncio", "trio", "sync-cluster", "async-cluster"])
def pair(request, start):
    url = request.getfixturevalue("cluster" if request.param.endswith("cluster") else "redis_server").url
    return [start(request.param, url) for _ in range(2)]


def served(_attempt):
    return "served"


def refused(_attempt):
    raise ConnectionRefusedError


def test_two_processes_share_one_limit_of_requests_and_tokens(pair):
    pacers = [Pacer(limits={"requests": "3/h", "tokens": "100/h"}, fleet=each.fleet) for each in pair]
    turns = [(0, 60), (1, 60), (1, 30), (0, 5), (1, 1)]
    outcomes = [pair[who].call(served, pacer=pacers[who], cost={"tokens": cost}, deadline=60) for who, cost in turns]
    assert outcomes == ["served", "deadline", "served", "served", "deadline"]


def test_one_processs_outage_opens_the_breaker_of_another(pair):
    breakers = [Breaker(threshold=2, fleet=each.fleet) for each in pair]
    assert pair[0].call(refused, breaker=breakers[0]) == "breaker"
    assert (pair[1].call(served, breaker=breakers[1]), breakers[1].state) == ("breaker", "open")


def test_two_processes_spend_one_budget(pair):
    work = Flaky(ConnectionRefusedError)
    for each in pair:
        assert each.call(lambda _: work(), budget=Budget(reserve=2, refill="1d", fleet=each.fleet)) == "budget"
    assert work.calls == 4


def test_a_quota_that_one_process_finds_spent_benches_the_target_for_all(pair):
    asked = []

    def work(attempt):
        asked.append(attempt.target.name)
        if attempt.target.name == "a":
            raise OSError

    for each in pair:
        each.call(work, on=lambda _: Failure("quota", retry_after="1h"), targets=Targets(["a", "b"], fleet=each.fleet))
    assert asked == ["a", "b", "b"]


def test_a_place_is_taken_for_the_fleet_and_given_back_without_waiting(start, redis_server):
    first, second = (start("sync", redis_server.url) for _ in range(2))
    pacers = [Pacer(concurrency=1, fleet=each.fleet) for each in (first, second)]
    assert first.call(lambda _: second.call(served, pacer=pacers[1], deadline=0.2), pacer=pacers[0]) == "deadline"
    assert second.call(served, pacer=pacers[1], deadline=15) == "served"


def test_an_inner_call_asks_the_fleet_as_one_that_began_with_its_outer_call(start, redis_server, monkeypatch):
    process, waits, run = start("sync", redis_server.url), [], RedisFleet._run

    def watched(fleet, key, message):
        waits.extend(map(int, re.findall(r'"waited":(\d+)', message)))
        return run(fleet, key, message)

    def work(_attempt):
        time.sleep(0.06)
        return process.call(served, pacer=pacer)

    monkeypatch.setattr(RedisFleet, "_run", watched)
    pacer = Pacer(concurrency=1, fleet=process.fleet)
    assert process.call(work, pacer=pacer) == "served"
    assert waits[-1] >= 50_000


@pytest.mark.parametrize("way", ["async", "thread-from-asyncio"])
def test_a_call_that_is_cancelled_while_redis_answers_gives_back_its_place(start, redis_server, way):
    first, second = start(way, redis_server.url), start("sync", redis_server.url)

    async def cancelled():
        retrier = retry(on=OSError, pacer=Pacer(concurrency=1, fleet=first.fleet))
        task = asyncio.ensure_future(retrier.call(asyncio.sleep, 60))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        options = {"pacer": Pacer(concurrency=1, fleet=second.fleet), "deadline": 20}
        return task.cancelled(), await asyncio.to_thread(second.call, served, **options)

    assert first.runner.run(cancelled()) == (True, "served")


def test_objects_of_two_fleets_in_one_call_keep_their_state_apart(redis_server, name):
    client = redis.Redis.from_url(redis_server.url, decode_responses=True)
    one, other = (RedisFleet(client, name + suffix, PATIENT) for suffix in "12")

    def call(breaker_in, pacer_in, work):
        shared = {
            "breaker": Breaker(threshold=1, fleet=breaker_in),
            "pacer": Pacer(limits={"requests": "1/h"}, fleet=pacer_in),
        }
        return retry(on=OSError, deadline=9, fallback=lambda _, report: report.reason, **shared).run(work)

    assert call(one, other, refused) == "breaker"
    assert [call(one, None, served), call(None, other, served), call(other, one, served)] == [
        "breaker",
        "deadline",
        "served",
    ]


@pytest.mark.parametrize("way", ["sync", "async"])
def test_the_script_is_sent_once_and_again_when_redis_has_lost_it(start, own_server, way, caplog):
    process, watcher = start(way, own_server.url), redis.Redis.from_url(own_server.url)
    breaker = Breaker(fleet=process.fleet)

    def counts():
        for _ in range(3):
            process.call(served, breaker=breaker)
        return [watcher.info("commandstats")[f"cmdstat_{command}"]["calls"] for command in ("eval", "evalsha")]

    assert counts() == [1, 2]
    own_server.tell("flush")
    assert (counts(), caplog.records) == ([2, 5], [])


@pytest.mark.parametrize("way", ["sync", "async", "trio"])
@pytest.mark.parametrize(("fault", "cure"), [("freeze", "thaw"), ("stop", "start")])
def test_calls_go_on_while_redis_is_away_and_the_log_says_so_once(start, own_server, caplog, way, fault, cure):
    caplog.set_level(logging.INFO, "ritenta")
    process = start(way, own_server.url, timeout=0.25)
    shared = {
        "breaker": Breaker(fleet=process.fleet),
        "pacer": Pacer(limits={"requests": "9999/s"}, fleet=process.fleet),
    }

    def changes():
        return [record.ritenta["event"] for record in caplog.records if record.name == "ritenta"]

    own_server.tell(fault)
    assert [process.call(served, **shared) for _ in range(200)] == ["served"] * 200
    assert changes() == ["fleet-lost"]
    own_server.tell(cure)
    while len(changes()) == 1:
        process.call(served, **shared)
        process.idle()
    assert changes()[1] == "fleet-rejoined"


def test_damaged_state_is_left_alone_and_the_objects_go_on_locally(start, redis_server, name, caplog):
    process = start("sync", redis_server.url)
    process.client.set(f"ritenta:fleet:{name}", "damaged")
    pacer = Pacer(limits={"requests": "1/h"}, fleet=process.fleet)
    assert [process.call(served, pacer=pacer, deadline=9) for _ in range(2)] == ["served", "deadline"]
    assert (process.client.get(f"ritenta:fleet:{name}"), caplog.records[0].ritenta["event"]) == (
        b"damaged",
        "fleet-lost",
    )


SCRIPT = """
import asyncio, sys, redis, redis.asyncio, ritenta
way, url, name, timeout = sys.argv[1:]
client = (redis.asyncio if way == "async" else redis).Redis.from_url(url, socket_timeout=None)
pacer = ritenta.Pacer(concurrency=1, fleet=ritenta.redis.RedisFleet(client, name, float(timeout)))
retrier = ritenta.retry(on=OSError, pacer=pacer, deadline=10, attempt_timeout=600)
asyncio.run(retrier.call(asyncio.sleep, 0)) if way == "async" else retrier.call(int)
"""


@pytest.mark.parametrize("way", ["sync", "async"])
def test_a_short_script_gives_its_place_back_as_it_exits(own_server, name, way):
    subprocess.run([sys.executable, "-c", SCRIPT, way, own_server.url, name, str(PATIENT)], check=True, timeout=60)
    stats = redis.Redis.from_url(own_server.url).info("commandstats")
    assert (stats["cmdstat_eval"]["calls"], stats["cmdstat_evalsha"]["calls"]) == (1, 1)


@pytest.mark.parametrize("way", ["sync", "async"])
def test_a_frozen_redis_does_not_keep_a_script_from_exiting(own_server, name, way):
    own_server.tell("freeze")
    command = [sys.executable, "-c", SCRIPT, way, own_server.url, name, "0.25"]
    assert subprocess.run(command, check=False, timeout=60).returncode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_child_of_a_fork_reaches_redis_by_itself(start, redis_server):
    process = start("sync", redis_server.url)
    options = {"pacer": Pacer(limits={"requests": "2/h"}, fleet=process.fleet), "deadline": 60}
    process.call(served, **options)
    if (child := os.fork()) == 0:
        os._exit(process.call(served, **options) != "served")
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), process.call(served, **options)) == (0, "deadline")


def test_misuse_is_refused_with_its_cause(redis_server, name):
    client = redis.Redis.from_url(redis_server.url)
    for arguments, message in (((client, ""), "name must"), ((client, 7), "name must"), ((client, "a", 0), "timeout")):
        with pytest.raises(PolicyError, match=message):
            RedisFleet(*arguments)
    with pytest.raises(TypeError, match="needs a client of redis-py"):
        RedisFleet(redis_server.url, name)
    with pytest.raises(PolicyError, match="a run does no I/O"):
        ritenta.Policy().start(budget=Budget(fleet=RedisFleet(client, name)))
    with pytest.raises(TypeError, match="in each process"):
        pickle.dumps(RedisFleet(client, name))

    retrier = retry(on=OSError, breaker=Breaker(fleet=RedisFleet(redis.asyncio.Redis.from_url(redis_server.url), name)))
    with pytest.raises(TypeError, match="the call is sync"):
        retrier.call(time.time)
    with pytest.raises(TypeError, match="runs on trio"):
        trio.run(retrier.call, trio.sleep, 0)


def test_a_thousand_fleets_of_one_client_share_its_threads(redis_server, name):
    client, before = redis.Redis.from_url(redis_server.url), threading.active_count()
    breakers = [Breaker(fleet=RedisFleet(client, f"{name}{number}", PATIENT)) for number in range(1000)]
    assert {retry(on=OSError, breaker=breaker).run(served) for breaker in breakers} == {"served"}
    assert threading.active_count() - before <= 17


def test_a_wrong_password_shows_with_its_cause_though_no_logging_is_set_up(own_server, name):
    redis.Redis.from_url(own_server.url).config_set("requirepass", "right")
    url = own_server.url.replace("//", "//:wrong@")
    command = [sys.executable, "-c", SCRIPT, "sync", url, name, "0.25"]
    lines = subprocess.run(command, check=True, timeout=60, capture_output=True, text=True).stderr.splitlines()
    assert [line.split()[-1] for line in lines] == ["cause=AuthenticationError"]


class UnreliableFleet(RedisFleet):
    """Only news is lost here. A lost question means that Redis is away, and then each process keeps to a share."""

    chance = random.Random()

    def _run(self, key, message):
        fate = self.chance.randrange(10)
        if fate == 0 and '"admit"' not in message:
            raise ConnectionError
        if fate == 1:
            time.sleep(self.chance.random() / 25)
        if fate == 2:
            super()._run(key, message)
        return super()._run(key, message)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_amid_threads_cancellations_and_unreliable_messages_no_place_is_shared_or_leaks(redis_server, name, seed):
    chance = UnreliableFleet.chance = random.Random(seed)
    fleets = [UnreliableFleet(redis.Redis.from_url(redis_server.url), name, PATIENT) for _ in range(3)]
    pacers = [Pacer(concurrency=3, fleet=fleet) for fleet in fleets]
    flying, counts = [], []

    @contextlib.contextmanager
    def flight():
        flying.append(None)
        counts.append(len(flying))
        try:
            yield chance.random() / 50
        finally:
            flying.pop()
        if chance.randrange(5) == 0:
            raise ConnectionRefusedError

    def in_thread():
        with flight() as seconds:
            time.sleep(seconds)

    async def in_task():
        with flight() as seconds:
            await asyncio.sleep(seconds)

    async def caller(way):
        await asyncio.sleep(chance.random() / 3)
        retrier = retry(on=ConnectionError, pacer=chance.choice(pacers), initial_delay=0, max_attempts=20)
        if way == "thread":
            await asyncio.to_thread(retrier.call, in_thread)
        elif way == "task":
            await retrier.call(in_task)
        else:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(retrier.call(in_task), chance.random() / 10)

    async def main():
        await asyncio.gather(*map(caller, ["thread", "task", "leaves"] * 30))

    asyncio.run(main())
    assert (len(counts) >= 60, max(counts) <= 3, [pacer.waiting for pacer in pacers]) == (True, True, [0, 0, 0])
    while pacers[0].snapshot()["in_flight"]:
        time.sleep(0.05)
