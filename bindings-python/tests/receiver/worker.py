"""Charges once, and sends itself a signal at the given step: worker.py DATABASE STEP SIGNAL LEASE."""

import os
import signal
import sys

from databases import Database

from ritenta.idempotency import LeaseLost, once

address, fatal_step, signal_name, lease = sys.argv[1:]
database = Database(address)


def reach(step):
    if step == fatal_step:
        os.kill(os.getpid(), signal.Signals[signal_name])


def work(claim):
    reach("after the claim")
    database.charge(claim.transaction(), claim.request_key, "first")
    reach("after the effect")
    return "first"


try:
    result = once(database.store(), "k", work, lease=lease, at_most_once=False)
except LeaseLost:
    result = "lost"
reach("before the reply")
print(result)
