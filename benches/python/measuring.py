"""Taking turns between contenders, and printing the result."""

import statistics
from collections.abc import Callable, Iterable, Mapping


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each round measures every contender once, so that a drift in the machine's speed touches all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(rounds + 1):
        for name in contenders if turn % 2 else reversed(list(contenders)):
            samples[name].append(contenders[name]())
    return {name: statistics.median(taken[1:]) for name, taken in samples.items()}  # The first round warms up.


def table(title: str, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    head = list(columns)
    print(f"\n### {title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def compare(title: str, unit: str, results: Mapping[str, float], digits: int = 0) -> None:
    rows = ((name, f"{value:,.{digits}f}", f"{value / results['ritenta']:.2f}") for name, value in results.items())
    table(title, ["", unit, "times ritenta's"], rows)
