"""The seeds that a sweep runs."""

import os


def seeds(count):
    """`RITENTA_SEEDS=0..10000` runs other seeds than the first `count`. A long run needs `--timeout=0`."""
    return range(*map(int, os.environ.get("RITENTA_SEEDS", f"0..{count}").split("..")))
