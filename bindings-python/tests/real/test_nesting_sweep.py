"""Seeded nestings of runs around POSTs, against a service that honours keys and counts effects."""

import asyncio
import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import httpx
import redis
from seeded import seeds

import ritenta

# No call waits in real time for a benched target.
QUICK = {"initial_delay": 0.002, "max_delay": 0.004, "max_retry_after": 0.05, "on": Exception}
MOST_FAULTS = 3
ENDINGS = ContextVar("endings", default=())
"""For each run around a branch, an event that is set when the run is over."""


class Service:
    def __init__(self, dice):
        self.dice, self.lock = dice, threading.Lock()
        self.refuses_all = dice.random() < 0.1
        self.effects, self.answers, self.log = Counter(), {}, []
        self.faults = self.open = self.most_open = 0
        self.has_only_refused = True

    async def hold(self):
        with self.lock:
            self.open += 1
            self.most_open = max(self.most_open, self.open)
        try:
            await asyncio.sleep(self.dice.uniform(0, 0.006))
        finally:
            with self.lock:
                self.open -= 1

    async def serve(self, request):
        item, key = request.extensions["item"], request.headers.get("idempotency-key", object())
        with self.lock:
            fault = "refused" if self.refuses_all else None
            if self.faults < MOST_FAULTS and self.dice.random() < 0.3:
                fault, self.faults = fault or self.dice.choice(["refused", "dropped", "lost"]), self.faults + 1
            self.log.append(f"{item} {key!s:.3} {fault or 'ok'}")
            self.has_only_refused &= fault == "refused"
            if fault in (None, "lost") and key not in self.answers:
                self.answers[key] = item
                self.effects[item] += 1
        await self.hold()
        if fault == "refused":
            return httpx.Response(529)
        if fault:
            raise httpx.ReadError("reset")
        return httpx.Response(200, headers={"answer": self.answers[key]})


async def in_turn(parts):
    for part in parts:
        await part()


