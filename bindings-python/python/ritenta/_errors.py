"""The errors that Ritenta raises of its own."""

from __future__ import annotations

from typing import Any

from ritenta._policy_options import Reason


class PolicyError(ValueError):
    """An option was refused. The message names the option, the value and the fix."""

    __module__ = "ritenta"  # For tracebacks and pickles.

    option: str | None
    """The option at fault, as a path such as `classes.deadlock.max_attempts`."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class RetryError(Exception):
    """A run stopped with no error to raise: `until` never passed, or no attempt was made."""

    __module__ = "ritenta"

    reason: Reason
    """Why the run stopped."""
    result: Any
    """The last result that was turned down, if there was one."""
    retry_after: float | None
    """Seconds until it is worth trying again, if the server or a shared object said."""

    def __init__(
        self, reason: Reason, result: Any = None, retry_after: float | None = None, message: str | None = None
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.result = result
        self.retry_after = retry_after
        self._message = message or f"the call stopped ({reason})"

    def __str__(self) -> str:
        return self._message


class StreamError(ConnectionError):
    """A stream reported an error, ended before its closing event, or fell silent."""

    __module__ = "ritenta"

    body: Any
    """The server's error event as parsed JSON, if there was one."""

    def __init__(self, message: str, body: Any = None) -> None:
        super().__init__(message)
        self.body = body


def refuse(option: str, fix: str, value: object) -> PolicyError:
    """Words a refusal as the core does. Of a value that is not plain, only the type is shown."""
    plain = isinstance(value, str | float | type | None) or (isinstance(value, int) and value.bit_length() < 99)
    shown = f"{value!r:.60}" if plain else f"<{type(value).__name__}>"
    return PolicyError(f"{option} {fix} (got {shown})", option)


def advise(error: Exception, advice: str) -> Exception:
    """Adds a line to the error's traceback, as `add_note` does from Python 3.11 on."""
    lines = vars(error).setdefault("__notes__", [])
    if advice not in lines and advice not in str(error):
        lines.append(advice)
    return error
