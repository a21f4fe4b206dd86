"""Retries that understand the failure.

@ritenta.retry(on=ritenta.transient, deadline="55s")
def fetch_rates() -> Rates: ...
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ritenta import _core
from ritenta._call.attempt import Attempt
from ritenta._classify.errors import classify_code, classify_error, classify_reply, transient
from ritenta._classify.notes import report_of
from ritenta._clock import Clock
from ritenta._errors import PolicyError, RetryError, StreamError
from ritenta._policy_options import (
    BreakerState,
    ClassOptions,
    Domain,
    Duration,
    Kind,
    PolicyOptions,
    Reason,
    WaitSource,
)
from ritenta._records import Bounds, Failure, Report, RetryEvent, Step, TargetFailure
from ritenta._retrier import Retrier, retry

__version__: str = _core.VERSION

__all__ = [
    "Attempt",
    "Attempts",
    "Batch",
    "Bounds",
    "Breaker",
    "BreakerState",
    "Budget",
    "Checkpoint",
    "ClassOptions",
    "Clock",
    "Domain",
    "Duration",
    "Failure",
    "Hedger",
    "ItemResult",
    "Kind",
    "Pacer",
    "Policy",
    "PolicyError",
    "PolicyOptions",
    "Reason",
    "Reply",
    "Report",
    "Retrier",
    "RetryError",
    "RetryEvent",
    "RetryOptions",
    "Run",
    "Step",
    "Stream",
    "StreamError",
    "Target",
    "TargetFailure",
    "Targets",
    "Turn",
    "WaitSource",
    "attempts",
    "classify_code",
    "classify_error",
    "classify_reply",
    "report_of",
    "retry",
    "to_reply",
    "transient",
]

# What a plain retry does not need loads on first use. Most of the modules import a library that may not be installed.
if TYPE_CHECKING:
    from ritenta import aiohttp as aiohttp
    from ritenta import httpx as httpx
    from ritenta import idempotency as idempotency
    from ritenta import opentelemetry as opentelemetry
    from ritenta import redis as redis
    from ritenta import requests as requests
    from ritenta import testing as testing
    from ritenta._batch.checkpoint import Checkpoint
    from ritenta._batch.result import ItemResult
    from ritenta._batch.results import Batch
    from ritenta._call.blocks import Attempts, attempts
    from ritenta._call.options import RetryOptions
    from ritenta._http.replies import Reply, to_reply
    from ritenta._limits.protection import Breaker, Budget
    from ritenta._limits.targets import Hedger, Target, Targets
    from ritenta._pacer import Pacer, Turn
    from ritenta._policy.policy import Policy
    from ritenta._policy.run import Run
    from ritenta._stream.streams import Stream
else:
    _LOADED_ON_USE = {
        "_batch.checkpoint": ("Checkpoint",),
        "_batch.result": ("ItemResult",),
        "_batch.results": ("Batch",),
        "_call.blocks": ("Attempts", "attempts"),
        "_call.options": ("RetryOptions",),
        "_http.replies": ("Reply", "to_reply"),
        "_limits.protection": ("Breaker", "Budget"),
        "_pacer": ("Pacer", "Turn"),
        "_limits.targets": ("Hedger", "Target", "Targets"),
        "_policy.policy": ("Policy",),
        "_policy.run": ("Run",),
        "_stream.streams": ("Stream",),
    }

    def __getattr__(name: str) -> object:
        if name in ("aiohttp", "httpx", "idempotency", "opentelemetry", "redis", "requests", "testing"):
            return import_module(f"ritenta.{name}")
        for module, names in _LOADED_ON_USE.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"ritenta.{module}"), name))
        raise AttributeError(f"module 'ritenta' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
