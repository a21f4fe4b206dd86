"""Runs tests/vectors/layers.json through a retrier and the httpx adapter, on asyncio and on trio."""

import json
import re
from contextlib import suppress
from pathlib import Path

import anyio
import httpx
import pytest
from virtual_time import LoopClock, each_virtual_loop

import ritenta

SCENARIOS = json.loads((Path(__file__).parents[3] / "tests/vectors/layers.json").read_text(encoding="utf-8"))
POLICY = {"max_attempts": 3, "initial_delay": 1, "jitter": "none"}
SHARED = {"pacer": ritenta.Pacer, "breaker": ritenta.Breaker, "hedger": ritenta.Hedger}
REPLIES = {"ok": (200, {}), "refused": (429, {}), "declined-before": (400, {"idempotent-replayed": "true"})}


def in_snake_case(settings):
    return {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in settings.items()}


class Scripted(Exception):
    pass


def on(error):
    if isinstance(error, Scripted):
        return ritenta.Failure(error.args[0])
    return not isinstance(error, httpx.HTTPStatusError) or error.response.status_code != 400


class Stage:
    def __init__(self, scenario, tasks):
        self.tasks, self.replies, self.keys = tasks, list(scenario.get("replies", ())), []
        self.objects = {name: kind(**in_snake_case(scenario.get(name, {}))) for name, kind in SHARED.items()}
        self.seen = {"startsMs": {}, "endings": {}, "requests": []}

    async def call(self, call):
        name, attempts = call["name"], call["attempts"]
        starts = self.seen["startsMs"].setdefault(name, [])

        async def work():
            starts.append(round(anyio.current_time() * 1000))
            await self.steps(attempts[min(len(starts), len(attempts)) - 1])

        options = (
            POLICY | in_snake_case(call.get("policy", {})) | {role: self.objects[role] for role in call.get("uses", ())}
        )
        retrier = ritenta.retry(
            on=on, name=name, idempotent=call.get("idempotent"), cost=call.get("cost"), clock=LoopClock(), **options
        )
        try:
            await retrier.call(work)
        except Exception as error:
            report = ritenta.report_of(error)
            ending = {"reason": report.reason, "kind": report.kind, "mayHaveTakenEffect": report.may_have_taken_effect}
            self.seen["endings"][name] = ending
            raise
        self.seen["endings"][name] = "succeeded"

    async def quietly(self, steps):
        with suppress(Exception):
            await self.steps(steps)

    async def steps(self, steps):
        for step in steps:
            match step:
                case {"sleepMs": delay}:
                    await anyio.sleep(delay / 1000)
                case {"fail": kind}:
                    raise Scripted(kind)
                case {"call": call, "ignore": True}:
                    await self.quietly([{"call": call}])
                case {"call": call}:
                    await self.call(call)
                case {"all": branches}:
                    async with anyio.create_task_group() as tasks:
                        for branch in branches:
                            tasks.start_soon(self.steps, branch)
                            await anyio.sleep(1e-6)  # trio would otherwise start the branches in any order.
                case {"detach": branch}:
                    self.tasks.start_soon(self.quietly, branch)
                case {"post": request}:
                    await self.post(**request)

    async def post(self, body, **given):
        def serve(request):
            if (key := request.headers["idempotency-key"]) not in self.keys:
                self.keys.append(key)
            self.seen["requests"].append(f"{body} {self.keys.index(key) + 1}")
            if (reply := self.replies.pop(0) if self.replies else "ok") == "lost":
                raise httpx.ReadError("reset")
            return httpx.Response(REPLIES[reply][0], headers=REPLIES[reply][1])

        async def pieces():
            yield body.encode()

        names = {"user": "authorization", "trace": "traceparent", "key": "idempotency-key"}
        headers = {header: given[name] for name, header in names.items() if name in given}
        content = {"content": pieces() if "stream" in given else body}
        if "form" in given:
            content = {"files": {"file": ("upload.txt", body.encode())}}
        async with httpx.AsyncClient(transport=httpx.MockTransport(serve)) as client:
            ritenta.httpx.with_retries(client, idempotency_key=True, max_attempts=1, clock=LoopClock())
            (await client.post("http://service.test/", headers=headers, **content)).raise_for_status()


@each_virtual_loop
@pytest.mark.parametrize("scenario", SCENARIOS, ids=[each["name"] for each in SCENARIOS])
def test_layers(scenario, run):
    async def main():
        async with anyio.create_task_group() as tasks:
            stage = Stage(scenario, tasks)
            for call in scenario["calls"]:
                tasks.start_soon(stage.quietly, [{"sleepMs": call["atMs"]}, {"call": call}])
        snapshot = stage.objects["pacer"].snapshot()
        assert snapshot["in_flight"] == 0
        return stage.seen | {"used": {limit["name"]: limit["used"] for limit in snapshot["limits"]}}

    seen = run(main)
    for field, expected in scenario["expect"].items():
        assert (seen[field] if field == "requests" else {name: seen[field].get(name) for name in expected}) == expected
