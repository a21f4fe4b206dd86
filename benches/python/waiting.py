"""The memory and time of many async runs that all wait at once. Each measurement has a process of its own."""

import asyncio
import gc
import os
import resource
import subprocess
import sys
import time

from contenders import DECORATORS
from measuring import table


async def hold(name: str, runs: int) -> None:
    @DECORATORS[name]
    async def operation() -> None:
        raise ConnectionError

    real_sleep = asyncio.sleep
    asyncio.sleep = lambda _: real_sleep(3600)  # type: ignore[assignment]
    warm_up = asyncio.ensure_future(operation())
    await real_sleep(0)

    gc.disable()  # Its passes over everything alive would be measured in place of the library.
    before, start = resident_bytes(), time.perf_counter()
    tasks = [asyncio.ensure_future(operation()) for _ in range(runs)]
    await real_sleep(0)
    print((resident_bytes() - before) / runs, (time.perf_counter() - start) / runs * 1e6, flush=True)
    assert not any(task.done() for task in (warm_up, *tasks))
    os._exit(0)  # Cancelling them all would take longer than the measurement.


def resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(name: str, runs: int) -> list[float]:
    return [float(each) for each in subprocess.check_output([sys.executable, __file__, name, str(runs)]).split()]


if sys.argv[1:]:
    asyncio.run(hold(sys.argv[1], int(sys.argv[2])))
else:
    results = {name: (measure(name, 10_000), measure(name, 100_000)) for name in DECORATORS}
    ours = results["ritenta"][1][0]
    table(
        "Python: 100,000 runs waiting at once, with the cycle collector off",
        ["", "bytes each", "times ritenta's", "µs each at 10,000", "µs each at 100,000"],
        (
            (name, f"{size:,.0f}", f"{size / ours:.2f}", f"{few[1]:.0f}", f"{took:.0f}")
            for name, (few, (size, took)) in results.items()
        ),
    )
