"""How long `import` takes in a new interpreter."""

import subprocess
import sys
from functools import partial

from measuring import compare, medians


def milliseconds(package: str) -> float:
    program = f"import time; start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program])) * 1000


turns = {package: partial(milliseconds, package) for package in ("ritenta", "backoff", "stamina", "tenacity")}
compare("Python: import", "ms", medians(turns, 15), digits=1)
