"""Budgets, breakers, pacers and targets that many processes share, through Redis or Valkey."""

from __future__ import annotations

import hashlib
from typing import Any

from ritenta import _core
from ritenta._limits.fleet import Fleet
from ritenta._policy_options import Duration

__all__ = ["RedisFleet"]

_DIGEST = hashlib.sha1(_core.Link.SCRIPT.encode(), usedforsecurity=False).hexdigest()


class RedisFleet(Fleet):
    """Give it as `fleet`. Objects with one fleet name are one object, in any process or language.

    `client` is a `Redis` or `RedisCluster` of redis-py, and stays yours to close. A sync client serves all code,
    and one from `redis.asyncio` serves asyncio only. If Redis does not answer within `timeout`, this process keeps
    to its share of each limit until it does.
    """

    def __init__(self, client: Any, name: str, timeout: Duration = _core.Link.TIMEOUT) -> None:
        if not all(callable(getattr(client, method, None)) for method in ("eval", "evalsha")):
            raise TypeError(f"RedisFleet needs a client of redis-py (got {type(client).__name__})")
        super().__init__(client, name, timeout, is_async=hasattr(client, "__aenter__"))
        self._client = client
        self._is_cluster = hasattr(client, "get_node_from_key")

    def _shard_of(self, key: str) -> str | None:
        try:
            return str(self._client.get_node_from_key(key).name) if self._is_cluster else None
        except Exception:
            return None  # The client has yet to learn its cluster's shards.

    def _run(self, key: str, message: str) -> object:
        if self._client_state.has_script:
            try:
                return self._client.evalsha(_DIGEST, 1, key, message)
            except Exception as error:
                if not _lacks_script(error):
                    raise
        reply = self._client.eval(_core.Link.SCRIPT, 1, key, message)
        self._client_state.has_script = True
        return reply

    async def _run_async(self, key: str, message: str) -> object:
        if self._client_state.has_script:
            try:
                return await self._client.evalsha(_DIGEST, 1, key, message)
            except Exception as error:
                if not _lacks_script(error):
                    raise
        reply = await self._client.eval(_core.Link.SCRIPT, 1, key, message)
        self._client_state.has_script = True
        return reply


def _lacks_script(error: Exception) -> bool:
    """The class is known by its name, so that redis-py and its fork for Valkey both work and neither is imported."""
    return type(error).__name__ == "NoScriptError"