class Nesting:
    may_stop = False
    """Whether a call may rightly stop: its requests cannot all be sent again, or time or its caller may end it."""
    overlaps = False
    """Whether attempts or branches can run side by side, or be cut short."""
    has_stream = False

    def __init__(self, seed, store):
        dice = self.dice = random.Random(seed)
        self.service, self.concurrency = Service(dice), dice.randint(1, 3)
        fleet = ritenta.redis.RedisFleet(store, f"nesting-{seed}", timeout=60) if dice.random() < 0.1 else None
        self.pacer = ritenta.Pacer(concurrency=self.concurrency, fleet=fleet)
        self.keys = dice.choice(["generated", "generated", "own", "none"])
        self.resumes = self.keys == "none" or dice.random() < 0.6
        self.may_stop = self.keys == "none" or self.service.refuses_all
        self.items, self.done, self.wrong_answers, self.branches, self.ticks = [], set(), [], [], itertools.count()
        self.client = self.new_client()
        self.work = self.run(0)

    def new_client(self):
        client = httpx.AsyncClient(transport=httpx.MockTransport(self.service.serve), trust_env=False)
        options = {"max_attempts": self.dice.randint(1, 2), "idempotency_key": self.keys == "generated"}
        return ritenta.httpx.with_retries(client, initial_delay=0.002, pacer=self.pacer, **options)

    def run(self, depth):
        dice = self.dice
        options = {"max_attempts": MOST_FAULTS + 1, "pacer": self.pacer if dice.random() < 0.6 else None}
        if dice.random() < 0.2:
            options["targets"] = ritenta.Targets(["a", "b"])
        if dice.random() < 0.15:
            options["hedger"] = ritenta.Hedger(after=dice.uniform(0.001, 0.01), ratio=1)
        if dice.random() < 0.15:
            options["attempt_timeout"] = dice.uniform(0.003, 0.03)
        if "hedger" in options or "attempt_timeout" in options:
            self.may_stop = self.overlaps = True
        retrier, work = ritenta.retry(**QUICK, **options), self.part(depth + 1)

        async def call():
            token = ENDINGS.set((*ENDINGS.get(), ended := threading.Event()))
            try:
                await retrier.run_async(lambda _: work())
            finally:
                ended.set()
                ENDINGS.reset(token)

        return call

    def part(self, depth):
        dice = self.dice
        match "post" if depth > 3 else dice.choice(["list", "list", "all", "run", "post", "stream", "thread"]):
            case "run":
                return self.run(depth)
            case "post":
                return self.post()
            case "stream":
                self.has_stream = True
                return self.stream
            case "thread":
                part = self.part(depth + 1)
                return lambda: asyncio.shield(self.branch(asyncio.to_thread(asyncio.run, self.to_its_end(part))))
            case "list":
                parts = [self.part(depth + 1) for _ in range(dice.randint(2, 3))]
                return lambda: in_turn(parts)
        self.overlaps = True
        parts = [self.part(depth + 1) for _ in range(dice.randint(2, 3))]
        return lambda: asyncio.gather(*(self.branch(self.later(part)) for part in parts))

    def branch(self, coroutine):
        self.branches.append(task := asyncio.ensure_future(coroutine))
        return task

    async def later(self, part):
        await asyncio.sleep(self.dice.uniform(0, 0.008))
        await part()

    async def to_its_end(self, part):
        """Also waits for the branches that a part leaves running on this event loop."""
        try:
            await part()
        finally:
            while left := [
                task for task in self.branches if task.get_loop() is asyncio.get_running_loop() and not task.done()
            ]:
                await asyncio.wait(left)

    async def stream(self):
        async def source(_):
            yield "first"
            await self.service.hold()
            yield "second"

        async with ritenta.retry(**QUICK, pacer=self.pacer).stream(source, check_end=False) as items:
            async for _ in items:
                pass

    def post(self):
        form = self.dice.choice(["body", "header", "auth", "form", "twins", "stamped"])
        self.may_stop |= self.keys == "generated" and form in ("twins", "stamped")
        # A request that changes is new work each time, unless the list resumes past it or its key is its own.
        shape = "body" if form == "stamped" and not self.resumes and self.keys != "own" else form
        first = len(self.items)
        self.items += [str(first + index) for index in range(2 if shape == "twins" else 1)]
        parts = [lambda item=item: self.pay(item, shape, str(first)) for item in self.items[first:]]
        return lambda: in_turn(parts)

    async def pay(self, item, shape, content):
        if self.resumes and item in self.done:
            return
        # Only a key protects a branch that has outlived its whole run.
        if self.keys == "none" and any(ended.is_set() for ended in ENDINGS.get()):
            return
        # Nothing can tell which of two equal requests a list resumes at, if an attempt may end between them.
        content = item if shape == "twins" and self.resumes and self.overlaps else content
        headers = {"traceparent": str(tick := next(self.ticks))} | (
            {"idempotency-key": item} if self.keys == "own" else {}
        )
        request = {
            "header": {"content": "same", "headers": headers | {"authorization": item}},
            "auth": {"content": "same", "auth": (item, "password")},
            "form": {"files": {"file": item.encode()}},
            "stamped": {"content": f"{content} at {tick}"},
        }.get(shape, {"content": content})
        response = await self.client.post(
            "http://service.test/", **{"headers": headers} | request, extensions={"item": item}
        )
        response.raise_for_status()
        self.done.add(item)
        if response.headers["answer"] != item:
            self.wrong_answers.append(item)

    async def call(self):
        """A branch that begins its request only after the call has ended is not in the report."""
        try:
            await self.work()
        finally:
            self.had_effect = bool(self.service.effects)

    async def check(self):
        service, failure = self.service, None
        patience = self.dice.uniform(0.001, 0.03) if self.dice.random() < 0.15 else None
        call = asyncio.ensure_future(self.call())
        if not (await asyncio.wait([call], timeout=patience))[0]:
            call.cancel()
        await asyncio.wait([call])
        await self.to_its_end(lambda: asyncio.sleep(0))
        has_failed = call.cancelled() or call.exception() is not None
        if has_failed and not call.cancelled():
            failure = ritenta.report_of(call.exception())
            assert failure is not None, repr(call.exception())
        for task in self.branches:
            _ = task.cancelled() or task.exception()

        counts = [service.effects[item] for item in self.items]
        assert max(counts, default=0) <= 1, "an effect was repeated"
        assert has_failed or 0 not in counts, "an effect was lost"
        assert not self.wrong_answers, "an answer belongs to another request"
        assert service.most_open <= self.concurrency, "too many were in flight"
        # A branch's first request may come while another's is in doubt, and nothing proves that it is not that one.
        lacks_proof = self.keys == "generated" and self.overlaps and failure is not None and failure.reason == "unsafe"
        assert failure is None or self.may_stop or lacks_proof or patience, f"the work was not done: {failure}"
        if failure and self.had_effect:
            assert failure.may_have_taken_effect, "the report hides an effect"
        if failure and service.has_only_refused and not (self.overlaps or self.has_stream):
            assert not failure.may_have_taken_effect, "the report doubts a refusal"
        while (snapshot := await self.pacer.snapshot_async())["in_flight"] + snapshot["waiting"]:
            await asyncio.sleep(0.05)
        return "stopped" if has_failed else "done"


def test_no_nesting_repeats_or_loses_an_effect_exceeds_concurrency_hangs_leaks_or_hides_an_effect(redis_server):
    async def play(seed, room, store):
        async with room:
            nesting = Nesting(seed, store)
            try:
                return await asyncio.wait_for(nesting.check(), 120)
            except (AssertionError, TimeoutError, asyncio.TimeoutError) as error:
                return f"seed {seed}: {error!r:.200} ({nesting.keys} keys, sent: {nesting.service.log})"

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(500))
        room = asyncio.Semaphore(20)
        with redis.Redis.from_url(redis_server.url) as store:
            return await asyncio.gather(*(play(seed, room, store) for seed in seeds(300)))

    outcomes = asyncio.run(main())
    wrong = [outcome for outcome in outcomes if outcome not in ("done", "stopped")]
    assert not wrong, "\n".join([f"{len(wrong)} seeds failed", *wrong[:20]])
    assert outcomes.count("done") > len(outcomes) / 2
