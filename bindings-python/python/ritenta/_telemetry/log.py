"""Log lines, and calling hooks."""

from __future__ import annotations

import json
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeAlias

from ritenta._errors import refuse
from ritenta._records import RetryEvent

Logger: TypeAlias = "logging.Logger | logging.LoggerAdapter[Any] | _Structured"

default_logger = logging.getLogger("ritenta")
default_logger.addHandler(logging.NullHandler())


class BindingLogger(Protocol):
    """A logger of structlog or loguru."""

    def bind(self, **fields: Any) -> Any: ...


class _Structured:
    """Gives such a logger the methods that are used here. It filters levels by itself."""

    def __init__(self, logger: BindingLogger) -> None:
        self._logger = logger

    def isEnabledFor(self, level: int) -> bool:
        return True

    def log(self, level: int, line: str, *, extra: dict[str, object]) -> None:
        getattr(self._logger.bind(**extra), logging.getLevelName(level).lower())(line)

    def error(self, line: str, *, exc_info: Exception | None, extra: dict[str, object]) -> None:
        bound = self._logger.bind(**extra)
        (bound.error if exc_info is None else bound.exception)(line)


def checked_logger(given: Any) -> Logger:
    if given is None:
        return default_logger
    # A mock has every attribute, and its class has none.
    if callable(getattr(type(given), "bind", None)):
        return _Structured(given)
    if not all(callable(getattr(given, method, None)) for method in ("isEnabledFor", "log", "error")):
        raise refuse("logger", "must be a logger of logging, structlog or loguru", given)
    return given  # type: ignore[no-any-return]


def log_aloud(level: int, line: str, fields: dict[str, str]) -> None:
    """Writes a line for the operator. Trouble shows even if the program has set up no logging."""
    default_logger.log(level, line, extra={"ritenta": fields})
    handlers = [*default_logger.handlers, *logging.root.handlers]
    is_unheard = bool(handlers) and all(isinstance(handler, logging.NullHandler) for handler in handlers)
    if is_unheard and logging.lastResort and level >= logging.lastResort.level and default_logger.isEnabledFor(level):
        logging.lastResort.handle(logging.makeLogRecord({"msg": line, "levelno": level}))


def fleet_change(change: str, fleet: str, cause: str | None) -> None:
    """Says that a fleet's store was lost, with the cause, or that it answers again."""
    fields = {"event": change, "fleet": fleet} | ({} if cause is None else {"cause": cause})
    line = f"ritenta event={change} fleet={json.dumps(fleet)}" + ("" if cause is None else f" cause={_word(cause)}")
    log_aloud(logging.INFO if cause is None else logging.WARNING, line, fields)


def blocked_event_loop(name: str) -> None:
    """Says that a call slept as sync code does, and that its function then turned out to be async."""
    fix = "declare the function async, or give it to the retrier's call_async or run_async"
    line = f"ritenta event=event-loop-blocked name={json.dumps(name)} fix={json.dumps(fix)}"
    log_aloud(logging.WARNING, line, {"event": "event-loop-blocked", "name": name})


def log(logger: Logger, level: int, what: str, event: RetryEvent) -> None:
    """Writes one line. A record's `ritenta` attribute has the same fields."""
    fields = {
        "event": what,
        "name": event.name,
        "run_id": event.run_id,
        "index": event.index,
        "attempt": event.attempt,
        "target": event.target,
        "kind": event.kind,
        "error_type": event.error_type,
        "status": event.status,
        "code": event.code,
        "wait_ms": _milliseconds(event.wait),
        "wait_source": event.wait_source,
        "limit": event.limit,
        "span_ms": _milliseconds(event.span),
        "reason": event.reason,
        "retry_after_ms": _milliseconds(event.retry_after),
        "elapsed_ms": _milliseconds(event.elapsed),
    }
    fields = {field: value for field, value in fields.items() if value is not None}
    shown = fields | {field: json.dumps(fields[field]) for field in ("name", "target", "limit") if field in fields}
    if event.error_type is not None:
        shown["error_type"] = _word(event.error_type)
    line = " ".join(f"{field}={value}" for field, value in shown.items())
    logger.log(level, f"ritenta {line}", extra={"ritenta": fields})


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def _word(text: str) -> str:
    return text if text.isidentifier() else json.dumps(text)


def call_hook(
    logger: Logger, option: str, hook: Callable[[RetryEvent], object], event: RetryEvent
) -> Coroutine[Any, Any, None] | None:
    """Calls a hook in an async run, and gives what is left to await. A hook's error changes nothing."""
    try:
        result = hook(event)
    except Exception as error:
        _report(logger, option, error, event)
        return None
    return _finish_hook(logger, option, result, event) if isinstance(result, Coroutine) else None


async def _finish_hook(logger: Logger, option: str, result: Awaitable[object], event: RetryEvent) -> None:
    try:
        await result
    except Exception as error:
        _report(logger, option, error, event)


def call_sync_hook(logger: Logger, option: str, hook: Callable[..., object], *arguments: object) -> None:
    try:
        result = hook(*arguments)
        if isinstance(result, Coroutine):
            result.close()
            raise TypeError(f"{option} is async, and is called from sync code")
    except Exception as error:
        _report(logger, option, error, arguments[0])


def _report(logger: Logger, option: str, error: Exception, about: object) -> None:
    """The operation's own error stays out of the traceback, since its message may hold a secret."""
    own = about.error if isinstance(about, RetryEvent) else None
    object.__setattr__(error, "__suppress_context__", True)
    shown = None if own is not None and (error is own or error.__cause__ is own) else error
    fields = {"event": "hook-error", "hook": option, "error_type": type(error).__name__}
    line = f"ritenta event=hook-error hook={option} error_type={_word(type(error).__name__)}"
    logger.error(line, exc_info=shown, extra={"ritenta": fields})
