"""Retries that understand the failure.

@ritenta.retry(on=ritenta.transient, deadline="55s")
def fetch_rates() -> Rates: ...
"""

from ritenta import _core
from ritenta._attempts import Attempt, Attempts, attempts
from ritenta._classify import classify_code, classify_error, classify_reply, transient
from ritenta._errors import PolicyError, RetryError
from ritenta._notes import report_of
from ritenta._policy import Policy, Run
from ritenta._records import Bounds, Failure, Report, RetryEvent, Step
from ritenta._retry import Retrier, retry
from ritenta._shared import Breaker, Budget, Pacer

__version__: str = _core.VERSION

__all__ = [
    "Attempt",
    "Attempts",
    "Bounds",
    "Breaker",
    "BreakerState",
    "Budget",
    "ClassOptions",
    "Clock",
    "Domain",
    "Duration",
    "Failure",
    "Kind",
    "Pacer",
    "Policy",
    "PolicyError",
    "PolicyOptions",
    "Reason",
    "Report",
    "Retrier",
    "RetryError",
    "RetryEvent",
    "RetryOptions",
    "Run",
    "Step",
    "WaitSource",
    "attempts",
    "classify_code",
    "classify_error",
    "classify_reply",
    "report_of",
    "retry",
    "transient",
]

# Importing `typing` takes longer than importing this whole package. So no module that loads with the package
# imports it, and the names that need it load on first use, as do the optional modules.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ritenta import aiohttp as aiohttp
    from ritenta import httpx as httpx
    from ritenta import idempotency as idempotency
    from ritenta import opentelemetry as opentelemetry
    from ritenta import requests as requests
    from ritenta import testing as testing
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
    from ritenta._types import Clock, RetryOptions
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in ("aiohttp", "httpx", "idempotency", "opentelemetry", "requests", "testing"):
            return import_module(f"ritenta.{name}")
        if name in __all__:
            module = "_types" if name in ("Clock", "RetryOptions") else "_policy_options"
            return getattr(import_module(f"ritenta.{module}"), name)
        raise AttributeError(f"module 'ritenta' has no attribute {name!r}")
