"""Span events and metrics for runs, through the OpenTelemetry API."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from opentelemetry import metrics, trace

from ritenta import _core
from ritenta._call.options import Hook, RetryOptions
from ritenta._records import RetryEvent

if TYPE_CHECKING:
    from typing_extensions import Unpack


__all__ = ["with_telemetry"]

_WAIT_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


def with_telemetry(**options: Unpack[RetryOptions]) -> RetryOptions:
    """The same options, with hooks that add events to the current span and count attempts, waits and stops.

    Hooks that the options already have are still called: `retry(on=..., **with_telemetry(name="gemini"))`.
    """
    return {
        **options,
        "on_retry": _before(_retried, options.get("on_retry")),
        "on_wait": _before(_waited, options.get("on_wait")),
        "on_give_up": _before(_gave_up, options.get("on_give_up")),
        "on_success": _before(_succeeded, options.get("on_success")),
    }


def _before(ours: Callable[[RetryEvent], None], theirs: Hook | None) -> Hook:
    def hook(event: RetryEvent) -> object:
        ours(event)
        return None if theirs is None else theirs(event)

    return hook


class _Instruments:
    def __init__(self, provider: metrics.MeterProvider) -> None:
        meter = provider.get_meter("ritenta", _core.VERSION)
        self.attempts = meter.create_counter("ritenta.attempts", "{attempt}", "Calls made")
        self.waits = meter.create_counter("ritenta.waits", "{wait}", "Waits before an attempt")
        self.duration = meter.create_histogram(
            "ritenta.wait.duration", "s", "The length of each wait", explicit_bucket_boundaries_advisory=_WAIT_BUCKETS
        )
        self.stops = meter.create_counter("ritenta.stops", "{run}", "Runs that gave up")


_instruments_of = lru_cache(maxsize=1)(_Instruments)


def _instruments() -> _Instruments:
    """Looked up for each event, since an SDK may set its provider after the options were made."""
    return _instruments_of(metrics.get_meter_provider())


def _retried(event: RetryEvent) -> None:
    _add_span_event("ritenta.retry", event)
    _instruments().waits.add(1, _labels(event))
    _instruments().duration.record(event.wait or 0, _labels(event))


def _waited(event: RetryEvent) -> None:
    _add_span_event("ritenta.wait", event)
    _instruments().waits.add(1, _labels(event))
    if event.wait is not None:
        _instruments().duration.record(event.wait, _labels(event))


def _gave_up(event: RetryEvent) -> None:
    _add_span_event("ritenta.give_up", event)
    _count_attempts(event, successes=0)
    _instruments().stops.add(1, _labels(event))


def _succeeded(event: RetryEvent) -> None:
    _count_attempts(event, successes=1)


def _count_attempts(event: RetryEvent, successes: int) -> None:
    """Attempts are counted as their run ends, since a stop after a wait follows no new one."""
    for outcome, count in (("success", successes), ("failure", event.attempt - successes)):
        if count:
            _instruments().attempts.add(count, {"ritenta.name": event.name, "ritenta.outcome": outcome})


def _labels(event: RetryEvent) -> dict[str, str]:
    """The attributes of low cardinality, which metrics may have."""
    labels = {
        "ritenta.name": event.name,
        "ritenta.target": event.target,
        "ritenta.failure.kind": event.kind,
        "ritenta.wait.source": event.wait_source,
        "ritenta.limit": event.limit,
        "ritenta.stop.reason": event.reason,
    }
    return {label: value for label, value in labels.items() if value is not None}


def _add_span_event(name: str, event: RetryEvent) -> None:
    details: dict[str, str | float | None] = {
        "ritenta.run_id": event.run_id,
        "ritenta.attempt": event.attempt,
        "ritenta.wait.duration": event.wait,
        "ritenta.retry_after": event.retry_after,
        "error.type": event.error_type if event.status is None else str(event.status),
    }
    attributes = _labels(event) | {field: value for field, value in details.items() if value is not None}
    trace.get_current_span().add_event(name, attributes)
