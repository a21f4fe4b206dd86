"""Gates hold back what a stream gives until the core says that it may be passed on."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable
from typing import Any

from ritenta import _core
from ritenta._errors import StreamError, refuse

_MESSAGE_LIMIT = 300


class Gate:
    def __init__(self) -> None:
        self.ready: deque[Any] = deque()
        """What the consumer gets next, once the stream is committed."""
        self.failure: Exception | None = None
        """It is raised once `ready` is empty."""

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


class ItemGate(Gate):
    """For the items of an SDK, or of any other iterable."""

    def __init__(self, is_content: Callable[[Any], object] | None, check_end: bool) -> None:
        super().__init__()
        self._progress = _core.Progress(check_end)
        self._is_content = is_content

    def feed(self, item: Any) -> None:
        opinion = None if self._is_content is None or self.is_committed() else self._is_content(item)
        if self._progress.item(item, None if opinion is None else bool(opinion)):
            self.ready.append(item)
        else:
            self.failure = _reported(json.dumps(item, default=_fields_of, skipkeys=True))

    def finish(self, broken: Exception | None) -> None:
        self.failure = broken or (None if self._progress.finish() else ended_early())

    def is_committed(self) -> bool:
        return self._progress.is_committed()


class BytesGate(Gate):
    """For a body. Of a stream it passes on whole events only, and never the one that reports an error."""

    def __init__(self, scanner: _core.Scanner) -> None:
        super().__init__()
        self.only_error: _core.Finding | None = None
        """What a body shows that is no stream, and holds nothing but an error."""
        self._scanner = scanner
        self._held = b""
        self._is_committed = False

    def feed(self, item: bytes) -> None:
        self._held += item
        self._pass_on(self._scanner.feed(item), None)

    def finish(self, broken: Exception | None) -> None:
        is_sound = self._scanner.finish()
        if broken is None and self.handover() == "body" and self._scanner.error_body() is not None:
            self.only_error, is_sound = self._scanner.failure(), True
        self._pass_on(is_sound, broken)
        self.failure = self.failure or broken

    def _pass_on(self, is_sound: bool, broken: Exception | None) -> None:
        self._is_committed |= broken is None and (self._scanner.is_committed() or self.only_error is not None)
        if (free := len(self._held) - self._scanner.held()) > 0:
            self.ready.append(self._held[:free])
            self._held = self._held[free:]
        if not is_sound:
            said = self._scanner.error_body()
            self.failure = (broken or ended_early()) if said is None else _reported(said.decode(errors="replace"))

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


def _reported(text: str) -> StreamError:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    if isinstance(body, list) and body:
        body = body[0]
    # An event of OpenAI's Responses API wraps its error in the whole response, which repeats the prompt.
    if isinstance(body, dict) and isinstance(body.get("response"), dict) and body["response"].get("error"):
        body = {"error": body["response"]["error"]}
    shown = json.dumps(text.strip() if body is None else body)[:_MESSAGE_LIMIT]
    return StreamError(f"the stream reported an error: {shown}", body)
