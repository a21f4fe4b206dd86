"""Copies for each key, priorities, waits that can be seen, and snapshots, in one process."""

import asyncio
import logging
import weakref
from functools import partial

import pytest
from scripted import Flaky
from virtual_time import LoopClock, in_asyncio

from ritenta import Breaker, Budget, Pacer, Targets, retry


def test_each_key_has_its_own_state_is_forgotten_only_when_idle_and_shows_in_no_log(virtual_clock, caplog):
    pacer = Pacer(limits={"requests": "1/h"})

    def call(own):
        return retry(on=OSError, pacer=own, deadline="1m", fallback=lambda _, report: report.limit).call(str, "served")

    def use_other_keys():
        for key in range(100):
            pacer.of(str(key))

    held = pacer.of("held")
    assert (call(pacer.of("sk-secret")), call(pacer)) == ("served", "served")
    used = weakref.ref(pacer.of("sk-secret"))
    use_other_keys()
    assert (call(pacer.of("sk-secret")), pacer.of("held") is held) == ("requests", True)
    assert "give-up" in caplog.text
    assert "sk-secret" not in caplog.text + repr(pacer.of("sk-secret"))

    caplog.clear()
    virtual_clock.advance("2h")
    use_other_keys()
    assert used() is None


def test_on_change_is_given_the_key_whatever_kind_of_callable_it_is():
    class Watcher:
        def __call__(self, state, previous, key=None):
            keys.append(key)

        def note(self, state, previous, *, key=None):
            keys.append(key)

    keys, states = [], {}
    for hook in (Watcher(), Watcher().note, partial(Watcher()), partial(Watcher(), key="own"), states.setdefault):
        breaker = Breaker(threshold=1, on_change=hook).of("a")
        with pytest.raises(ConnectionRefusedError):
            retry(on=OSError, breaker=breaker, max_attempts=1).call(Flaky(ConnectionRefusedError))
    assert (keys, states) == (["a", "a", "a", "own"], {"open": "closed"})


@pytest.mark.usefixtures("virtual_clock")
def test_a_snapshot_shows_what_a_reset_clears_for_that_key_alone():
    changes = []
    breaker = Breaker(on_change=lambda state, previous, key=None: changes.append((key, state)))
    originals = {"breaker": breaker, "budget": Budget(), "targets": Targets(["only"])}

    def of(key):
        return {name: each.of(key) for name, each in originals.items()}

    def seen(objects):
        breaker, budget, targets = (each.snapshot() for each in objects.values())
        return breaker["state"], budget["tokens"], list(targets["benched"])

    with pytest.raises(ConnectionRefusedError):
        retry(on=OSError, **of("a")).run(lambda _: Flaky(ConnectionRefusedError)())
    assert seen(of("a")) == ("open", 6, ["only"])
    assert seen(of("b")) == seen(originals) == ("closed", 10, [])
    for each in of("a").values():
        each.reset()
    assert (seen(of("a")), changes) == (("closed", 10, []), [("a", "open"), ("a", "closed")])


def test_a_call_of_higher_priority_takes_the_next_turn_before_10000_others_and_is_told_once_of_its_wait(caplog):
    pacer, order, waits = Pacer(limits={"requests": "1/m"}), [], []
    options = {"on": OSError, "pacer": pacer, "clock": LoopClock()}

    async def note(what):
        order.append(what)

    async def main():
        crowd = [asyncio.ensure_future(retry(**options).call(note, number)) for number in range(10_001)]
        await asyncio.sleep(15)
        assert pacer.waiting == 10_000
        with caplog.at_level(logging.INFO, "ritenta"):
            await retry(**options, priority=1, on_wait=waits.append).call(note, "chat")
        for task in crowd:
            task.cancel()
        await asyncio.wait(crowd)

    in_asyncio(main)
    assert order == [0, "chat"]
    assert [(each.wait_source, each.limit, 45 <= each.wait < 50) for each in waits] == [("pacer", "requests", True)]
    assert 'wait_source=pacer limit="requests"' in caplog.text
