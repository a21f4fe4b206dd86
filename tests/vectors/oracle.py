"""Prints schedules.json from the rules in docs/options.md, sharing no code with the core."""

import json
import math
from fractions import Fraction

MASK = 2**64 - 1
UNITS = {"ms": 1_000, "s": 1_000_000, "m": 60_000_000}


def micros(text):
    number = text.rstrip("ms")
    return int(Fraction(number) * UNITS[text[len(number) :]])


def first_draw(seed, attempt):
    """The first output of xoshiro256++, with its state filled by SplitMix64."""
    counter = seed ^ (attempt * 0xD1342543DE82EF95 & MASK)
    state = []
    for _ in range(4):
        counter = (counter + 0x9E3779B97F4A7C15) & MASK
        z = (counter ^ counter >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        state.append(z ^ z >> 31)
    total = (state[0] + state[3]) & MASK
    return ((total << 23 | total >> 41) + state[0]) & MASK


def window(jitter, delay, cap):
    if jitter in ("none", "equal", "full"):
        return {"none": delay, "equal": math.ceil(delay / 2), "full": 0}[jitter], delay
    size = jitter.lstrip("+-±")
    sign = jitter[: -len(size)]
    width = math.ceil(delay * Fraction(size[:-1]) / 100) if size.endswith("%") else micros(size)
    low = delay - (width if sign != "+" else 0)
    high = delay + (width if sign != "-" else 0)
    slide = max(0, high - cap)
    return max(0, low - slide), high - slide


def waits(policy, seed):
    listed = [micros(each) for each in policy.get("delays", [])]
    initial = micros(policy.get("initialDelay", "500ms"))
    default_cap = math.inf if listed else max(60_000_000, 16 * initial)
    cap = micros(policy["maxDelay"]) if "maxDelay" in policy else default_cap
    jitter = policy.get("jitter", "none" if listed else "equal")
    grown = wait = initial
    for attempt in range(1, policy.get("maxAttempts", len(listed) + 1 if listed else 5)):
        formulas = {"exponential": grown, "linear": initial * attempt, "constant": initial}
        delay = listed[:attempt][-1] if listed else formulas[policy.get("backoff", "exponential")]
        grown = math.ceil(grown * Fraction(str(policy.get("multiplier", 2))))
        if jitter == "decorrelated":
            low, high = initial, min(cap, 3 * wait)
        else:
            low, high = window(jitter, min(delay, cap), cap)
        wait = low + (first_draw(seed, attempt) * (high - low + 1) >> 64)
        yield wait


EXACT = {
    "doubling from 2 s": {"maxAttempts": 6, "initialDelay": "2s", "jitter": "none"},
    "growing by half": {"maxAttempts": 4, "initialDelay": "1s", "multiplier": 1.5, "jitter": "none"},
    "a nightly job": {"delays": ["30s", "2m"]},
    "growing by a tenth": {"maxAttempts": 12, "initialDelay": "1s", "multiplier": 1.1, "jitter": "none"},
    "linear up to a cap": {"backoff": "linear", "initialDelay": "2s", "maxDelay": "7s", "jitter": "none"},
    "constant": {"backoff": "constant", "initialDelay": "250ms", "jitter": "none"},
    "the last delay repeats": {"delays": ["1s", "5s"], "maxAttempts": 5},
    "the default cap is a minute": {"maxAttempts": 10, "jitter": "none"},
    "the default cap rises with the first wait": {"maxAttempts": 8, "initialDelay": "10s", "jitter": "none"},
    "a given cap applies to delays": {"delays": ["1s", "5m"], "maxDelay": "1m"},
    "zero stays zero": {"initialDelay": "0s"},
    "one attempt never waits": {"maxAttempts": 1},
}
JITTERED = {
    "the defaults": {},
    "jittered delays": {"delays": ["30s", "2m"], "jitter": "±20%"},
    **{
        f"{jitter} jitter up to the cap": {"maxAttempts": 9, "initialDelay": "2s", "maxDelay": "40s", "jitter": jitter}
        for jitter in ("full", "equal", "decorrelated", "+30%", "-25%", "+-12.5%", "±500ms", "+3s")
    },
}

cases = [(name, policy, 0) for name, policy in EXACT.items()]
cases += [(f"{name}, seed {seed}", policy, seed) for name, policy in JITTERED.items() for seed in (0, 7, MASK)]
rows = [
    json.dumps({"name": name, "policy": policy, "seed": str(seed), "waits": list(waits(policy, seed))})
    for name, policy, seed in cases
]
print("[\n  " + ",\n  ".join(rows) + "\n]")
