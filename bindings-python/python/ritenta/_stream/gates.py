"""Gates hold back what a stream gives until its first content. After that they only watch."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable
from typing import Any

from ritenta import _core
from ritenta._errors import StreamError, refuse


class Gate:
    def __init__(self) -> None:
        self.ready: deque[Any] = deque()
        """What the consumer gets next, once the stream is committed."""
        self.failure: Exception | None = None
        """It is raised once `ready` is empty."""
        self.reported: StreamError | None = None
        """The first error that an event has reported. The event itself is passed on like any other."""

    def handover(self) -> str:
        """The name of the core's `Handover`."""
        return "content"

    def feed(self, item: Any) -> None:
        raise NotImplementedError

    def finish(self, broken: Exception | None) -> None:
        """The source has ended, or has raised this error."""
        raise NotImplementedError

    def is_committed(self) -> bool:
        raise NotImplementedError

    def _error_at(self, ending: str) -> StreamError | None:
        """`ending` is the name of the core's `Ending`."""
        if ending == "quiet":
            return None
        return ended_early() if ending == "early" else self.reported


class ItemGate(Gate):
    """For the items of an SDK, or of any other iterable."""

    def __init__(self, is_content: Callable[[Any], object] | None, check_end: bool) -> None:
        super().__init__()
        self._progress = _core.Progress(check_end)
        self._is_content = is_content

    def feed(self, item: Any) -> None:
        opinion = None if self._is_content is None or self.is_committed() else self._is_content(item)
        self.ready.append(item)
        if not self._progress.item(item, None if opinion is None else bool(opinion)):
            self.reported = _reported(json.dumps(item, default=_fields_of, skipkeys=True).encode())

    def finish(self, broken: Exception | None) -> None:
        self.failure = broken or self._error_at(self._progress.finish())

    def is_committed(self) -> bool:
        return self._progress.is_committed()


class BytesGate(Gate):
    """For a body, whose bytes are scanned on their way."""

    def __init__(self, scanner: _core.Scanner) -> None:
        super().__init__()
        self.only_error: _core.Finding | None = None
        """What a body shows that is no stream, and holds nothing but an error."""
        self._scanner = scanner
        self._is_committed = False

    def feed(self, item: bytes) -> None:
        self.ready.append(item)
        if not self._scanner.feed(item):
            self._note_error()
        self._is_committed |= self._scanner.is_committed()

    def finish(self, broken: Exception | None) -> None:
        is_sound = self._scanner.finish()
        if not is_sound and self.handover() != "body":
            self._note_error()
        elif broken is None and self._scanner.error_body() is not None:
            self.only_error = self._scanner.failure()
        self._is_committed |= broken is None and (self._scanner.is_committed() or self.only_error is not None)
        self.failure = broken or self._error_at(self._scanner.ending())

    def _note_error(self) -> None:
        if self.reported is None and (event := self._scanner.error_body()) is not None:
            self.reported = _reported(event)

    def is_committed(self) -> bool:
        return self._is_committed

    def handover(self) -> str:
        return self._scanner.handover()


class OpenGate(Gate):
    """For a body that is handed over at its headers, and passes unseen."""

    def __init__(self, handover: str) -> None:
        super().__init__()
        self._handover = handover

    def feed(self, item: bytes) -> None:
        self.ready.append(item)

    def finish(self, broken: Exception | None) -> None:
        self.failure = broken

    def is_committed(self) -> bool:
        return True

    def handover(self) -> str:
        return self._handover


def checked_check_end(given: object) -> bool:
    if not isinstance(given, bool):
        raise refuse("check_end", "must be True or False", given)
    return given


def _fields_of(value: Any) -> object:
    return value.model_dump(warnings=False) if hasattr(value, "model_dump") else getattr(value, "__dict__", str(value))


def ended_early() -> StreamError:
    return StreamError("the stream ended before its answer was complete")


def _reported(event: bytes) -> StreamError:
    try:
        body = json.loads(event)
    except (ValueError, RecursionError):
        body = None
    if isinstance(body, list) and body:
        body = body[0]
    # An event of OpenAI's Responses API wraps its error in the whole response, which repeats the prompt.
    if isinstance(body, dict) and isinstance(body.get("response"), dict) and body["response"].get("error"):
        body = {"error": body["response"]["error"]}
    return StreamError(f"the stream reported an error: {_core.Progress.message_of(event)}", body)
