"""Runs a batch under a checkpoint, prints each call and result, and kills itself at the row that it is given."""

import os
import signal
import sys

import ritenta
from ritenta.idempotency import PostgresStore, SqliteStore

address, last_row = sys.argv[1:]
store = (PostgresStore if address.startswith("postgresql:") else SqliteStore)(address)


def work(row, attempt):
    os.write(1, f"call {row}\n".encode())
    if row == int(last_row):
        os.kill(os.getpid(), signal.SIGKILL)
    return row * 2


checkpoint = ritenta.Checkpoint(store, "killed", key=lambda row: row)
for result in ritenta.retry(on=ritenta.transient).each(work, range(200), checkpoint=checkpoint):
    os.write(1, f"result {result.value // 2}\n".encode())
