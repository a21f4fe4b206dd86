"""Where a batch keeps its results. The stores are imported only by a program that has made one."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar
from uuid import UUID

from ritenta import _core
from ritenta._errors import advise, refuse

if TYPE_CHECKING:
    import typing_extensions

    from ritenta.idempotency._store import Store

    Item = typing_extensions.TypeVar("Item", default=Any)
else:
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

        self._lanes = backend_of(store).lanes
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
        """Gives the item's state, with its JSON value and its target if it has finished."""
        match self._store._operate(_core.Receiver.recall(self._name, key)):
            case ("replay", head, bytes() as result):
                return "finished", json.loads(result), json.loads(head or "{}").get("target")
            case ("replay", _, None):
                return "failed", None, None
        return "new", None, None

    def _prepare(self, key: str, value: object, target: str | None) -> tuple[Any, _core.Receiver]:
        """Gives the JSON value that a later run will read, and what records it."""
        from ritenta.idempotency._errors import ResultNotStored
        from ritenta.idempotency._results import stored_result

        head = None if target is None else json.dumps({"target": target}, separators=(",", ":"))
        try:
            result = stored_result(value).result or b""
            return json.loads(result), _core.Receiver.checkpoint(self._name, key, head, result)
        except Exception as error:
            raise ResultNotStored from error

    def _typed(self, key: str, value: object) -> Any:
        try:
            return value if self._parse is None else self._parse(value)
        except Exception as error:
            advise(error, f"parse refused the result for the key {key!r} of the checkpoint {self._name!r}")
            raise

    def _record_failure(self, key: str) -> None:
        self._store._operate(_core.Receiver.checkpoint(self._name, key, None, None))

    async def _in_thread(self, action: Callable[[], T]) -> T:
        return await self._lanes.run("claiming", action)
