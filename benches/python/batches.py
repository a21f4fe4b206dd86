"""The memory and the time of a row in a long batch. Each measurement has a process of its own."""

import asyncio
import resource
import subprocess
import sys
import time

from measuring import table

import ritenta

retrier = ritenta.retry(on=ritenta.transient)


def in_threads(rows: int) -> int:
    return sum(result.ok for result in retrier.each(lambda row, _: row, range(rows)))


async def as_tasks(rows: int) -> int:
    async def work(row: int, _: ritenta.Attempt) -> int:
        return row

    served = 0
    async for result in retrier.each(work, range(rows)):
        served += result.ok
    return served


def measure(way: str, rows: int) -> None:
    start = time.perf_counter()
    served = in_threads(rows) if way == "threads" else asyncio.run(as_tasks(rows))
    took = time.perf_counter() - start
    assert served == rows
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{resident / 1e6:.1f} {took / rows * 1e6:.0f}")


if sys.argv[1:]:
    measure(sys.argv[1], int(sys.argv[2]))
else:
    table(
        "Python: a batch whose work takes no time",
        ["", "rows", "peak resident MB", "µs a row"],
        (
            (way, f"{rows:,}", *subprocess.check_output([sys.executable, __file__, way, str(rows)], text=True).split())
            for way in ("threads", "asyncio")
            for rows in (100_000, 1_000_000)
        ),
    )
