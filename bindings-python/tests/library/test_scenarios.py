"""Runs tests/vectors/scenarios.json through the public API: in sync code, in a block, on asyncio and on trio."""

import json
import math
import re
from pathlib import Path

import anyio
import pytest
from virtual_time import LoopClock, each_virtual_loop

import ritenta

SCENARIOS = json.loads((Path(__file__).parents[3] / "tests/vectors/scenarios.json").read_text(encoding="utf-8"))
SHARED = {"budget": ritenta.Budget, "breaker": ritenta.Breaker, "pacer": ritenta.Pacer, "hedger": ritenta.Hedger}
IN_TURN = [each for each in SCENARIOS if "overlap" not in each.get("needs", ())]


def each_of(scenarios):
    return pytest.mark.parametrize("scenario", scenarios, ids=[each["name"] for each in scenarios])


def ms(seconds):
    return None if seconds is None else round(seconds * 1000)


def shared_options(scenario):
    options = {"policy": ritenta.Policy.from_json(json.dumps(scenario["policy"]))}
    for name in SHARED.keys() & scenario.keys():
        settings = {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in scenario[name].items()}
        options[name] = SHARED[name](**settings)
    if "targets" in scenario:
        options["targets"] = ritenta.Targets(scenario["targets"])
    return options | {"idempotent": scenario.get("idempotent")}


class Scripted(Exception):
    def __init__(self, kind, retryAfterMs=None):
        self.failure = ritenta.Failure(kind, retry_after=retryAfterMs and retryAfterMs / 1000)


class Observed:
    """Plays one call's attempts, and notes what happens in the shape of its `expect`."""

    def __init__(self, call, shared, clock, pause_in_hook):
        self.call, self.clock = call, clock
        self.seen = {"startsMs": [], "targets": [], "timeoutsMs": [], "events": [], "ending": "cancelled"}
        self.has_targets = "targets" in shared
        self.options = shared | {
            "on": lambda error: error.failure,
            "clock": clock,
            "cost": call.get("cost"),
            "on_retry": lambda event: self.hear("retry", event) or pause_in_hook(),
            "on_give_up": lambda event: self.hear("give-up", event),
            "on_success": lambda event: self.hear("success", event),
        }

    def retrier(self):
        return ritenta.retry(until=lambda result: result == "success", **self.options)

    def hear(self, name, event):
        wait = {"waitMs": ms(event.wait), "waitSource": event.wait_source} if name == "retry" else {}
        self.seen["events"].append({"event": name, "attempt": event.attempt, **wait})

    def begin(self, attempt):
        script = self.call["attempts"][min(len(self.seen["startsMs"]), len(self.call["attempts"]) - 1)]
        self.seen["startsMs"].append(ms(self.clock.now()))
        self.seen["timeoutsMs"].append(ms(attempt.timeout))
        self.seen["targets"].append(attempt.target.name if self.has_targets else None)
        return script, math.inf if script["outcome"] == "hang" else script.get("takesMs", 0) / 1000

    def finish(self, attempt, script):
        if "settle" in script:
            attempt.settle(script["settle"])
        if isinstance(script["outcome"], dict):
            raise Scripted(**script["outcome"])
        return script["outcome"]

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.seen["endMs"] = ms(self.clock.now())
        if error is None:
            self.seen["ending"] = "succeeded"
        elif (report := ritenta.report_of(error)) is not None:
            fields = {"reason": report.reason, "kind": report.kind, "attempts": report.attempts}
            self.seen |= {"ending": "stopped", "report": fields | {"retryAfterMs": ms(report.retry_after)}}
        return self.seen["ending"] == "stopped" or kind is KeyboardInterrupt

    def check(self):
        assert {field: self.seen.get(field) for field in self.call["expect"]} == self.call["expect"]


class InterruptedClock:
    """Sync code is cancelled by Ctrl-C, which this clock raises when its time comes."""

    time = 0.0
    interrupt_at = math.inf
    sleep_async = staticmethod(anyio.sleep)

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time = min(self.time + seconds, self.interrupt_at)
        if self.time == self.interrupt_at:
            raise KeyboardInterrupt


def play_in_turn(scenario, drive):
    shared, clock = shared_options(scenario), InterruptedClock()
    for call in scenario["calls"]:
        assert ms(clock.time) <= call["atMs"]
        clock.time, clock.interrupt_at = call["atMs"] / 1000, call.get("cancelAtMs", math.inf) / 1000
        with Observed(call, shared, clock, lambda: clock.sleep(scenario.get("hookMs", 0) / 1000)) as observed:

            def work(attempt):
                script, takes = observed.begin(attempt)
                clock.sleep(min(takes, attempt.timeout or math.inf))
                if takes > (attempt.timeout or math.inf):
                    raise Scripted("unknown")
                return observed.finish(attempt, script)

            drive(observed, work)
        observed.check()


@each_of(IN_TURN)
def test_a_sync_function(scenario):
    play_in_turn(scenario, lambda observed, work: observed.retrier().run(work))


@each_of([each for each in IN_TURN if "not-yet" not in json.dumps(each)])
def test_a_sync_block(scenario):
    def drive(observed, work):
        for attempt in ritenta.attempts(**observed.options):
            with attempt:
                work(attempt)

    play_in_turn(scenario, drive)


@each_virtual_loop
@each_of(SCENARIOS)
def test_an_async_function(scenario, run):
    shared, clock = shared_options(scenario), LoopClock()
    calls = [
        Observed(call, shared, clock, lambda: anyio.sleep(scenario.get("hookMs", 0) / 1000))
        for call in scenario["calls"]
    ]

    async def cancel(scope, at_ms):
        await anyio.sleep_until(at_ms / 1000)
        scope.cancel()

    async def play(observed, tasks):
        async def work(attempt):
            script, takes = observed.begin(attempt)
            await anyio.sleep(takes)
            return observed.finish(attempt, script)

        await anyio.sleep_until(observed.call["atMs"] / 1000)
        with anyio.CancelScope() as scope, observed:
            if "cancelAtMs" in observed.call:
                tasks.start_soon(cancel, scope, observed.call["cancelAtMs"])
            await observed.retrier().run(work)

    async def main():
        async with anyio.create_task_group() as tasks:
            for observed in calls:
                if scenario in IN_TURN:
                    await play(observed, tasks)
                else:
                    tasks.start_soon(play, observed, tasks)

    run(main)
    for observed in calls:
        observed.check()
