import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ritenta.idempotency import KeyInProgress, once

HERE = Path(__file__).parent


def start_worker(database, *arguments):
    command = [sys.executable, HERE / "worker.py", database.address, *arguments]
    return subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": str(HERE.parent)}, stdout=subprocess.PIPE, text=True
    )


def second_attempt(database, store):
    def work(claim):
        database.charge(claim.transaction(), claim.request_key, "second")
        return "second"

    return once(store, "k", work, at_most_once=False, wait="1m")


@pytest.mark.parametrize(
    ("step", "winner"), [("after the claim", "second"), ("after the effect", "second"), ("before the reply", "first")]
)
def test_a_worker_killed_at_any_step_leaves_exactly_one_effect(database, store, step, winner):
    with start_worker(database, step, "SIGKILL", "1h") as worker:
        assert worker.wait() == -signal.SIGKILL
    if winner == "second":
        with pytest.raises(KeyInProgress):
            once(store, "k", pytest.fail)
        database.end_leases()
    assert second_attempt(database, store) == winner
    assert database.query("SELECT worker FROM charges") == [(winner,)]


@pytest.mark.parametrize("step", ["after the claim", "after the effect"])
def test_a_worker_paused_past_its_lease_commits_only_if_its_key_was_not_taken(database, store, step):
    # In its transaction it holds SQLite's one write lock, so nobody can take over until it wakes.
    winner = "first" if database.is_sqlite and step == "after the effect" else "second"
    with start_worker(database, step, "SIGSTOP", "1s") as worker:
        os.waitpid(worker.pid, os.WUNTRACED)
        try:
            time.sleep(1.1)
            if winner == "second":
                assert second_attempt(database, store) == "second"
        finally:
            worker.send_signal(signal.SIGCONT)
        assert worker.stdout.read() == ("first\n" if winner == "first" else "lost\n")
    assert second_attempt(database, store) == winner
    assert database.query("SELECT worker FROM charges") == [(winner,)]
