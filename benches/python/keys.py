"""The memory of a pacer's copies. Their state is native, so this reads the resident size, and counts what is kept."""

import gc
import resource
import sys
import threading

from measuring import table

import ritenta
from ritenta.testing import VirtualClock

KEYS = 100_000


def resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def use(key: str) -> None:
    ritenta.retry(on=OSError, pacer=pacer.of(key)).call(int)


pacer = ritenta.Pacer(limits={"requests": "60/m"})
with VirtualClock() as clock:
    use("warm")
    before = resident_bytes()
    for number in range(KEYS):
        use(f"customer-{number}")
    each, threads = (resident_bytes() - before) / KEYS, threading.active_count()
    clock.advance("1h")
    for _ in range(200):
        use("warm")
    kept = sum(isinstance(found, ritenta.Pacer) for found in gc.get_objects()) - 1

table(
    "Python: 100,000 keys of a pacer with one limit",
    ["bytes a key in use", "threads", "keys kept after an idle hour and 200 calls on one"],
    [(f"{each:,.0f}", threads, kept)],
)
