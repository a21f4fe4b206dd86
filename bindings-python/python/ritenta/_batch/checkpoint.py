"""Where a batch keeps its results. The stores are imported only by a program that has made one."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar
from uuid import UUID

from ritenta import _core
from ritenta._errors import refuse

if TYPE_CHECKING:
    from ritenta.idempotency._store import Store

Item = TypeVar("Item")
T = TypeVar("T")


class Checkpoint(Generic[Item]):
    """Keeps a batch's results for 30 days, so that a later run pays for no finished item again.

    `name` names the job, and `key` tells an item from the others. Items with one key share one result. Results are
    kept as JSON, and are given as JSON gives them back, or as `parse` makes them from that.
    """

    __module__ = "ritenta"

    def __init__(
        self,
        store: Store,
        name: str,
        *,
        key: Callable[[Item], str | int | UUID],
        parse: Callable[[Any], object] | None = None,
    ) -> None:
        from ritenta.idempotency._store import backend_of

        self._threads = backend_of(store).threads
        if not isinstance(name, str):
            raise refuse("name", "must be text", name)
        _core.Receiver.recall(name, "")
        if not callable(key):
            raise refuse("key", "must be a function that gives an item's key", key)
        if not (parse is None or callable(parse)):
            raise refuse("parse", "must be a function that makes a result from its JSON value", parse)
        self._store, self._name, self._key, self._parse = store, name, key, parse

    def _key_of(self, item: Item) -> str:
        key = self._key(item)
        if not (isinstance(key, str | UUID) or hasattr(key, "__index__")):
            raise refuse("key", "must give text, a whole number or a UUID", key)
        return str(key)

    def _recall(self, key: str) -> tuple[Literal["new", "failed", "finished"], Any, str | None]:
        """Gives the item's state, with its value and its target if it has finished."""
        match self._store._operate(_core.Receiver.recall(self._name, key)):
            case ("replay", head, bytes() as result):
                return "finished", self._read(result), json.loads(head or "{}").get("target")
            case ("replay", _, None):
                return "failed", None, None
        return "new", None, None

    def _record(self, key: str, value: object, target: str | None) -> Any:
        """Gives the value as a later run will read it."""
        from ritenta.idempotency._errors import ResultNotStored
        from ritenta.idempotency._results import stored_result

        head = None if target is None else json.dumps({"target": target}, separators=(",", ":"))
        try:
            result = stored_result(value).result or b""
            machine = _core.Receiver.checkpoint(self._name, key, head, result)
        except Exception as error:
            raise ResultNotStored from error
        self._store._operate(machine)
        return self._read(result)

    def _read(self, result: bytes) -> Any:
        value = json.loads(result)
        return value if self._parse is None else self._parse(value)

    def _record_failure(self, key: str) -> None:
        self._store._operate(_core.Receiver.checkpoint(self._name, key, None, None))

    async def _in_thread(self, action: Callable[[], T]) -> T:
        return await self._threads.run("claiming", action)
